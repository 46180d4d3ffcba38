"""Items without images, extra fields, object parts, and preservation of unsaved text."""

import re

import pytest

from motifs import access
from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import editing, object_parts
from motifs.models import ChangeSet, Collection, Item
from tests.support.actions import get_last_change_url, get_stored_values, open_editor, run_import
from tests.support.helpers import write_files

pytestmark = pytest.mark.no_workers


def find_field_name_by_label(page, label):
    return re.search(rf'<label for="id_([^"]+)">{label}</label>', page.text)[1]


def test_created_item_is_draft_and_revert_moves_it_to_trash(curator, visitor, sample_items):
    create_response = curator.post(
        "/drafts/record", {"collection": "andes", "title": "Bag", "identifier": "2024.1"}
    )

    item = Item.objects.get(title="Bag")
    assert create_response.url == f"/items/{item.pk}/edit"
    assert item.collection.name == "Andes"
    assert visitor.get(item.get_absolute_url()).status_code == 404
    duplicate_response = curator.post(
        "/drafts/record", {"collection": "Andes", "title": "Other", "identifier": "2024.1"}
    )
    assert "has the item number 2024.1 already" in duplicate_response.text
    assert curator.post("/drafts/record", {"collection": "New"}).status_code == 400
    assert Collection.objects.count() == 1
    assert (
        curator.post(get_last_change_url(curator) + "/revert", {"back": create_response.url}).url == "/bin/"
    )
    assert get_stored_values(item) == {"title": "Bag", "identifier": "2024.1"}
    assert Item.objects.filter(pk=item.pk, is_draft=True, is_deleted=True).exists()


def test_extra_field_is_editable_and_staff_only_until_public(admin, curator, sample_items):
    first, second = sample_items["1"], sample_items["2"]
    url = f"/collections/{first.collection_id}/extra-fields"
    assert curator.post(url, {"name": "Location"}).status_code == 403
    assert admin.post(url, {"name": "maker"}).status_code == 400

    for name in ("Location", " location ", "Condition"):
        admin.post(url, {"name": name})

    assert Collection.objects.get().added_extra_fields == ["Condition", "Location"]
    field = find_field_name_by_label(curator.get(f"/items/{first.pk}/edit"), "Location")
    open_editor(curator, first)(**{field: "Store B"})
    selection = {"action": "edit", "item": f"{second.pk},{sample_items['3'].pk}"}
    field = find_field_name_by_label(curator.post("/selection", selection), "Location")
    curator.post("/selection", selection | {"confirmed": "", field: "Store C"})
    assert [get_stored_values(item)["extra:Location"] for item in (first, second)] == ["Store B", "Store C"]
    assert access.get_visible_extra_fields(access.Viewer(), Item.objects.get(pk=first.pk)) == {}
    admin.post(url, {"public": "Location"})
    assert access.get_visible_extra_fields(access.Viewer(), Item.objects.get(pk=first.pk)) == {
        "Location": "Store B"
    }

    assert admin.post(url, {"remove": "Location"}).status_code == 400
    curator.post("/selection", selection | {"confirmed": "", "cleared": "extra:Location"})
    assert "extra:Location" not in get_stored_values(second)
    admin.post(url, {"remove": "Condition"})
    assert Collection.objects.get().added_extra_fields == ["Location"]


@pytest.mark.parametrize("viewer", [access.Viewer(), COMMAND_LINE_VIEWER], ids=["visitor", "staff"])
def test_object_parts_are_linked_by_identifier(tmp_path, viewer):
    identifiers = (
        "2024.7 2024.7.a 2024.7b 2024.7.c 2024.70.a 2024.7.1 T.12A-1990 T.12B-1990 T.12A-1991 SKU1S SKU1M"
    )
    rows = "id,title\n" + "".join(f"{identifier},Cloth\n" for identifier in identifiers.split())
    run_import(write_files(tmp_path, {"rows.csv": rows}) / "rows.csv", publish=True)
    editing.edit_item(COMMAND_LINE_VIEWER, Item.objects.get(identifier="2024.7.c"), {"withheld": "yes"})

    def get_sibling_identifiers(identifier):
        return {
            item.identifier
            for item in object_parts.find_sibling_parts(viewer, Item.objects.get(identifier=identifier))
        }

    assert get_sibling_identifiers("2024.7.a") == {"2024.7", "2024.7b"} | (
        {"2024.7.c"} if viewer.is_staff else set()
    )
    assert get_sibling_identifiers("T.12A-1990") == {"T.12B-1990"}
    assert get_sibling_identifiers("2024.7.1") == set()
    assert get_sibling_identifiers("SKU1S") == set()


def test_import_parses_object_type_notice_and_rights(tmp_path):
    rows = "id,Title,Object Name,Community Notice,License\n1,Hinggi,Mantle,TK Seasonal,cc-by-4.0\n"

    item = run_import(write_files(tmp_path, {"rows.csv": rows}) / "rows.csv").collection.items.get()

    assert item.object_type == "Mantle"
    assert item.notice == "TK Seasonal"
    assert item.rights_statement.url == "http://creativecommons.org/licenses/by/4.0/"


def test_edit_of_deleted_item_preserves_text_and_can_restore_item(curator, sample_items):
    save = open_editor(curator, sample_items["1"])
    editing.delete_items(COMMAND_LINE_VIEWER, [sample_items["1"].pk])

    error_response = save(description="An hour's work")

    assert error_response.status_code == 400
    assert "An hour&#x27;s work" in error_response.text
    assert "Restore it and save" in error_response.text
    save(description="An hour's work", restore="")
    assert get_stored_values(sample_items["1"])["description"] == "An hour's work"
    assert not Item.objects.get(pk=sample_items["1"].pk).is_deleted


def test_reverting_finished_draft_prefills_edit_form(curator):
    item, _ = editing.create_item(COMMAND_LINE_VIEWER, "Andes", {"title": "Bag"})
    open_editor(curator, item)(maker="A weaver", finish="")

    page = curator.post(get_last_change_url(curator) + "/revert", {"back": "/browse"}, follow=True)

    assert page.request["PATH_INFO"] == f"/items/{item.pk}/edit"
    assert 'value="A weaver"' in page.text
    assert get_stored_values(item) == {"title": "Bag"}
    assert Item.objects.filter(pk=item.pk, is_draft=True, is_deleted=False).exists()


def test_change_list_row_shows_item_and_fields(curator, sample_items):
    editing.bulk_edit_items(
        COMMAND_LINE_VIEWER, [sample_items["1"].pk, sample_items["2"].pk], {"maker": "A weaver"}
    )

    row = curator.get("/changes/").text.split("<tr>")[2]

    for text in (f"<td>{ChangeSet.objects.first().pk}</td>", "Maker", "Túnica with felines", "2 items"):
        assert text in row


def test_unhiding_items_in_private_collection_shows_warning(curator, sample_items):
    Collection.objects.update(is_public=False)
    form = {"action": "edit", "item": sample_items["1"].pk, "confirmed": "", "visibility": "show"}

    page = curator.post("/selection", form | {"back": "/bin/"}, follow=True).text

    assert "Visitors see nothing in “Andes” until an admin publishes it." in page
    assert "Nothing needed changing" not in page
