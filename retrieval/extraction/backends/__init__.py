"""Inference backends: torch on a GPU in padded batches, or ONNX Runtime on the CPU, one image at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np

# A torch tensor or a NumPy array, depending on the backend. Axis 0 is the batch.
BackendArray = Any


class Backend(Protocol):
    @property
    def batch_sizes(self) -> Sequence[int]:
        """The only sizes that `map_batches` uses, unless memory runs out."""

    def map_batches[T, R](
        self, func: Callable[[Sequence[T]], Sequence[R]], items: Iterable[T]
    ) -> Iterator[Sequence[R]]:
        """Yield the results of each batch of `items`, in order. `func` returns one result for each item."""

    def to_device(self, arrays: Sequence[np.ndarray]) -> BackendArray:
        """Stack `arrays` along a new batch axis, on the backend's device."""

    def run_module(self, module: str, *inputs: BackendArray) -> Sequence[BackendArray]: ...

    def to_numpy(self, array: BackendArray) -> np.ndarray: ...
