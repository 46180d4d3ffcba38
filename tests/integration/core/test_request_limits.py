import io
from contextlib import suppress
from types import SimpleNamespace

import pytest
from django.test import override_settings
from PIL import Image

from motifs.access import Viewer
from motifs.core import image_decoding, rate_limits
from motifs.core.errors import TooManyRequestsError, UnavailableError
from motifs.indexing import indexes
from motifs.models import Item
from retrieval.decoding import isolation
from tests.support.actions import PUBLIC_SAMPLES, post_api_search
from tests.support.helpers import encode_test_jpeg
from tests.support.image_files import encode_image, repeat_last_scan


@pytest.fixture
def frozen_clock(monkeypatch):
    monkeypatch.setattr(rate_limits, "time", SimpleNamespace(time=lambda: 0))


def is_allowed(limited_function, client_ip, *arguments):
    with suppress(TooManyRequestsError):
        limited_function(Viewer(client_ip=client_ip), *arguments)
        return True
    return False


def acquire_and_release_search_slot(viewer):
    with rate_limits.limit_search(viewer):
        pass


def test_search_over_concurrency_limit_returns_503_while_pages_respond(visitor):
    photo = encode_test_jpeg(PUBLIC_SAMPLES[0].pixels)
    with override_settings(MAX_CONCURRENT_SEARCHES=1):
        with rate_limits.limit_search(Viewer()):
            response = post_api_search(visitor, photo)
            assert (response.status_code, response["Retry-After"]) == (503, "5")
            assert [visitor.get(page).status_code for page in ("/", "/browse", "/healthz")] == [200] * 3
        # A failed search also releases its slot.
        assert [post_api_search(visitor, content).status_code for content in (b"x", photo)] == [400, 200]


@pytest.mark.no_workers
def test_search_slots_of_killed_process_expire(monkeypatch):
    with override_settings(MAX_CONCURRENT_SEARCHES=1), rate_limits.limit_search(Viewer()):
        with pytest.raises(UnavailableError):
            acquire_and_release_search_slot(Viewer())
        later = rate_limits.time.time() + 61
        monkeypatch.setattr(rate_limits, "time", SimpleNamespace(time=lambda: later))
        acquire_and_release_search_slot(Viewer())


@pytest.mark.no_workers
def test_expensive_photos_are_decoded_one_at_a_time(monkeypatch):
    monkeypatch.setattr(isolation, "EXPENSIVE_MEMORY_BYTES", 0)
    expensive_jpeg = repeat_last_scan(
        encode_image(Image.new("L", (8000, 8000)), "JPEG", progressive=True), 20
    )
    with (
        image_decoding._limit_expensive_decodes(),
        pytest.raises(UnavailableError, match="Another very large photo"),
    ):
        image_decoding.decode_photo(io.BytesIO(expensive_jpeg), 100)
    assert image_decoding.decode_photo(io.BytesIO(expensive_jpeg), 100).width == 8000


def test_row_deleted_during_request_returns_409(visitor, monkeypatch):
    monkeypatch.setattr(indexes, "get_active_index", lambda: Item.objects.get(pk=0))
    assert visitor.get("/healthz").status_code == 409


@pytest.mark.no_workers
@pytest.mark.usefixtures("frozen_clock")
@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        ("2001:db8:0:1::1", "[2001:DB8:0:1:ffff::2]:443", "2001:db8:0:2::1"),
        ("::ffff:192.0.2.1", "192.0.2.1:50000", "::ffff:192.0.2.2"),
    ],
)
def test_rate_limit_key_is_ipv4_address_or_ipv6_network(first, same, other):
    with override_settings(SEARCHES_PER_MINUTE=1):
        assert is_allowed(acquire_and_release_search_slot, first)
        assert not is_allowed(acquire_and_release_search_slot, same)
        assert is_allowed(acquire_and_release_search_slot, other)


@pytest.mark.no_workers
@pytest.mark.usefixtures("frozen_clock")
def test_sign_in_is_rate_limited_per_ip_and_per_account():
    assert sum(is_allowed(rate_limits.limit_sign_in_rate, "192.0.2.100", "grace") for _ in range(30)) == 10
    assert (
        sum(is_allowed(rate_limits.limit_sign_in_rate, f"198.51.100.{n}", " Grace") for n in range(30)) == 10
    )
    assert is_allowed(rate_limits.limit_sign_in_rate, "198.51.100.1", "someone else")
