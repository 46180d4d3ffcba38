"""A revert restores the values that are unmodified since the change, and reports the rest as conflicts."""

import json
import secrets

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import editing, image_editing, merging, persistence, reverts
from motifs.history import snapshots
from motifs.models import ApiToken, ChangeSet, Collection, Image, Item, StoredFile, Term, User
from tests.support.actions import (
    get_last_change_url,
    get_stored_values,
    open_editor,
    parse_item_ids,
    run_import,
)
from tests.support.helpers import write_files

pytestmark = pytest.mark.no_workers


def create_item(title, collection="Open", **fields):
    """Create an item with one image, whose file is never read."""
    collection, _ = Collection.objects.get_or_create(name=collection, is_public=collection == "Open")
    item = Item(collection=collection, key=title)
    persistence.save_items([(item, {"title": title, **fields})])
    file = StoredFile.objects.create(sha256=secrets.token_hex(32), size=1, format="JPEG", width=9, height=9)
    Image.objects.create(item=item, file=file, name=f"{title}.jpg")
    return item


def load_all_snapshots():
    return snapshots.load_snapshots(Item.objects.values_list("pk", flat=True))


def add_annotation(client, item, motif, note, image=None):
    box = {"left": 0, "top": 0, "right": 50, "bottom": 50}
    query = f"?image={image.pk}" if image else ""
    assert (
        client.post(f"/items/{item.pk}/motifs{query}", {"motif": motif, "note": note, **box}).status_code
        == 302
    )


def get_annotations(item):
    return sorted(
        (str(annotation), annotation.image.name, annotation.note)
        for annotation in item.motifs.exclude(box__isnull=True)
    )


def post_merge(client, target, *sources, **checkboxes):
    items = [item.pk for item in (target, *sources)]
    return client.post("/selection", {"action": "merge", "item": items, "keep": target.pk, **checkboxes})


def post_revert(client, change_url=None):
    return client.post((change_url or get_last_change_url(client)) + "/revert", follow=True)


def is_visible(visitor, item):
    return {200: True, 404: False}[visitor.get(f"/api/items/{item.pk}").status_code]


def test_reverting_rename_preserves_later_annotation(curator):
    item = create_item("a")
    add_annotation(curator, item, "spot", "first")
    curator.post("/terms/motif/rename?term=spot", {"name": "dot"})
    rename = get_last_change_url(curator)
    add_annotation(curator, item, "dot", "second")

    post_revert(curator, rename)

    assert get_annotations(item) == [("dot", "a.jpg", "second"), ("spot", "a.jpg", "first")]


def test_reverting_merge_moves_annotations_with_their_images(curator):
    target, source = create_item("kept"), create_item("other")
    moved = source.images.get()
    add_annotation(curator, source, "spot", "first")
    post_merge(curator, target, source)
    merge_url = get_last_change_url(curator)
    curator.post("/terms/motif/rename?term=spot", {"name": "dot"})
    add_annotation(curator, target, "dot", "second", moved)
    add_annotation(curator, target, "dot", "third")

    post_revert(curator, merge_url)

    assert get_annotations(source) == [("dot", "other.jpg", "first"), ("dot", "other.jpg", "second")]
    assert get_annotations(target) == [("dot", "kept.jpg", "third")]


def test_reverting_annotation_preserves_other_annotations(curator):
    item = create_item("a")
    add_annotation(curator, item, "spot", "first")
    first = get_last_change_url(curator)
    add_annotation(curator, item, "bird", "second")

    post_revert(curator, first)

    assert get_annotations(item) == [("bird", "a.jpg", "second")]
    assert get_stored_values(item)["motifs"] == "bird"


def test_merge_cannot_be_reverted_after_trash_purge(admin):
    target, source = create_item("kept"), create_item("other", maker="A weaver")
    add_annotation(admin, source, "spot", "first")
    post_merge(admin, target, source)
    admin.post("/bin/empty")
    before = load_all_snapshots()

    page = post_revert(admin)

    assert page.status_code == 409
    assert "deleted for good" in page.text
    assert load_all_snapshots() == before


