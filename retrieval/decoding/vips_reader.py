"""Downscale with libvips, which streams a few rows at a time, and decode PNG that way."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import pyvips
from PIL import Image

from retrieval.decoding.guarded_stream import GuardedStream
from retrieval.decoding.limits import check_buffer_size, check_dimensions
from retrieval.decoding.raster import Raster
from retrieval.decoding.sizing import compute_downscaled_size

# No file is read twice, so cached operations would only keep its buffers in memory.
pyvips.cache_set_max(0)
# Each thread holds its own band of rows, so memory would otherwise grow with the machine's cores.
pyvips.concurrency_set(1)
# libvips logs every resize, and warns of each private TIFF tag.
logging.getLogger("pyvips").setLevel(logging.ERROR)

_MAX_VALUE_BY_FORMAT = {
    "char": 127,
    "uchar": 255,
    "short": 2**15 - 1,
    "ushort": 2**16 - 1,
    "int": 2**31 - 1,
    "uint": 2**32 - 1,
}
# Allows for the rows being downscaled, as a factor on the codec's buffer size.
BUFFER_OVERHEAD_FACTOR = 1.25


@dataclass(frozen=True)
class LazyImage:
    """A full-size image whose rows are decoded on demand, and can be read only once."""

    image: pyvips.Image
    profile: bytes | None
    orientation: int
    may_have_alpha: bool = True
    # Three 8-bit channels of Lab, as Pillow holds them. libvips cannot convert these.
    is_pillow_lab: bool = False
    # It owns the callbacks that read the file, so it must live as long as the image.
    source: pyvips.Source | None = None

    def extract_channels(self, size: tuple[int, int]) -> Channels:
        image, profile = self.image, self.profile
        if image.interpretation in ("lab", "labs") or (image.interpretation == "scrgb" and not profile):
            image, profile = image.colourspace("srgb"), None
        mode = "CMYK" if image.interpretation == "cmyk" else "RGB" if image.bands >= 3 else "L"
        colour_band_count = Image.getmodebands(mode)
        has_alpha = self.may_have_alpha and image.bands > colour_band_count
        max_value = _MAX_VALUE_BY_FORMAT.get(image.format, 1)

        image = image.extract_band(0, n=colour_band_count + has_alpha)
        if size != _get_size(image):
            # Weighting by alpha keeps colours hidden under transparency from bleeding into the pattern.
            if has_alpha:
                image = image.premultiply(max_alpha=max_value).cast(image.format)
            image = image.resize(size[0] / image.width, vscale=size[1] / image.height, kernel="cubic")
            if has_alpha:
                image = image.unpremultiply(max_alpha=max_value)
        if image.format != "uchar":
            image = image.linear(255 / max_value, 0.5, uchar=True)
        return Channels(image, mode, profile)

    def to_raster(self, max_size: int) -> Raster:
        channels = self.extract_channels(compute_downscaled_size(_get_size(self.image), max_size))
        colour, alpha = replace(channels, image=channels.image.copy_memory()).split_alpha()
        colour_image = _convert_to_pillow(colour, channels.mode)
        return Raster(
            Image.merge("LAB", colour_image.split()) if self.is_pillow_lab else colour_image,
            None if alpha is None else _convert_to_pillow(alpha, "L"),
            channels.profile,
            self.orientation,
            _get_size(self.image),
        )


@dataclass(frozen=True)
class Channels:
    """An image with 8-bit channels: those of the Pillow `mode`, then an optional alpha channel."""

    image: pyvips.Image
    mode: str
    profile: bytes | None

    def split_alpha(self) -> tuple[pyvips.Image, pyvips.Image | None]:
        colour_band_count = Image.getmodebands(self.mode)
        alpha = self.image[colour_band_count] if self.image.bands > colour_band_count else None
        return self.image[:colour_band_count], alpha


def open_png(file: GuardedStream, max_pixels: int) -> LazyImage:
    source = create_vips_source(file)
    image = pyvips.Image.pngload_source(source, access="sequential", fail_on="error")
    check_dimensions(_get_size(image), max_pixels, "PNG")
    if _get_metadata_field(image, "interlaced"):
        bytes_per_pixel = image.bands * (2 if image.format == "ushort" else 1)
        check_buffer_size(_get_size(image), BUFFER_OVERHEAD_FACTOR * bytes_per_pixel, "interlaced PNG")
    return LazyImage(
        image,
        _get_metadata_field(image, "icc-profile-data"),
        _get_metadata_field(image, "orientation") or 1,
        source=source,
    )


def create_vips_source(file: GuardedStream) -> pyvips.SourceCustom:
    """Wrap `file` for libvips. Keep a reference until the pixels are read: the source owns the callbacks."""
    file.seek(0)
    source = pyvips.SourceCustom()
    # on_read would copy each request, and one request can be a strip of a gigabyte.
    source.signal_connect("read", file.readinto)
    source.on_seek(file.seek)
    return source


def _convert_to_pillow(image: pyvips.Image, mode: str) -> Image.Image:
    return Image.frombytes(mode, _get_size(image), image.write_to_memory())


def _get_size(image: pyvips.Image) -> tuple[int, int]:
    return image.width, image.height


def _get_metadata_field(image: pyvips.Image, name: str) -> Any:
    return image.get(name) if image.get_typeof(name) else None
