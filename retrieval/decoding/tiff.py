"""Decode TIFF: streamed with libvips, or in memory with tifffile if libvips lacks the layout."""

import logging
from itertools import islice
from typing import IO, Any, cast

import numpy as np
import pyvips
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile, TiffPage

from retrieval.decoding.formats import CAMERA_RAW, build_unsupported_error
from retrieval.decoding.guarded_stream import GuardedStream
from retrieval.decoding.limits import (
    UnreadableImageError,
    check_buffer_size,
    check_channel_count,
    check_dimensions,
)
from retrieval.decoding.vips_reader import BUFFER_OVERHEAD_FACTOR, LazyImage, create_vips_source

# tifffile logs every defect of a corrupt file, which UnreadableImageError already reports.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

_MAX_PAGES_SEARCHED = 16
_MAX_THUMBNAIL_SIZE = 256
_SENSOR_PHOTOMETRICS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_LAB_PHOTOMETRICS = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
_GREY_PHOTOMETRICS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_VIPS_COMPRESSIONS = {
    COMPRESSION[name]
    for name in (
        *("NONE", "CCITTRLE", "CCITTFAX3", "CCITTFAX4", "LZW", "OJPEG", "JPEG", "ADOBE_DEFLATE", "DEFLATE"),
        *("PACKBITS", "SGILOG", "SGILOG24"),
    )
}


def open_tiff(file: GuardedStream, max_pixels: int) -> LazyImage:
    file.seek(0)
    with TiffFile(cast(IO[bytes], file), name="") as tiff:
        page, load_options = _find_main_page(tiff)
        check_dimensions(_get_page_size(page), max_pixels, "TIFF")
        check_channel_count(page.samplesperpixel, "TIFF")
        # When the first page is a preview, it may be the only one with these tags.
        profile, orientation = (
            page.tags.valueof(name, tiff.pages.first.tags.valueof(name))
            for name in ("InterColorProfile", "Orientation")
        )
        is_streamed = _can_stream_page(page)
        source = create_vips_source(file)
        image = _stream_page(source, page, load_options) if is_streamed else _decode_page_in_memory(page)
        return LazyImage(
            image,
            profile if isinstance(profile, bytes) else None,
            orientation if isinstance(orientation, int) else 1,
            # Editors keep saved selections as extra channels, which are not transparency.
            may_have_alpha=page.extrasamples[:1] != (EXTRASAMPLE.UNSPECIFIED,),
            is_pillow_lab=not is_streamed and page.photometric in _LAB_PHOTOMETRICS,
            source=source,
        )


def _find_main_page(tiff: TiffFile) -> tuple[TiffPage, dict[str, int]]:
    """Return the first page, or the page that it previews, and the libvips options that select it."""
    first = tiff.pages.first
    if first.is_dng or first.photometric in _SENSOR_PHOTOMETRICS:
        raise build_unsupported_error(CAMERA_RAW)
    is_thumbnail = max(_get_page_size(first)) <= _MAX_THUMBNAIL_SIZE
    if not (first.is_reduced or is_thumbnail):
        return first, {}

    candidates = [
        *(
            (page.aspage(), {"subifd": index})
            for index, page in enumerate(islice(first.pages or (), _MAX_PAGES_SEARCHED))
        ),
        *(
            (page.aspage(), {"page": index})
            for index, page in enumerate(islice(tiff.pages, _MAX_PAGES_SEARCHED))
        ),
    ]
    # Most RAW files are TIFFs with a preview first, and the sensor's data in a directory below it.
    if any(page.photometric in _SENSOR_PHOTOMETRICS for page, _ in candidates):
        raise build_unsupported_error(CAMERA_RAW)
    min_size_ratio = 1 if first.is_reduced else 2
    larger_pages = [
        (page, load_options)
        for page, load_options in candidates
        if max(_get_page_size(page)) > min_size_ratio * max(_get_page_size(first))
    ]
    for page, load_options in larger_pages:
        if not (page.is_reduced or page.is_mask):
            return page, load_options
    if first.is_reduced and (is_thumbnail or first.subifds):
        raise UnreadableImageError("This TIFF file holds only a preview: it is camera RAW, or is cut short.")
    return first, {}


