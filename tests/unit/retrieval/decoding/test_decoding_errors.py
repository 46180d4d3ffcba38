"""Invalid files are rejected with their cause, and I/O errors are not reported as invalid files."""

import errno
import io
import re
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from retrieval.decoding import MAX_BYTES, UnreadableImageError, decode, looks_like_image
from retrieval.decoding.formats import detect_format
from tests.support.image_files import (
    build_format_variants,
    convert_to_vips,
    create_test_image,
    encode_image,
    encode_tiff_pages,
    repeat_last_scan,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

TEST_IMAGE = create_test_image((120, 90))
FORMAT_VARIANTS = build_format_variants(TEST_IMAGE)
SENSOR_PAGE = {"data": np.zeros((300, 400), np.uint16), "photometric": "cfa"}
# Truncating the end of these loses only a later frame.
MULTI_FRAME_FILES = {"two-views.mpo", "multi-page.tif", "animated.gif"}


class FailingStream(io.BytesIO):
    """Raises EIO on any read that includes the byte at `bad_offset`."""

    def __init__(self, data: bytes, bad_offset: int) -> None:
        super().__init__(data)
        self.bad_offset = bad_offset

    def read(self, size=-1):
        start = self.tell()
        data = super().read(size)
        if start <= self.bad_offset < self.tell():
            raise OSError(errno.EIO, "Input/output error")
        return data


def get_decode_error(data: bytes, **options) -> str:
    with pytest.raises(UnreadableImageError) as error_info:
        decode(io.BytesIO(data), **options)
    return str(error_info.value)


def build_jpeg_with_header_size(width: int, height: int, **options) -> bytes:
    data = bytearray(encode_image(TEST_IMAGE, "JPEG", **options))
    struct.pack_into(
        ">HH", data, data.index(struct.pack(">HH", TEST_IMAGE.height, TEST_IMAGE.width)), height, width
    )
    return bytes(data)


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (b"", "empty"),
        (b"BM number,title\n1921.1550,Shawl\n", "not an image"),
        (b"<!DOCTYPE html><html><body>Not found<svg/></body></html>", "not an image"),
        (b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X", "not an image"),
        (b"%PDF-1.7\n", "PDF"),
        (b'<?xml version="1.0"?>\n<!-- motif -->\n<svg xmlns="http://www.w3.org/2000/svg"/>', "SVG"),
        (b"8BPS\x00\x01", "Photoshop"),
        (b"\x00\x00\x00\x14ftypqt  ", "video"),
        (b"II*\x00\x10\x00\x00\x00CR\x02\x00", "camera RAW"),
        (b"\x00\x00\x00\x18ftypcrx ", "camera RAW"),
    ],
)
def test_error_names_unsupported_file_type(data, expected_message):
    assert expected_message in get_decode_error(data)
    assert not looks_like_image(data)


@pytest.mark.parametrize(
    "tags",
    [{ExifTags.Base.DNGVersion: b"\1\4\0\0"}, {ExifTags.Base.NewSubfileType: 1, ExifTags.Base.SubIFDs: 8}],
)
def test_raw_file_is_not_decoded_as_its_tiff_preview(tags):
    assert "camera RAW" in get_decode_error(encode_image(TEST_IMAGE, "TIFF", tiffinfo=tags))


def test_sensor_data_in_subifd_is_reported_as_camera_raw():
    data = encode_tiff_pages({"data": np.asarray(TEST_IMAGE), "subfiletype": 1, "subifds": 1}, SENSOR_PAGE)
    assert "camera RAW" in get_decode_error(data)


