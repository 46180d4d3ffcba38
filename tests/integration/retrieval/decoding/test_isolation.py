"""Decoding in a child process gives the same results, within limits of time and memory."""

import io
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import billiard
import psutil
import pytest
from PIL import Image

from retrieval import processes
from retrieval.decoding import UnreadableImageError, decode, isolation
from retrieval.decoding.isolation import DecodeLimits, decode_in_child
from tests.support.image_files import create_test_image, encode_image, repeat_last_scan

PHOTO = encode_image(create_test_image((640, 480)), "JPEG")


@cache
def build_expensive_jpeg():
    """Return a JPEG that passes every header check, but needs 130 MB and about a second to decode."""
    return repeat_last_scan(encode_image(Image.new("L", (8000, 8000)), "JPEG", progressive=True), 90)


def find_child_processes():
    return {child for child in psutil.Process().children() if processes.__name__ in child.cmdline()}


def assert_photo_decodes():
    assert decode_in_child(io.BytesIO(PHOTO)) == decode(io.BytesIO(PHOTO))


@pytest.mark.parametrize("create_file", [io.BytesIO, tempfile.TemporaryFile, tempfile.SpooledTemporaryFile])
def test_child_returns_same_image_and_leaves_stream_usable(create_file):
    with create_file() as file:
        file.write(PHOTO)
        file.seek(0)
        file.read(10)
        assert decode_in_child(file, 100) == decode(io.BytesIO(PHOTO), 100)
        file.seek(0)
        assert file.read() == PHOTO


def test_child_is_reused_after_decode_error():
    assert_photo_decodes()
    before = find_child_processes()
    with pytest.raises(UnreadableImageError, match="cut short"):
        decode_in_child(io.BytesIO(PHOTO[:2000]))
    assert_photo_decodes()
    assert before
    assert find_child_processes() == before


@pytest.mark.parametrize(
    ("limits", "expected_message"),
    [
        (DecodeLimits(cpu_seconds=0.05), "limit of 0.05 seconds"),
        (DecodeLimits(memory_bytes=100_000_000), "limit of 0.1 GB"),
        (DecodeLimits(max_pixels=1_000_000), "limit of 1 megapixels"),
    ],
)
def test_file_over_limit_is_rejected_and_next_file_decodes(limits, expected_message):
    with pytest.raises(UnreadableImageError, match=expected_message):
        decode_in_child(io.BytesIO(build_expensive_jpeg()), limits=limits)
    assert_photo_decodes()


def test_killed_children_are_replaced():
    assert_photo_decodes()
    for child in find_child_processes():
        child.kill()
    assert_photo_decodes()


def test_file_that_crashes_every_child_is_rejected(monkeypatch):
    def kill_children():
        for child in find_child_processes():
            child.kill()
        return io.BytesIO()

    monkeypatch.setattr(isolation, "EXPENSIVE_CPU_SECONDS", 0)
    with pytest.raises(UnreadableImageError, match="crashed the decoder"):
        decode_in_child(
            io.BytesIO(build_expensive_jpeg()), limits=DecodeLimits(expensive_context=kill_children)
        )


def test_concurrent_threads_receive_their_own_results():
    def decode_width(side):
        return decode_in_child(io.BytesIO(PHOTO), side).pixels.width

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(decode_width, range(100, 130))) == list(range(100, 130))


def test_a_forked_celery_worker_starts_its_own_child():
    def run_worker():
        assert_photo_decodes()
        assert len(find_child_processes()) == 1

    assert_photo_decodes()
    worker = billiard.Process(target=run_worker, daemon=True)
    worker.start()
    worker.join()
    assert worker.exitcode == 0
    assert_photo_decodes()
