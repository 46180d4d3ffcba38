"""Migration of history and terms from release 0.1.0, for cases that its backup fixture lacks."""

import json

import pytest

from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import reverts
from motifs.core.errors import ConflictError
from motifs.models import ChangeSet, Image, Item, ItemMotif, Term
from tests.support.actions import get_stored_values
from tests.support.released_database import ReleasedDatabase

pytestmark = pytest.mark.no_workers

BOX = [0, 0, 0.5, 0.5]


def revert_change(change):
    return reverts.revert_change(COMMAND_LINE_VIEWER, ChangeSet.objects.get(pk=change.pk))


def test_migrated_changes_can_be_reverted():
    database = ReleasedDatabase()
    spot, ikat = (
        database.create_row("Term", kind="motif", name="spot"),
        database.create_row("Term", kind="style", name="ikat"),
    )
    # The first was merged into the second, and that into the third.
    first, second, third = (
        database.create_item("1", is_deleted=True),
        database.create_item("2", is_deleted=True),
        database.create_item("3"),
    )
    image = database.create_image(third, "1.jpg", position=2)
    database.create_row("ItemMotif", item=first, term=spot)
    database.create_row("ItemMotif", item=second, term=spot)
    database.create_row("ItemMotif", item=third, term=spot, image=image, box=BOX, note="corner")
    annotations_json = json.dumps([["spot", image.pk, BOX, "corner"]])
    target_diff = {"motifs": "", "places": ""}, {"motifs": "spot", "places": annotations_json}
    source_diff = {"deleted": "", "places": annotations_json}, {"deleted": "yes", "places": ""}
    annotation_change = database.create_change("Marked a motif", {first: target_diff})
    first_merge = database.create_change(
        "Merged “1” into “2”", {first: source_diff, second: target_diff}, [[image.pk, first.pk, 0]]
    )
    database.create_change(
        "Merged “2” into “3”", {second: source_diff, third: target_diff}, [[image.pk, second.pk, 1]]
    )
    # The trash has been purged since this merge.
    merge_target = database.create_item("4", maker="A weaver", style=ikat)
    moved = [[database.create_image(merge_target, "5.jpg").pk, 999, 0]]
    purged = database.create_change(
        "Merged “5” into “4”", {merge_target: ({"maker": ""}, {"maker": "A weaver"})}, moved, 2
    )
    database.create_row("LabelCheck", item=merge_target, style=ikat, verdict="confirmed")

    database.migrate_to_latest()

    for change in (purged, first_merge):
        with pytest.raises(ConflictError):
            revert_change(change)
    assert get_stored_values(merge_target) == {
        "maker": "A weaver",
        "style": "ikat",
        "confirmed_style": "ikat",
    }
    assert reverts.restore_items(COMMAND_LINE_VIEWER, [second.pk]).conflict_message == ""
    assert revert_change(first_merge).conflict_message == ""
    assert [get_stored_values(item) for item in (first, second, third)] == [{"motifs": "spot"}, {}, {}]
    assert Image.objects.values_list("item", "position").get(pk=image.pk) == (first.pk, 0)
    assert list(ItemMotif.objects.values_list("item", "image", "note")) == [(first.pk, image.pk, "corner")]
    revert_change(annotation_change)
    assert not ItemMotif.objects.exists()


def test_migration_strips_extra_spaces_and_leading_or_from_terms():
    database = ReleasedDatabase()
    names = ["Central Java", "central  java", "or Peru"]
    java, spaced, peru = (database.create_row("Term", kind="region", name=name) for name in names)
    styles = [
        database.create_row("Term", kind="style", name=name) for name in ("Batik  tulis", "Batik tulis")
    ]
    both = database.create_item("1", facets=[java.pk, spaced.pk, peru.pk])
    styled = database.create_item("2", style=styles[0], facets=[styles[0].pk, spaced.pk])

    database.migrate_to_latest()

    assert set(map(str, Term.objects.all())) == {"Batik tulis", "Central Java", "Peru"}
    assert Item.objects.get(pk=both.pk).facets == [java.pk, peru.pk]
    assert Item.objects.values_list("style", "facets").get(pk=styled.pk) == (
        styles[1].pk,
        [styles[1].pk, java.pk],
    )
