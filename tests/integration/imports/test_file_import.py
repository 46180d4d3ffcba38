import shutil
import zipfile

import pytest
from django.core.files.storage import default_storage
from django.db import transaction

from motifs.core import files, locks
from motifs.core.errors import MotifsError
from motifs.imports import transitions
from motifs.models import Image, StoredFile
from motifs.operations import stored_files
from tests.support.actions import (
    PUBLIC_SAMPLES,
    build_import_job,
    get_entry_counts,
    get_result_files,
    post_api_search,
    run_import,
    start_import,
    wait_for_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    wait_until,
    write_files,
    write_sample_images,
)
from tests.support.image_files import build_format_variants

JPEG_1, JPEG_2, JPEG_3 = (encode_test_jpeg(cloth.pixels) for cloth in get_cloth_samples(3, seed=4))


def get_stored_images(job):
    images = Image.objects.filter(item__collection=job.collection)
    return sorted(
        (image.name, files.read_file(files.get_original_name(image.file.sha256))) for image in images
    )


@pytest.fixture
def paused_job(tmp_path):
    """A cancelled job whose entries no worker has processed."""
    with transaction.atomic():
        job = start_import(write_files(tmp_path / "drive", {"1.jpg": JPEG_1, "2.jpg": JPEG_2}))
        transitions.cancel_import(job)
    return job


def test_every_file_gets_entry_and_corrupt_file_fails_only_its_own(tmp_path):
    contents = {
        "a/good.jpg": JPEG_1,
        "a/cut.jpg": JPEG_2[:3000],
        "b/no suffix": JPEG_3,
        "notes.txt": "x",
        ".DS_Store": "x",
    }

    job = run_import(write_files(tmp_path, contents))

    assert get_entry_counts(job) == {"searchable": 2, "failed": 1, "skipped": 1}
    failed = job.entries.get(state="failed")
    assert failed.name == "a/cut.jpg"
    assert "cut short" in failed.reason
    assert get_stored_images(job) == [("a/good.jpg", JPEG_1), ("b/no suffix", JPEG_3)]
    assert sorted(job.collection.items.values_list("style__name", flat=True)) == ["a", "b"]

    write_files(tmp_path, {"a/cut.jpg": JPEG_2})
    transitions.retry_failed_entries(job)
    assert get_entry_counts(wait_for_import(job)) == {"searchable": 3, "skipped": 1}


def test_reimport_is_idempotent_after_directory_move(tmp_path):
    directory = write_files(tmp_path / "here", {"1.jpg": JPEG_1, "2.jpg": JPEG_2})
    run_import(directory)

    assert get_entry_counts(run_import(directory)) == {"duplicate": 2}
    moved = run_import(directory.rename(tmp_path / "there"))
    assert get_entry_counts(moved) == {"duplicate": 2}
    assert moved.collection.items.count() == 2


def test_identical_files_share_storage_and_create_two_items(tmp_path, curator):
    job = run_import(write_files(tmp_path, {"first.jpg": JPEG_1, "second.jpg": JPEG_1}))

    assert job.collection.items.count() == 2
    assert StoredFile.objects.filter(images__item__collection=job.collection).distinct().count() == 1
    assert set(get_result_files(post_api_search(curator, JPEG_1).json())[:2]) == {"first.jpg", "second.jpg"}


def test_same_file_name_from_other_directory_creates_item(tmp_path):
    run_import(write_files(tmp_path / "box 1", {"001.jpg": JPEG_1}))
    job = run_import(write_files(tmp_path / "box 2", {"001.jpg": JPEG_2}))

    assert get_stored_images(job) == sorted([("001.jpg", JPEG_1), ("001.jpg", JPEG_2)])
    assert job.collection.items.count() == 2


def test_changed_file_replaces_image_and_undo_restores_it(tmp_path, curator):
    first = run_import(write_files(tmp_path, {"001.jpg": JPEG_1}))
    second = run_import(write_files(tmp_path, {"001.jpg": JPEG_2, "002.jpg": JPEG_3}))
    assert get_stored_images(second) == [("001.jpg", JPEG_2), ("002.jpg", JPEG_3)]
    with pytest.raises(MotifsError, match="undo that first"):
        transitions.undo_import(first)

    stored_files.delete_unreferenced_files()
    transitions.undo_import(second)

    assert get_stored_images(first) == [("001.jpg", JPEG_1)]
    assert get_result_files(post_api_search(curator, JPEG_1).json())[0] == "001.jpg"
    original = files.get_original_name(Image.objects.get(name="001.jpg").file.sha256)
    transitions.undo_import(first)
    assert not first.collection.items.exists()
    wait_until(lambda: stored_files.delete_unreferenced_files() or not default_storage.exists(original))


