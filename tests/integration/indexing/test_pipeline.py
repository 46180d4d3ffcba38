from unittest.mock import Mock

import pytest
from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from motifs.core import files
from motifs.core.storage import storage
from motifs.indexing import backlog, indexes, pipeline
from motifs.indexing.tasks import DETECTION_JOB, DOWNLOAD_JOB, ENCODING_JOB, INDEXING_JOB, REFIT_JOB
from motifs.jobs import scheduling
from motifs.models import Descriptor, Embedding, Image, ImportJob, Index, SiglipState
from motifs.operations import audits
from motifs.operations.tasks import run_cleanup
from retrieval.extraction.siglip import weights
from retrieval.methods import DEFAULT_METHOD
from tests.support.actions import (
    PUBLIC_SAMPLES,
    get_result_files,
    parse_item_ids,
    post_api_search,
    run_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    simulate_photo_jpeg,
    wait_until,
    write_sample_images,
)
from tests.support.released_database import ReleasedDatabase

no_workers = pytest.mark.no_workers


@pytest.fixture
def siglip_enabled(monkeypatch):
    """Enable SigLIP 2 in this process only, so that the test runs the backfill and the workers stay idle."""
    monkeypatch.setattr(settings, "SIGLIP", True)
    SiglipState.objects.update(state=SiglipState.State.DOWNLOADING)


def run_until_done(job_type):
    while job_type.run_next_job():
        pass


def simulate_upgrade():
    """Relabel the stored data with an old descriptor key, then run the startup index check."""
    run_until_done(DETECTION_JOB)
    Index.objects.update(descriptor_key="old")
    Descriptor.objects.update(key="old")
    directory = settings.FILES_DIR / "keypoints"
    (directory / DEFAULT_METHOD.descriptor_key).rename(directory / "old")
    indexes.ensure_active_index()


def count_searchable_images():
    return Image.objects.filter(embeddings__index=indexes.get_active_index()).distinct().count()


def test_text_query_uses_full_text_search_until_siglip_backfill_completes(siglip_enabled, admin, visitor):
    fallback_page = visitor.post("/search", {"words": "lattice"}, follow=True)
    assert "catalogue's text" in fallback_page.text
    assert len(parse_item_ids(fallback_page)) == 9
    assert post_api_search(visitor, words="lattice").status_code == 400
    assert (
        post_api_search(visitor, simulate_photo_jpeg(PUBLIC_SAMPLES[0]), words="lattice").json()[
            "by_description"
        ]
        is False
    )
    assert pipeline.count_pending_images() == len(PUBLIC_SAMPLES)

    DOWNLOAD_JOB.run_next_job()
    run_until_done(ENCODING_JOB)

    assert pipeline.count_pending_images() == 0
    assert "It is on" in admin.get("/status").text
    for text_query in ("polka dots", "lunares"):
        file_names = get_result_files(post_api_search(visitor, words=text_query).json())
        assert sum(name.startswith("dots/") for name in file_names[:5]) >= 3
    stripes = encode_test_jpeg(get_cloth_samples(1, seed=42)[0].pixels)
    red, green = (
        get_result_files(post_api_search(visitor, stripes, words=text_query).json())[:6]
        for text_query in ("red", "dark green")
    )
    assert sum("madder" in name for name in red) > sum("madder" in name for name in green)
    page = visitor.post("/search", {"words": "polka dots"}, follow=True)
    assert "catalogue's text" not in page.text
    irrelevant_id, relevant_id = parse_item_ids(page)[0], parse_item_ids(page)[15]
    refined = visitor.post(
        page.redirect_chain[-1][0] + "/refine", {"right": relevant_id, "wrong": irrelevant_id}, follow=True
    )
    assert parse_item_ids(refined)[0] == relevant_id
    assert irrelevant_id not in parse_item_ids(refined)


@no_workers
def test_siglip_backfill_waits_for_imports_and_can_be_disabled(siglip_enabled, admin, tmp_path, monkeypatch):
    assert DOWNLOAD_JOB.get_due_keys() == []
    assert pipeline.count_pending_images() == 0
    job = run_import(write_sample_images(tmp_path, get_cloth_samples(2)))
    run_until_done(DETECTION_JOB)
    assert DOWNLOAD_JOB.get_due_keys()
    assert pipeline.count_pending_images() == 2

    ImportJob.objects.update(state=ImportJob.State.RUNNING)
    assert DOWNLOAD_JOB.get_due_keys() == ENCODING_JOB.get_due_keys() == []
    admin.post("/status/descriptions")
    assert pipeline.count_pending_images() > 0, "The refit after the import is still pending."
    job.save()
    assert DOWNLOAD_JOB.get_due_keys() == ENCODING_JOB.get_due_keys() == []
    assert pipeline.count_pending_images() == 0

    admin.post("/status/descriptions", {"on": ""})
    assert pipeline.count_pending_images() == 2
    monkeypatch.setattr(settings, "SIGLIP", False)
    assert pipeline.count_pending_images() == 0
    assert "MOTIFS_SIGLIP" in admin.get("/status").text


