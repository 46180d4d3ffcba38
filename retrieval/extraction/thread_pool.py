"""The thread pool for the CPU-bound steps of feature extraction."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2

# With 16 cores, this prefetches two GPU batches.
_PREFETCH_PER_THREAD = 16


class PrefetchingThreadPool(ThreadPoolExecutor):
    def __init__(self, thread_count: int) -> None:
        super().__init__(thread_count)
        self.thread_count = thread_count
        # OpenCV's internal thread pool would compete with this one for the same cores.
        cv2.setNumThreads(1)

    def map_lazily[T, R](self, func: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Map `func` over `items` with a bounded number of pending futures, in constant memory."""
        # The generator keeps `self` alive: `map` holds it weakly, and stops early once it is collected.
        yield from self.map(func, items, buffersize=_PREFETCH_PER_THREAD * self.thread_count)
