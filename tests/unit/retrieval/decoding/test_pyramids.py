"""A pyramid matches the output of `decode`, for every kind of source file."""

import io

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms

from retrieval.decoding import UnreadableImageError, decode, pyramids
from tests.support.helpers import get_cloth_samples

SIZE = (900, 620)


def encode_image(image, image_format, **options):
    image.save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def build_orientation_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def build_swapped_profile():
    """Return sRGB with red and blue swapped, so that ignoring the profile is detectable."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"tXYZ").replace(b"bXYZ", b"rXYZ").replace(b"tXYZ", b"bXYZ")


def create_white_cutout(image):
    white = Image.new("RGB", image.size, "white")
    white.putalpha(image.convert("L").point(lambda value: 255 * (value > 110)))
    return white


def encode_16_bit_tiff(image):
    tifffile.imwrite(buffer := io.BytesIO(), np.asarray(image).astype(np.uint16) * 257, photometric="rgb")
    return buffer.getvalue()


ENCODERS = {
    "JPEG": lambda pixels: encode_image(pixels, "JPEG"),
    "no end marker": lambda pixels: encode_image(pixels, "JPEG")[:-2],
    "progressive": lambda pixels: encode_image(pixels, "JPEG", progressive=True),
    "sideways": lambda pixels: encode_image(pixels, "JPEG", exif=build_orientation_exif(6)),
    "mirrored": lambda pixels: encode_image(pixels, "JPEG", exif=build_orientation_exif(7)),
    "profile": lambda pixels: encode_image(pixels, "JPEG", icc_profile=build_swapped_profile()),
    "broken profile": lambda pixels: encode_image(pixels, "JPEG", icc_profile=b"nonsense"),
    "CMYK": lambda pixels: encode_image(pixels.convert("CMYK"), "JPEG"),
    "grey": lambda pixels: encode_image(pixels.convert("L"), "PNG"),
    "lace": lambda pixels: encode_image(create_white_cutout(pixels), "PNG"),
    "16-bit TIFF": encode_16_bit_tiff,
    "upside-down TIFF": lambda pixels: encode_image(pixels, "TIFF", exif=build_orientation_exif(3)),
    "Lab TIFF": lambda pixels: encode_image(pixels.convert("LAB"), "TIFF"),
    "WebP": lambda pixels: encode_image(pixels, "WebP", exif=build_orientation_exif(8)),
    "JPEG 2000": lambda pixels: encode_image(pixels, "JPEG2000"),
}


def compute_mean_difference(jpeg, expected):
    return np.abs(np.asarray(Image.open(io.BytesIO(jpeg)), float) - np.asarray(expected)).mean()


@pytest.fixture(scope="module")
def source_image():
    return get_cloth_samples(3)[2].pixels.crop((0, 0, 200, 150)).resize(SIZE, Image.Resampling.BICUBIC)


@pytest.mark.parametrize("kind", ENCODERS)
def test_region_matches_colours_and_orientation_of_decoded_file(kind, source_image, tmp_path):
    content, path = ENCODERS[kind](source_image), tmp_path / "pyramid.tif"
    full_image = decode(io.BytesIO(content), max(SIZE)).pixels
    pyramids.write_pyramid(io.BytesIO(content), path)

    box = (100 / full_image.width, 50 / full_image.height, 400 / full_image.width, 250 / full_image.height)
    region = full_image.crop((100, 50, 400, 250)).transpose(Image.Transpose.ROTATE_270)
    assert compute_mean_difference(pyramids.render_pyramid_region(path, box, (300, 200), 90), region) < 4
    half = full_image.reduce(2)
    assert compute_mean_difference(pyramids.render_pyramid_region(path, (0, 0, 1, 1), half.size, 0), half) < 6


def test_non_streamable_image_is_halved_to_pixel_limit(source_image, tmp_path, monkeypatch):
    monkeypatch.setattr(pyramids, "MAX_BUFFERED_PIXELS", 200_000)
    pyramids.write_pyramid(io.BytesIO(encode_image(source_image, "BMP")), path := tmp_path / "pyramid.tif")

    with tifffile.TiffFile(path) as tiff:
        assert tiff.pages.first.shape == (310, 450, 3)
    assert (
        compute_mean_difference(pyramids.render_pyramid_region(path, (0, 0, 1, 1), SIZE, 0), source_image) < 6
    )


def test_truncated_file_raises_unreadable_image_error(source_image, tmp_path):
    with pytest.raises(UnreadableImageError, match="cut short"):
        pyramids.write_pyramid(io.BytesIO(encode_image(source_image, "PNG")[:5000]), tmp_path / "pyramid.tif")
