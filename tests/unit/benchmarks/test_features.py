from urllib.parse import urlsplit

from django.urls import is_valid_path

from benchmarks import features


def test_every_timed_path_resolves():
    collection_urls = [f"/collections/1/{page}" for page in features._COLLECTION_PAGES]
    urls = [*features._PUBLIC_PAGES, *features._STAFF_PAGES, *collection_urls]

    # The middleware removes the /embed prefix before a path is resolved.
    assert [url for url in urls if not is_valid_path(urlsplit(url).path.removeprefix("/embed"))] == []
