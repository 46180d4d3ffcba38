import csv
import io
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import editing
from motifs.models import ChangeSet, Image, Item
from tests.support.actions import (
    PUBLIC_SAMPLES,
    get_last_change_url,
    get_result_item_ids,
    get_stored_values,
    open_editor,
    parse_facet_counts,
    parse_item_ids,
    post_api_search,
    run_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    simulate_photo_jpeg,
    write_files,
)


def post_bulk_action(client, items, **fields):
    return client.post("/selection", {"item": [item.pk for item in items], **fields})


@pytest.mark.no_workers
def test_edit_is_validated_recorded_searchable_and_revertible(curator, visitor, sample_items):
    item, before = sample_items["4"], get_stored_values(sample_items["4"])
    save = open_editor(curator, item)
    for invalid_fields in (
        {"price": "1.200"},
        {"link": "javascript:alert(1)"},
        {"year_from": "1900"},
        {"stock": "lots"},
    ):
        assert save(title="Lost", **invalid_fields).status_code == 400
        assert get_stored_values(item) == before

    save(title="Zapaska", date="c. 1850–1875", price="12,50", currency="eur")

    assert get_stored_values(item).items() >= {"title": "Zapaska", "price": "12.5", "currency": "EUR"}.items()
    assert (
        int(get_stored_values(item)["year_from"])
        <= 1850
        < 1875
        <= int(get_stored_values(item)["year_to"])
        < 1890
    )
    assert parse_item_ids(visitor.get("/browse?q=zapaska")) == [item.pk]
    history = curator.get(f"/items/{item.pk}/history").text
    assert all(text in history for text in ("by curator", "<del>Łowicz apron</del>", "<ins>Zapaska</ins>"))
    curator.post(get_last_change_url(curator) + "/revert")
    assert get_stored_values(item) == before
    assert parse_item_ids(visitor.get("/browse?q=zapaska")) == []


@pytest.mark.no_workers
def test_concurrent_form_edits_merge_or_return_conflict(curator, admin, sample_items):
    item = sample_items["1"]
    first, second, third = (open_editor(client, item) for client in (admin, curator, curator))

    first(title="Tunic")
    second(region="Ayacucho")
    conflict_response = third(title="Shirt", maker="Unknown")

    assert get_stored_values(item).items() >= {"title": "Tunic", "region": "Ayacucho"}.items()
    assert conflict_response.status_code == 409
    assert "maker" not in get_stored_values(item)
    assert all(
        text in conflict_response.text
        for text in ("changed this to “Tunic”", 'value="Shirt"', 'value="Unknown"', 'value="Ayacucho"')
    )


@pytest.mark.no_workers
def test_parallel_bulk_edits_are_all_applied(sample_items):
    def add_motif(number):
        editing.bulk_edit_items(
            COMMAND_LINE_VIEWER, [sample_items["3"].pk], {"style": f"style {number}"}, f"motif {number}"
        )
        connection.close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_motif, range(6)))

    assert sorted(get_stored_values(sample_items["3"])["motifs"].split("; ")) == [
        f"motif {number}" for number in range(6)
    ]


@pytest.mark.no_workers
def test_reverting_bulk_edit_preserves_later_edits(curator, sample_items):
    filter_query = f"collection={sample_items['1'].collection_id}&region=Peru"
    curator.post(
        "/selection",
        {
            "all": filter_query,
            "confirmed": "",
            "culture": "Andean",
            "add": "step",
            "remove": "BIRD",
            "cleared": "technique",
        },
    )
    change_url = get_last_change_url(curator)
    assert [get_stored_values(item).get("motifs") for item in sample_items.values()] == [
        "feline; step",
        "step",
        "step",
        None,
    ]
    assert [get_stored_values(item).get("technique") for item in sample_items.values()] == [
        None,
        None,
        None,
        "Weaving",
    ]
    open_editor(curator, sample_items["2"])(culture="Paracas")

    page = curator.post(change_url + "/revert", follow=True)

    assert [get_stored_values(item).get("culture") for item in sample_items.values()] == [
        None,
        "Paracas",
        None,
        None,
    ]
    assert (
        get_stored_values(sample_items["1"]).items()
        >= {"motifs": "feline; bird", "technique": "Tapestry"}.items()
    )
    assert "changed since: “Embroidered mantle” (culture)" in page.text


def test_deleted_item_stays_deleted_after_reimport_until_restored(curator, admin, visitor, tmp_path):
    [cloth] = get_cloth_samples(1, seed=21)
    directory = write_files(tmp_path, {"a.jpg": encode_test_jpeg(cloth.pixels)})
    item = run_import(directory, publish=True).collection.items.get()

    post_bulk_action(curator, [item], action="delete")
    run_import(directory)

    for client in (curator, visitor):
        assert client.get(item.get_absolute_url()).status_code == 404
        assert item.pk not in get_result_item_ids(
            post_api_search(client, encode_test_jpeg(cloth.pixels)).json()
        )
    assert "a.jpg" not in b"".join(curator.get(f"/collections/{item.collection_id}/export.csv")).decode()
    curator.post("/bin/", {"item": item.pk})
    assert get_result_item_ids(post_api_search(visitor, encode_test_jpeg(cloth.pixels)).json())[0] == item.pk

    post_bulk_action(curator, [item], action="delete")
    assert curator.post("/bin/empty").status_code == 403
    admin.post("/bin/empty")
    assert not Item.objects.filter(pk=item.pk).exists()


