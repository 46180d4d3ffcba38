"""Decode untrusted images in a child process with resource limits. Renditions are decoded in-process."""

import io
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from django.utils.translation import gettext_noop
from PIL import Image as Pillow

from motifs.core import rate_limits
from motifs.core.errors import MotifsError, UnavailableError
from retrieval.decoding import WORKING_SIZE, DecodedImage, UnreadableImageError
from retrieval.decoding.isolation import DecodeLimits, decode_in_child, run_in_child
from retrieval.decoding.logos import read_logo

MAX_PHOTO_PIXELS = 310_000_000
MAX_PHOTO_CPU_SECONDS = 30

_expensive_decode_semaphore = threading.Semaphore()
_health_check_lock = threading.Lock()


def decode_file(content: IO[bytes], max_size: int = WORKING_SIZE) -> DecodedImage:
    """Decode an imported file or a stored original, to at most `max_size` pixels in width and height."""
    with _translate_child_errors():
        return decode_in_child(content, max_size)


def decode_photo(content: IO[bytes], max_size: int) -> DecodedImage:
    """Decode a search photo under stricter limits, because anonymous visitors can upload one."""
    limits = DecodeLimits(MAX_PHOTO_PIXELS, MAX_PHOTO_CPU_SECONDS, expensive_context=_limit_expensive_decodes)
    with _translate_child_errors():
        return decode_in_child(content, max_size, limits)


def decode_logo(content: IO[bytes]) -> bytes:
    try:
        with _translate_child_errors():
            return run_in_child(read_logo, content)
    except UnreadableImageError as error:
        raise MotifsError(str(error)) from error


def write_pyramid(content: IO[bytes], target: Path) -> None:
    """Write a tiled pyramid of the original `content` to `target`, under the import limits."""
    # libvips is slow to load, and most processes never need it.
    from retrieval.decoding import pyramids

    with _translate_child_errors():
        run_in_child(partial(pyramids.write_pyramid, target=target), content)


@contextmanager
def _translate_child_errors() -> Iterator[None]:
    try:
        yield
    except ChildProcessError as error:
        raise UnavailableError("Images cannot be decoded at the moment: see the server's log.") from error


def _limit_expensive_decodes() -> AbstractContextManager[None]:
    """Allow one expensive decode per process, which leaves search slots and memory for ordinary photos."""
    error_message = gettext_noop(
        "Another very large photo is being read: try again in a moment, or send a smaller one."
    )
    return rate_limits.acquire_semaphore(_expensive_decode_semaphore, error_message)


def check_decoder_health() -> None:
    """Raise `UnavailableError` unless a test image can be decoded."""
    photo = io.BytesIO()
    Pillow.new("RGB", (8, 8)).save(photo, "JPEG")
    try:
        # Serialised, because each concurrent check would start a child process.
        with _health_check_lock:
            decode_in_child(photo, limits=DecodeLimits(cpu_seconds=1))
    except (UnreadableImageError, OSError) as error:
        raise UnavailableError("Photos cannot be decoded.") from error
