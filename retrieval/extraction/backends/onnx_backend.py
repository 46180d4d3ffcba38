"""Run ONNX exports on the CPU."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from retrieval.extraction.thread_pool import PrefetchingThreadPool


class OnnxBackend:
    # Dynamic int8 scales are computed per run, so batching would make a descriptor depend on its batch.
    batch_sizes = (1,)

    def __init__(self, model_paths: Mapping[str, Path], thread_pool: PrefetchingThreadPool) -> None:
        self._thread_pool = thread_pool
        self._sessions = {
            name: _create_session(model_path, thread_pool.thread_count)
            for name, model_path in model_paths.items()
        }

    def map_batches[T, R](
        self, func: Callable[[Sequence[T]], Sequence[R]], items: Iterable[T]
    ) -> Iterator[Sequence[R]]:
        return self._thread_pool.map_lazily(func, ([item] for item in items))

    def to_device(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        [array] = arrays
        return array[None]

    def run_module(self, module: str, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        session = self._sessions[module]
        names = (model_input.name for model_input in session.get_inputs())
        return session.run(None, dict(zip(names, inputs, strict=True)))

    def to_numpy(self, array: np.ndarray) -> np.ndarray:
        return array


def _create_session(model_path: Path, thread_count: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The fused kernel is several times slower than the two that it replaces.
    return onnxruntime.InferenceSession(
        model_path, options, ["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )
