"""Write an image as a tiled pyramidal TIFF, and render regions of one."""

import math
from pathlib import Path
from typing import BinaryIO

import pyvips

from retrieval.decoding import WORKING_SIZE, jpeg, open_image_stream, read_raster
from retrieval.decoding.formats import ImageFormat
from retrieval.decoding.guarded_stream import GuardedStream
from retrieval.decoding.raster import Raster, build_srgb_transform, choose_background, convert_to_srgb
from retrieval.decoding.sizing import compute_downscaled_size
from retrieval.decoding.tiff import open_tiff
from retrieval.decoding.vips_reader import LazyImage, create_vips_source, open_png
from retrieval.regions import Box

# An image that cannot be streamed is halved until it has at most this many pixels.
MAX_BUFFERED_PIXELS = 100_000_000
_MAX_BUFFERED_JPEG_2000_PIXELS = 39_000_000
_TILE_SIZE = 256
# From 90 up, libvips stores RGB in place of YCbCr, which takes three times the disk.
_JPEG_QUALITY = 89
_INTERPRETATIONS = {"L": "b-w", "RGB": "srgb", "CMYK": "cmyk"}


def write_pyramid(source: BinaryIO, target: Path) -> None:
    """Write `source` to `target` with the colours of `decode`. For untrusted files, use `run_in_child`."""
    with open_image_stream(source) as (file, image_format):
        # Enforces every limit, and gives the full-image preview needed to choose a background colour.
        preview = read_raster(file, image_format.name, WORKING_SIZE, image_format.max_pixels)
        lazy_image = _open_streaming(file, image_format, preview) or _decode_in_memory(
            file, image_format, preview
        )
        image = _convert_to_srgb(lazy_image, preview).copy(interpretation="srgb")
        # Rotation needs the full image in memory, so it is deferred until a region is rendered.
        image.set_type(pyvips.GValue.gint_type, "orientation", lazy_image.orientation)
        image.tiffsave(
            str(target),
            tile=True,
            tile_width=_TILE_SIZE,
            tile_height=_TILE_SIZE,
            pyramid=True,
            bigtiff=True,
            compression="jpeg",
            Q=_JPEG_QUALITY,
            keep="none",
        )


def _open_streaming(file: GuardedStream, image_format: ImageFormat, preview: Raster) -> LazyImage | None:
    """Return a lazily decoded image, or None if the format cannot be streamed."""
    if image_format.name == "JPEG" and not jpeg.is_lossless(file):
        source = create_vips_source(file)
        image = pyvips.Image.jpegload_source(source, access="sequential", unlimited=True)
        return LazyImage(image, preview.profile, preview.orientation, source=source)
    if image_format.name == "PNG":
        return open_png(file, image_format.max_pixels)
    if image_format.name == "TIFF" and preview.colour.mode != "LAB":
        return open_tiff(file, image_format.max_pixels)
    return None


def _decode_in_memory(file: GuardedStream, image_format: ImageFormat, preview: Raster) -> LazyImage:
    max_pixels = _MAX_BUFFERED_JPEG_2000_PIXELS if image_format.name == "JPEG 2000" else MAX_BUFFERED_PIXELS
    max_size = max(preview.original_size)
    while math.prod(compute_downscaled_size(preview.original_size, max_size)) > max_pixels:
        max_size //= 2
    image = read_raster(file, image_format.name, max_size, image_format.max_pixels).to_upright_srgb()
    return LazyImage(pyvips.Image.new_from_memory(image.tobytes(), *image.size, 3, "uchar"), None, 1)


def _convert_to_srgb(lazy_image: LazyImage, preview: Raster) -> pyvips.Image:
    channels = lazy_image.extract_channels((lazy_image.image.width, lazy_image.image.height))
    colour, alpha = channels.split_alpha()
    if channels.profile and build_srgb_transform(channels.profile, channels.mode):
        colour = colour.copy(interpretation=_INTERPRETATIONS[channels.mode])
        colour.set_type(pyvips.GValue.blob_type, "icc-profile-data", channels.profile)
        colour = colour.icc_transform("srgb", embedded=True, intent="relative", black_point_compensation=True)
    elif channels.mode == "CMYK":
        colour = (colour[:3].invert() * colour[3].invert()).linear(1 / 255, 0.5, uchar=True)
    elif channels.mode == "L":
        colour = colour.bandjoin([colour, colour])
    if alpha is None or preview.alpha is None:
        return colour
    background = choose_background(convert_to_srgb(preview.colour, preview.profile), preview.alpha)
    return alpha.ifthenelse(colour, list(background), blend=True)


def render_pyramid_region(path: Path, box: Box, size: tuple[int, int], degrees: int) -> bytes:
    """Return a JPEG of `box`, resized to `size` and then rotated clockwise by `degrees`.

    `box` is in fractions of the upright image.
    """
    full_image = pyvips.Image.tiffload(str(path)).autorot()
    left, top, right, bottom = box
    reduction = min((right - left) * full_image.width / size[0], (bottom - top) * full_image.height / size[1])
    # Clients round tile sizes up; the tolerance avoids selecting a level with four times the pixels.
    level = min(max(0, math.floor(math.log2(reduction) + 0.05)), full_image.get("n-pages") - 1)
    return _render_region(pyvips.Image.tiffload(str(path), page=level).autorot(), box, size, degrees)


def render_jpeg_region(content: bytes, box: Box, size: tuple[int, int], degrees: int) -> bytes:
    """Like `render_pyramid_region`, where `content` is a trusted JPEG that this package encoded."""
    return _render_region(pyvips.Image.jpegload_buffer(content), box, size, degrees)


def _render_region(image: pyvips.Image, box: Box, size: tuple[int, int], degrees: int) -> bytes:
    left, top, right, bottom = (
        round(edge * length) for edge, length in zip(box, 2 * (image.width, image.height), strict=True)
    )
    left, top = min(left, image.width - 1), min(top, image.height - 1)
    region = image.crop(left, top, max(1, right - left), max(1, bottom - top))
    region = region.resize(size[0] / region.width, vscale=size[1] / region.height)
    return region.rot(f"d{degrees}").jpegsave_buffer(Q=85, subsample_mode="off", keep="none")