def test_zip_imports_like_directory(tmp_path):
    with zipfile.ZipFile(tmp_path / "scans.zip", "w") as archive:
        for name, content in {
            "Scans/ikat/1.jpg": JPEG_1,
            "Scans/dots/2.jpg": JPEG_2,
            "__MACOSX/._1.jpg": b"x",
        }.items():
            archive.writestr(name, content)

    job = run_import(tmp_path / "scans.zip")

    assert get_entry_counts(job) == {"searchable": 2}
    assert sorted(job.collection.items.values_list("style__name", flat=True)) == ["dots", "ikat"]


def test_all_format_variants_import_and_match_reference_image(tmp_path, visitor):
    variants_by_sample = {}
    for index, cloth in enumerate(PUBLIC_SAMPLES[1:5]):
        colour_variants = [
            variant for variant in build_format_variants(cloth.pixels).items() if "grey" not in variant[0]
        ]
        variants_by_sample[index + 1] = dict(colour_variants[index::4])
        for name, content in colour_variants[index::4]:
            top_result = post_api_search(visitor, content).json()["results"][0]
            assert (name, top_result["file"], top_result["same_cloth"]) == (
                name,
                get_sample_path(cloth),
                True,
            )
        write_files(tmp_path, variants_by_sample[index + 1])

    job = run_import(tmp_path, publish=True)

    assert get_entry_counts(job) == {"searchable": len(colour_variants)}
    for number, variants in variants_by_sample.items():
        response_body = post_api_search(
            visitor, encode_test_jpeg(PUBLIC_SAMPLES[number].pixels), limit=len(variants) + 1
        ).json()
        assert set(get_result_files(response_body)) == {get_sample_path(PUBLIC_SAMPLES[number]), *variants}
        assert all(result["same_cloth"] for result in response_body["results"])


def test_default_collection_name_does_not_reuse_public_collection(tmp_path):
    run_import(write_files(tmp_path / "shop/scans", {"1.jpg": JPEG_1}), "", publish=True)

    with pytest.raises(MotifsError, match="A public collection named “scans”"):
        build_import_job(write_files(tmp_path / "vault/scans", {"2.jpg": JPEG_2}), "")


def test_unavailable_source_pauses_import_until_resumed(paused_job, tmp_path):
    shutil.move(tmp_path / "drive", tmp_path / "unplugged")
    transitions.resume_import(paused_job)

    assert (wait_for_import(paused_job).state, get_entry_counts(paused_job)) == ("paused", {"waiting": 2})
    assert "drive" in paused_job.note

    shutil.move(tmp_path / "unplugged", tmp_path / "drive")
    transitions.resume_import(paused_job)
    assert get_entry_counts(wait_for_import(paused_job)) == {"searchable": 2}


def test_retry_on_cancelled_import_processes_only_failed_entries(paused_job):
    paused_job.entries.filter(name="1.jpg").update(state="failed")

    transitions.retry_failed_entries(paused_job)

    assert (wait_for_import(paused_job).state, get_entry_counts(paused_job)) == (
        "cancelled",
        {"searchable": 1, "waiting": 1},
    )
    transitions.resume_import(paused_job)
    assert (wait_for_import(paused_job).state, get_entry_counts(paused_job)) == ("done", {"searchable": 2})


def test_undo_of_running_import_removes_all_items(tmp_path):
    job = start_import(write_sample_images(tmp_path, get_cloth_samples(30, seed=3)), publish=True)
    wait_until(lambda: job.entries.exclude(claim=None).exists())

    transitions.undo_import(job)

    with locks.acquire_lock(locks.STORED_FILES):  # Acquired once the workers have released it.
        job.collection.refresh_from_db()
        assert not job.collection.items.exists()
        assert not job.collection.is_public
