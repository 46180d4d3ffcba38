import errno
import io
import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from motifs.imports.options import ImportOptions
from motifs.imports.plan import PlanningError
from motifs.imports.planning import build_plan
from motifs.imports.sources.fetching import FetchError, SourceUnavailableError, fetch_file


def fetch_first_file(item):
    buffer = io.BytesIO()
    fetch_file(item.files[0].location, buffer)
    return buffer.getvalue()


def test_parent_directory_name_becomes_style(make_directory):
    names = ["Java/kawung/a.jpg", "Java/parang/b.JPG", "Java/parang/c.tif", "loose.png"]
    plan = build_plan(make_directory(*names), ImportOptions())
    assert [item.key for item in plan.items] == names
    assert [fetch_first_file(item).decode() for item in plan.items] == names
    assert plan.styles == {"kawung": 1, "parang": 2}
    assert [(level.target_field, level.samples) for level in plan.directory_levels] == [
        ("ignore", ["Java"]),
        ("style", ["kawung", "parang"]),
    ]
    assert sum(item.files[0].size for item in plan.items) == len("".join(names))
    assert build_plan(make_directory(), ImportOptions(infer_styles=False)).styles == {}


@pytest.mark.parametrize(
    "name",
    ["12", "2019", "1920s", "Box 1", "box_12", "Drawer B", "aa200944", "69.46.30.A", "T.12-1950", "100CANON"],
)
def test_numeric_and_box_directories_are_styles_only_when_configured(make_directory, name):
    assert build_plan(make_directory(f"{name}/a.jpg"), ImportOptions()).styles == {}
    assert build_plan(make_directory(), ImportOptions(directory_fields=["style"])).styles == {name: 1}


@pytest.mark.parametrize("name", ["0_africa", "b01", "Bagh", "kerala-mural", "Box pleat", "絣", "Ikat 2"])
def test_textual_directory_names_become_styles(make_directory, name):
    assert build_plan(make_directory(f"{name}/a.jpg", "Box 1/b.jpg"), ImportOptions()).styles == {name: 1}


def test_directory_levels_map_to_fields_and_identifiers(make_directory):
    root = make_directory(
        "Peru/1920s/77/a.jpg", "Peru/1920s/77/b.jpg", "Peru/1930/5/a.jpg", "Bali/1930/5/a.jpg"
    )
    plan = build_plan(root, ImportOptions(directory_fields=["region", "date", "identifier"]))
    assert {item.key: len(item.files) for item in plan.items} == {
        "77": 2,
        "Peru/1930/5": 1,
        "Bali/1930/5": 1,
    }
    assert plan.items[1].fields == {
        "region": "Peru",
        "date": "1920s",
        "year_from": "1920",
        "year_to": "1929",
        "identifier": "77",
    }


def test_system_files_are_ignored_and_images_are_detected_by_content(make_directory):
    root = make_directory(
        "broken.jpg", "._a.jpg", ".DS_Store", "x/Thumbs.db", "__MACOSX/b.jpg", "notes.txt", "list.csv"
    )
    Image.new("RGB", (4, 4)).save(root / "scan", "PNG")
    os.mkfifo(root / "pipe")
    plan = build_plan(root, ImportOptions())
    assert [item.key for item in plan.items] == ["broken.jpg", "scan"]
    assert [skipped.file for skipped in plan.skipped] == ["list.csv", "notes.txt", "pipe"]
    assert [issue.file for issue in plan.issues] == ["list.csv"]


def test_symlink_loops_are_skipped_and_external_symlinks_are_opt_in(make_directory, tmp_path):
    root = make_directory("a/one.jpg")
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "two.jpg").write_bytes(b"two")
    (outside / "again").symlink_to(outside)
    (root / "a/up").symlink_to(root)
    (root / "out").symlink_to(outside)
    (root / "self").symlink_to(root / "self")
    (root / "two.jpg").symlink_to(outside / "two.jpg")
    plan = build_plan(root, ImportOptions())
    assert [item.key for item in plan.items] == ["a/one.jpg"]
    assert [issue.file for issue in plan.issues if "outside" in issue.message] == ["out", "two.jpg"]
    allowed = build_plan(root, ImportOptions(allow_outside_links=True))
    assert [fetch_first_file(item) for item in allowed.items] == [b"a/one.jpg", b"two", b"two"]

    (root / "a/one.jpg").unlink()
    (root / "a/one.jpg").symlink_to(outside / "two.jpg")
    with pytest.raises(FetchError, match="outside"):
        fetch_first_file(plan.items[0])


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse or merge these names.")
def test_non_utf8_and_denormalized_names_get_distinct_keys(make_directory):
    plan = build_plan(
        make_directory("caf\udce9.jpg", "caf\udce8.jpg", "é.jpg", "e\u0301.jpg"), ImportOptions()
    )
    assert [item.key for item in plan.items] == ["caf%E8.jpg", "caf%E9.jpg", "é.jpg", "é.jpg (2)"]
    assert all(item.files[0].location.isascii() for item in plan.items)
    assert fetch_first_file(plan.items[1]) == b"caf\xe9.jpg"


