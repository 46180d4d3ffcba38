"""HEIC and AVIF as phones and converters write them."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from retrieval.decoding import decode
from tests.support.image_files import STORED_TRANSPOSES, create_test_image, encode_image

TEST_IMAGE = create_test_image((96, 64))
# From linear sRGB, as published in ITU-R BT.2087 and for Display P3, by the code for their primaries.
FROM_SRGB = {
    1: np.eye(3),
    9: np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]),
    12: np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]),
}
SRGB, PQ, HLG = 13, 16, 18


def compute_mean_difference(data, expected):
    return np.abs(np.asarray(decode(io.BytesIO(data)).pixels, float) - np.asarray(expected)).mean()


def encode_heic(image, **options):
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, quality=90, enc_params={"preset": "ultrafast"}, **options)
    return file.getvalue()


def apply_transfer_function(linear_rgb, transfer):
    if transfer == PQ:
        power = (linear_rgb * 203 / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    if transfer == HLG:
        display_light = linear_rgb * 203 / 1000
        scene = display_light * (display_light @ [0.2627, 0.6780, 0.0593])[..., None] ** (1 / 1.2 - 1)
        log_segment = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), log_segment)
    return 1.055 * linear_rgb ** (1 / 2.4) - 0.055


def encode_with_nclx(linear_rgb, image_format, primaries, transfer):
    stored = Image.fromarray((255 * apply_transfer_function(linear_rgb, transfer)).round().astype(np.uint8))
    data = bytearray(
        encode_heic(stored) if image_format == "HEIC" else encode_image(stored, "AVIF", quality=95, speed=10)
    )
    struct.pack_into(">HH", data, data.index(b"colrnclx") + 8, primaries, transfer)
    return bytes(data)


@pytest.mark.parametrize(("primaries", "transfer"), [(9, PQ), (12, PQ), (9, HLG), (9, SRGB), (12, SRGB)])
@pytest.mark.parametrize("image_format", ["HEIC", "AVIF"])
def test_hdr_and_wide_gamut_convert_to_srgb(image_format, primaries, transfer):
    linear_rgb = ((np.asarray(TEST_IMAGE) / 255 + 0.055) / 1.055) ** 2.4 @ FROM_SRGB[primaries].T
    data = encode_with_nclx(linear_rgb, image_format, primaries, transfer)
    assert compute_mean_difference(data, TEST_IMAGE) < (3 if transfer == PQ else 1.7)


def test_hdr_highlights_are_not_clipped():
    linear_rgb = np.repeat([0.2, 1, 2, 4], 32)[None, :, None] * np.ones((64, 1, 3))
    image = decode(io.BytesIO(encode_with_nclx(linear_rgb, "HEIC", 9, PQ))).pixels
    grey, white, brighter, brightest = (image.getpixel((x, 32))[1] for x in (16, 48, 80, 112))
    assert grey == pytest.approx(124, abs=3)
    assert 220 < white < brighter < brightest


def encode_with_exif_only_orientation(image, orientation, exif_size):
    """The encoder converts an orientation tag to boxes, so write another tag and patch its id afterwards."""
    exif, other_tag = Image.Exif(), ExifTags.Base.ResolutionUnit
    exif[other_tag] = orientation
    sizes = (ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight)
    exif[ExifTags.IFD.Exif] = dict(zip(sizes, exif_size, strict=True))
    old, new = (struct.pack(">HHI", tag, 3, 1) for tag in (other_tag, ExifTags.Base.Orientation))
    return encode_heic(image, exif=exif.tobytes()).replace(old, new)


@pytest.mark.parametrize("orientation", STORED_TRANSPOSES)
def test_exif_orientation_applies_without_transform_boxes(orientation):
    stored = TEST_IMAGE.transpose(STORED_TRANSPOSES[orientation])
    assert (
        compute_mean_difference(
            encode_with_exif_only_orientation(stored, orientation, stored.size), TEST_IMAGE
        )
        < 2
    )


def test_stale_exif_orientation_is_ignored():
    assert (
        compute_mean_difference(
            encode_with_exif_only_orientation(TEST_IMAGE, 6, TEST_IMAGE.size[::-1]), TEST_IMAGE
        )
        < 2
    )


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "I;16"])
def test_odd_sized_heic_decodes_in_each_mode(mode):
    image = create_test_image((101, 67)).convert("L" if mode == "I;16" else mode)
    stored = Image.fromarray(np.asarray(image).astype("u2") * 257) if mode == "I;16" else image
    assert compute_mean_difference(encode_heic(stored), image.convert("RGB")) < 2


def test_non_hevc_heif_is_reported_as_unsupported():
    with pytest.raises(ValueError, match="holds no HEVC picture"):
        decode(io.BytesIO(encode_heic(TEST_IMAGE).replace(b"hvc1", b"jpeg")))
