"""Decode in a child process, which bounds time and memory and isolates codec crashes."""

import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO

from retrieval.decoding import MAX_PIXELS, WORKING_SIZE, DecodedImage, UnreadableImageError, decode
from retrieval.processes import WorkerCrashedError, WorkerProcess, call_in_subprocess

MAX_CPU_SECONDS = 300
MAX_MEMORY_BYTES = 2_000_000_000
# Decoding counts as expensive above either threshold.
EXPENSIVE_CPU_SECONDS = 2
EXPENSIVE_MEMORY_BYTES = 400_000_000
# The wall-clock timeout, as a multiple of `cpu_seconds`, for a child that hangs or is starved of CPU.
_WALL_TIME_FACTOR = 4
_POLL_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class DecodeLimits:
    """Resource limits for one file.

    The context manager from `expensive_context` is entered once decoding becomes expensive. If it raises,
    decoding is aborted.
    """

    max_pixels: int = MAX_PIXELS
    cpu_seconds: float = MAX_CPU_SECONDS
    memory_bytes: int = MAX_MEMORY_BYTES
    expensive_context: Callable[[], AbstractContextManager[object]] = nullcontext


def decode_in_child(
    source: IO[bytes], side: int = WORKING_SIZE, limits: DecodeLimits = DecodeLimits()
) -> DecodedImage:
    """Like `decode`, but exceeding `limits` or crashing the codec also raises UnreadableImageError."""
    return run_in_child(partial(decode, side=side, max_pixels=limits.max_pixels), source, limits)


def run_in_child[R](
    func: Callable[[BinaryIO], R], source: IO[bytes], limits: DecodeLimits = DecodeLimits()
) -> R:
    """Call `func(source)` in a child process under `limits`. `func` and its result must be picklable."""
    # The child's timeout is longer than the parent's, which can report the cause.
    timeout = 2 * _WALL_TIME_FACTOR * limits.cpu_seconds
    with _open_file_descriptor(source) as file_descriptor:
        try:
            return call_in_subprocess(func, [file_descriptor], timeout, partial(_enforce_limits, limits))
        except MemoryError:
            raise _build_limit_error("the memory that is free") from None
        except WorkerCrashedError:
            raise UnreadableImageError(
                "Reading this file used up the free memory or crashed the decoder: save it as a smaller JPEG."
            ) from None


def read_in_child[R](func: Callable[[BinaryIO], R], path: Path) -> R:
    """Like `run_in_child` on the file at `path`, and prefix any UnreadableImageError with `path`."""
    try:
        with path.open("rb") as file:
            return run_in_child(func, file)
    except UnreadableImageError as error:
        raise UnreadableImageError(f"{path}: {error}") from error


def _enforce_limits(limits: DecodeLimits, child: WorkerProcess) -> None:
    deadline = time.monotonic() + _WALL_TIME_FACTOR * limits.cpu_seconds
    with ExitStack() as exit_stack:
        while not child.wait_for_result(_POLL_INTERVAL_SECONDS):
            cpu_seconds, memory_bytes = child.get_cpu_seconds(), child.get_memory_bytes()
            if cpu_seconds > limits.cpu_seconds or time.monotonic() > deadline:
                raise _build_limit_error(f"the limit of {limits.cpu_seconds:g} seconds")
            if memory_bytes > limits.memory_bytes:
                raise _build_limit_error(f"the limit of {limits.memory_bytes / 1e9:g} GB of memory")
            if child.is_reusable and (
                cpu_seconds > EXPENSIVE_CPU_SECONDS or memory_bytes > EXPENSIVE_MEMORY_BYTES
            ):
                # Replacing the child releases the memory that an expensive file leaves allocated.
                child.is_reusable = False
                exit_stack.enter_context(limits.expensive_context())


def _build_limit_error(limit: str) -> UnreadableImageError:
    return UnreadableImageError(f"Reading this file takes more than {limit}: save it as a smaller JPEG.")


@contextmanager
def _open_file_descriptor(source: IO[bytes]) -> Iterator[int]:
    """Yield a file descriptor for the child to read `source`. Only an in-memory stream is copied."""
    with ExitStack() as exit_stack:
        try:
            file_descriptor = source.fileno()
        except io.UnsupportedOperation:
            temporary_file = exit_stack.enter_context(tempfile.TemporaryFile())
            source.seek(0)
            shutil.copyfileobj(source, temporary_file, 2**20)
            source, file_descriptor = temporary_file, temporary_file.fileno()
        source.flush()
        # Restore the file offset that the child shares with `source`, whose buffer depends on it.
        exit_stack.callback(os.lseek, file_descriptor, os.lseek(file_descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        yield file_descriptor
