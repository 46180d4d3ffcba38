"""Migration of visibility, revisions and change kinds to their typed forms."""

import json

import pytest

from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import reverts
from motifs.models import ChangeSet, FacetCount, ImportEntry, ImportJob, Item, Revision
from tests.support.released_database import ReleasedDatabase

pytestmark = pytest.mark.no_workers


@pytest.fixture
def database():
    return ReleasedDatabase("0026_standard_names")


def create_change(database, kind, revisions, item_count=None):
    change = database.create_row("ChangeSet", kind=kind, item_count=item_count or len(revisions))
    for item, (before, after) in revisions.items():
        database.create_row("Revision", change_id=change.pk, item_id=item.pk, before=before, after=after)
    return change.pk


def test_hidden_reason_is_inferred_from_imported_values(database):
    for key, is_hidden, imported_values in [
        ("shown", False, {"withheld": "yes"}),
        ("curator", True, {}),
        ("row", True, {"withheld": "yes"}),
        ("missing", True, {"withheld": "missing"}),
    ]:
        database.create_item(key, is_hidden=is_hidden, imported_values=imported_values, facets=[1])

    database.migrate_to_latest()

    assert set(
        Item.objects.values_list("key", "is_hidden", "hidden_reason", "imported_values__withheld")
    ) == {
        ("shown", False, "", "source_row"),
        ("curator", True, "curator", None),
        ("row", True, "source_row", "source_row"),
        ("missing", True, "missing", "missing"),
    }
    assert sum(FacetCount.objects.filter(facet=1, is_hidden=True).values_list("count", flat=True)) == 3


def test_revision_gets_reason_from_earlier_import(database):
    item = database.create_item("1", imported_values={"withheld": "yes"})
    visible, hidden = (dict.fromkeys(["withheld", "imported:withheld"], value) for value in ("", "yes"))
    create_change(database, "import", {item: (visible, hidden)})
    showing_id = create_change(database, "edit", {item: ({"withheld": "yes"}, {"withheld": ""})})

    database.migrate_to_latest()

    assert list(Revision.objects.order_by("pk").values_list("before", "after")) == [
        ({}, {"hidden_reason": "source_row", "imported": {"withheld": "source_row"}}),
        ({"hidden_reason": "source_row"}, {}),
    ]
    reverts.revert_change(COMMAND_LINE_VIEWER, ChangeSet.objects.get(pk=showing_id))
    assert Item.objects.get().hidden_reason == "source_row"


def test_only_image_moves_change_kind(database):
    source, target = database.create_item("1"), database.create_item("2")
    absent, present = {"image:1": ""}, {"image:1": json.dumps([1, "a.jpg", 0, "", ""])}
    create_change(database, "merge", {source: (present, absent), target: (absent, present)})
    create_change(database, "merge", {source: ({"merged_into": ""}, {"merged_into": "2"}), target: ({}, {})})
    # The source of this merge has been purged.
    create_change(database, "merge", {target: (absent, present)}, item_count=2)

    database.migrate_to_latest()

    assert list(ChangeSet.objects.order_by("pk").values_list("kind", flat=True)) == ["move", "merge", "merge"]


def test_pending_import_values_get_reasons(database):
    draft_values = {"draft": "yes", "withheld": "yes"}
    job = database.create_row("ImportJob", draft_values=draft_values)
    for values, offered in [(draft_values, {}), ({"withheld": "yes"}, {}), ({"withheld": "yes"},) * 2]:
        database.create_row(
            "ImportEntry",
            job_id=job.pk,
            item_values={"key": "a", "values": values, "offered": offered, "is_loose": True},
        )

    database.migrate_to_latest()

    assert ImportJob.objects.get().draft_values == {"withheld": "curator"}
    assert [entry.item_values["values"] for entry in ImportEntry.objects.order_by("pk")] == [
        {"withheld": reason} for reason in ("curator", "possible_copy", "source_row")
    ]