def test_tiff_truncated_after_preview_is_rejected():
    data = FORMAT_VARIANTS["preview-first.tif"]
    assert "cut short" in get_decode_error(
        data[: data.rindex(struct.pack("<HHII", 256, 4, 1, TEST_IMAGE.width)) - 20]
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "expected_message"),
    [
        ("baseline.jpg", b"\xff\xc0\x00\x11\x08", b"\xff\xc1\x00\x11\x0c", "a 12-bit JPEG"),
        ("baseline.jpg", b"\xff\xc0", b"\xff\xc5", "a hierarchical JPEG"),
        ("baseline.jpg", b"\xff\xc0", b"\xff\xf7", "JPEG-LS"),
        ("plain.tif", b"\3\1\3\0\1\0\0\0\1\0", b"\3\1\3\0\1\0\0\0\x65\x87", "JBIG compression"),
        ("plain.bmp", b"\1\0\x18\0\0", b"\1\0\x18\0\4", "an uncommon kind of BMP"),
    ],
)
def test_error_names_unsupported_format_variant(name, old, new, expected_message):
    message = get_decode_error(FORMAT_VARIANTS[name].replace(old, new, 1))
    assert expected_message in message
    assert "damaged" not in message


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}], ids=str)
def test_jpeg_may_lack_end_marker_but_not_scan_data(options):
    data = encode_image(TEST_IMAGE, "JPEG", quality=95, **options)
    expected = decode(io.BytesIO(data)).pixels
    for unterminated in (data[:-1], data[:-2], data[:-2] + bytes(500)):
        assert decode(io.BytesIO(unterminated)).pixels == expected
    markers = [match.start() for match in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", data)]
    for length in [*markers, *range(700, len(data) - 10, 97)]:
        assert "cut short" in get_decode_error(data[:length])
        assert "cut short" in get_decode_error(data[:length] + bytes(len(data)))


def test_jpeg_with_too_many_scans_is_rejected():
    assert get_decode_error(repeat_last_scan(FORMAT_VARIANTS["progressive.jpg"], 100)) == (
        "This JPEG file is over the limit of 100 scans."
    )


@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("size", [(100_001, 1), (1, 100_001)])
def test_dimension_over_limit_is_rejected(image_format, size):
    assert "limit of 100,000 pixels a side" in get_decode_error(
        encode_image(Image.new("1", size), image_format)
    )


def test_too_many_channels_are_rejected():
    data = encode_tiff_pages({"data": np.zeros((4, 4, 65), np.uint8), "planarconfig": "contig"})
    assert get_decode_error(data) == "This TIFF image has 65 channels, over the limit of 64."


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_truncated_file_is_rejected(name):
    data = FORMAT_VARIANTS[name]
    lengths = [40, len(data) // 4]
    if name not in MULTI_FRAME_FILES:
        lengths += [len(data) // 2, len(data) * 9 // 10]
    for length in lengths:
        for side in (448, 16):
            assert "cut short" in get_decode_error(data[:length], side=side)


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_max_pixels_applies_to_every_format(name):
    assert "over the limit of 0.01 megapixels" in get_decode_error(FORMAT_VARIANTS[name], max_pixels=10_000)


@pytest.mark.parametrize(
    ("size", "options", "limit"),
    [
        ((40_000, 30_000), {}, "1,000"),
        ((30_000, 15_000), {"progressive": True}, "400"),
        ((20_000, 15_000), {"progressive": True, "subsampling": "4:4:4"}, "200"),
    ],
)
def test_oversized_jpeg_is_rejected_from_header(size, options, limit):
    assert f"over the limit of {limit} megapixels" in get_decode_error(
        build_jpeg_with_header_size(*size, **options)
    )


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, data in FORMAT_VARIANTS.items()
        if detect_format(data).max_pixels > Image.MAX_IMAGE_PIXELS
    ],
)
def test_pillow_pixel_limit_is_overridden_and_restored(name, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert decode(io.BytesIO(FORMAT_VARIANTS[name])).pixels.size == TEST_IMAGE.size
    assert Image.MAX_IMAGE_PIXELS == 100


def test_non_streamable_format_has_lower_pixel_limit():
    data = bytearray(FORMAT_VARIANTS["plain.bmp"])
    struct.pack_into("<ii", data, 18, 12_000, 9_000)
    assert (
        get_decode_error(data) == "This BMP image is 12,000 × 9,000 pixels, over the limit of 100 megapixels."
    )


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        pytest.param(convert_to_vips(TEST_IMAGE).pngsave_buffer(interlace=True), "interlaced PNG", id="png"),
        pytest.param(FORMAT_VARIANTS["lzw.tif"], "large-strip TIFF", id="tiff"),
        pytest.param(encode_image(TEST_IMAGE, "JPEG2000", num_resolutions=1), "single-resolution", id="jp2"),
    ],
)
def test_buffer_limit_applies_to_non_streamable_layout(monkeypatch, data, expected_message):
    monkeypatch.setattr("retrieval.decoding.limits.MAX_BUFFER_BYTES", 5_000)
    assert expected_message in get_decode_error(data, side=8)
    assert isinstance(decode(io.BytesIO(FORMAT_VARIANTS["plain.png"])).pixels, Image.Image)


def test_oversized_file_is_rejected(tmp_path):
    path = tmp_path / "sparse.jpg"
    with path.open("wb") as file:
        file.write(FORMAT_VARIANTS["baseline.jpg"])
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(UnreadableImageError, match="over the limit of 4,096 MB"):
        decode(path)
    path.unlink()


def test_missing_file_raises_file_not_found_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        decode(tmp_path / "unplugged.jpg")


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_read_failure_raises_original_os_error(name):
    data = FORMAT_VARIANTS[name]
    for bad_offset in (0, len(data) // 3):
        with pytest.raises(OSError, match="Input/output error") as error_info:
            decode(FailingStream(data, bad_offset))
        assert error_info.value.errno == errno.EIO


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.sampled_from(sorted(FORMAT_VARIANTS)),
    st.dictionaries(st.integers(-200, 300), st.integers(0, 255), max_size=6),
)
def test_corrupt_file_decodes_or_raises_unreadable_image_error(name, mutations):
    data = bytearray(FORMAT_VARIANTS[name])
    for offset, value in mutations.items():
        data[offset] = value
    with suppress(UnreadableImageError):
        pixels = decode(io.BytesIO(data), 32, max_pixels=1_000_000).pixels
        assert pixels.mode == "RGB"
        assert max(pixels.size) <= 8 * 32
