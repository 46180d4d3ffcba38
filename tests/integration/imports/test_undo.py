"""Preview accuracy and undo for imports interleaved with merges, edits and other imports."""

import random
import shutil

import pytest

from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import editing, merging, reverts
from motifs.core import files
from motifs.core.errors import MotifsError
from motifs.history import item_values
from motifs.imports import pipeline, progress, transitions
from motifs.indexing import inference
from motifs.models import Descriptor, Image, Item
from motifs.operations import stored_files
from tests.support.actions import (
    build_import_job,
    get_entry_counts,
    get_stored_values,
    run_import,
    start_import,
    wait_for_import,
)
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, write_files

pytestmark = pytest.mark.no_workers

PHOTOS = [encode_test_jpeg(cloth.pixels.resize((96, 96))) for cloth in get_cloth_samples(12, seed=4)]
JPEG_1, JPEG_2, JPEG_3 = PHOTOS[:3]


def write_metadata_file(directory, rows):
    return write_files(directory, {"rows.csv": rows}) / "rows.csv"


def get_item_by_key(key):
    return Item.objects.get(key=key)


def test_undo_preserves_item_merged_from_imported_images(tmp_path):
    job = run_import(write_files(tmp_path, {"1.jpg": JPEG_1, "2.jpg": JPEG_2}))
    merging.merge_items(COMMAND_LINE_VIEWER, get_item_by_key("1.jpg").pk, [get_item_by_key("2.jpg").pk])

    transitions.undo_import(job)
    stored_files.delete_unreferenced_files()

    originals = [
        files.read_file(files.get_original_name(image.file.sha256))
        for image in get_item_by_key("1.jpg").images.all()
    ]
    assert originals == [JPEG_1, JPEG_2]
    assert job.note


def test_undo_preserves_later_edits(tmp_path):
    run_import(write_metadata_file(tmp_path, "SKU,Name,Price\nA,Shawl,10\nB,Sash,20\n"))
    editing.delete_items(COMMAND_LINE_VIEWER, [get_item_by_key("A").pk])
    editing.edit_item(COMMAND_LINE_VIEWER, get_item_by_key("B"), {"title": "Sahs"})
    job = run_import(write_metadata_file(tmp_path, "SKU,Name,Price\nA,Shawl,11\nB,Sash,21\n"))
    reverts.restore_items(COMMAND_LINE_VIEWER, [get_item_by_key("A").pk])
    editing.edit_item(COMMAND_LINE_VIEWER, get_item_by_key("B"), {"title": "Sash"})

    transitions.undo_import(job)

    assert not get_item_by_key("A").is_deleted
    assert get_item_by_key("B").title == "Sash"
    assert [get_item_by_key(key).price for key in "AB"] == [10, 20]


def test_imports_are_undone_in_reverse_start_order(tmp_path):
    run_import(write_metadata_file(tmp_path, "SKU,Price\nA,10\n"))
    previewed_first = build_import_job(write_metadata_file(tmp_path / "a", "SKU,Price\nA,12\n"))
    previewed_first.save()
    started_first = run_import(write_metadata_file(tmp_path / "b", "SKU,Price\nA,11\n"))
    pipeline.run_import(previewed_first)

    with pytest.raises(MotifsError, match=f"Import {previewed_first.pk} builds on this one"):
        transitions.undo_import(started_first)
    transitions.undo_import(previewed_first)
    assert get_item_by_key("A").price == 11
    transitions.undo_import(started_first)
    assert get_item_by_key("A").price == 10


