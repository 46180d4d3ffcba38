"""Keypoints are backfilled after an import, and a search does not wait for the backfill."""

import pytest

from motifs.core import files
from motifs.core.storage import storage
from motifs.indexing import backlog, inference, keypoints, pipeline, refits
from motifs.indexing.tasks import DETECTION_JOB
from motifs.models import Descriptor, Image, ImportJob, Stage
from motifs.operations import audits
from retrieval.extraction.keypoints import Keypoints
from retrieval.methods import DEFAULT_METHOD
from tests.support.actions import PUBLIC_SAMPLES, post_api_search, run_import
from tests.support.helpers import (
    get_cloth_samples,
    queued_tasks,
    simulate_photo_jpeg,
    wait_until,
    write_sample_images,
)

DESCRIPTOR_KEY = DEFAULT_METHOD.descriptor_key


def read_stored_keypoints():
    hashes = Image.objects.values_list("file__sha256", flat=True)
    return files.read_files(files.get_keypoints_name(sha256, DESCRIPTOR_KEY) for sha256 in hashes)


def run_backfill():
    while DETECTION_JOB.run_next_job():
        pass


@pytest.fixture
def imported_files(tmp_path, monkeypatch):
    """The files of three searchable images, before the keypoint backfill has started."""
    with monkeypatch.context() as patch:
        patch.setattr(refits, "is_indexing_idle", lambda: False)
        run_import(write_sample_images(tmp_path, get_cloth_samples(3)))
        wait_until(lambda: not queued_tasks)
    return [image.file for image in Image.objects.order_by("pk")]


def test_search_detects_missing_keypoints_and_returns_same_results(visitor):
    photo, all_keypoints = simulate_photo_jpeg(PUBLIC_SAMPLES[2]), read_stored_keypoints()
    expected = post_api_search(visitor, photo).json()["results"]
    assert expected[0]["same_cloth"]
    storage.delete_prefix(f"keypoints/{DESCRIPTOR_KEY}")

    try:
        assert post_api_search(visitor, photo).json()["results"] == expected
        assert 0 < len(read_stored_keypoints()) < len(all_keypoints)
        assert read_stored_keypoints().items() <= all_keypoints.items()
    finally:
        files.write_files(all_keypoints)


@pytest.mark.no_workers
def test_backfill_waits_for_imports_and_counts_as_pending(imported_files):
    assert read_stored_keypoints() == {}
    assert pipeline.count_pending_images() == 3
    assert list(audits.find_integrity_issues()) == []
    ImportJob.objects.update(state=ImportJob.State.RUNNING)
    assert DETECTION_JOB.get_due_keys() == []

    ImportJob.objects.update(state=ImportJob.State.DONE)
    run_backfill()

    assert [
        len(Keypoints.from_bytes(serialised)) > 50 for serialised in read_stored_keypoints().values()
    ] == [True] * 3
    assert pipeline.count_pending_images() == 0
    assert list(audits.find_integrity_issues()) == []


@pytest.mark.no_workers
def test_backfill_runs_during_import_after_on_demand_detection(imported_files):
    ImportJob.objects.update(state=ImportJob.State.RUNNING)

    assert list(keypoints.get_or_detect_keypoints(DESCRIPTOR_KEY, [imported_files[0].sha256])) == [
        imported_files[0].sha256
    ]
    run_backfill()

    assert len(read_stored_keypoints()) == 3
    assert not backlog.has_pending_images(Stage.KEYPOINTS)
    assert list(audits.find_integrity_issues()) == []


@pytest.mark.no_workers
def test_import_detects_keypoints_after_on_demand_detection(imported_files, tmp_path, monkeypatch):
    keypoints.get_or_detect_keypoints(DESCRIPTOR_KEY, [file.sha256 for file in imported_files])
    monkeypatch.setattr(DETECTION_JOB, "get_pending_keys", list)

    run_import(write_sample_images(tmp_path / "more", get_cloth_samples(2, seed=5)))

    assert len(read_stored_keypoints()) == 5


@pytest.mark.no_workers
def test_subprocess_detection_matches_in_process_detection(imported_files, monkeypatch):
    hashes = [file.sha256 for file in imported_files]
    in_process = keypoints.get_or_detect_keypoints(DESCRIPTOR_KEY, hashes)
    storage.delete_prefix(f"keypoints/{DESCRIPTOR_KEY}")
    monkeypatch.setattr(inference, "_threads", 16)

    run_backfill()

    assert read_stored_keypoints() == {
        files.get_keypoints_name(sha256, DESCRIPTOR_KEY): in_process[sha256] for sha256 in hashes
    }


@pytest.mark.no_workers
def test_backfill_skips_corrupt_thumbnail_and_audit_repairs_it(imported_files):
    files.write_file(files.get_rendition_name(imported_files[0].sha256, "thumbnail"), b"rot")

    run_backfill()

    assert len(read_stored_keypoints()) == 2
    assert pipeline.count_pending_images() == 0
    assert len([issue.repair() for issue in audits.find_integrity_issues()]) == 2
    run_backfill()
    assert len(read_stored_keypoints()) == 3
    assert not Descriptor.objects.filter(keypoints_crc=None).exists()
    assert list(audits.find_integrity_issues()) == []
