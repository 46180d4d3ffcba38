"""Run torch modules on a GPU. The same code runs on the CPU device, where it is tested."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch

from retrieval.extraction.backends.batch_size import AdaptiveBatchSize


class TorchBackend:
    """Use from one thread only: cuDNN initialises separately in each thread."""

    # cuDNN takes seconds to initialise for each new batch size. One occlusion map fits in a batch of 64.
    batch_sizes = (1, 8, 64, 128)

    def __init__(self, modules: Mapping[str, torch.nn.Module], device: str) -> None:
        self._device, self._is_gpu = device, device != "cpu"
        # The cast affects only the backbones. Pooling has no parameters, and stays in float32.
        precision = torch.float16 if self._is_gpu else torch.float32
        self._modules = {name: module.to(device, precision) for name, module in modules.items()}
        self._max_batch_size = AdaptiveBatchSize(max(self.batch_sizes))

    def map_batches[T, R](
        self, func: Callable[[Sequence[T]], Sequence[R]], items: Iterable[T]
    ) -> Iterator[Sequence[R]]:
        items = iter(items)
        while batch := list(islice(items, self._max_batch_size.size)):
            padded_size = min(size for size in self.batch_sizes if size >= len(batch))
            yield self._max_batch_size.run_with_backoff(partial(_map_padded_chunks, func, batch), padded_size)

    def to_device(self, arrays: Sequence[np.ndarray]) -> torch.Tensor:
        """Stack `arrays` on the device.

        An array that is repeated, for padding or occlusion, is uploaded once.
        """
        distinct = {id(array): array for array in arrays}
        dtype = getattr(torch, arrays[0].dtype.name)
        # Pinned memory allows an asynchronous copy to the GPU.
        stacked = torch.empty((len(distinct), *arrays[0].shape), dtype=dtype, pin_memory=self._is_gpu)
        np.stack(list(distinct.values()), out=stacked.numpy())
        uploaded = stacked.to(self._device, non_blocking=True)
        if len(distinct) == len(arrays):
            return uploaded
        rows = {key: row for row, key in enumerate(distinct)}
        return uploaded[[rows[id(array)] for array in arrays]]

    @torch.no_grad()
    def run_module(self, module: str, *inputs: torch.Tensor) -> Sequence[torch.Tensor]:
        return self._modules[module](*inputs)

    def to_numpy(self, array: torch.Tensor) -> np.ndarray:
        return array.float().cpu().numpy()


def _map_padded_chunks[T, R](
    func: Callable[[Sequence[T]], Sequence[R]], items: list[T], size: int
) -> list[R]:
    chunks = (items[start : start + size] for start in range(0, len(items), size))
    return [
        result for chunk in chunks for result in func(chunk + chunk[-1:] * (size - len(chunk)))[: len(chunk)]
    ]