def test_pending_or_changed_image_of_merged_item_goes_to_merge_target(tmp_path):
    rows = write_metadata_file(
        write_files(tmp_path, {"a.jpg": JPEG_1, "b.jpg": JPEG_2}), "SKU,Image\nA,a.jpg\nB,b.jpg\n"
    )
    job = start_import(rows)
    merging.merge_items(COMMAND_LINE_VIEWER, get_item_by_key("A").pk, [get_item_by_key("B").pk])

    wait_for_import(job)
    assert sorted(get_item_by_key("A").images.values_list("name", flat=True)) == ["a.jpg", "b.jpg"]
    assert get_entry_counts(run_import(rows)) == {"duplicate": 2}

    write_files(tmp_path, {"b.jpg": JPEG_3})
    run_import(rows)
    assert dict(get_item_by_key("A").images.values_list("name", "file__size")) == {
        "a.jpg": len(JPEG_1),
        "b.jpg": len(JPEG_3),
    }
    assert not get_item_by_key("B").images.exists()


def test_new_image_of_hidden_row_is_not_added_to_public_merge_target(tmp_path):
    rows = write_metadata_file(tmp_path, "SKU,Image,Access\nA,,all\nB,b.jpg,staff\n")
    run_import(rows, publish=True, withhold={"Access": ["staff"]})
    merging.merge_items(
        COMMAND_LINE_VIEWER, get_item_by_key("A").pk, [get_item_by_key("B").pk], may_expose=True
    )

    write_files(tmp_path, {"b.jpg": JPEG_1})

    assert get_entry_counts(run_import(rows)) == {"skipped": 1}


def test_undo_of_image_replacement_loads_no_model(tmp_path, monkeypatch):
    run_import(write_files(tmp_path, {"1.jpg": JPEG_1}))
    old_file = Image.objects.get().file
    job = run_import(write_files(tmp_path, {"1.jpg": JPEG_2}))
    Descriptor.objects.filter(file=old_file).delete()
    monkeypatch.setattr(inference, "get_extractor", lambda method: pytest.fail("The networks were loaded."))

    transitions.undo_import(job)

    assert Image.objects.get().file == old_file


def _snapshot_items():
    return {
        stored_item.pk: (
            get_stored_values(stored_item),
            sorted(stored_item.images.values_list("name", "file")),
        )
        for stored_item in item_values.prefetch_terms(Item.objects.all())
    }


def _generate_random_source(rng, directory, contents):
    """Mutate `contents`, and write it to `directory` as files or a ZIP, with or without a metadata file."""
    for _ in range(rng.randrange(3)):
        contents[rng.choice(["", "ikat/"]) + f"{rng.choice('abcdef')}.jpg"] = rng.choice(PHOTOS)
    subset = {name: content for name, content in contents.items() if rng.random() < 0.9} or contents
    source = write_files(directory / "scans", subset)
    if rng.random() < 0.5:
        source = directory / "scans.zip"
        shutil.make_archive(directory / "scans", "zip", directory, "scans")
    rows = "".join(f"{name},{rng.randrange(2) + 1},{name}\n" for name in subset if rng.random() < 0.6)
    has_metadata_file = rows and rng.random() < 0.5
    return source, {
        "catalogue": write_metadata_file(directory, "SKU,Price,Image\n" + rows) if has_metadata_file else None
    }


@pytest.mark.parametrize("seed", range(3))
def test_preview_counts_match_import_results(tmp_path, seed):
    rng, contents = random.Random(seed), {"a.jpg": JPEG_1, "b.jpg": JPEG_2}
    for iteration in range(8):
        source, options = _generate_random_source(rng, tmp_path / str(iteration), contents)
        options["update_only"] = rng.random() < 0.15
        preview, before = pipeline.preview_import(build_import_job(source, **options)), _snapshot_items()
        old_images = set(Image.objects.values_list("pk", flat=True))

        job = run_import(source, **options)

        after, counts = _snapshot_items(), progress.get_import_progress(job).counts
        assert len(after.keys() - before.keys()) == preview.counts["new"]
        assert sum(after[pk][0] != before[pk][0] for pk in before) == preview.counts["changed"]
        assert counts["searchable"] == preview.file_count
        assert counts["duplicate"] == preview.existing_file_count
        assert len(old_images - set(Image.objects.values_list("pk", flat=True))) == len(preview.replaced)
        assert progress.get_item_counts(job) == preview.counts
        assert pipeline.preview_import(build_import_job(source, **options)).is_noop
