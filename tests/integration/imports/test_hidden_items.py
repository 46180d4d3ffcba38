"""Hidden items and images stay hidden across later imports."""

import pytest

from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import editing
from motifs.imports import pipeline
from motifs.imports.diff import reports
from motifs.models import Image, ImportJob, Item
from tests.support.actions import build_import_job, run_import, wait_for_import
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, write_files

pytestmark = pytest.mark.no_workers

PUBLIC_JPEG, SECRET_JPEG, NEW_JPEG = (
    encode_test_jpeg(cloth.pixels) for cloth in get_cloth_samples(3, seed=4)
)
ROWS = "SKU,Image,Access\nA,open.jpg,all\nB,secret.jpg,staff\n"
RULE = {"Access": ["staff"]}


def hide_item(item):
    editing.edit_item(COMMAND_LINE_VIEWER, item, {"withheld": "yes"})


def delete_item(item):
    editing.delete_items(COMMAND_LINE_VIEWER, [item.pk])


@pytest.fixture
def scans_directory(tmp_path):
    write_files(tmp_path, {"rows.csv": ROWS})
    return write_files(tmp_path / "scans", {"open.jpg": PUBLIC_JPEG, "secret.jpg": SECRET_JPEG})


@pytest.fixture
def import_csv(tmp_path):
    def import_rows(rows, **options):
        return run_import(write_files(tmp_path / "sheet", {"s.csv": rows}) / "s.csv", publish=True, **options)

    return import_rows


@pytest.fixture
def get_visible_names(visitor):
    def list_visible_names():
        images = Image.objects.order_by("name")
        return [image.name for image in images if visitor.get(image.thumbnail_url).status_code == 200]

    return list_visible_names


def import_with_metadata(scans, **options):
    return run_import(scans, catalogue=scans.parent / "rows.csv", publish=True, **options)


def get_hidden_keys():
    return set(Item.objects.filter(is_hidden=True).values_list("key", flat=True))


STATES_CSV = "SKU,State\nA,live\nB,unreleased\nC,retired\n"


def test_new_hide_rule_extends_saved_rules(import_csv):
    import_csv(STATES_CSV, withhold={"State": ["unreleased"]})
    import_csv(STATES_CSV, withhold={"state": ["retired"]})
    assert get_hidden_keys() == {"B", "C"}

    job = import_csv("SKU,State\nA,live\nB,live\nC,live\n")

    assert get_hidden_keys() == set()
    assert len(job.report["No longer withheld"]) == 2


def test_rule_saved_during_preview_applies_to_previewed_import(import_csv, tmp_path):
    previewed_job = build_import_job(
        write_files(tmp_path, {"w.csv": STATES_CSV}) / "w.csv", withhold={"State": ["retired"]}
    )
    previewed_job.save()
    import_csv(STATES_CSV, withhold={"State": ["unreleased"]})

    pipeline.run_import(previewed_job)

    wait_for_import(previewed_job)
    assert get_hidden_keys() == {"B", "C"}


def test_import_never_unhides_item_hidden_by_curator(import_csv):
    import_csv(STATES_CSV, withhold={"State": ["unreleased"]})
    hide_item(Item.objects.get(key="A"))

    import_csv(STATES_CSV.replace("A,live", "A,unreleased"))
    import_csv(STATES_CSV)

    assert get_hidden_keys() == {"A", "B"}


def test_export_without_withheld_column_unhides_nothing(import_csv):
    import_csv(STATES_CSV, withhold={"State": ["unreleased"]})

    import_csv("motifs:key,title\nB,Sash\n")

    assert get_hidden_keys() == {"B"}


def test_update_only_without_rule_column_unhides_nothing(import_csv):
    import_csv(
        "SKU,State,Access\nA,live,staff\nB,unreleased,all\n", withhold={"State": ["unreleased"], **RULE}
    )

    import_csv("SKU,State\nA,live\n", update_only=True)

    assert get_hidden_keys() == {"A", "B"}


