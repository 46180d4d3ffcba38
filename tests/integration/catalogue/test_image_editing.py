"""Captioning, reordering, removing and moving an item's images."""

import pytest
from django.db import connection

from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import editing, exports, image_editing, merging, reverts
from motifs.history.snapshots import MotifAnnotation
from motifs.indexing import refits
from motifs.models import ChangeSet, DuplicatePair, Image, Item, ItemMotif
from motifs.operations import stored_files
from tests.support.actions import PUBLIC_SAMPLES, get_stored_values, run_import
from tests.support.helpers import encode_test_jpeg, write_files

pytestmark = pytest.mark.no_workers

ROWS = "id,title,image\n1,Sash,a.jpg|b.jpg|c.jpg\n2,Shawl,d.jpg\n"
SCANS = {
    f"{name}.jpg": encode_test_jpeg(PUBLIC_SAMPLES[n].pixels.resize((64, 64)))
    for n, name in enumerate("abcd")
}


@pytest.fixture(autouse=True)
def _disable_refit(monkeypatch):
    monkeypatch.setattr(refits, "refit_index_if_due", lambda **_: True)


@pytest.fixture
def sash_item(tmp_path):
    run_import(write_files(tmp_path / "source", {"rows.csv": ROWS, **SCANS}) / "rows.csv", publish=True)
    return Item.objects.get(title="Sash")


@pytest.fixture
def shawl_item(sash_item):
    return Item.objects.get(title="Shawl")


def get_image_id(letter):
    return Image.objects.get(name=f"{letter}.jpg").pk


def get_image_order(item):
    return "".join(image.name[0] for image in Image.objects.filter(item=item))


def revert_change(change):
    return reverts.revert_change(COMMAND_LINE_VIEWER, change)


def test_caption_and_reorder_are_reverted_independently(curator, visitor, sash_item):
    url, image_id = f"/items/{sash_item.pk}/images", get_image_id("c")
    assert visitor.post(url, {"remove": image_id}).status_code == 403

    curator.post(url, {"shown": image_id, f"caption-{image_id}": " The  back ", "place": f"{image_id},0"})

    assert get_image_order(sash_item) == "cab"
    assert 'value="The back"' in curator.get(url).text
    ordering, captioning = ChangeSet.objects.all()[:2]
    assert revert_change(captioning).conflict_message == ""
    assert get_image_order(sash_item) == "cab"
    assert Image.objects.get(pk=image_id).caption == ""
    assert revert_change(ordering).conflict_message == ""
    assert get_image_order(sash_item) == "abc"


def test_reverting_removal_restores_caption_and_annotation(curator, visitor, sash_item):
    image_id = get_image_id("b")
    image_editing.set_captions(COMMAND_LINE_VIEWER, sash_item, {image_id: "Detail"})
    editing.add_annotation(
        COMMAND_LINE_VIEWER, sash_item, MotifAnnotation("bird", image_id, [0, 0, 0.5, 0.5], "beak")
    )

    curator.post(f"/items/{sash_item.pk}/images", {"remove": image_id})
    stored_files.delete_unreferenced_files()

    assert visitor.get(Image(pk=image_id).thumbnail_url).status_code == 404
    assert get_stored_values(sash_item)["motifs"] == "bird"
    assert curator.post(f"/items/{sash_item.pk}/images", {"remove": image_id}).status_code == 409
    revert_change(ChangeSet.objects.first())
    assert get_image_order(sash_item) == "abc"
    assert ItemMotif.objects.get(note="beak").image.caption == "Detail"
    assert visitor.get(Image(pk=image_id).page_url).status_code == 200


def test_image_removal_succeeds_despite_concurrent_duplicate_pair_insert(sash_item):
    def insert_pair_before_delete(execute, sql, *arguments):
        if sql.startswith('DELETE FROM "motifs_image"'):
            DuplicatePair.objects.create(
                older_id=get_image_id("a"), newer_id=get_image_id("d"), is_same_instance=True, score=1
            )
        return execute(sql, *arguments)

    with connection.execute_wrapper(insert_pair_before_delete):
        image_editing.remove_image(COMMAND_LINE_VIEWER, sash_item, get_image_id("a"))

    assert get_image_order(sash_item) == "bc"
    assert not DuplicatePair.objects.exists()


