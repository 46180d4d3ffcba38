"""Decode a site logo, preserving the transparency that catalogue images lose."""

import io
from typing import BinaryIO

from PIL import Image, ImageOps

from retrieval.decoding import UnreadableImageError, open_image_stream
from retrieval.decoding.pillow_reader import convert_to_8_bit, open_with_pillow

_FORMATS = ("PNG", "JPEG", "TIFF", "WebP", "GIF")
_MAX_PIXELS = 40_000_000
_MAX_SIZE = (640, 160)


def read_logo(source: BinaryIO) -> bytes:
    """Return `source` as PNG bytes, downscaled to fit `_MAX_SIZE`."""
    with open_image_stream(source) as (file, image_format):
        if image_format.name not in _FORMATS:
            raise UnreadableImageError("The logo must be a PNG, JPEG, TIFF, WebP or GIF file.")
        image = ImageOps.exif_transpose(open_with_pillow(file, image_format.name, _MAX_PIXELS))
    image = convert_to_8_bit(image).convert("RGBA")
    image.thumbnail(_MAX_SIZE, Image.Resampling.LANCZOS)
    image.save(png := io.BytesIO(), "PNG")
    return png.getvalue()
