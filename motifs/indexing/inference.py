"""The feature extractors and encoders, loaded once in each worker process and never in the web process."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings

from motifs.jobs import heartbeats
from retrieval.extraction.devices import probe_gpu
from retrieval.methods.base import RetrievalMethod

if TYPE_CHECKING:
    from retrieval.extraction.extractor import FeatureExtractor
    from retrieval.extraction.siglip.encoders import ImageEncoder, TextEncoder


_GPU_BATCH_SIZE = 128

_threads = 1
_extractors: dict[str, FeatureExtractor] = {}


def get_extractor(method: RetrievalMethod) -> FeatureExtractor:
    from retrieval.extraction.extractor import FeatureExtractor

    # Methods with the same `descriptor_key` share one extractor.
    if method.descriptor_key not in _extractors:
        _extractors[method.descriptor_key] = FeatureExtractor(method, settings.MODELS_DIR, _threads)
        heartbeats.record_device(_get_device_name())
    return _extractors[method.descriptor_key]


def _get_device_name() -> str:
    gpu = probe_gpu()
    if gpu.error_message:
        return f"CPU (the GPU cannot be used: {gpu.error_message})"
    return "CUDA" if gpu.is_usable else "CPU"


@cache
def get_image_encoder() -> ImageEncoder:
    from retrieval.extraction.siglip.encoders import ImageEncoder

    return ImageEncoder(settings.MODELS_DIR, _threads)


@cache
def get_text_encoder() -> TextEncoder:
    from retrieval.extraction.siglip.encoders import TextEncoder

    return TextEncoder(settings.MODELS_DIR, _threads)


def set_thread_count(count: int) -> None:
    global _threads
    _threads = count


def get_thread_count() -> int:
    return _threads


def get_batch_size(cpu_batch_size: int) -> int:
    """A GPU needs large batches. On a CPU, small batches let other jobs run between them."""
    return _GPU_BATCH_SIZE if probe_gpu().is_usable else cpu_batch_size


def read_in_parallel[T, R](read: Callable[[T], R], files: Iterable[T]) -> dict[T, R]:
    """Map `read` over `files` with the inference thread count, since one thread cannot saturate a GPU."""
    with ThreadPoolExecutor(_threads) as executor:
        return dict(executor.map(lambda file: (file, read(file)), files))


def warm_up_for_queries(method: RetrievalMethod) -> None:
    """Warm up with batch size 1, which searches use."""
    if method.descriptor_key not in _extractors:
        get_extractor(method).warm_up([1])


def warm_up_for_batches(method: RetrievalMethod, with_siglip: bool) -> None:
    extractor = get_extractor(method)
    extractor.warm_up(extractor.backend.batch_sizes)
    if with_siglip:
        encoder = get_image_encoder()
        encoder.warm_up(encoder.backend.batch_sizes)
