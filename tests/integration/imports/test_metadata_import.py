import http.server
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import pytest
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import editing, exports, persistence
from motifs.core import files
from motifs.core.errors import MotifsError
from motifs.history import item_values
from motifs.history.item_values import merge_values
from motifs.imports import pipeline, transitions
from motifs.imports.diff import reports
from motifs.imports.ingest import batches
from motifs.models import Collection, Item
from tests.support.actions import build_import_job, get_entry_counts, parse_item_ids, run_import
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, write_files

pytestmark = pytest.mark.no_workers

JPEG_1, JPEG_2, JPEG_3 = (encode_test_jpeg(cloth.pixels) for cloth in get_cloth_samples(3, seed=4))
HEADER = "SKU,Name,Price,Stock,Weave,Status\n"
INITIAL_CSV = HEADER + "A,Shawl,10.50,1,ikat,live\nB,Sash,20,2,batik,live\nC,Wrap,30,3,ikat,draft\n"
MAPPING = {"columns": {"Weave": "style"}, "withhold": {"Status": ["draft"]}}


@pytest.fixture
def import_csv(tmp_path):
    def import_rows(rows, **options):
        return run_import(write_files(tmp_path, {"shop.csv": rows}) / "shop.csv", **options)

    return import_rows


@pytest.fixture
def http_server(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            server.requests.append(self.path)

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path))
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def get_values_by_key(collection):
    return {item.key: item_values.get_item_values(item) for item in collection.items.all()}


def edit_item(collection, key, **changes):
    item = collection.items.get(key=key)
    persistence.save_items([(item, item_values.get_item_values(item) | changes)])


def test_rows_create_items_and_later_files_attach_to_them(import_csv, tmp_path, curator):
    collection = import_csv(
        "id,title,date,keywords\n2372,Mantle,c. 1100–1400,birds; fish\n0007,Band,,\n"
    ).collection
    mantle = collection.items.get(key="2372")
    assert (mantle.date, mantle.year_from, mantle.year_to) == ("c. 1100–1400", 1100, 1400)

    scans = run_import(
        write_files(tmp_path / "scans", {"2372.jpg": JPEG_1, "2372_a.jpg": JPEG_2, "Box 9/x.jpg": JPEG_3})
    )

    assert get_entry_counts(scans) == {"searchable": 3}
    assert [image.name for image in mantle.images.all()] == ["2372.jpg", "2372_a.jpg"]
    assert get_values_by_key(collection)["2372"]["motifs"] == "birds; fish"
    assert get_values_by_key(collection).keys() == {"2372", "0007", "Box 9/x.jpg"}
    assert parse_item_ids(curator.get("/browse?q=box+9/X")) == [collection.items.get(key="Box 9/x.jpg").pk]


def test_same_file_name_from_other_directory_adds_image(import_csv, tmp_path):
    collection = import_csv("id,title\n2372,Mantle\n").collection

    for directory, scan in (("front", JPEG_1), ("back", JPEG_2)):
        run_import(write_files(tmp_path / directory, {"2372.jpg": scan}))

    assert collection.items.get().images.count() == 2


def test_metadata_matches_existing_images_and_overrides_style(tmp_path):
    write_files(
        tmp_path,
        {"scans/loose/12.jpg": JPEG_1, "scans/odd/13.jpg": JPEG_2, "rows.csv": "id,style\n12,ikat\n"},
    )
    run_import(tmp_path / "scans")

    job = run_import(tmp_path / "scans", catalogue=tmp_path / "rows.csv")
    run_import(tmp_path / "scans")

    assert {key: item_values["style"] for key, item_values in get_values_by_key(job.collection).items()} == {
        "12": "ikat",
        "odd/13.jpg": "odd",
    }
    assert [line[1] for line in job.report["Files without rows"]] == ["odd/13.jpg"]


