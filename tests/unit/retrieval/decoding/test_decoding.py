"""Valid files decode to the image that was encoded."""

import io
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageDraw

from retrieval.decoding import IMAGE_SUFFIXES, SNIFF_BYTES, decode, looks_like_image, shrink_image
from retrieval.decoding.raster import DARK_BACKGROUND, LIGHT_BACKGROUND
from retrieval.decoding.sizing import compute_downscaled_size
from tests.support.image_files import (
    build_format_variants,
    convert_to_16_bit,
    convert_to_vips,
    create_test_image,
    encode_image,
    encode_in_colour_space,
    encode_with_orientation,
    get_icc_profile,
)

TEST_IMAGE = create_test_image((301, 203))
FORMAT_VARIANTS = build_format_variants(TEST_IMAGE)


def decode_bytes(data: bytes, max_size: int = 448) -> Image.Image:
    return decode(io.BytesIO(data), max_size).pixels


def compute_mean_difference(first: Image.Image, second: Image.Image) -> float:
    assert first.size == second.size
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("max_size", [448, 70])
@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_format_variant_decodes_to_source_image(name, max_size):
    expected = TEST_IMAGE.convert("L").convert("RGB") if name.startswith("grey-") else TEST_IMAGE
    decoded = decode(io.BytesIO(FORMAT_VARIANTS[name]), max_size)
    assert (decoded.width, decoded.height) == TEST_IMAGE.size
    assert (decoded.pixels.mode, decoded.pixels.info, dict(decoded.pixels.getexif())) == ("RGB", {}, {})
    assert compute_mean_difference(decoded.pixels, shrink_image(expected, max_size)) < 2.5


def test_every_variant_is_detected_by_signature_and_suffix():
    assert all(looks_like_image(data[:SNIFF_BYTES]) for data in FORMAT_VARIANTS.values())
    assert {Path(name).suffix for name in FORMAT_VARIANTS} <= IMAGE_SUFFIXES


def test_format_is_detected_from_content(tmp_path):
    path = tmp_path / "cloth.jpg"
    path.write_bytes(FORMAT_VARIANTS["plain.png"])
    decoded = decode(path)
    assert decoded.format == "PNG"
    assert decoded.pixels.tobytes() == TEST_IMAGE.tobytes()


def test_stream_is_read_from_its_start_and_left_open():
    stream = io.BytesIO(FORMAT_VARIANTS["baseline.jpg"])
    assert decode(stream).pixels == decode(stream).pixels
    assert not stream.closed


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_is_applied(orientation):
    assert (
        decode_bytes(encode_with_orientation(TEST_IMAGE, "TIFF", orientation)).tobytes()
        == TEST_IMAGE.tobytes()
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "corrupt_metadata", [{"exif": b"Exif\0\0nonsense"}, {"icc_profile": b"nonsense" * 40}]
)
def test_corrupt_metadata_is_ignored(image_format, corrupt_metadata):
    assert (
        compute_mean_difference(
            decode_bytes(encode_image(TEST_IMAGE, image_format, quality=95, **corrupt_metadata)), TEST_IMAGE
        )
        < 2.5
    )


@pytest.mark.parametrize(
    ("space", "stored", "expected"),
    [
        ("adobe-rgb", (144, 255, 60), (0, 255, 0)),
        ("adobe-rgb", (219, 0, 0), (255, 0, 0)),
        ("p3", (234, 51, 35), (255, 0, 0)),
        ("prophoto", (110, 110, 110), (129, 129, 129)),
        ("srgb", (10, 100, 200), (10, 100, 200)),
        ("cmyk", (10, 100, 200), (10, 100, 200)),  # The wrong kind of profile for an RGB file.
    ],
)
def test_icc_profile_converts_to_expected_srgb(space, stored, expected):
    data = encode_image(Image.new("RGB", (8, 8), stored), "TIFF", icc_profile=get_icc_profile(space))
    assert decode_bytes(data).getpixel((4, 4)) == pytest.approx(expected, abs=4)


