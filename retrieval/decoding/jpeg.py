"""Decode JPEG. Markers are parsed first, because Pillow reports neither the scans nor the coding process."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from retrieval.decoding.formats import build_unsupported_error
from retrieval.decoding.guarded_stream import GuardedStream
from retrieval.decoding.limits import (
    MAX_PIXELS,
    MAX_SCANS,
    UnreadableImageError,
    check_buffer_size,
    check_dimensions,
)
from retrieval.decoding.pillow_reader import read_with_pillow
from retrieval.decoding.raster import Raster

_END_OF_IMAGE, _START_OF_SCAN = 0xD9, 0xDA
_END_MARKER = bytes((0xFF, _END_OF_IMAGE))
# Any marker but those that have no length: restarts, the start of the image, and TEM.
_MARKER_PATTERN = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_SEARCH_BYTES = 2**14
_LOSSLESS_FRAME = 0xC3
_SEQUENTIAL_FRAMES, _PROGRESSIVE_FRAMES = (0xC0, 0xC1, _LOSSLESS_FRAME, 0xC9), (0xC2, 0xCA)
_ARITHMETIC_FRAMES = (0xC9, 0xCA)
_UNSUPPORTED_FRAMES = {
    0xCB: "an arithmetic-coded JPEG",
    **dict.fromkeys((0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF), "a hierarchical JPEG"),
    0xF7: "a JPEG-LS image",
}
_COEFFICIENTS_PER_BLOCK = 64
_LOSSLESS_BYTES_PER_PIXEL = 4
# Each orders its restart markers differently, since the decoder may expect any one of them.
_NOISE_SUFFIXES = [
    b"".join(bytes((*range(1 + start, 0xFF), 0xFF, 0xD0 + (start + n) % 8)) for n in range(8))
    for start in (0, 4)
]
_COMPARISON_SIZE = 4000


@dataclass
class _Structure:
    frame_type: int = 0
    size: tuple[int, int] = (0, 0)
    # The number of blocks per minimum coded unit, for each component.
    block_counts: bytes = b""
    scan_headers: list[bytes] = field(default_factory=list)

    def has_one_scan(self) -> bool:
        return self.frame_type in _SEQUENTIAL_FRAMES and self.scan_headers[0][0] == len(self.block_counts)

    def has_every_scan(self) -> bool:
        """Return whether the scans encode every coefficient of every component at full precision."""
        if self.has_one_scan():
            return True
        complete_coefficients = {
            (component, coefficient)
            for header in self.scan_headers
            if header[-1] & 0x0F == 0
            for component in header[1:-3:2]
            for coefficient in range(header[-3], header[-2] + 1)
        }
        return len(complete_coefficients) == _COEFFICIENTS_PER_BLOCK * len(self.block_counts)


def read_jpeg(file: GuardedStream, max_size: int, max_pixels: int) -> Raster:
    structure = _read_structure(file)
    check_dimensions(structure.size, max_pixels, "JPEG")
    if structure.frame_type == _LOSSLESS_FRAME:
        check_buffer_size(structure.size, _LOSSLESS_BYTES_PER_PIXEL, "lossless JPEG")
        return read_with_pillow(file, "JPEG", max_size, max_pixels, use_draft_mode=False)
    if not structure.has_one_scan():
        # libjpeg then buffers two bytes per sample, regardless of the output size.
        bytes_per_pixel = 2 * sum(structure.block_counts) / max(structure.block_counts)
        check_buffer_size(structure.size, bytes_per_pixel, "progressive JPEG")
        # Pillow would report an allocation failure as corruption. Allocating first raises MemoryError.
        bytes(int(bytes_per_pixel * math.prod(structure.size)))
    if _lacks_end_marker(file):
        file.seek(0)
        data = _strip_padding(file.read())
        if not (structure.has_every_scan() and _has_complete_scan_data(data)):
            raise EOFError("The JPEG scan data is truncated.")
        file = _open_with_end_marker(data)
    try:
        return read_with_pillow(file, "JPEG", max_size, max_pixels)
    except OSError:
        if structure.frame_type in _ARITHMETIC_FRAMES:  # Pillow reads only small ones.
            raise build_unsupported_error("an arithmetic-coded JPEG") from None
        raise


def is_lossless(file: GuardedStream) -> bool:
    return _read_structure(file).frame_type == _LOSSLESS_FRAME


def _read_structure(file: GuardedStream) -> _Structure:
    structure = _Structure()
    for marker, length in _iter_segments(file):
        if marker in _UNSUPPORTED_FRAMES:
            raise build_unsupported_error(_UNSUPPORTED_FRAMES[marker])
        if marker in _SEQUENTIAL_FRAMES + _PROGRESSIVE_FRAMES and not structure.frame_type:
            header = file.read(length)
            if header[0] != 8:
                raise build_unsupported_error(f"a {header[0]}-bit JPEG")
            structure.frame_type = marker
            structure.size = int.from_bytes(header[3:5]), int.from_bytes(header[1:3])
            structure.block_counts = bytes((sampling >> 4) * (sampling & 0x0F) for sampling in header[7::3])
        elif marker == _START_OF_SCAN:
            structure.scan_headers.append(file.read(length))
            if structure.has_one_scan():
                break
            if len(structure.scan_headers) > MAX_SCANS:
                raise UnreadableImageError(f"This JPEG file is over the limit of {MAX_SCANS} scans.")
    return structure


def _iter_segments(file: GuardedStream) -> Iterator[tuple[int, int]]:
    """Yield (marker, payload length) for the first image, with `file` positioned at each payload."""
    position = 0
    while position < file.size:
        file.seek(position)
        if not (match := _MARKER_PATTERN.search(file.read(_SEARCH_BYTES))):
            position += _SEARCH_BYTES - 1
            continue
        file.seek(position + match.end())
        marker, length = match[0][1], max(0, int.from_bytes(file.read(2)) - 2)
        position = file.tell() + length
        yield marker, length
        if marker == _END_OF_IMAGE:
            return


def _lacks_end_marker(file: GuardedStream) -> bool:
    """Return whether EOI is missing. It need not be last: phones append video and metadata after it."""
    file.seek(-len(_END_MARKER), io.SEEK_END)
    return file.read() != _END_MARKER and all(marker != _END_OF_IMAGE for marker, _ in _iter_segments(file))


def _strip_padding(data: bytes) -> bytes:
    """Strip the trailing zeros or partial marker that an interrupted copy leaves in `data`."""
    return data.rstrip(b"\0") if data.endswith(bytes(16)) else data.removesuffix(b"\xff")


def _has_complete_scan_data(data: bytes) -> bool:
    """libjpeg reports no truncation, but appended noise alters its output only if `data` is truncated."""
    first, second = (
        read_with_pillow(
            _open_with_end_marker(data + noise), "JPEG", _COMPARISON_SIZE, MAX_PIXELS
        ).colour.tobytes()
        for noise in _NOISE_SUFFIXES
    )
    return first == second


def _open_with_end_marker(data: bytes) -> GuardedStream:
    return GuardedStream(io.BytesIO(data + _END_MARKER))