def test_merges_must_be_reverted_in_reverse_order(curator):
    first, second, third = map(create_item, ["first", "second", "third"])
    before = load_all_snapshots()
    post_merge(curator, second, first)
    first_merge_url = get_last_change_url(curator)
    post_merge(curator, third, second)

    assert "has been merged since" in post_revert(curator, first_merge_url).text
    assert curator.post("/bin/", {"item": first.pk}).status_code == 409
    post_revert(curator)
    post_revert(curator, first_merge_url)
    assert load_all_snapshots() == before


@pytest.mark.parametrize("undo", ["revert", "restore"])
def test_reverting_merge_restores_values_images_and_sets(curator, undo):
    target, source = create_item("kept"), create_item("other", price="8", former_price="10", currency="EUR")
    add_annotation(curator, source, "spot", "first")
    set_url = curator.post(
        "/selection", {"action": "set", "item": source.pk, "name": "Loan", "confirmed": ""}
    ).url
    before = load_all_snapshots()
    post_merge(curator, target, source)
    assert parse_item_ids(curator.get(set_url)) == [target.pk]
    assert get_stored_values(target)["former_price"] == "10"
    merged = load_all_snapshots()

    if undo == "revert":
        post_revert(curator)
    else:
        assert "its merge is undone" in curator.post("/bin/", {"item": source.pk}, follow=True).text

    assert load_all_snapshots() == before
    assert parse_item_ids(curator.get(set_url)) == [source.pk]
    post_revert(curator)
    assert load_all_snapshots() == merged


def test_reverting_old_deletion_does_not_restore_merged_item(curator):
    target, source = create_item("kept"), create_item("other")
    curator.post("/selection", {"action": "delete", "item": source.pk})
    deletion = get_last_change_url(curator)
    curator.post("/bin/", {"item": source.pk})
    post_merge(curator, target, source)

    assert "Left alone" in post_revert(curator, deletion).text
    assert Item.objects.get(pk=source.pk).is_deleted


def test_price_and_currency_are_reverted_atomically(curator):
    item = create_item("a", price="10", currency="EUR")
    open_editor(curator, item)(price="1000", former_price="1200", currency="INR", title="b")
    first = get_last_change_url(curator)
    open_editor(curator, item)(price="900")

    page = post_revert(curator, first)

    assert get_stored_values(item) == {
        "title": "a",
        "price": "900",
        "former_price": "1200",
        "currency": "INR",
    }
    assert "“a” (currency, former price, price)" in page.text


def test_set_changes_are_private_and_revertible(curator, admin):
    item = create_item("a")
    set_url = curator.post(
        "/selection", {"action": "set", "item": item.pk, "name": "Loan", "confirmed": ""}
    ).url
    curator.post(set_url + "remove", {"item": item.pk})
    removal = get_last_change_url(curator)

    assert "Loan" not in admin.get("/changes/").text + admin.get(f"/items/{item.pk}/history").text
    assert post_revert(admin, removal).status_code == 404
    post_revert(curator, removal)
    assert parse_item_ids(curator.get(set_url)) == [item.pk]


@pytest.mark.parametrize(
    ("submitted_motifs", "expected_motif"),
    [("kawung; bird", "kawung"), ("step; bird; kawung", "kawung"), ("circle; bird", "circle")],
)
def test_annotation_is_reassigned_to_renamed_motif(curator, submitted_motifs, expected_motif):
    item = create_item("a", motifs="kawng; bird")
    add_annotation(curator, item, "kawng", "corner")

    open_editor(curator, item)(motifs=submitted_motifs)

    assert get_annotations(item) == [(expected_motif, "a.jpg", "corner")]
    assert get_stored_values(item)["motifs"] == submitted_motifs


def test_date_edit_conflicts_with_concurrent_year_edit(curator, admin):
    item = create_item("a", date="1890", year_from="1890", year_to="1890")
    save = open_editor(curator, item)
    open_editor(admin, item)(year_from="1880", year_to="1895")

    assert save(date="1900").status_code == 409
    assert get_stored_values(item) == {"title": "a", "date": "1890", "year_from": "1880", "year_to": "1895"}