@pytest.mark.parametrize("max_size", [448, 70])
def test_lossless_jpeg_decodes_exactly(max_size):
    data = imagecodecs.jpeg8_encode(np.asarray(TEST_IMAGE), lossless=True)
    assert decode_bytes(data, max_size).tobytes() == shrink_image(TEST_IMAGE, max_size).tobytes()


def test_jpeg_2000_profile_is_applied():
    def build_box(box_type: bytes, content: bytes) -> bytes:
        return struct.pack(">I", 8 + len(content)) + box_type + content

    untagged = encode_in_colour_space(TEST_IMAGE, "JPEG2000", "prophoto")
    size_box = build_box(b"ihdr", struct.pack(">IIH4B", TEST_IMAGE.height, TEST_IMAGE.width, 3, 7, 7, 0, 0))
    header = build_box(b"jp2h", size_box + build_box(b"colr", b"\2\0\0" + get_icc_profile("prophoto")))
    tagged = untagged[: untagged.index(b"jp2h") - 4] + header + untagged[untagged.index(b"jp2c") - 4 :]
    assert compute_mean_difference(decode_bytes(tagged), TEST_IMAGE) < 1


@pytest.mark.parametrize(
    "options", [{}, {"num_resolutions": 1}, {"tile_size": (100, 100), "num_resolutions": 3}]
)
@pytest.mark.parametrize("size", [(257, 129), (258, 134), (255, 131)])
def test_jpeg_2000_downscales_for_any_size_and_level_count(size, options):
    flat = Image.new("RGB", size, (200, 30, 60))
    assert (
        compute_mean_difference(
            decode_bytes(encode_image(flat, "JPEG2000", **options), 30), shrink_image(flat, 30)
        )
        < 0.5
    )


@pytest.mark.parametrize("image_format", ["JPEG2000", "PNG", "TIFF"])
def test_sixteen_bit_grey_is_not_clipped_to_white(image_format):
    data = encode_image(Image.fromarray(np.full((40, 40), 100 * 257, np.uint16)), image_format)
    assert decode_bytes(data, 10).getcolors() == [(100, (100, 100, 100))]


@pytest.mark.parametrize(("mode", "options"), [("1", {"compression": "group4"}), ("P", {})])
def test_bilevel_and_palette_tiffs_decode(mode, options):
    stored = TEST_IMAGE.convert(mode)
    assert (
        compute_mean_difference(decode_bytes(encode_image(stored, "TIFF", **options)), stored.convert("RGB"))
        < 1
    )


def test_subifd_pyramid_is_not_detected_as_camera_raw():
    data = convert_to_vips(TEST_IMAGE).tiffsave_buffer(pyramid=True, tile=True, subifd=True)
    assert decode_bytes(data).tobytes() == TEST_IMAGE.tobytes()


def test_floating_point_tiff_decodes():
    assert (
        compute_mean_difference(
            decode_bytes(convert_to_vips(TEST_IMAGE).colourspace("scrgb").tiffsave_buffer()), TEST_IMAGE
        )
        < 1
    )


TRANSPARENT_WRITERS = {
    "png": lambda cutout: encode_image(cutout, "PNG"),
    "grey png": lambda cutout: encode_image(cutout.convert("LA"), "PNG"),
    "palette png": lambda cutout: encode_image(cutout.quantize(), "PNG"),
    "16-bit png": lambda cutout: convert_to_16_bit(cutout).pngsave_buffer(bitdepth=16),
    "tiff": lambda cutout: encode_image(cutout, "TIFF"),
    "gif": lambda cutout: encode_image(cutout, "GIF"),
    "webp": lambda cutout: encode_image(cutout, "WEBP", lossless=True, exact=True),
    "avif": lambda cutout: encode_image(cutout, "AVIF", quality=100, speed=10),
    "jpeg 2000": lambda cutout: encode_image(cutout, "JPEG2000"),
}