def test_move_transfers_annotation_and_revert_preserves_later_caption(curator, sash_item, shawl_item):
    editing.add_annotation(
        COMMAND_LINE_VIEWER, sash_item, MotifAnnotation("bird", get_image_id("a"), [0, 0, 0.5, 0.5], "beak")
    )
    url = f"/items/{sash_item.pk}/images/move?image={get_image_id('a')}"
    assert f'name="target" value="{shawl_item.pk}"' in curator.get(url + "&q=2").text

    curator.post(url, {"target": shawl_item.pk})

    assert get_image_order(shawl_item) == "da"
    assert ItemMotif.objects.get(note="beak").item == shawl_item
    move = ChangeSet.objects.first()
    image_editing.set_captions(COMMAND_LINE_VIEWER, shawl_item, {get_image_id("a"): "Front"})
    revert_change(move)
    assert get_image_order(sash_item) == "abc"
    assert "motifs" not in get_stored_values(shawl_item)
    assert ItemMotif.objects.get(note="beak", item=sash_item).image.caption == "Front"


def test_moving_hidden_image_to_public_item_requires_confirmation(curator, sash_item, shawl_item):
    editing.edit_item(COMMAND_LINE_VIEWER, sash_item, {"withheld": "yes"})
    url = f"/items/{sash_item.pk}/images/move?image="

    assert curator.post(url + str(get_image_id("a")), {"target": shawl_item.pk}).status_code == 400
    curator.post(url + str(get_image_id("a")), {"target": shawl_item.pk, "expose": "on"})
    assert get_image_order(shawl_item) == "da"

    withholding = editing.edit_item(COMMAND_LINE_VIEWER, shawl_item, {"withheld": "yes"})
    curator.post(url + str(get_image_id("b")), {"target": shawl_item.pk})
    assert "withheld" in revert_change(withholding).conflict_message
    assert get_stored_values(shawl_item)["withheld"]


def test_reverting_old_removal_does_not_move_image_from_another_item(sash_item, shawl_item):
    removal = image_editing.remove_image(COMMAND_LINE_VIEWER, sash_item, get_image_id("a"))
    revert_change(removal)
    image_editing.move_image(COMMAND_LINE_VIEWER, sash_item, get_image_id("a"), shawl_item.pk)

    assert "images" in revert_change(removal).conflict_message
    assert get_image_order(shawl_item) == "da"


def test_reverting_merge_preserves_caption(sash_item, shawl_item):
    merge = merging.merge_items(COMMAND_LINE_VIEWER, sash_item.pk, [sash_item.pk, shawl_item.pk])
    image_editing.set_captions(COMMAND_LINE_VIEWER, sash_item, {get_image_id("d"): "Fringe"})

    revert_change(merge)

    assert shawl_item.images.get().caption == "Fringe"


def test_reimport_skips_removed_and_moved_images(sash_item, shawl_item, tmp_path):
    image_editing.remove_image(COMMAND_LINE_VIEWER, sash_item, get_image_id("a"))
    image_editing.move_image(COMMAND_LINE_VIEWER, sash_item, get_image_id("b"), shawl_item.pk)

    run_import(tmp_path / "source/rows.csv", publish=True)

    assert get_image_order(sash_item) == "c"
    assert get_image_order(shawl_item) == "db"


def test_reimport_creates_no_item_for_removed_unmatched_file(tmp_path):
    item = run_import(write_files(tmp_path, {"a.jpg": SCANS["a.jpg"]})).collection.items.get()
    image_editing.remove_image(COMMAND_LINE_VIEWER, item, get_image_id("a"))

    run_import(tmp_path)

    assert Item.objects.count() == 1
    assert not Image.objects.exists()


def test_export_round_trips_image_order_captions_and_museum_fields(sash_item, tmp_path):
    image_editing.reorder_image(COMMAND_LINE_VIEWER, sash_item, get_image_id("c"), 0)
    image_editing.set_captions(
        COMMAND_LINE_VIEWER, sash_item, {get_image_id("a"): '=Front; "worn"', get_image_id("b"): "Back"}
    )
    fields = {
        "object_type": "Sash",
        "notice": "TK Attribution\nAsk first.",
        "notice_link": "https://x.example",
    }
    editing.edit_item(
        COMMAND_LINE_VIEWER, sash_item, fields | {"rights": "CC BY 4.0", "extra:Location": "Store B"}
    )
    exports.export_directory(sash_item.collection, tmp_path / "out")

    copy = run_import(tmp_path / "out/catalogue.csv", "Copy").collection.items.get(title="Sash")

    assert get_stored_values(copy) == get_stored_values(sash_item)
    assert get_image_order(copy) == "cab"
    assert [image.caption for image in copy.image_list] == ["", '=Front; "worn"', "Back"]