def test_manual_years_are_preserved_when_new_date_has_no_years(curator):
    manual = create_item("typed", date="Late Horizn", year_from="1450", year_to="1532")
    derived = create_item("derived", date="1890", year_from="1890", year_to="1890")

    for item in (manual, derived):
        open_editor(curator, item)(date="Late Horizon")

    assert get_stored_values(manual) == {
        "title": "typed",
        "date": "Late Horizon",
        "year_from": "1450",
        "year_to": "1532",
    }
    assert get_stored_values(derived) == {"title": "derived", "date": "Late Horizon"}


def test_merging_terms_preserves_stored_spelling(curator):
    items = [create_item("a", style="kawung"), create_item("b", style="kawoeng")]
    before = load_all_snapshots()

    curator.post("/terms/style/rename?term=kawoeng", {"name": "Kawung"})

    assert [get_stored_values(item)["style"] for item in items] == ["kawung", "kawung"]
    post_revert(curator)
    assert load_all_snapshots() == before


def test_term_case_change_is_recorded_in_history(curator):
    item = create_item("a", style="kawung")

    curator.post("/terms/style/rename?term=kawung", {"name": "Kawung"})

    assert get_stored_values(item)["style"] == "Kawung"
    assert "<del>kawung</del> → <ins>Kawung</ins>" in curator.get(get_last_change_url(curator)).text
    post_revert(curator)
    assert get_stored_values(item)["style"] == "kawung"


def test_merging_terms_deduplicates_item_field(curator):
    item = create_item("a", material="cotton, camelid hair")

    curator.post("/terms/material/rename?term=camelid hair", {"name": "cotton"})

    assert get_stored_values(item)["material"] == "cotton"


def test_whitespace_variants_map_to_one_term(visitor, tmp_path):
    rows = 'id,style,region\n1,Batik tulis,Central Java\n2,Batik  tulis,"Bali, or Central  Java"\n'
    run_import(write_files(tmp_path, {"rows.csv": rows}) / "rows.csv", publish=True)

    for query in ("region=Central+Java", "region=Central++Java", "style=Batik+tulis"):
        assert visitor.get(f"/api/items?{query}").json()["count"] == 2
    assert sorted(map(str, Term.objects.all())) == ["Bali", "Batik tulis", "Central Java"]


def test_merging_hidden_item_hides_target(admin, visitor):
    target, source = create_item("kept", "Closed"), create_item("other", "Closed", withheld="curator")

    post_merge(admin, target, source)
    admin.post(f"/collections/{target.collection_id}/publish", {"public": "yes"})

    assert Collection.objects.get().is_public
    assert not is_visible(visitor, target)
    post_revert(admin)
    assert is_visible(visitor, target)
    assert not is_visible(visitor, source)


@pytest.mark.parametrize(("target_visibility", "consent"), [("public", "expose"), ("private", "hide")])
def test_merging_public_and_private_items_requires_confirmation(curator, visitor, target_visibility, consent):
    items_by_visibility = {
        "public": create_item("public"),
        "private": create_item("private", withheld="curator"),
    }
    target, before = items_by_visibility.pop(target_visibility), load_all_snapshots()
    wrong_consent = {"expose": "hide", "hide": "expose"}[consent]

    assert (
        "tick the box"
        in post_merge(curator, target, *items_by_visibility.values(), **{wrong_consent: "on"}).text
    )
    assert load_all_snapshots() == before
    post_merge(curator, target, *items_by_visibility.values(), **{consent: "on"})
    assert target.images.count() == 2
    assert is_visible(visitor, target) == (target_visibility == "public")


def test_merge_does_not_expose_staff_only_field(curator):
    target = create_item("kept")
    source = create_item("other", "Closed", **{"extra:Notes": "Bought for 90", "extra:Store": "B"})
    Collection.objects.update(is_public=True)
    Collection.objects.filter(name="Open").update(public_extra_fields=["Notes"])

    post_merge(curator, target, source)

    assert get_stored_values(target) == {"title": "kept", "extra:Store": "B"}


def test_reverting_merge_does_not_expose_images_hidden_later(curator, visitor):
    target, source = create_item("kept"), create_item("other")
    post_merge(curator, target, source)
    merge_url = get_last_change_url(curator)
    open_editor(curator, target)(withheld="on")

    post_revert(curator, merge_url)

    assert source.images.count() == 1
    assert not is_visible(visitor, source)


