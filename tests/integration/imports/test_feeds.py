"""Scheduled imports of a metadata file from a saved URL."""

from datetime import timedelta

import pytest
from django.test import override_settings
from django.utils import timezone

from motifs.imports.tasks import IMPORT_FEED_JOB
from motifs.models import Collection, Feed, ImportJob
from tests.support.actions import wait_for_import
from tests.support.static_server import serve_directory

pytestmark = pytest.mark.no_workers


def build_feed_csv(numbers, price=100):
    return "id,title,price,currency\n" + "".join(f"S{n},Saree {n},{price},INR\n" for n in numbers)


def get_visible_prices():
    return dict(Collection.objects.get().items.filter(is_hidden=False).values_list("identifier", "price"))


@pytest.fixture
def run_feed(admin, tmp_path, monkeypatch):
    """Return a function that serves `text` at the feed's URL, runs the feed, and returns it."""

    def serve_and_run(text):
        path = tmp_path / "feed.csv"
        path.unlink() if text is None else path.write_text(text)
        Feed.objects.update(due_at=timezone.now())
        assert IMPORT_FEED_JOB.run_next_job()
        wait_for_import(ImportJob.objects.latest("pk"))
        return Feed.objects.get()

    # Its messages would start threads that outlive the test.
    monkeypatch.setattr(IMPORT_FEED_JOB, "runs_in_thread", False)
    with serve_directory(tmp_path) as url, override_settings(ALLOW_PRIVATE_DOWNLOADS=True):
        collection = Collection.objects.create(name="Sarees")
        admin.post("/feeds/", {"collection": collection.pk, "address": f"{url}/feed.csv", "hours": 24})
        assert serve_and_run(build_feed_csv(range(8))).result == "8 new, 0 changed, 0 no longer listed."
        yield serve_and_run


def test_feed_syncs_items_and_schedules_next_run(run_feed, admin):
    feed = run_feed(build_feed_csv(range(2, 9), price=90))

    assert get_visible_prices() == {f"S{n}": 90 for n in range(2, 9)}
    assert "1 new, 6 changed, 2 no longer listed." in admin.get("/feeds/").text
    assert feed.due_at - feed.checked_at == timedelta(hours=24)
    assert IMPORT_FEED_JOB.is_polled
    assert not IMPORT_FEED_JOB.get_due_keys()

    assert run_feed(build_feed_csv(range(2, 9), price=90)).result == "The collection was up to date."
    assert ImportJob.objects.count() == 2
    run_feed(build_feed_csv(range(9)))
    assert len(get_visible_prices()) == 9


def test_empty_invalid_or_truncated_feed_changes_nothing(run_feed, admin):
    before = get_visible_prices()
    for text in (
        "",
        build_feed_csv([]),
        "<html><body>Back soon</body></html>",
        None,
        build_feed_csv(range(5), price=1),
    ):
        feed = run_feed(text)
        assert feed.has_failed, text
        assert get_visible_prices() == before
        assert ImportJob.objects.count() == 1
    for page in ("/feeds/", "/status"):
        assert "Nothing was changed. The feed no longer lists 3 of the" in admin.get(page).text
    assert feed.due_at - feed.checked_at == timedelta(hours=1)

    preview = admin.post(f"/feeds/{feed.collection_id}/preview").url
    assert admin.get(preview).status_code == 200
    admin.post(preview, {"start": "", "withhold_missing": "on", "collection": "Sarees", "key": "id"})
    wait_for_import(ImportJob.objects.latest("pk"))
    assert len(get_visible_prices()) == 5
    assert not run_feed(build_feed_csv(range(5), price=1)).has_failed


def test_removing_feed_keeps_its_items(run_feed, admin):
    admin.post(f"/feeds/{Collection.objects.get().pk}/remove")

    assert not Feed.objects.exists()
    assert len(get_visible_prices()) == 8