def test_reimport_reuses_mapping_and_preserves_curator_edits(import_csv, tmp_path):
    collection = import_csv(INITIAL_CSV, **MAPPING).collection
    edit_item(collection, "A", title="Wedding shawl", price="99")
    updated_csv = HEADER + "A,Scarf,11,0,ikat,live\nC,Wrap,30,3,batik,draft\nD,Belt,5,1,ikat,draft\n"

    preview = pipeline.preview_import(
        build_import_job(write_files(tmp_path, {"shop.csv": updated_csv}) / "shop.csv")
    )
    assert (preview.new_count, len(preview.changed)) == (1, 2)
    assert reports.build_report(preview)["Changed records"][0][2] == "stock: 1 → 0"
    assert reports.build_report(preview)["Records missing from this catalogue"] == [(None, "B", "Sash")]
    assert len(reports.build_report(preview)["Curators' edits kept"]) == 2
    assert get_values_by_key(collection).keys() == {"A", "B", "C"}

    import_csv(updated_csv, withhold_missing=True, follow_price=True)

    a, b, c, d = collection.items.order_by("key")
    assert (a.title, a.price, a.stock) == ("Wedding shawl", Decimal(11), 0)
    assert (b.is_hidden, c.style.name, c.is_hidden, d.is_hidden) == (True, "batik", True, True)
    edit_item(collection, "A", stock="7")
    import_csv(INITIAL_CSV)
    assert not collection.items.get(key="B").is_hidden
    assert collection.items.get(key="A").stock == 1


def test_small_import_loads_only_referenced_items(import_csv, tmp_path, monkeypatch):
    import_csv(HEADER + "".join(f"K{number},Shawl,1,1,ikat,live\n" for number in range(50)))
    monkeypatch.setattr(reports, "_MAX_ITEMS_LISTED", 2)
    loaded, load = [], Item.from_db

    def record_load(cls, *row, **options):
        loaded.append(item := load(*row, **options))
        return item

    monkeypatch.setattr(Item, "from_db", classmethod(record_load))

    job = import_csv(HEADER + "K7,Scarf,1,1,ikat,live\n")

    assert {item.key for item in loaded} == {"K0", "K1", "K7"}
    assert job.report["Records missing from this catalogue"][-1][-1] == "There are 47 more."


@pytest.mark.parametrize("rows", ["SKU,Name\nE,Unreleased\n", "Ref,Name,State\nE,Unreleased,draft\n"])
def test_reimport_without_hide_rule_column_is_blocked(import_csv, rows):
    import_csv(INITIAL_CSV, publish=True, **MAPPING)

    with pytest.raises(MotifsError, match="Nothing was imported"):
        import_csv(rows)


def test_undo_reverts_items_and_preserves_curator_edits(import_csv):
    collection = import_csv(INITIAL_CSV, **MAPPING).collection
    before = get_values_by_key(collection)
    job = import_csv(
        HEADER + "A,Scarf,11,0,batik,draft\nD,Belt,5,1,ikat,live\nE,Cap,6,1,ikat,live\n",
        withhold_missing=True,
    )
    edit_item(collection, "A", maker="Cooperative")
    edit_item(collection, "E", title="Ceremonial cap")

    transitions.undo_import(job)

    after = get_values_by_key(collection)
    assert after.pop("E")["title"] == "Ceremonial cap"
    assert after == before | {"A": before["A"] | {"maker": "Cooperative"}}


def test_update_only_matches_by_key_or_identifier_and_creates_nothing(import_csv):
    rows = "Handle,SKU,Name,Stock,Status\nred,A,Red,1,live\nblue,B,Blue,1,live\n"
    rows += "teal,B,Teal,1,live\nnew,C,New,1,draft\n"
    collection = import_csv(
        rows, key="Handle", columns={"SKU": "identifier"}, withhold={"Status": ["draft"]}
    ).collection
    before = get_values_by_key(collection)

    job = import_csv("SKU,Stock\nA,5\nB,6\nC,7\nD,8\n", update_only=True, withhold_missing=True)

    assert get_values_by_key(collection) == before | {
        "red": before["red"] | {"stock": "5"},
        "new": before["new"] | {"stock": "7"},
    }
    assert list(job.entries.order_by("row").values_list("reason", flat=True)) == [
        "The item number B is repeated, or is only one variant's.",
        "No record matches it, and this import only updates.",
    ]
    import_csv(rows + "newer,E,Newer,1,draft\n")
    assert get_values_by_key(collection).keys() == {"red", "blue", "teal", "new", "newer"}
    assert collection.items.get(key="newer").is_hidden