def _can_stream_page(page: TiffPage) -> bool:
    has_planes = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
    if page.photometric in _LAB_PHOTOMETRICS:
        has_known_samples = (
            page.photometric == PHOTOMETRIC.CIELAB and page.bitspersample == 16 and not has_planes
        )
    elif page.samplesperpixel == 1 and page.bitspersample in (1, 2, 4):
        has_known_samples = True
    else:
        has_known_samples = page.bitspersample in (8, 16, 32, 64)
    return has_known_samples and page.compression in _VIPS_COMPRESSIONS and not (has_planes and page.is_tiled)


def _stream_page(source: pyvips.Source, page: TiffPage, load_options: dict[str, int]) -> pyvips.Image:
    """Check the buffer size, then open `page` with libvips.

    libtiff buffers a full compressed strip, and libvips also buffers a decoded one if its planes are
    separate.
    """
    buffer_bytes = max(page.databytecounts) if page.compression != COMPRESSION.NONE else 0
    if page.is_tiled:
        buffer_bytes += 2 * page.tilewidth * page.tilelength * _get_bytes_per_pixel(page)
    elif page.planarconfig == PLANARCONFIG.SEPARATE:
        buffer_bytes += (
            2 * min(page.rowsperstrip, page.imagelength) * page.imagewidth * _get_bytes_per_pixel(page)
        )
    if buffer_bytes:
        check_buffer_size(
            _get_page_size(page),
            BUFFER_OVERHEAD_FACTOR * buffer_bytes / (page.imagewidth * page.imagelength),
            "large-strip TIFF",
        )
    # The allocation limit of libvips rejects valid files with large strips, so the check above replaces it.
    return pyvips.Image.tiffload_source(
        source, access="sequential", fail_on="error", unlimited=True, **load_options
    )


def _decode_page_in_memory(page: TiffPage) -> pyvips.Image:
    """Decode `page` with samples scaled to their dtype's range. Lab has unsigned a and b, as in Pillow."""
    if page.compression not in TIFF.DECOMPRESSORS:
        raise build_unsupported_error(f"a TIFF with {_get_enum_name(page.compression)} compression")
    colour_models = (*_GREY_PHOTOMETRICS, *_LAB_PHOTOMETRICS, PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED)
    if page.photometric not in (*colour_models, PHOTOMETRIC.PALETTE) or page.dtype is None:
        raise build_unsupported_error(
            f"a TIFF with {page.bitspersample}-bit {_get_enum_name(page.photometric)} colour "
            f"and {_get_enum_name(page.compression)} compression"
        )
    check_buffer_size(_get_page_size(page), 2 * _get_bytes_per_pixel(page), "uncommon TIFF")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > page.parent.filehandle.size:
        raise EOFError("The TIFF image data extends past the end of the file.")

    # The axes are planes, depth, rows, columns, and samples.
    samples = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    if samples.dtype.kind in "bf":
        samples = samples.astype(np.uint8 if samples.dtype.kind == "b" else np.float32, copy=False)
    image, *planes = map(pyvips.Image.new_from_array, samples)
    if planes:
        image = image.bandjoin(planes)
    if page.photometric == PHOTOMETRIC.PALETTE:
        return image[0].maplut(pyvips.Image.new_from_array(cast(Any, page.colormap).T[None]))
    return _normalize_samples(image, page, samples.dtype)


def _normalize_samples(image: pyvips.Image, page: TiffPage, dtype: np.dtype[Any]) -> pyvips.Image:
    if dtype.kind == "f":
        return image.copy(interpretation="scrgb" if page.photometric == PHOTOMETRIC.RGB else "b-w")
    if page.photometric == PHOTOMETRIC.CIELAB:
        sign_bit = 2 ** (page.bitspersample - 1)
        image ^= [sign_bit if band in (1, 2) else 0 for band in range(image.bands)]
    if dtype.kind == "u" and page.bitspersample < 8 * dtype.itemsize:
        image = (image * (np.iinfo(dtype).max / (2**page.bitspersample - 1))).cast(image.format)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        image = image.invert()
    if page.photometric in _GREY_PHOTOMETRICS:
        image = image[:2]
    return image.copy(interpretation="cmyk" if page.photometric == PHOTOMETRIC.SEPARATED else "multiband")


def _get_page_size(page: TiffPage) -> tuple[int, int]:
    return page.imagewidth, page.imagelength


def _get_bytes_per_pixel(page: TiffPage) -> int:
    return page.samplesperpixel * (page.dtype.itemsize if page.dtype is not None else 1)


def _get_enum_name(code: int) -> str:
    return getattr(code, "name", f"type {code}")