@pytest.mark.parametrize("rule", ["skip", "withhold"])
@pytest.mark.parametrize("path", ["secret.jpg", "old/box/secret.jpg", "renamed.jpg"])
def test_excluded_file_stays_hidden_when_imported_without_metadata(
    scans_directory, get_visible_names, rule, path
):
    import_with_metadata(scans_directory, **{rule: RULE})
    (scans_directory / "secret.jpg").unlink()
    write_files(scans_directory, {path: SECRET_JPEG, "new.jpg": NEW_JPEG})

    run_import(scans_directory)

    assert get_visible_names() == ["new.jpg", "open.jpg"]


@pytest.mark.parametrize("rule", ["skip", "withhold"])
def test_file_of_excluded_row_is_hidden_when_imported_later(
    scans_directory, import_csv, get_visible_names, rule
):
    import_csv(ROWS, **{rule: RULE})

    job = run_import(scans_directory)

    assert "secret.jpg" not in get_visible_names()
    assert "secret.jpg" in [name for _, name, _ in job.report["Withheld until a curator shows them"]]


@pytest.mark.parametrize("rule", ["skip", "withhold"])
def test_duplicate_of_excluded_file_is_hidden(scans_directory, get_visible_names, rule):
    import_with_metadata(write_files(scans_directory, {"copy.jpg": SECRET_JPEG}), **{rule: RULE})

    assert get_visible_names() == ["open.jpg"]


@pytest.mark.parametrize("hide", [hide_item, delete_item])
def test_key_change_does_not_publish_hidden_image(scans_directory, get_visible_names, hide):
    import_with_metadata(scans_directory)
    hide(Item.objects.get(key="B"))
    write_files(scans_directory.parent, {"rows.csv": ROWS.replace("B,", "B2,")})

    import_with_metadata(scans_directory)

    assert get_visible_names() == ["open.jpg"]


def test_hidden_image_is_not_attached_to_public_item_by_name(scans_directory, get_visible_names):
    import_with_metadata(scans_directory, withhold=RULE)

    run_import(write_files(scans_directory.parent / "later", {"A.jpg": SECRET_JPEG}))

    assert get_visible_names() == ["open.jpg"]


def test_hidden_row_hides_previously_imported_images(scans_directory, get_visible_names):
    run_import(scans_directory, publish=True)
    write_files(scans_directory.parent, {"rows.csv": "SKU,Image,Access\nB,open.jpg|secret.jpg,staff\n"})

    import_with_metadata(scans_directory, withhold=RULE)

    assert get_visible_names() == []


@pytest.mark.parametrize("target_field", ["extra", "ignore"])
def test_remapping_column_to_staff_only_clears_public_field(import_csv, visitor, target_field):
    import_csv("SKU,Description,Date\nA,Paid 40,1920\nB,Paid 50,1930\n")

    import_csv(
        "SKU,Description,Date\nA,Paid 45,1920\n", columns={"Description": target_field, "Date": target_field}
    )

    for item in Item.objects.all():
        assert "Paid" not in visitor.get(item.get_absolute_url()).text
        assert item.year_from is None
    extra_values = [item.extra.get("Description") for item in Item.objects.order_by("key")]
    assert extra_values == (["Paid 45", "Paid 50"] if target_field == "extra" else [None, None])


def test_remapping_clears_public_field_after_import_without_stored_schema(import_csv):
    import_csv("SKU,Description\nA,Paid 40\n")
    # Release 0.1.0 stored no schema.
    ImportJob.objects.update(detected_schema={})

    import_csv("SKU,Description\nA,Paid 40\n", columns={"Description": "extra"})

    item = Item.objects.get()
    assert (item.description, item.extra) == ("", {"Description": "Paid 40"})


def test_unrelated_staff_only_column_clears_no_field(import_csv):
    import_csv("SKU,Description\nA,A shawl\n")

    job = build_import_job(import_csv("SKU,Notes\nA,Paid 40\n", columns={"Notes": "extra"}).source)

    assert Item.objects.get().description == "A shawl"
    assert "Changed records" not in reports.build_report(pipeline.preview_import(job))
