"""Migration of imports stored by release 0.1.0, for cases that the backup in tests/e2e/upgrade lacks."""

import pytest

from motifs.core.errors import MotifsError
from motifs.imports import transitions
from motifs.indexing import indexes
from motifs.models import Image, ImportEntry, ImportJob, Item
from tests.support.released_database import ReleasedDatabase

pytestmark = pytest.mark.no_workers


def test_dependent_legacy_imports_are_undone_in_reverse_order():
    """Three imports gave one item three titles and three files. The second created no change set."""
    legacy_database = ReleasedDatabase()
    item = legacy_database.create_item("A", title="Third", has_row=True, imported={"title": "Third"})
    image = legacy_database.create_image(item, "a.jpg")
    stored_files = [
        legacy_database.create_row("StoredFile", sha256=name, size=1, format="JPEG", width=9, height=9)
        for name in "12"
    ]
    snapshot = {"key": "A", "has_row": True, "imported": {"title": "First"}, "values": {"title": "First"}}
    jobs = [
        legacy_database.create_row("ImportJob", collection_id=legacy_database.collection.pk, state="done")
        for _ in range(3)
    ]
    for job, replaced in zip(jobs, [None, *(stored_file.pk for stored_file in stored_files)], strict=True):
        legacy_database.create_row(
            "ImportEntry",
            item_id=item.pk,
            image_id=image.pk,
            job_id=job.pk,
            replaced_id=replaced,
            state="searchable",
        )
    legacy_database.create_row("ImportChange", job_id=jobs[0].pk, item_id=item.pk, before=None)
    legacy_database.create_row("ImportChange", job_id=jobs[2].pk, item_id=item.pk, before=snapshot)
    legacy_database.create_change(f"Import {jobs[2].pk}", {item: ({"title": "First"}, {"title": "Third"})})

    legacy_database.migrate_to_latest()
    indexes.ensure_active_index()

    first, second, third = ImportJob.objects.order_by("pk")
    with pytest.raises(MotifsError, match=f"Import {third.pk} builds on this one"):
        transitions.undo_import(second)
    transitions.undo_import(third)
    assert (Item.objects.get().title, Image.objects.get().file.sha256) == ("First", "2")
    transitions.undo_import(second)
    assert Image.objects.get().file.sha256 == "1"
    transitions.undo_import(first)
    assert not Item.objects.exists()


def test_legacy_skipped_entries_are_migrated_as_excluded():
    legacy_database = ReleasedDatabase()
    job = legacy_database.create_row("ImportJob", collection_id=legacy_database.collection.pk, state="done")
    for name, row, reason in [
        ("", 2, 'Its Status is "restricted".'),
        ("b.jpg", None, "It belongs to row 2, which is skipped."),
        ("", 3, 'Its Status is "restricted".'),
        ("notes.txt", None, "It is not an image."),
    ]:
        legacy_database.create_row(
            "ImportEntry", job_id=job.pk, state="skipped", name=name, row=row, reason=reason
        )

    legacy_database.migrate_to_latest()

    assert set(ImportEntry.objects.filter(is_excluded=True).values_list("name", "row")) == {
        ("b.jpg", None),
        ("", 3),
    }
