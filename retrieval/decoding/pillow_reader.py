"""Decode with Pillow, which downscales JPEG and JPEG 2000 while decoding, and decodes other formats in full.

Its JPEG 2000 plugin lacks colour profiles and reduced decoding at any size, so both are added here.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, cast

from PIL import ExifTags, Image, ImageFile
from PIL.Jpeg2KImagePlugin import BoxReader, Jpeg2KImageFile

from retrieval.decoding.guarded_stream import GuardedStream
from retrieval.decoding.limits import check_buffer_size, check_dimensions
from retrieval.decoding.raster import Raster
from retrieval.decoding.sizing import Box, compute_downscaled_size, resample_image

_pixel_limit_lock = threading.Lock()

# JPEG 2000 encoders store five decomposition levels by default.
_DEFAULT_DECOMPOSITION_LEVELS = 5
_JPEG2000_BYTES_PER_PIXEL = 30
_JPEG2000_ICC_METHODS = (2, 3)


@contextmanager
def _disable_pillow_pixel_limit() -> Iterator[None]:
    """Temporarily unset the process-wide `Image.MAX_IMAGE_PIXELS`, which is too low for museum scans."""
    with _pixel_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def open_with_pillow(file: GuardedStream, format_name: str, max_pixels: int) -> ImageFile.ImageFile:
    """Open `file` and check its dimensions against `max_pixels`, reading only the header."""
    with _disable_pillow_pixel_limit():
        image = Image.open(cast(IO[bytes], file), formats=[format_name.replace(" ", "")])
    check_dimensions(image.size, max_pixels, format_name)
    return image


def read_with_pillow(
    file: GuardedStream, format_name: str, max_size: int, max_pixels: int, use_draft_mode: bool = True
) -> Raster:
    image = open_with_pillow(file, format_name, max_pixels)
    original_size = image.size
    size = compute_downscaled_size(original_size, max_size)
    reduction = max(original_size) // max(size)

    profile = image.info.get("icc_profile")
    box: Box | None = None
    if format_name == "JPEG" and use_draft_mode:
        draft_size = max(1, image.width // reduction), max(1, image.height // reduction)
        if drafted := image.draft(None, draft_size):
            _, box = drafted
    elif format_name == "JPEG 2000":
        stream = cast(IO[bytes], file)
        profile = _read_jpeg2000_profile(stream)
        image, box = _load_reduced_jpeg2000(stream, reduction)
    image.load()

    resized, alpha = resample_image(convert_to_8_bit(image), size, box), None
    if resized.mode in ("LA", "RGBA"):
        resized, alpha = resized.convert(resized.mode.removesuffix("A")), resized.getchannel("A")
    return Raster(resized, alpha, profile, _read_exif_orientation(image), original_size)


def convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Return `image` with 8-bit channels and no palette, as resampling requires."""
    if image.mode in ("L", "LA", "RGB", "RGBA", "CMYK") and "transparency" not in image.info:
        return image
    if image.mode.startswith("I;16"):
        return image.point(lambda value: value / 257 + 0.5).convert("L")
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _read_exif_orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Corrupt metadata must not reject valid pixel data.
        return 1


def _load_reduced_jpeg2000(stream: IO[bytes], reduction: int) -> tuple[Jpeg2KImageFile, Box]:
    """Return the smallest stored resolution within a factor of `reduction`, and its valid pixels' box."""
    for level in range(min(reduction.bit_length() - 1, _DEFAULT_DECOMPOSITION_LEVELS), 0, -1):
        with suppress(OSError):  # Only decoding reveals whether the file has this level.
            return _load_jpeg2000_level(stream, level)
    return _load_jpeg2000_level(stream, 0)


def _load_jpeg2000_level(stream: IO[bytes], level: int) -> tuple[Jpeg2KImageFile, Box]:
    stream.seek(0)
    image, factor = Jpeg2KImageFile(stream), 2**level
    check_buffer_size(
        image.size, _JPEG2000_BYTES_PER_PIXEL / factor**2, "damaged or single-resolution JPEG 2000"
    )
    width, height = image.width / factor, image.height / factor
    # The codec rounds a reduced size up and Pillow to the nearest; on a whole multiple they agree.
    image._size = (math.ceil(width) * factor, math.ceil(height) * factor)
    image.reduce = level
    image.load()
    return image, (0, 0, width, height)


def _read_jpeg2000_profile(stream: IO[bytes]) -> bytes | None:
    stream.seek(0)
    if stream.read(1) == b"\xff":  # A bare codestream has no boxes.
        return None
    stream.seek(0)
    with suppress(SyntaxError, OSError):
        colour_box = _find_box(_find_box(BoxReader(stream), b"jp2h"), b"colr")
        method, _, _ = colour_box.read_fields(">BBB")
        if method in _JPEG2000_ICC_METHODS:
            return colour_box.fp.read()
    return None


def _find_box(boxes: BoxReader, box_type: bytes) -> BoxReader:
    while boxes.next_box_type() != box_type:
        pass
    return boxes.read_boxes()
