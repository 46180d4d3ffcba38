"""Decode HEIC and AVIF, which share the HEIF container, and convert the colour space of an `nclx` box.

Code points and transfer functions follow ITU-T H.273. HDR reference white follows ITU-R BT.2408.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pillow_heif
import pyvips
from numpy.typing import NDArray
from PIL import ExifTags, Image

from retrieval.decoding.formats import build_unsupported_error
from retrieval.decoding.guarded_stream import GuardedStream
from retrieval.decoding.limits import check_dimensions
from retrieval.decoding.pillow_reader import read_with_pillow
from retrieval.decoding.raster import Raster
from retrieval.decoding.vips_reader import LazyImage

# The rotation and mirror boxes. Each is nine bytes long.
_TRANSFORM_BOX_PATTERN = re.compile(rb"\x00\x00\x00\x09(irot|imir)")

FloatArray = NDArray[np.floating]

_SRGB_PRIMARIES = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_D65 = (0.3127, 0.3290)
_PQ, _HLG = 16, 18
# Other transfer codes, BT.709's among them, are shown with the sRGB curve, as browsers do.
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_WHITE_NITS, _HLG_PEAK_NITS, _PQ_PEAK_NITS = 203, 1_000, 10_000
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
# Values below this fraction of reference white are unchanged; highlights are compressed above it.
_KNEE = 0.6


def read_heic(file: GuardedStream, max_size: int, max_pixels: int) -> Raster:
    data = file.read()
    heif = pillow_heif.open_heif(data)
    if b"hvc1" not in data:
        raise build_unsupported_error("a HEIF file that holds no HEVC picture")
    check_dimensions(heif.size, max_pixels, "HEIC")
    # libvips shrinks libheif's buffer in place. Pillow's copy of a 200-megapixel photo would be 800 MB.
    image = pyvips.Image.new_from_array(np.asarray(heif))
    if heif.premultiplied_alpha:
        image = image.unpremultiply().cast(image.format)
    # libheif has applied the boxes, and the EXIF tag then only repeats them.
    orientation = 1 if _TRANSFORM_BOX_PATTERN.search(data) else _read_exif_orientation(heif)
    raster = LazyImage(image, heif.info.get("icc_profile"), orientation).to_raster(max_size)
    return _apply_nclx_profile(raster, heif)


def read_avif(file: GuardedStream, max_size: int, max_pixels: int) -> Raster:
    raster = read_with_pillow(file, "AVIF", max_size, max_pixels)
    file.seek(0)
    try:
        # Pillow does not report the colour codes. pillow-heif does, although it cannot decode AVIF.
        heif = pillow_heif.open_heif(file.read())
    except ValueError, RuntimeError, SyntaxError, EOFError:  # An animation with no still image.
        return raster
    return _apply_nclx_profile(raster, heif)


def _apply_nclx_profile(raster: Raster, heif: pillow_heif.HeifFile) -> Raster:
    """Convert `raster` by the nclx profile of `heif`, which is reported only when there is no ICC profile."""
    nclx = heif.info.get("nclx_profile")
    return replace(raster, colour=_convert_nclx_to_srgb(raster.colour, nclx)) if nclx else raster


def _read_exif_orientation(heif: pillow_heif.HeifFile) -> int:
    exif = Image.Exif()
    try:
        exif.load(heif.info["exif"] or b"")
        exif_ifd = exif.get_ifd(ExifTags.IFD.Exif)
        exif_size = exif_ifd.get(ExifTags.Base.ExifImageWidth), exif_ifd.get(ExifTags.Base.ExifImageHeight)
        # Some converters rotate the pixels without updating the EXIF tags.
        is_already_rotated = exif_size == heif.size[::-1] != heif.size
        return 1 if is_already_rotated else int(exif.get(ExifTags.Base.Orientation, 1))
    except Exception:  # Corrupt metadata must not reject valid pixel data.
        return 1


def _convert_nclx_to_srgb(image: Image.Image, nclx: Mapping[str, float]) -> Image.Image:
    """Convert `image` to sRGB. `nclx` is pillow-heif's mapping, with primaries as xy coordinates."""
    transfer = int(nclx["transfer_characteristics"])
    primaries = np.array(
        [[nclx[f"color_primary_{name}_{axis}"] for axis in "xy"] for name in ("red", "green", "blue")]
    )
    has_custom_primaries = primaries.any() and not np.allclose(primaries, _SRGB_PRIMARIES, atol=1e-3)
    if not has_custom_primaries and transfer not in (_PQ, _HLG, *_GAMMAS):
        return image

    lookup_table = _linearize_signal(np.linspace(0, 1, 256), transfer).astype(np.float32)
    linear_rgb = lookup_table[np.asarray(image.convert("RGB"))]
    if transfer == _HLG:  # The gamma of 1.2 that a display applies to luminance.
        linear_rgb *= (linear_rgb @ _BT2020_LUMINANCE)[..., None] ** 0.2
        linear_rgb *= _HLG_PEAK_NITS / _WHITE_NITS
    if has_custom_primaries:
        matrix = np.linalg.solve(_build_xyz_matrix(np.array(_SRGB_PRIMARIES)), _build_xyz_matrix(primaries))
        linear_rgb = linear_rgb @ matrix.T.astype(np.float32)
    if transfer in (_PQ, _HLG):
        linear_rgb *= _compute_tone_mapping_gain(linear_rgb.max(axis=-1))[..., None]
    return Image.fromarray(_encode_srgb(linear_rgb))


def _linearize_signal(signal: FloatArray, transfer: int) -> FloatArray:
    if transfer == _PQ:
        root = signal ** (32 / 2523)
        peak_fraction = (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
        return peak_fraction * _PQ_PEAK_NITS / _WHITE_NITS
    if transfer == _HLG:
        log_segment = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, log_segment)
    if transfer in _GAMMAS:
        return signal ** _GAMMAS[transfer]
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _build_xyz_matrix(primaries: FloatArray) -> FloatArray:
    """Return the (3, 3) RGB-to-XYZ matrix for (3, 2) xy `primaries` and a D65 white point."""
    x, y = np.vstack([primaries, _D65]).T
    xyz = np.array([x, y, 1 - x - y])
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3] / y[3])


def _compute_tone_mapping_gain(brightness: FloatArray) -> FloatArray:
    """Apply extended Reinhard tone mapping above `_KNEE`. The gain is 1 if `brightness` is at most 1."""
    peak = (max(1.0, float(np.percentile(brightness, 99))) - _KNEE) / (1 - _KNEE)
    brightness = np.maximum(brightness, _KNEE)
    excess = (brightness - _KNEE) / (1 - _KNEE)
    return (_KNEE + (1 - _KNEE) * excess * (1 + excess / peak**2) / (1 + excess)) / brightness


def _encode_srgb(linear_rgb: FloatArray) -> NDArray[np.uint8]:
    steps = np.linspace(0, 1, 2**14)
    lookup_table = 255 * np.where(steps <= 0.0031308, 12.92 * steps, 1.055 * steps ** (1 / 2.4) - 0.055)
    indices = (linear_rgb.clip(0, 1) * (len(steps) - 1) + 0.5).astype(np.uint16)
    return lookup_table.round().astype(np.uint8)[indices]