@no_workers
def test_failed_download_is_reported_and_retried(siglip_enabled, admin, tmp_path, monkeypatch):
    run_import(write_sample_images(tmp_path / "scans", get_cloth_samples(1)))
    with monkeypatch.context() as offline:
        offline.setattr(settings, "MODELS_DIR", tmp_path / "models")
        offline.setattr("huggingface_hub.try_to_load_from_cache", Mock(return_value=None))
        offline.setattr("huggingface_hub.get_hf_file_metadata", Mock(side_effect=ConnectionError))
        for _ in range(3):
            scheduling.reset_retry_delays()
            DOWNLOAD_JOB.run_next_job()

        assert DOWNLOAD_JOB.get_due_keys() == ENCODING_JOB.get_due_keys() == []
        assert "could not be downloaded" in admin.get("/status").text
        assert pipeline.count_pending_images() == 1

    scheduling.reset_retry_delays()
    DOWNLOAD_JOB.run_next_job()

    assert weights.is_model_prepared(settings.MODELS_DIR)
    assert ENCODING_JOB.get_due_keys()
    assert "could not be downloaded" not in admin.get("/status").text


@no_workers
@pytest.mark.parametrize(
    ("initial_state", "expected_state"),
    [(None, "downloading"), ("failed", "downloading"), ("ready", "ready")],
)
def test_migration_enables_siglip_backfill(initial_state, expected_state):
    database = ReleasedDatabase("0008_background_attempts")
    database.apps.get_model("motifs", "DescriptionSearch").objects.all().delete()
    if initial_state:
        database.create_row("DescriptionSearch", pk=1, state=initial_state)

    apps = MigrationExecutor(connection).migrate([("motifs", "0009_later_passes")]).apps

    assert apps.get_model("motifs", "DescriptionSearch").objects.get().state == expected_state


@no_workers
def test_upgrade_reindexes_images_and_deletes_obsolete_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "_COVERAGE_TTL_SECONDS", 0)
    run_import(write_sample_images(tmp_path, get_cloth_samples(4)))
    simulate_upgrade()
    assert list(audits.find_integrity_issues()) == []

    for done in range(4):
        assert count_searchable_images() == indexes.get_active_index().image_count + (done == 3) == done
        assert backlog.get_coverage_percent() == 25 * done
        assert pipeline.count_pending_images() >= 4 - done
        run_cleanup()
        assert Descriptor.objects.filter(key="old").count() == 4
        INDEXING_JOB.run_next_job()
        if done < 3:
            REFIT_JOB.run_next_job()
    assert backlog.get_coverage_percent() is None
    assert pipeline.count_pending_images() > 0, "The final refit is still pending."

    REFIT_JOB.run_next_job()
    run_until_done(DETECTION_JOB)

    assert count_searchable_images() == indexes.get_active_index().image_count == 4
    assert pipeline.count_pending_images() == 0
    wait_until(lambda: not Descriptor.objects.filter(key="old").exists())
    assert storage.listdir("keypoints")[0] == [DEFAULT_METHOD.descriptor_key]
    assert list(audits.find_integrity_issues()) == []


@no_workers
def test_upgrade_completes_with_missing_image_files(tmp_path):
    run_import(write_sample_images(tmp_path, get_cloth_samples(2)))
    without_original, without_files = (image.file.sha256 for image in Image.objects.all())
    for name in (files.get_original_name(without_original), *files.get_storage_names(without_files)):
        storage.delete(name)
    simulate_upgrade()

    run_until_done(INDEXING_JOB)
    REFIT_JOB.run_next_job()
    run_until_done(DETECTION_JOB)

    assert count_searchable_images() == 1
    assert pipeline.count_pending_images() == 0
    for issue in audits.find_integrity_issues():
        issue.repair()
    assert count_searchable_images() == 2


@no_workers
def test_image_without_descriptor_is_enqueued_for_worker(tmp_path):
    run_import(write_sample_images(tmp_path, get_cloth_samples(2)))
    with_descriptor, without_descriptor = Image.objects.all()
    Embedding.objects.all().delete()
    without_descriptor.file.descriptors.all().delete()

    pipeline.add_images([with_descriptor, without_descriptor], can_extract=False)

    assert count_searchable_images() == 1
    assert backlog.get_coverage_percent() is None
    run_until_done(INDEXING_JOB)
    assert count_searchable_images() == 2
