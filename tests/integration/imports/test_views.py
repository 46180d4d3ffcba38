import io
import os
import re
import zipfile
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.test import Client, override_settings
from django.utils import timezone

from motifs.imports import planning, transitions, uploads
from motifs.imports.options import NO_KEY
from motifs.models import Collection, Image, ImportJob, Item, User
from tests.support.actions import build_upload, get_entry_counts, start_import, wait_for_import
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, wait_until, write_files

pytestmark = pytest.mark.no_workers

JPEG_1, JPEG_2, JPEG_3, JPEG_4 = (encode_test_jpeg(cloth.pixels) for cloth in get_cloth_samples(4, seed=4))


def submit_import_form(admin, **fields):
    return admin.post(
        "/imports/", {"upload": uploads.generate_upload_id(), "collection": "Trial", **fields}, follow=True
    )


def parse_form_defaults(page):
    """Return the preview form's data as a browser would submit it unmodified."""
    selected_options = re.findall(
        r'<select name="([\w-]+)"(?:(?!</select>).)*?value="([^"]*)" selected', page.text, re.S
    )
    return dict(selected_options) | dict.fromkeys(
        re.findall(r'checkbox" name="(\w+)"[^>]* checked', page.text), "on"
    )


def click_button(admin, page, button, **form_values):
    return admin.post(
        page.request["PATH_INFO"], parse_form_defaults(page) | form_values | {button: ""}, follow=True
    )


def start_from_preview(admin, page, **form_values):
    click_button(admin, page, "start", **form_values)
    return wait_for_import(ImportJob.objects.get(pk=page.request["PATH_INFO"].rpartition("/")[2]))