def test_revert_does_not_unhide_merge_target_of_hidden_item(curator, visitor):
    target, source = create_item("kept"), create_item("other", withheld="curator")
    open_editor(curator, target)(withheld="on")
    withholding = get_last_change_url(curator)
    post_merge(curator, target, source)

    assert "“kept” (withheld)" in post_revert(curator, withholding).text
    assert not is_visible(visitor, target)


def test_query_count_is_independent_of_chunk_size(curator):
    ids = [create_item(str(number), motifs="bird").pk for number in range(22)]
    counts = []
    for batch in (ids[:1], ids[1:3], ids[3:]):
        with CaptureQueriesContext(connection) as queries:
            change = editing.bulk_edit_items(COMMAND_LINE_VIEWER, batch, {"style": "ikat"}, "step")
            curator.post(f"/changes/{change.pk}/revert")
        counts.append(len(queries))

    assert counts[1] == counts[2]
    assert not Item.objects.filter(style__isnull=False).exists()


@pytest.mark.parametrize(
    "name", ["extra:\ud800", "extra:a\0", "extra:", "extra: ", "extra:" + "a" * 5000, "\ud800"]
)
def test_invalid_field_name_returns_400(curator, visitor, name):
    item = create_item("a")
    ApiToken.objects.create(user=User.objects.get(), name="script", digest=ApiToken.hash_secret("secret"))

    patched = visitor.patch(
        f"/api/items/{item.pk}",
        json.dumps({"fields": {name: "x"}}),
        content_type="application/json",
        headers={"Authorization": "Bearer secret"},
    )
    posted = curator.post(f"/items/{item.pk}/edit", {"seen": json.dumps({name: "\ud800"}), "stock": "lots"})

    assert patched.status_code == 400
    assert posted.status_code == 400
    assert not ChangeSet.objects.exists()


def test_adding_images_is_its_own_revertible_change(curator):
    target, draft = create_item("kept"), create_item("upload")
    Item.objects.filter(pk=draft.pk).update(is_draft=True)
    before = load_all_snapshots()

    curator.post("/selection", {"action": "add-images", "item": [draft.pk], "keep": target.pk})

    change = ChangeSet.objects.get()
    assert (change.kind, change.summary) == (ChangeSet.Kind.ADD_IMAGES, "Added an image to “kept”")
    assert target.images.count() == 2
    curator.post(f"{change.get_absolute_url()}/revert")
    assert load_all_snapshots() == before


def test_image_moved_from_hidden_item_hides_private_target():
    source, target = create_item("source", "Closed", withheld="curator"), create_item("target", "Closed")

    change = image_editing.move_image(COMMAND_LINE_VIEWER, source, source.images.get().pk, target.pk)

    assert change.kind == ChangeSet.Kind.MOVE_IMAGE
    assert Item.objects.get(pk=target.pk).hidden_reason == Item.HiddenReason.MERGE


def test_merge_target_stays_hidden_after_hidden_source_is_purged():
    target, source = create_item("kept"), create_item("other", withheld="curator")
    hiding = editing.edit_item(COMMAND_LINE_VIEWER, target, {"withheld": "curator"})
    merging.merge_items(COMMAND_LINE_VIEWER, target.pk, [source.pk])
    editing.purge_trash(COMMAND_LINE_VIEWER)

    reverts.revert_change(COMMAND_LINE_VIEWER, hiding)

    assert Item.objects.get(pk=target.pk).is_hidden


def test_restore_can_be_undone_if_merge_target_was_already_in_trash():
    target, source = create_item("kept"), create_item("other")
    merging.merge_items(COMMAND_LINE_VIEWER, target.pk, [source.pk])
    editing.delete_items(COMMAND_LINE_VIEWER, [target.pk])
    before = load_all_snapshots()

    reverts.revert_change(COMMAND_LINE_VIEWER, reverts.restore_items(COMMAND_LINE_VIEWER, [source.pk]).change)

    assert load_all_snapshots() == before
