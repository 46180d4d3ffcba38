"""The storage quota for searches, and the limits on occlusion maps."""

import pytest
from django.test import override_settings

from motifs.core import files
from motifs.core.storage import AtomicStorage, storage
from motifs.jobs import scheduling
from motifs.models import Image, QueryImage, SaliencyMap, SearchSession
from motifs.search import saliency_maps
from motifs.search.tasks import OCCLUSION_MAP_JOB
from tests.support.actions import PUBLIC_SAMPLES, post_api_feedback, post_api_search, run_import
from tests.support.helpers import simulate_photo_jpeg, write_sample_images

PHOTO = simulate_photo_jpeg(PUBLIC_SAMPLES[2])


def start_search(client):
    return SearchSession.objects.get(pk=post_api_search(client, PHOTO).json()["session"])


def test_exceeding_quota_evicts_least_recently_used_unsaved_session(visitor, curator):
    saved, refined, oldest, newer = (
        start_search(curator),
        start_search(visitor),
        start_search(visitor),
        start_search(visitor),
    )
    SearchSession.objects.filter(pk=saved.pk).update(is_saved=True)
    post_api_feedback(visitor, {"session": refined.pk})
    photo = oldest.query_images.get().photo
    assert storage.size(photo) < oldest.size_bytes < SearchSession.objects.get(pk=refined.pk).size_bytes

    with override_settings(SEARCH_QUOTA_BYTES=3.9 * oldest.size_bytes):
        latest = start_search(visitor)

    assert set(SearchSession.objects.all()) == {saved, refined, newer, latest}
    assert not storage.exists(photo)


def test_low_disk_space_evicts_sessions_then_rejects_searches(visitor, monkeypatch):
    oldest, newer = start_search(visitor), start_search(visitor)

    monkeypatch.setattr(AtomicStorage, "get_free_bytes", lambda _: oldest.size_bytes // 2)
    latest = start_search(visitor)
    assert set(SearchSession.objects.all()) == {newer, latest}

    monkeypatch.setattr(AtomicStorage, "get_free_bytes", lambda _: -(10**8))
    for response in (post_api_search(visitor, PHOTO), post_api_feedback(visitor, {"session": latest.pk})):
        assert response.status_code == 503
        assert "no space left" in response.json()["detail"]
    assert set(SearchSession.objects.all()) == {newer, latest}


@pytest.fixture
def explanation_urls(visitor, tmp_path):
    """The explanation URL of each result, for one search in a small catalogue."""
    run_import(write_sample_images(tmp_path, PUBLIC_SAMPLES[:4]), publish=True)
    source_image, *results = Image.objects.all()
    visitor.post("/search/like", {"image": source_image.pk})
    query_image = QueryImage.objects.get()
    return [
        f"/searches/{query_image.session_id}/examples/{query_image.pk}/why/{image.pk}" for image in results
    ]


@pytest.mark.no_workers
def test_pending_occlusion_maps_are_limited(visitor, explanation_urls, monkeypatch):
    monkeypatch.setattr(saliency_maps, "MAX_PENDING_MAPS", 2)
    first, second, third = explanation_urls
    assert [visitor.post(url).status_code for url in (first, first, second)] == [302] * 3

    response = visitor.post(third)

    assert response.status_code == 429
    assert response["Retry-After"] == "60"
    assert SaliencyMap.objects.count() == 2
    SaliencyMap.objects.update(state=SaliencyMap.State.DONE)
    assert visitor.post(third).status_code == 302


@pytest.mark.no_workers
def test_occlusion_maps_count_towards_rate_limit(visitor, explanation_urls):
    with override_settings(SEARCHES_PER_MINUTE=1):
        # At least two of the three requests fall in one minute, even across a minute boundary.
        statuses = [visitor.post(url).status_code for url in explanation_urls]

    assert 429 in statuses
    assert SaliencyMap.objects.count() == statuses.count(302)


@pytest.mark.no_workers
def test_occlusion_map_fails_after_max_attempts_and_can_be_requested_again(visitor, explanation_urls):
    visitor.post(explanation_urls[0])
    for name in files.get_storage_names(SaliencyMap.objects.get().image.file.sha256):
        storage.delete(name)

    states = []
    for _ in range(scheduling.MAX_ATTEMPTS + 1):
        scheduling.reset_retry_delays()
        OCCLUSION_MAP_JOB.run_next_job()
        states.append(SaliencyMap.objects.get().state)

    assert states == ["waiting"] * scheduling.MAX_ATTEMPTS + ["failed"]
    visitor.post(explanation_urls[0])
    assert SaliencyMap.objects.get().state == "waiting"