def test_unreadable_subdirectory_is_reported(make_directory, monkeypatch):
    root = make_directory("open/a.jpg", "shut/b.jpg")
    scandir = os.scandir

    # Root ignores permissions, so the error is simulated.
    def scan_or_deny(path):
        if str(path).endswith("shut"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scan_or_deny)
    plan = build_plan(root, ImportOptions())
    assert list(map(str, plan.issues)) == ["shut/: This folder cannot be read: Permission denied."]
    assert len(plan.items) == 1
    assert plan.is_incomplete
    assert not plan.has_blocking_issues


def test_single_image_source_is_fingerprinted_by_mtime(make_directory):
    image = make_directory("a.jpg", "b.jpg") / "a.jpg"
    [item] = build_plan(str(image), ImportOptions()).items
    assert item.key == "a.jpg"
    assert fetch_first_file(item) == b"a.jpg"
    assert build_plan(image, ImportOptions()).items == [item]
    os.utime(image, (1, 1))
    assert build_plan(image, ImportOptions()).items[0].files[0].fingerprint != item.files[0].fingerprint


def test_missing_file_is_fetch_error_and_missing_root_is_unavailable(make_directory):
    root = make_directory("a.jpg", "b.jpg")
    item = build_plan(root, ImportOptions()).items[0]
    (root / "a.jpg").unlink()
    with pytest.raises(FetchError, match="No such file"):
        fetch_first_file(item)
    shutil.rmtree(root)
    with pytest.raises(SourceUnavailableError):
        fetch_first_file(item)
    root.mkdir()
    with pytest.raises(SourceUnavailableError):
        fetch_first_file(item)


def test_disk_full_error_is_not_wrapped_as_fetch_error(make_directory, server, tmp_path):
    class FullDisk(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    root = make_directory("a.jpg")
    sources = [root, shutil.make_archive(tmp_path / "scans", "zip", root)]
    locations = [build_plan(source, ImportOptions()).items[0].files[0].location for source in sources]
    for location in [*locations, server.add_route("/a.jpg", b"image")]:
        with pytest.raises(OSError, match="No space"):
            fetch_file(location, FullDisk(), allow_private=True)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("nowhere", {}, "no file or folder"),
        ("scans/empty", {}, "No images"),
        ("scans", {"levels": ["colour"]}, 'cannot mean "colour"'),
        ("scans", {"repeats": "merge"}, "separate or views"),
        ("scans", {"catalogue": "nowhere.csv"}, "nowhere.csv cannot be read"),
    ],
)
def test_planning_error_states_cause(make_directory, tmp_path, source, options, message):
    make_directory("a.jpg", "empty/notes.txt")
    with pytest.raises(PlanningError, match=message):
        build_plan(tmp_path / source, ImportOptions.from_json(options))


def test_options_round_trip_through_json():
    options = ImportOptions(
        "a.csv", False, ["", "style"], {"Nr": "identifier"}, hide_rules={"Public": ["no"]}
    )
    assert ImportOptions.from_json(json.loads(json.dumps(options.to_json()))) == options
    with pytest.raises(ValueError, match="retired"):
        ImportOptions.from_json(options.to_json() | {"retired": 1})


def test_planning_modules_import_no_large_dependencies(request):
    script = "import sys, motifs.imports.planning, motifs.imports.sources.fetching; print(*sys.modules)"
    module_names = subprocess.check_output(
        [sys.executable, "-c", script], text=True, cwd=request.config.rootpath
    )
    assert {"django", "celery", "torch", "httpx", "openpyxl", "bs4"}.isdisjoint(module_names.split())


def test_trash_and_thumbnail_directories_are_ignored(make_directory):
    hidden = (
        "#recycle",
        "@Recycle",
        ".Trash-1000/files",
        "ikat/.@__thumb",
        "ikat/@eaDir",
        "A Previews.lrdata",
    )
    plan = build_plan(
        make_directory("ikat/a.jpg", "Recycled/b.jpg", *(f"{name}/c.jpg" for name in hidden)), ImportOptions()
    )
    assert plan.styles == {"Recycled": 1, "ikat": 1}
    assert plan.skipped == []