@pytest.mark.parametrize("max_size", [448, 40])
@pytest.mark.parametrize(
    ("foreground", "background"), [((20, 20, 20), LIGHT_BACKGROUND), ((250, 250, 250), DARK_BACKGROUND)]
)
@pytest.mark.parametrize("writer", TRANSPARENT_WRITERS)
def test_transparent_image_gets_contrasting_background(writer, foreground, background, max_size):
    cutout = Image.new("RGBA", (120, 120), (*foreground, 0))
    ImageDraw.Draw(cutout).ellipse((30, 30, 90, 90), fill=(*foreground, 255))
    pixels = decode_bytes(TRANSPARENT_WRITERS[writer](cutout), max_size)
    assert pixels.getpixel((pixels.width // 2, pixels.height // 2)) == pytest.approx(foreground, abs=3)
    assert pixels.getpixel((1, 1)) == pytest.approx(background, abs=3)


@pytest.mark.parametrize("writer", ["png", "webp"])
def test_colour_of_transparent_pixels_does_not_bleed(writer):
    stripes = np.full((120, 120, 4), (255, 0, 0, 0), np.uint8)
    stripes[:, ::2] = (0, 0, 0, 255)
    pixels = decode_bytes(TRANSPARENT_WRITERS[writer](Image.fromarray(stripes)), 30)
    assert pixels.getpixel((15, 15)) == pytest.approx((127, 127, 127), abs=3)


def test_unspecified_tiff_extra_sample_is_not_alpha():
    with_selection = Image.merge("RGBX", (*TEST_IMAGE.split(), Image.new("L", TEST_IMAGE.size, 0)))
    data = encode_image(with_selection, "TIFF")
    assert Image.open(io.BytesIO(data)).tag_v2[ExifTags.Base.ExtraSamples] == (0,)
    assert decode_bytes(data).tobytes() == TEST_IMAGE.tobytes()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG"])
@pytest.mark.parametrize(
    ("size", "expected"),
    [
        ((1000, 750), (448, 336)),
        ((750, 1000), (336, 448)),
        ((100, 60), (100, 60)),
        ((1, 1), (1, 1)),
        ((2000, 200), (1120, 112)),
        ((8000, 200), (3584, 90)),
        ((1, 20000), (1, 3584)),
    ],
)
def test_output_size_depends_on_aspect_ratio(image_format, size, expected):
    pixels = decode_bytes(encode_image(Image.new("L", size, 90), image_format))
    assert pixels.size == expected
    assert pixels.getextrema() == ((90, 90),) * 3


@pytest.mark.parametrize(
    ("size", "expected_width"), [((4000, 3000), 500), ((3584, 2006), 448), ((3500, 2000), 875)]
)
def test_jpeg_uses_smallest_draft_scale_that_covers_target_size(monkeypatch, size, expected_width):
    widths = []
    monkeypatch.setattr(
        "retrieval.decoding.pillow_reader.resample_image",
        lambda pixels, *_: widths.append(pixels.width) or pixels,
    )
    decode_bytes(encode_image(Image.new("L", size), "JPEG"))
    assert widths == [expected_width]


@settings(derandomize=True, deadline=None, database=None)
@given(st.tuples(st.integers(1, 100_000), st.integers(1, 100_000)), st.integers(16, 2000))
def test_downscaled_size_is_bounded_and_preserves_aspect_ratio(size, max_size):
    width, height = downscaled = compute_downscaled_size(size, max_size)
    assert 1 <= width <= size[0]
    assert 1 <= height <= size[1]
    assert max(downscaled) <= 8 * max_size
    assert width * height <= 2 * max_size**2
    assert abs(width * size[1] - height * size[0]) <= sum(size)
    assert compute_downscaled_size(downscaled, max_size) == downscaled
    if max(size) <= 4 * min(size):
        assert max(downscaled) == min(max_size, max(size))


def test_concurrent_decoding_matches_sequential():
    files = list(FORMAT_VARIANTS.values())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decode_bytes, files)) == [decode_bytes(data) for data in files]


def test_decoding_jpeg_imports_no_slow_library():
    script = (
        "import io, sys; from retrieval.decoding import decode; decode(io.BytesIO(sys.stdin.buffer.read()));"
        "print({'pyvips', 'pillow_heif', 'cv2', 'torch'} & set(sys.modules))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=FORMAT_VARIANTS["baseline.jpg"], cwd=Path(__file__).parents[4]
    )
    assert output.strip() == b"set()"
