"""Tune malloc and the garbage collector for work that allocates and frees many large arrays."""

import atexit
import ctypes
import gc
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC_OPTIONS = {
    # Keep freed memory for the next image: getting it from the system again costs page faults.
    _M_TRIM_THRESHOLD: 64 * 2**20,
    _M_MMAP_THRESHOLD: 16 * 2**20,
    # Otherwise each thread gets its own heap, which stays as large as the largest photo that it held.
    _M_ARENA_MAX: 2,
}
_DEFAULT_GC_THRESHOLDS = gc.get_threshold()


def tune_allocator() -> None:
    # Collect rarely while modules are imported, and not at exit: it would slow every command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in _GLIBC_OPTIONS.items():
            mallopt(option, value)


def restore_gc_thresholds() -> None:
    """Call after loading. The default thresholds are needed because reference cycles may hold images."""
    gc.freeze()
    gc.set_threshold(*_DEFAULT_GC_THRESHOLDS)