def test_update_only_skips_duplicate_identifiers(import_csv):
    collection = import_csv("SKU,Name,Stock\nA,Red,1\nA,Blue,2\nB,Sash,3\n").collection

    job = import_csv("SKU,Stock\nA,7\nA,8\nB,9\n", update_only=True)

    assert dict(collection.items.values_list("title", "stock")) == {"Red": 1, "Blue": 2, "Sash": 9}
    assert job.item_counts["skipped_rows"] == 2
    assert "--update-only" in pipeline.preview_import(build_import_job(job.source)).issues[0].message


def test_variant_stock_does_not_overwrite_product_stock(import_csv):
    header = "Handle,Title,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Price,Status\n"
    rows = "shawl,Shawl,S,A-S,1,10,active\nshawl,,M,A-M,2,10,\nsash,Sash,One,B,3,5,draft\n"
    collection = import_csv(header + rows).collection
    before = get_values_by_key(collection)

    import_csv("SKU,Stock,Status\nA-S,0,active\nA-M,2,active\nB,4,active\n", update_only=True)

    assert get_values_by_key(collection) == before | {
        "sash": before["sash"] | {"stock": "4", "extra:Status": "active"}
    }
    assert collection.items.get(key="sash").is_hidden


def test_metadata_only_reimport_reports_only_rows_without_images(tmp_path):
    rows = "SKU,Image\nA,1.jpg\nB,2.jpg\n"
    write_files(tmp_path, {"scans/1.jpg": JPEG_1, "week 1/rows.csv": rows, "week 2/rows.csv": rows})
    run_import(tmp_path / "scans", catalogue=tmp_path / "week 1/rows.csv")

    report = reports.build_report(pipeline.preview_import(build_import_job(tmp_path / "week 2/rows.csv")))

    assert [key for _, key, _ in report["Rows without files"]] == ["B"]
    assert [row for row, _, _ in report["Problems"]] == [3]


def test_metadata_only_import_matches_existing_images_by_name(tmp_path):
    write_files(tmp_path, {"scans/box/1.jpg": JPEG_1, "sheet/rows.csv": "SKU,Name,Image\nA,Shawl,1.jpg\n"})
    run_import(tmp_path / "scans")

    item = run_import(tmp_path / "sheet/rows.csv").collection.items.get()

    assert (item.key, item.title, item.images.get().name) == ("A", "Shawl", "box/1.jpg")


def test_style_edit_is_not_blocked_by_import_into_other_collection(import_csv, sample_items, monkeypatch):
    def edit_styles():
        with closing(connection), connection.cursor() as cursor:
            cursor.execute("SET lock_timeout = '5s'")
            for style in ("Nasca", "ikat"):
                editing.edit_item(COMMAND_LINE_VIEWER, sample_items["1"], {"style": style})

    # The import's last step, so it holds every lock that it takes.
    def edit_concurrently():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(edit_styles).result()
        batches.enqueue_import_jobs()

    monkeypatch.setattr(pipeline, "batches", SimpleNamespace(enqueue_import_jobs=edit_concurrently))
    import_csv(INITIAL_CSV, **MAPPING)

    assert Item.objects.get(pk=sample_items["1"].pk).style.name == "ikat"


def test_duplicate_key_policy_selects_linked_items_or_views(tmp_path):
    rows = "SKU,Name,Image\nA,Red,1.jpg\nA,Blue,2.jpg\n"
    source = write_files(tmp_path, {"rows.csv": rows, "1.jpg": JPEG_1, "2.jpg": JPEG_2}) / "rows.csv"

    separate, views = (
        run_import(source, "Separate").collection,
        run_import(source, "Views", repeats="views").collection,
    )

    assert sorted(separate.items.values_list("title", "group")) == [("Blue", "A"), ("Red", "A")]
    assert views.items.get().images.count() == 2
    assert get_entry_counts(run_import(source, "Separate")) == {"duplicate": 2}


