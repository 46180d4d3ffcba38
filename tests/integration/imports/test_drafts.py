"""Photos uploaded as drafts or added to an item."""

import re

from motifs.models import Item
from tests.support.actions import (
    PUBLIC_SAMPLES,
    get_last_change_url,
    get_result_item_ids,
    get_stored_values,
    open_editor,
    post_api_search,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
)
from tests.support.staff_actions import upload_drafts


def test_uploaded_photos_become_private_drafts_edited_in_sequence(curator, visitor, sample_items):
    new = get_cloth_samples(5, seed=31)[4]
    photos = {
        "a.jpg": encode_test_jpeg(new.pixels),
        "b.jpg": encode_test_jpeg(PUBLIC_SAMPLES[2].pixels.rotate(90)),
        "c.jpg": b"torn",
    }

    job = upload_drafts(curator, photos, collection="Andes", credit="A gift", date="1920s", show="on")

    first, second = Item.objects.filter(is_draft=True).order_by("key")
    assert (
        get_stored_values(second).items()
        >= {"credit": "A gift", "year_from": "1920", "year_to": "1929"}.items()
    )
    assert "c.jpg" in curator.get(f"/drafts/{job.pk}").text
    assert not {first.pk, second.pk} & set(
        get_result_item_ids(post_api_search(visitor, photos["a.jpg"]).json())
    )
    page = curator.get(f"/items/{first.pk}/edit").text
    assert re.findall(r"Use “(\w+)”", page)[0] == "dots"
    assert "of the 10 nearest" in page
    assert "already be held" not in page
    assert "style" not in get_stored_values(first)
    assert re.search(
        rf"already be held.*{PUBLIC_SAMPLES[2].name}.*turned", curator.get(f"/items/{second.pk}/edit").text
    )

    assert open_editor(curator, first)(style="dots", finish="").url == f"/items/{second.pk}/edit"
    assert open_editor(curator, second)(title="Later", later="").url == f"/drafts/{job.pk}"
    assert [visitor.get(item.get_absolute_url()).status_code for item in (first, second)] == [200, 404]


def test_finished_draft_stays_hidden_by_default(curator, visitor, sample_items):
    upload_drafts(curator, {"a.jpg": encode_test_jpeg(PUBLIC_SAMPLES[1].pixels)}, collection="Andes")
    item = Item.objects.get(is_draft=True)

    open_editor(curator, item)(finish="")

    assert not Item.objects.get(pk=item.pk).is_draft
    assert visitor.get(item.get_absolute_url()).status_code == 404


def test_uploads_are_added_to_existing_item_only_by_merge(curator, visitor, sample_items):
    existing_item = Item.objects.get(identifier="4")
    photos = {
        "4.jpg": encode_test_jpeg(PUBLIC_SAMPLES[1].pixels),
        "back.jpg": encode_test_jpeg(PUBLIC_SAMPLES[2].pixels),
    }
    before, count = get_stored_values(existing_item), existing_item.images.count()

    job = upload_drafts(curator, photos, f"/drafts/?for={existing_item.pk}", collection="Andes")

    assert existing_item.images.count() == count
    assert Item.objects.filter(is_draft=True).count() == 2
    page = curator.get(f"/drafts/{job.pk}?for={existing_item.pk}").text
    drafts = re.search(r'type="hidden" name="item" value="([\d,]+)"', page)[1]
    assert "Merge 2 records" in curator.post("/selection", {"action": "merge", "item": drafts}).text
    merge_data = {"action": "merge", "item": drafts, "keep": existing_item.pk}
    assert curator.post("/selection", merge_data).status_code == 400
    curator.post("/selection", merge_data | {"expose": ""})
    visible_images = visitor.get(f"/api/items/{existing_item.pk}").json()["images"]
    assert [image["file"] for image in visible_images[count:]] == list(photos)
    assert get_stored_values(existing_item) == before
    assert "Merged 2 records" in curator.get(f"/items/{existing_item.pk}/history").text

    curator.post(get_last_change_url(curator) + "/revert")
    assert existing_item.images.count() == count
    assert Item.objects.filter(is_draft=True, is_deleted=False).count() == 2


def test_upload_matching_deleted_item_shows_restore_button(curator):
    photos = {"a.jpg": encode_test_jpeg(PUBLIC_SAMPLES[1].pixels)}
    upload_drafts(curator, photos, collection="Trial")
    deleted_item = Item.objects.get(is_draft=True)
    curator.post("/selection", {"action": "delete", "item": deleted_item.pk})

    job = upload_drafts(curator, photos, collection="trial", upload="b" * 32)

    assert f'value="{deleted_item.pk}">Restore it' in curator.get(f"/drafts/{job.pk}").text
