"""Encode one image in each of the ways that scanners, cameras and editors do."""

import io
import struct
from functools import cache
from typing import Any

import numpy as np
import pillow_heif
import pyvips
import tifffile
from PIL import ExifTags, Image, ImageCms

# The transpose applied to stored pixels so that each EXIF orientation displays them upright.
STORED_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
# Gamma, then the XYZ of red, green and blue under D50.
RGB_SPACES = {
    "adobe-rgb": (2.2, (0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)),
    "prophoto": (1.8, (0.7977, 0.2880, 0.0), (0.1352, 0.7119, 0.0), (0.0313, 0.0001, 0.8249)),
}


def build_format_variants(image: Image.Image) -> dict[str, bytes]:
    """Return file contents by name. Each decodes to `image`, or to its luminance if named `grey-*`."""
    image = image.convert("RGB")
    return (
        _build_jpeg_variants(image)
        | _build_png_variants(image)
        | _build_tiff_variants(image)
        | _build_uncommon_tiff_variants(image)
        | _build_other_variants(image)
    )


def create_test_image(size: tuple[int, int]) -> Image.Image:
    """Return smooth patches of colours within the CMYK gamut, with no rotational or mirror symmetry."""
    patches = np.random.default_rng(0).integers(70, 180, (4, 5, 3), np.uint8)
    return Image.fromarray(patches).resize(size, Image.Resampling.BICUBIC)