def build_zip_upload(contents, name="scans.zip"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, content in contents.items():
            archive.writestr(path, content)
    return build_upload(buffer.getvalue(), name)


SCANS = {"a.jpg": JPEG_1, "b.jpg": JPEG_2, "c.jpg": JPEG_3}
ROWS = b"SKU,Name,Image\nA,Shawl,a.jpg\nB,Sash,b.jpg\nC,Wrap,c.jpg\n"


def test_preview_writes_nothing_and_accepts_mapping_overrides(admin):
    rows = build_upload(b"Ref;Naam;Weefsel\n1;Sjaal;ikat\n2;Band;batik\n3;Doek;ikat\n", "rows.csv")
    page = submit_import_form(
        admin, files=[build_upload(JPEG_1, "1.jpg"), build_upload(b"=broken", "=2.jpg"), rows]
    )
    job = ImportJob.objects.get(state="draft")
    assert not Collection.objects.filter(name="Trial").exists()

    overrides = {"column-0": "identifier", "column-1": "title", "column-2": "style", "key": "Ref"}
    page = admin.post(
        job.get_absolute_url(), parse_form_defaults(page) | overrides | {"skip": "Naam = Doek"}, follow=True
    )
    assert "batik (1), ikat (1)" in page.text
    admin.post(job.get_absolute_url(), parse_form_defaults(page) | {"skip": "Naam = Doek", "start": ""})

    assert get_entry_counts(wait_for_import(job)) == {"searchable": 1, "failed": 1, "skipped": 1}
    assert sorted(job.collection.items.values_list("title", "style__name")) == [
        ("Band", "batik"),
        ("Sjaal", "ikat"),
    ]
    assert "Retry the failures" in admin.get(job.get_absolute_url()).text
    failures = admin.get(f"/imports/{job.pk}/failures.csv").getvalue().decode()
    assert '"\'=2.jpg"' in failures


def test_bulk_upload_keeps_directories_and_prevents_path_traversal(admin):
    token = uploads.generate_upload_id()
    paths = [f"Scans/{'ikat' if number % 2 else 'dots'}/{number}.jpg" for number in range(150)]
    parts = {
        "paths": [*paths, "../../../Scans/dots/150.jpg"],
        "files": [build_upload(JPEG_1) for _ in range(151)],
    }
    assert admin.post("/imports/files", {"upload": token, **parts}).status_code == 204

    page = submit_import_form(admin, upload=token)

    assert "dots (76), ikat (75)" in page.text
    admin.post(f"/imports/{ImportJob.objects.get(state='draft').pk}/discard")
    assert not default_storage.exists(f"uploads/{token}")


def test_upload_is_deleted_after_import(admin):
    page = submit_import_form(admin, files=[build_upload(JPEG_1, "1.jpg"), build_upload(JPEG_2, "1.jpg")])
    job = ImportJob.objects.get(state="draft")

    admin.post(job.get_absolute_url(), parse_form_defaults(page) | {"start": ""})

    assert get_entry_counts(wait_for_import(job)) == {"searchable": 2}
    wait_until(lambda: not default_storage.exists(f"uploads/{job.upload}"))


def test_server_directories_are_restricted_to_allowlist(admin, tmp_path):
    write_files(tmp_path, {"allowed/scans/1.jpg": JPEG_1, "other/2.jpg": JPEG_2})
    (tmp_path / "allowed/way out").symlink_to(tmp_path / "other")

    assert "outside the folders" in submit_import_form(admin, folder=tmp_path / "allowed").text
    with override_settings(IMPORT_DIRECTORIES=[tmp_path / "allowed"]):
        for outside_path in ("other", "allowed/../other", "allowed/way out"):
            assert "outside the folders" in submit_import_form(admin, folder=tmp_path / outside_path).text
        assert "<strong>1</strong> new records" in submit_import_form(admin, folder=tmp_path / "allowed").text


def test_unreadable_source_shows_error(admin):
    assert "Choose one source" in submit_import_form(admin).text
    assert (
        "cannot start yet" in submit_import_form(admin, files=[build_upload(b"id,title\n", "empty.csv")]).text
    )


def test_reuploaded_zip_with_metadata_updates_existing_items(admin):
    start_from_preview(admin, submit_import_form(admin, files=[build_zip_upload(SCANS)]))

    job = start_from_preview(
        admin,
        submit_import_form(
            admin, files=[build_zip_upload(SCANS, "scans (1).zip")], catalogue=[build_upload(ROWS, "r.csv")]
        ),
    )

    assert sorted(Image.objects.values_list("item__title", "name")) == [
        ("Sash", "b.jpg"),
        ("Shawl", "a.jpg"),
        ("Wrap", "c.jpg"),
    ]
    assert Item.objects.count() == 3
    assert "<strong>3</strong> changed" in admin.get(job.get_absolute_url()).text


@pytest.mark.parametrize(
    "build_second_upload",
    [
        lambda: build_zip_upload({"b.jpg": JPEG_4}),
        lambda: build_zip_upload({"v2/a.jpg": JPEG_1, "v2/b.jpg": JPEG_4}, "v2.zip"),
    ],
)
def test_modified_file_in_reuploaded_zip_replaces_image(admin, build_second_upload):
    start_from_preview(admin, submit_import_form(admin, files=[build_zip_upload(SCANS)]))
    old = Image.objects.get(name="b.jpg")

    page = submit_import_form(admin, files=[build_second_upload()])
    assert old.thumbnail_url in page.text
    job = start_from_preview(admin, page)

    assert Item.objects.count() == 3
    assert old.item.images.get().file.size == len(JPEG_4)
    transitions.undo_import(job)
    assert old.item.images.get().file.size == len(JPEG_2)


@pytest.mark.parametrize(("policy", "item_count"), [("", 2), ("replace", 1)])
def test_path_conflict_replaces_image_only_when_requested(admin, policy, item_count):
    start_from_preview(admin, submit_import_form(admin, files=[build_upload(JPEG_1, "IMG_1.jpg")]))

    page = submit_import_form(admin, files=[build_upload(JPEG_2, "IMG_1.jpg")])
    assert "Added beside an image of the same path (1)" in page.text
    start_from_preview(admin, page, same_path=policy)

    assert Item.objects.count() == Image.objects.count() == item_count


def test_reuploading_same_files_creates_no_items(admin):
    first, second = ([build_upload(content, name) for name, content in SCANS.items()] for _ in range(2))
    start_from_preview(admin, submit_import_form(admin, files=first))

    page = submit_import_form(admin, files=second)

    assert "Nothing is new" in page.text
    assert "<strong>0</strong> new records" in page.text


@pytest.mark.parametrize(
    "files", [lambda: [build_zip_upload(SCANS)], lambda: [build_upload(c, "1.jpg") for c in SCANS.values()]]
)
def test_retried_upload_requests_are_idempotent(admin, files):
    token = uploads.generate_upload_id()
    for _ in range(2):
        admin.post("/imports/files", {"upload": token, "files": files()})

    for _ in range(2):
        assert "<strong>3</strong> new records" in submit_import_form(admin, upload=token).text

    assert ImportJob.objects.count() == 1


def test_removing_uploaded_file_keeps_other_files(admin):
    token = uploads.generate_upload_id()
    page = submit_import_form(
        admin, upload=token, files=[build_zip_upload(SCANS), build_zip_upload({"x.jpg": JPEG_4}, "wrong.zip")]
    )
    assert "Remove wrong.zip" in page.text

    page = submit_import_form(admin, upload=token, remove=["wrong.zip", "..", "../.."])

    assert "<strong>3</strong> new records" in page.text


def test_spreadsheet_in_zip_is_suggested_as_metadata_file(admin):
    page = submit_import_form(admin, files=[build_zip_upload(SCANS | {"rows.csv": ROWS})])
    assert "Use rows.csv as the catalogue" in page.text

    page = admin.post(page.request["PATH_INFO"] + "/offer", {"catalogue_inside": "rows.csv"}, follow=True)
    start_from_preview(admin, page)

    assert sorted(Image.objects.values_list("item__title", flat=True)) == ["Sash", "Shawl", "Wrap"]


@pytest.mark.parametrize(
    ("collection_name", "rows"), [("shop", b"Z,Belt,draft\n"), ("week2", b"A,Shawl,live\nZ,Belt,draft\n")]
)
def test_existing_collection_is_suggested_with_saved_rules(admin, collection_name, rows):
    header = b"SKU,Name,State\n"
    first = build_upload(header + b"A,Shawl,live\nB,Sash,draft\n", "week1.csv")
    start_from_preview(
        admin, submit_import_form(admin, collection="Shop", files=[first]), withhold="State = draft"
    )
    page = submit_import_form(
        admin, collection=collection_name, files=[build_upload(header + rows, "week2.csv")]
    )
    assert "Import into Shop" in page.text

    page = click_button(admin, page, "start", collection="Shop")

    assert "Check this preview" in page.text
    assert "State = draft</textarea>" in page.text
    assert not Item.objects.filter(key="Z").exists()


def test_no_key_selection_persists_and_link_pattern_is_applied(admin):
    page = submit_import_form(admin, files=[build_upload(b"SKU,Name\nA,Shawl\n", "rows.csv")])

    page = click_button(admin, page, "update", key=NO_KEY)
    assert parse_form_defaults(page)["key"] == NO_KEY
    start_from_preview(admin, page, link_pattern="https://shop.example/p/{SKU}")

    item = Item.objects.get()
    assert item.key != "A"
    assert item.link == "https://shop.example/p/A"


def test_api_accepts_same_options_and_returns_same_preview(admin):
    page = admin.post("/tokens/", {"name": "Stock", "user": User.objects.get().pk})
    token = re.search(r'id="secret">([^<]+)', page.text)[1]

    def post_import(rows, **form_values):
        fields = {"collection": "Trial", "files": [build_upload(rows, "rows.csv")], **form_values}
        return Client().post("/api/imports", fields, headers={"Authorization": f"Bearer {token}"}).json()

    rows = b"SKU,Label,Access\nA,Shawl,all\nB,Sash,staff\n"
    form_values = {
        "column": "Label=title",
        "withhold": "Access=staff",
        "link_pattern": "https://x.example/{SKU}",
    }
    previewed = post_import(rows, dry_run=True, **form_values)
    assert previewed["columns"][1].items() >= {"meaning": "title", "samples": ["Shawl", "Sash"]}.items()
    assert post_import(rows, **form_values)["records"] == previewed["records"]

    counts = post_import(b"SKU,Stock\nA,4\nC,5\n", update_only=True)["records"]

    assert (counts["new"], counts["changed"], counts["skipped_rows"]) == (0, 1, 1)
    assert sorted(Item.objects.values_list("title", "link", "stock", "is_hidden")) == [
        ("Sash", "https://x.example/B", None, True),
        ("Shawl", "https://x.example/A", 4, False),
    ]


def test_each_request_plans_source_once(admin, monkeypatch):
    plans, make_plan = [], planning.build_plan
    monkeypatch.setattr(planning, "build_plan", lambda *a, **k: plans.append(1) or make_plan(*a, **k))

    page = submit_import_form(admin, files=[build_upload(b"SKU,Name\nA,Shawl\n", "rows.csv")])
    assert len(plans) == 1
    page = click_button(admin, page, "update")
    assert len(plans) == 2
    start_from_preview(admin, page)
    assert len(plans) == 3


def test_cancelled_import_page_polls_until_claims_are_released(admin, tmp_path):
    job = start_import(write_files(tmp_path, SCANS))
    job.entries.filter(name="a.jpg").update(claim=1)
    job.entries.filter(name="b.jpg").update(state="failed")
    transitions.cancel_import(job)

    assert "data-polling" in admin.get(job.get_absolute_url()).text
    job.entries.update(claim=None)
    assert "data-polling" not in admin.get(job.get_absolute_url()).text
    assert re.search(rf"<td>{job.pk}</td>.*1 failed", admin.get("/imports/").text, re.S)


@pytest.mark.parametrize(
    ("state", "has_failure", "retention"),
    [
        (None, False, "two weeks"),
        ("draft", False, "two weeks"),
        ("cancelled", False, "two weeks"),
        ("done", True, "two weeks"),
        ("done", False, "no time"),
        ("undone", True, "no time"),
        ("paused", False, "ever"),
    ],
)
def test_upload_retention_depends_on_job_state(state, has_failure, retention):
    token = uploads.generate_upload_id()
    uploads.store_files(token, "files", [("1.jpg", build_upload(JPEG_1))])
    if state:
        job = ImportJob.objects.create(upload=token, state=state)
        job.entries.create(state="failed" if has_failure else "searchable")

    def is_retained_after(days):
        past_time = timezone.now() - timedelta(days=days)
        ImportJob.objects.update(created_at=past_time)
        if default_storage.exists(f"uploads/{token}"):
            os.utime(default_storage.path(f"uploads/{token}"), (past_time.timestamp(), past_time.timestamp()))
        uploads.purge_expired_uploads()
        return default_storage.exists(f"uploads/{token}/files/1.jpg")

    assert is_retained_after(13) == (retention != "no time")
    assert is_retained_after(15) == (retention == "ever")