def test_images_are_downloaded_once(import_csv, http_server, tmp_path):
    write_files(tmp_path, {"site/1.jpg": JPEG_1})
    rows = f"SKU,Image URL\nA,{http_server.url}/site/1.jpg\nB,{http_server.url}/site/gone.jpg\n"

    job = import_csv(rows)
    assert get_entry_counts(job) == {"searchable": 1, "failed": 1}
    assert "404" in job.entries.get(state="failed").reason

    assert get_entry_counts(import_csv(rows)) == {"duplicate": 1, "failed": 1}
    assert http_server.requests.count("/site/1.jpg") == 1


def test_iiif_manifest_is_imported_from_url(http_server, tmp_path):
    painting = {
        "type": "Annotation",
        "motivation": "painting",
        "body": {"type": "Image", "id": f"{http_server.url}/1.jpg"},
    }
    manifest = {
        "@context": "http://iiif.io/api/presentation/3/context.json",
        "id": f"{http_server.url}/manifest.json",
        "type": "Manifest",
        "label": {"en": ["Feathered panel"]},
        "items": [{"type": "Canvas", "items": [{"type": "AnnotationPage", "items": [painting]}]}],
    }
    write_files(tmp_path, {"manifest.json": json.dumps(manifest), "1.jpg": JPEG_1})

    job = run_import(f"{http_server.url}/manifest.json")

    assert (get_entry_counts(job), job.collection.items.get().title) == ({"searchable": 1}, "Feathered panel")
    assert get_entry_counts(run_import(f"{http_server.url}/manifest.json")) == {"duplicate": 1}


def test_export_round_trips_items_and_files(tmp_path):
    rows = 'id,title,date,price,Status,note\n007,=1+1,300–100 BCE,€12.50,draft,"two\nlines"\n8,@home,,,,-5\n'
    write_files(
        tmp_path,
        {"scans/007.jpg": JPEG_1, "scans/007_a.jpg": JPEG_2, "scans/loose.jpg": JPEG_3, "rows.csv": rows},
    )
    first = run_import(
        tmp_path / "scans", catalogue=tmp_path / "rows.csv", withhold={"Status": ["draft"]}
    ).collection

    exports.export_directory(first, tmp_path / "out")
    copy = run_import(tmp_path / "out" / exports.METADATA_FILENAME, "Copy").collection

    assert get_values_by_key(copy) == get_values_by_key(first)
    originals = [
        files.read_file(files.get_original_name(image.file.sha256))
        for image in copy.items.get(key="007").images.all()
    ]
    assert originals == [JPEG_1, JPEG_2]
    text = io.StringIO()
    exports.export_csv(first, text)
    assert '"=1+1"' not in text.getvalue()
    reimport_job = run_import(write_files(tmp_path / "alone", {"export.csv": text.getvalue()}) / "export.csv")
    assert not reimport_job.report.get("Changed records")
    assert get_values_by_key(first) == get_values_by_key(copy)


@pytest.mark.parametrize(
    "rows",
    ["SKU,Price\nA,1.250\n", f"SKU,Name\n{'long' * 600},Shawl\n", "Dear all,\nsee below\n"],
    ids=["price", "key", "letter"],
)
def test_blocked_import_writes_nothing(import_csv, rows):
    with pytest.raises(MotifsError):
        import_csv(rows)

    assert not Collection.objects.filter(name="Trial").exists()


_values_strategy = st.dictionaries(
    st.sampled_from(["title", "maker", "price"]), st.sampled_from(["", "1", "2", "3"])
)


@given(current=_values_strategy, base=_values_strategy, incoming=_values_strategy)
def test_three_way_merge_preserves_edits_and_reports_conflicts(current, base, incoming):
    updates, conflicts = merge_values(current, base, incoming)

    for name, value in incoming.items():
        current_value, base_value = current.get(name, ""), base.get(name, "")
        assert (current | updates).get(name, "") == (value if current_value == base_value else current_value)
        assert (name in [conflict.field for conflict in conflicts]) == (
            len({current_value, base_value, value}) == 3
        )
    assert merge_values(current | updates, base | incoming, incoming) == ({}, [])