@pytest.mark.no_workers
def test_terms_are_autocompleted_renamed_merged_and_reverted(curator, sample_items, tmp_path):
    def get_completions(kind, text):
        return re.findall(r'value="([^"]*)"', curator.get(f"/terms/{kind}/options", {"field": text}).text)

    before = [get_stored_values(item) for item in sample_items.values()]
    assert get_completions("style", "par") == ["Paracas"]
    assert get_completions("motif", "bird; fel") == ["bird; feline"]

    curator.post("/terms/material/rename?term=camelid hair", {"name": "Wool"})
    curator.post("/terms/style/rename?term=Wari", {"name": "Huari"})
    run_import(tmp_path / "rows.csv", "Andes")

    counts = parse_facet_counts(curator.get("/browse"))
    assert counts["Wool"] == 3
    assert counts["Huari"] == 2
    assert counts.keys() & {"Wari", "Camelid hair"} == set()
    assert get_stored_values(sample_items["1"])["material"] == "Cotton, Wool"
    assert get_completions("style", "wari") == []
    for change in list(ChangeSet.objects.exclude(kind=ChangeSet.Kind.IMPORT)):
        curator.post(f"/changes/{change.pk}/revert")
    assert [get_stored_values(item) for item in sample_items.values()] == before


@pytest.mark.no_workers
def test_import_changes_appear_in_item_history(curator, sample_items, tmp_path):
    write_files(tmp_path, {"rows.csv": "id,title\n4,Apron\n"})

    job = run_import(tmp_path / "rows.csv", "Andes")

    history = curator.get(f"/items/{sample_items['4'].pk}/history").text
    assert f"Import {job.pk}" in history
    assert "<ins>Apron</ins>" in history


def test_annotation_is_searchable_and_persists_after_rename_and_revert(curator, visitor, tmp_path):
    image = PUBLIC_SAMPLES[0].pixels.copy()
    image.paste(PUBLIC_SAMPLES[4].pixels.crop((0, 0, 224, 224)))
    item = run_import(
        write_files(tmp_path, {"patched.jpg": encode_test_jpeg(image)}), publish=True
    ).collection.items.get()
    box = {"left": 0, "top": 0, "right": 50, "bottom": 50}
    curator.post(f"/items/{item.pk}/motifs", {"motif": "spot", "note": "Resist-dyed corner", **box})
    curator.post("/terms/motif/rename?term=spot", {"name": "dot"})
    open_editor(curator, item)(motifs="")
    assert not item.motifs.exists()

    curator.post(get_last_change_url(curator) + "/revert")

    assert [(str(annotation), annotation.box, annotation.note) for annotation in item.motifs.all()] == [
        ("dot", [0, 0, 0.5, 0.5], "Resist-dyed corner")
    ]
    assert parse_item_ids(visitor.get("/browse?q=resist")) == [item.pk]
    page = visitor.get(item.get_absolute_url()).text
    edges = dict(re.findall(r'name="(left|top|right|bottom)" value="([^"]+)"', page))
    response = visitor.post(f"/images/{item.images.get().pk}/part", edges, follow=True)
    assert Image.objects.get(name=get_sample_path(PUBLIC_SAMPLES[4])).item_id in parse_item_ids(response)[:3]


def parse_csv_download(download):
    return list(csv.DictReader(io.StringIO(b"".join(download).decode("utf-8-sig"))))


@pytest.mark.no_workers
def test_set_is_saved_shared_and_exported(curator, admin, visitor, sample_items):
    open_editor(curator, sample_items["2"])(title="=HYPERLINK(1)", withheld="on")
    url = post_bulk_action(
        curator, [sample_items["1"], sample_items["2"]], action="set", name="Loan", confirmed=""
    ).url
    post_bulk_action(curator, [sample_items["2"], sample_items["3"]], action="set", name="loan", confirmed="")
    curator.post(url + "remove", {"item": sample_items["1"].pk})

    assert [row["title"] for row in parse_csv_download(curator.get(url + "items.csv"))] == [
        "'=HYPERLINK(1)",
        "Feathered panel",
    ]
    assert visitor.get(url).status_code == admin.get(url).status_code == 404
    curator.post(url + "change", {"name": "Loan", "shared": "on"})
    assert parse_item_ids(visitor.get(url)) == [sample_items["3"].pk]
    assert "Feathered panel" in visitor.get(url + "sheet").text
    assert visitor.get(url + "items.csv").status_code == admin.post(url + "delete").status_code == 403


def test_saved_search_is_named_listed_and_exported(curator):
    result = post_api_search(curator, simulate_photo_jpeg(PUBLIC_SAMPLES[2])).json()
    url = f"/searches/{result['session']}/"

    curator.post(url + "keep", {"name": "Ikat for the spring show", "saved": "on"})

    assert all(
        "Ikat for the spring show" in curator.get(page).text for page in ("/searches/", url + "1/sheet")
    )
    rows = parse_csv_download(curator.get(url + "1/results.csv"))
    assert len(rows) == 45
    assert rows[0]["files"] == get_sample_path(PUBLIC_SAMPLES[2])
    assert rows[0]["remark"] == "same cloth"
    curator.post("/searches/delete")
    assert curator.get(url + "1").status_code == 200
