"""Decode an image file to an upright sRGB image of bounded size."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from retrieval.decoding.formats import (
    IMAGE_SUFFIXES,
    SNIFF_BYTES,
    ImageFormat,
    build_unsupported_error,
    detect_format,
    looks_like_image,
)
from retrieval.decoding.guarded_stream import GuardedStream
from retrieval.decoding.jpeg import read_jpeg
from retrieval.decoding.limits import MAX_BYTES, MAX_PIXELS, UnreadableImageError, check_file_size
from retrieval.decoding.pillow_reader import read_with_pillow
from retrieval.decoding.raster import Raster
from retrieval.decoding.sizing import WORKING_SIZE, encode_jpeg, shrink_image

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_BYTES",
    "MAX_PIXELS",
    "SNIFF_BYTES",
    "WORKING_SIZE",
    "DecodedImage",
    "UnreadableImageError",
    "decode",
    "encode_jpeg",
    "looks_like_image",
    "shrink_image",
]

# Matches codec errors for a valid file that uses an unimplemented feature of its format.
_UNSUPPORTED_FEATURE_PATTERN = re.compile(
    r"unsupported|not (supported|configured|implemented)|no decoding plugin", re.I
)
# libheif also says "Memory allocation error" when a damaged header exceeds one of its security limits.
_OUT_OF_MEMORY_PATTERN = re.compile(
    r"out of memory|memory allocation(?!.*security limit)|bad_alloc|cannot allocate", re.I
)


@dataclass(frozen=True)
class DecodedImage:
    """`pixels` is 8-bit sRGB without metadata; `width` and `height` are the original's, after orientation."""

    pixels: Image.Image
    width: int
    height: int
    format: str


def decode(source: Path | BinaryIO, side: int = WORKING_SIZE, max_pixels: int = MAX_PIXELS) -> DecodedImage:
    """Decode the first frame of `source`, downscaled as by `shrink_image(image, side)`.

    A stream is read from offset 0 and left open. Invalid content raises UnreadableImageError; an I/O failure
    raises the original OSError. For untrusted files, use `isolation.decode_in_child`.
    """
    if isinstance(source, Path):
        with source.open("rb") as stream:
            return decode(stream, side, max_pixels)

    with open_image_stream(source) as (file, image_format):
        raster = read_raster(file, image_format.name, side, min(max_pixels, image_format.max_pixels))
    return DecodedImage(raster.to_upright_srgb(), *raster.get_upright_original_size(), image_format.name)


@contextmanager
def open_image_stream(source: BinaryIO) -> Iterator[tuple[GuardedStream, ImageFormat]]:
    """Yield the wrapped `source` and its format, converting codec errors to UnreadableImageError."""
    with GuardedStream(source) as file:
        image_format = detect_format(file.read(SNIFF_BYTES))
        check_file_size(file.size, image_format.max_bytes, image_format.name)
        try:
            yield file, image_format
        except UnreadableImageError, MemoryError, ImportError:
            raise
        except Exception as error:  # Codecs report bad data under a dozen exception types.
            if _OUT_OF_MEMORY_PATTERN.search(str(error)):
                raise MemoryError from error
            if isinstance(error, NotImplementedError) or _UNSUPPORTED_FEATURE_PATTERN.search(str(error)):
                raise build_unsupported_error(f"an uncommon kind of {image_format.name} file") from error
            raise UnreadableImageError(f"This {image_format.name} file is cut short or damaged.") from error


def read_raster(file: GuardedStream, format_name: str, max_size: int, max_pixels: int) -> Raster:
    file.seek(0)
    # libvips and libheif are slow to load, and most processes decode only JPEGs.
    match format_name:
        case "JPEG":
            return read_jpeg(file, max_size, max_pixels)
        case "PNG":
            from retrieval.decoding.vips_reader import open_png

            return open_png(file, max_pixels).to_raster(max_size)
        case "TIFF":
            from retrieval.decoding.tiff import open_tiff

            return open_tiff(file, max_pixels).to_raster(max_size)
        case "HEIC" | "AVIF":
            from retrieval.decoding.heif import read_avif, read_heic

            return (read_heic if format_name == "HEIC" else read_avif)(file, max_size, max_pixels)
    return read_with_pillow(file, format_name, max_size, max_pixels)
