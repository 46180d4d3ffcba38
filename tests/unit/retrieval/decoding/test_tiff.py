"""Every TIFF sample layout decodes to the same image."""

import io

import numpy as np
import pytest
from PIL import Image

from retrieval.decoding import decode
from tests.support.image_files import (
    create_test_image,
    encode_in_colour_space,
    encode_tiff_pages,
    get_icc_profile,
)

TEST_IMAGE = create_test_image((75, 50))
PLANES = {"planarconfig": "separate"}
LAYOUTS = {
    "strips": {"rowsperstrip": 16},
    "tiles": {"tile": (32, 32)},
    "planar strips": PLANES | {"rowsperstrip": 16},
    "planar tiles": PLANES | {"tile": (32, 32)},
}
PHOTOMETRICS = {"L": "minisblack", "RGB": "rgb", "RGBA": "rgb", "CMYK": "separated", "LAB": "cielab"}


def assert_decodes_to(data, expected, tolerance=1):
    image = decode(io.BytesIO(data)).pixels
    assert np.abs(np.asarray(image, float) - np.asarray(expected.convert("RGB"))).mean() < tolerance


def build_page_options(samples, mode, layout):
    options = {"planarconfig": "contig"} | LAYOUTS[layout]
    if samples.ndim == 2:
        del options["planarconfig"]
    elif "planar" in layout:
        samples = samples.transpose(2, 0, 1)
    return {"data": samples, "photometric": PHOTOMETRICS[mode], **options}


@pytest.mark.parametrize(("bits", "byteorder"), [*((bits, "<") for bits in range(8, 17, 2)), (16, ">")])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "CMYK"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_bit_depth_decodes(layout, mode, bits, byteorder):
    stored = TEST_IMAGE.convert(mode)
    samples = (np.asarray(stored) / 255 * (2**bits - 1)).round().astype("u1" if bits == 8 else "u2")
    page = build_page_options(samples, mode, layout) | {"bitspersample": bits}
    assert_decodes_to(encode_tiff_pages(page, byteorder=byteorder), stored)


def test_big_endian_12_bit_samples_decode():
    """Packed here, because tifffile swaps the bytes of such samples before it packs them."""
    grey = TEST_IMAGE.convert("L").crop((0, 0, 74, 50))
    samples = np.asarray(grey).astype(">u2") * 16
    bits = np.unpackbits(samples.astype(">u2").view("u1")).reshape(-1, 16)[:, 4:]
    packed = np.packbits(bits).tobytes()
    data = encode_tiff_pages({"data": samples, "bitspersample": 12}, byteorder=">")
    assert_decodes_to(data[: -len(packed)] + packed, grey)


@pytest.mark.parametrize("compression", ["lzw", "zlib", "zstd", "lzma", "webp", "jpeg", "jpeg2000", "jpegxl"])
@pytest.mark.parametrize("layout", ["strips", "tiles"])
def test_each_compression_decodes(layout, compression):
    page = build_page_options(np.asarray(TEST_IMAGE), "RGB", layout) | {"compression": compression}
    assert_decodes_to(encode_tiff_pages(page), TEST_IMAGE, tolerance=3)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_lab_converts_to_srgb(layout, bits):
    samples = np.frombuffer(TEST_IMAGE.convert("LAB").tobytes(), "u1").reshape(
        TEST_IMAGE.height, TEST_IMAGE.width, 3
    )
    if bits == 16:
        samples = samples * np.array([257, 256, 256], "u2")
    assert_decodes_to(
        encode_tiff_pages(build_page_options(samples, "LAB", layout)), TEST_IMAGE, tolerance=1.5
    )


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_palette_miniswhite_and_bilevel_decode(compression):
    palette_image, grey, bilevel = TEST_IMAGE.quantize(256), TEST_IMAGE.convert("L"), TEST_IMAGE.convert("1")
    colours = np.array(palette_image.getpalette(), "u2").reshape(-1, 3).T * 257
    for page, expected in [
        ({"data": np.asarray(palette_image), "colormap": colours}, palette_image),
        ({"data": 255 - np.asarray(grey), "photometric": "miniswhite"}, grey),
        ({"data": np.asarray(bilevel), "photometric": "minisblack"}, bilevel),
    ]:
        assert_decodes_to(encode_tiff_pages(page | {"compression": compression}), expected)


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_preview_profile_and_orientation_apply_to_main_page(compression):
    stored = Image.open(
        io.BytesIO(encode_in_colour_space(TEST_IMAGE.rotate(90, expand=True), "TIFF", "prophoto"))
    )
    preview = {"data": np.zeros((12, 8, 3), "u1"), "subfiletype": 1, "subifds": 1}
    tags = {"iccprofile": get_icc_profile("prophoto"), "extratags": [(274, "H", 1, 6)]}
    main_page = {"data": np.asarray(stored), "compression": compression}
    assert_decodes_to(encode_tiff_pages(preview | tags, main_page), TEST_IMAGE)