def encode_image(image: Image.Image, image_format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def encode_with_orientation(image: Image.Image, image_format: str, orientation: int, **options: Any) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = image.transpose(STORED_TRANSPOSES[orientation]) if orientation in STORED_TRANSPOSES else image
    return encode_image(stored, image_format, exif=exif.tobytes(), **options)


def encode_in_colour_space(image: Image.Image, image_format: str, space: str, **options: Any) -> bytes:
    profile = get_icc_profile(space)
    converted = ImageCms.profileToProfile(
        image,
        ImageCms.createProfile("sRGB"),
        io.BytesIO(profile),
        ImageCms.Intent.RELATIVE_COLORIMETRIC,
        "CMYK" if space == "cmyk" else "RGB",
        flags=ImageCms.Flags.BLACKPOINTCOMPENSATION,
    )
    return encode_image(converted, image_format, icc_profile=profile, **options)


def encode_tiff_pages(*pages: dict[str, Any], **options: Any) -> bytes:
    """Each of `pages` holds the keyword arguments for one `TiffWriter.write` call."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **options) as tiff:
        for page in pages:
            tiff.write(metadata=None, **page)
    return file.getvalue()


def repeat_last_scan(jpeg: bytes, repeat_count: int) -> bytes:
    return jpeg[:-2] + jpeg[jpeg.rindex(b"\xff\xda") : -2] * repeat_count + jpeg[-2:]


@cache
def get_icc_profile(space: str) -> bytes:
    """`space` is a key of `RGB_SPACES`, or a profile bundled with libvips: "srgb", "p3" or "cmyk"."""
    if space not in RGB_SPACES:
        return pyvips.Operation.call("profile_load", space)
    gamma, *primaries = RGB_SPACES[space]
    # An sRGB profile with its primaries and curves overwritten in place.
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for channel, primary in zip((b"r", b"g", b"b"), primaries, strict=True):
        (xyz_offset,) = struct.unpack_from(">I", profile, profile.index(channel + b"XYZ") + 4)
        struct.pack_into(">3i", profile, xyz_offset + 8, *(round(value * 2**16) for value in primary))
        (curve_offset,) = struct.unpack_from(">I", profile, profile.index(channel + b"TRC") + 4)
        struct.pack_into(">HHi", profile, curve_offset + 8, 0, 0, round(gamma * 2**16))
    return bytes(profile)


def convert_to_vips(image: Image.Image) -> pyvips.Image:
    interpretation = "b-w" if image.mode in ("L", "LA") else "srgb"
    return pyvips.Image.new_from_array(np.asarray(image), interpretation=interpretation)


def convert_to_16_bit(image: Image.Image) -> pyvips.Image:
    interpretation = "grey16" if image.mode in ("L", "LA") else "rgb16"
    return (convert_to_vips(image) * 257).cast("ushort").copy(interpretation=interpretation)


def _build_jpeg_variants(image: Image.Image) -> dict[str, bytes]:
    high_quality = {"quality": 95, "subsampling": "4:4:4"}
    return {
        "baseline.jpg": encode_image(image, "JPEG", quality=95),
        "progressive.jpg": encode_image(image, "JPEG", quality=95, progressive=True),
        "two-views.mpo": encode_image(
            image, "MPO", save_all=True, append_images=[_create_second_page(image)], **high_quality
        ),
        "cmyk.jpg": encode_image(image.convert("CMYK"), "JPEG", **high_quality),
        "cmyk-press-profile.jpg": encode_in_colour_space(image, "JPEG", "cmyk", **high_quality),
        "grey-8-bit.jpg": encode_image(image.convert("L"), "JPEG", **high_quality),
        "broken-profile.jpg": encode_image(
            image, "JPEG", icc_profile=get_icc_profile("prophoto")[:150], **high_quality
        ),
        "jpeg-named-as.png": encode_image(image, "JPEG", **high_quality),
        **{
            f"{space}.jpg": encode_in_colour_space(image, "JPEG", space, **high_quality)
            for space in (*RGB_SPACES, "p3")
        },
        **{
            f"orientation-{orientation}.jpg": encode_with_orientation(
                image, "JPEG", orientation, **high_quality
            )
            for orientation in range(1, 9)
        },
    }


def _build_png_variants(image: Image.Image) -> dict[str, bytes]:
    return {
        "plain.png": encode_image(image, "PNG"),
        "interlaced.png": convert_to_vips(image).pngsave_buffer(interlace=True),
        "16-bit.png": convert_to_16_bit(image).pngsave_buffer(bitdepth=16),
        "grey-16-bit.png": convert_to_16_bit(image.convert("L")).pngsave_buffer(bitdepth=16),
        "opaque-alpha.png": encode_image(image.convert("RGBA"), "PNG"),
        "palette.png": encode_image(image.quantize(255, Image.Quantize.MEDIANCUT), "PNG", transparency=255),
        "p3.png": encode_in_colour_space(image, "PNG", "p3"),
        "turned.png": encode_with_orientation(image, "PNG", 6),
        "png-named-as.jpg": encode_image(image, "PNG", compress_level=1),
    }


def _build_tiff_variants(image: Image.Image) -> dict[str, bytes]:
    return {
        "plain.tif": encode_image(image, "TIFF"),
        "lzw.tif": encode_image(image, "TIFF", compression="tiff_lzw"),
        "16-bit.tif": convert_to_16_bit(image).tiffsave_buffer(),
        "grey-16-bit.tif": convert_to_16_bit(image.convert("L")).tiffsave_buffer(),
        "cmyk.tif": encode_image(image.convert("CMYK"), "TIFF"),
        "lab.tif": convert_to_vips(image).colourspace("labs").tiffsave_buffer(),
        "prophoto.tif": encode_in_colour_space(image, "TIFF", "prophoto"),
        "multi-page.tif": encode_image(
            image, "TIFF", save_all=True, append_images=[_create_second_page(image)]
        ),
        "pyramid.tif": convert_to_vips(image).tiffsave_buffer(
            bigtiff=True, pyramid=True, tile=True, compression="jpeg", Q=95
        ),
        "turned.tif": encode_with_orientation(image, "TIFF", 8),
    }


def _build_uncommon_tiff_variants(image: Image.Image) -> dict[str, bytes]:
    rgb = np.asarray(image)
    preview = {"data": np.asarray(_create_second_page(image).reduce(4))}
    planes = {"data": rgb.transpose(2, 0, 1), "photometric": "rgb", "planarconfig": "separate"}
    return {
        "lab-8-bit.tif": encode_image(image.convert("LAB"), "TIFF"),
        "planar.tif": encode_tiff_pages(planes),
        "planar-tiled.tif": encode_tiff_pages(planes | {"tile": (32, 32), "compression": "lzw"}),
        "zstd.tif": encode_tiff_pages({"data": rgb, "compression": "zstd"}),
        "big-endian-big.tif": encode_tiff_pages({"data": rgb}, byteorder=">", bigtiff=True),
        "preview-first.tif": encode_tiff_pages(preview | {"subfiletype": 1}, {"data": rgb}),
        "preview-above.tif": encode_tiff_pages(preview | {"subfiletype": 1, "subifds": 1}, {"data": rgb}),
        "unmarked-preview-first.tif": encode_tiff_pages(preview, {"data": rgb}),
    }


def _build_other_variants(image: Image.Image) -> dict[str, bytes]:
    pillow_heif.register_heif_opener()
    avif = {"quality": 90, "speed": 10}
    heic = {"quality": 70, "enc_params": {"preset": "ultrafast"}}
    return {
        "lossy.webp": encode_image(image, "WEBP", quality=95, method=0),
        "turned.webp": encode_with_orientation(image, "WEBP", 6, lossless=True, method=0),
        "plain.avif": encode_image(image, "AVIF", **avif),
        "turned.avif": encode_with_orientation(image, "AVIF", 6, **avif),
        "p3.heic": encode_in_colour_space(image, "HEIF", "p3", **heic),
        "turned.heic": encode_with_orientation(image, "HEIF", 6, **heic),
        "animated.gif": encode_image(image, "GIF", save_all=True, append_images=[_create_second_page(image)]),
        "plain.bmp": encode_image(image, "BMP"),
        "plain.jp2": encode_image(image, "JPEG2000"),
        "tiled.j2k": encode_image(image, "JPEG2000", no_jp2=True, tile_size=(128, 128)),
    }


def _create_second_page(image: Image.Image) -> Image.Image:
    return Image.new("RGB", image.size, "magenta")
