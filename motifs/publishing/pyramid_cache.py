"""An LRU disk cache of the image pyramids that tiles are cropped from. Each is created on first use."""

import io
import logging
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, cast

from motifs.core import files, image_decoding, locks
from motifs.core.errors import UnavailableError
from motifs.core.storage import get_free_disk_bytes
from motifs.models import StoredFile
from retrieval.decoding import UnreadableImageError

QUOTA_BYTES = 10 * 10**9
# An upper estimate for the pyramid of a photographed textile.
_BYTES_PER_PIXEL = 2
_logger = logging.getLogger(__name__)


def find_pyramid(file: StoredFile) -> Path | None:
    path = files.get_pyramid_path(file.sha256)
    try:
        os.utime(path)
    except FileNotFoundError:
        return None
    return path


def get_or_create_pyramid(file: StoredFile) -> Path:
    """Create the pyramid under a per-host lock, so that visitors can occupy at most one core with this."""
    with locks.acquire_lock(locks.get_named_lock(f"pyramids on {socket.gethostname()}")):
        return find_pyramid(file) or _write_pyramid(file)


def _write_pyramid(file: StoredFile) -> Path:
    path = files.get_pyramid_path(file.sha256)
    path.parent.mkdir(exist_ok=True)
    _evict_pyramids(path.parent, _BYTES_PER_PIXEL * file.width * file.height)
    partial_path = path.with_suffix(".partial")
    try:
        try:
            with files.open_original(file) as original:
                image_decoding.write_pyramid(cast(BinaryIO, original.file), partial_path)
        except UnreadableImageError as error:
            # Without a fallback pyramid, every tile request would repeat the failed decode.
            _logger.warning("%s is shown at a reduced size: %s", path.name, error)
            image_decoding.write_pyramid(io.BytesIO(files.read_rendition(file, "zoom")), partial_path)
        return partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _evict_pyramids(directory: Path, required_bytes: int) -> None:
    entries = []
    for path in directory.iterdir():
        with suppress(FileNotFoundError):
            entries.append((path.stat().st_mtime, path.stat().st_size, path))
    used_bytes = sum(size for _, size, _ in entries)
    if required_bytes > used_bytes + get_free_disk_bytes():
        raise UnavailableError("The server's disk is too full to enlarge this image.")
    excess_bytes = max(used_bytes + required_bytes - QUOTA_BYTES, required_bytes - get_free_disk_bytes())
    for _, size, path in sorted(entries):
        if excess_bytes <= 0:
            break
        path.unlink(missing_ok=True)
        excess_bytes -= size
