import io
import zipfile

import pytest

from motifs.imports.options import ImportOptions
from motifs.imports.plan import PlanningError
from motifs.imports.planning import build_plan, read_column_names
from motifs.imports.sources import archives
from motifs.imports.sources.fetching import FetchError, SourceUnavailableError, fetch_file


@pytest.fixture
def make_archive(tmp_path):
    def write_archive(*names, method=zipfile.ZIP_DEFLATED):
        path = tmp_path / "scans.zip"
        with zipfile.ZipFile(path, "w", method) as zip_file:
            for number, name in enumerate(names):
                zip_file.writestr(name, f"content {number}")
        return path

    return write_archive


def fetch_contents(plan):
    contents_by_key = {}
    for item in plan.items:
        fetch_file(item.files[0].location, buffer := io.BytesIO())
        contents_by_key[item.key] = buffer.getvalue().decode()
    return contents_by_key


def test_single_root_directory_is_not_used_as_style(make_archive):
    assert (
        build_plan(
            make_archive("Export/a.jpg", "__MACOSX/Export/._a.jpg", "readme.txt"), ImportOptions()
        ).styles
        == {}
    )
    plan = build_plan(make_archive("Export/", "Export/kawung/a.jpg", "Export/b.jpg"), ImportOptions())
    assert fetch_contents(plan) == {"Export/b.jpg": "content 2", "Export/kawung/a.jpg": "content 1"}
    assert plan.styles == {"kawung": 1}
    assert len(plan.directory_levels) == 1
    assert plan.skipped == []
    assert build_plan(make_archive("ikat/a.jpg", "kawung/a.jpg"), ImportOptions()).styles == {
        "ikat": 1,
        "kawung": 1,
    }


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
)
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_members_are_streamed_under_sanitized_names(make_archive, method):
    plan = build_plan(
        make_archive("../up.jpg", "/root.jpg", "win\\a.jpg", "b.jpg", "b.jpg", method=method), ImportOptions()
    )
    assert fetch_contents(plan) == {
        "up.jpg": "content 0",
        "root.jpg": "content 1",
        "win/a.jpg": "content 2",
        "b.jpg": "content 3",
        "b.jpg (2)": "content 4",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "cp850"])
def test_macos_and_windows_member_names_are_decoded(make_archive, encoding):
    raw = "Chimú paño".encode(encoding)
    path = make_archive("x" * len(raw) + ".jpg")
    path.write_bytes(path.read_bytes().replace(b"x" * len(raw), raw))
    assert fetch_contents(build_plan(path, ImportOptions())) == {"Chimú paño.jpg": "content 0"}


@pytest.mark.parametrize(
    ("offset", "patch", "message"),
    [(8, b"\x01", "password"), (10, b"\x09", "Deflate64"), (27, b"\x7f", "expands"), (0, b"??", "damaged")],
)
def test_invalid_archives_are_rejected(make_archive, offset, patch, message):
    path = make_archive("a.jpg")
    data = path.read_bytes()
    start = data.index(b"PK\x01\x02") + offset
    path.write_bytes(data[:start] + patch + data[start + len(patch) :])
    with pytest.raises(PlanningError, match=message):
        build_plan(path, ImportOptions())


def test_archive_over_entry_limit_is_rejected(make_archive, monkeypatch):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 2)
    with pytest.raises(PlanningError, match="more than 2 entries"):
        build_plan(make_archive("a.jpg", "b.jpg", "c.jpg"), ImportOptions())


def test_corrupt_member_is_fetch_error_and_missing_archive_is_unavailable(make_archive):
    path = make_archive("a.jpg", "b.jpg", method=zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"content 0", b"CONTENT 0"))
    plan = build_plan(path, ImportOptions())
    with pytest.raises(FetchError, match="damaged"):
        fetch_contents(plan)
    del plan.items[0]
    assert fetch_contents(plan) == {"b.jpg": "content 1"}
    path.unlink()
    with pytest.raises(SourceUnavailableError):
        fetch_contents(plan)


def test_central_directory_is_not_reread_per_member(make_archive, monkeypatch):
    plan = build_plan(make_archive("a.jpg", "b.jpg"), ImportOptions())
    monkeypatch.delattr(zipfile, "ZipFile")
    assert fetch_contents(plan) == {"a.jpg": "content 0", "b.jpg": "content 1"}


def test_metadata_paths_match_members_without_root_directory(make_archive, tmp_path):
    metadata_file = tmp_path / "list.csv"
    metadata_file.write_text("id,file\n1,D:\\scans\\Box 2\\001.tif\n")
    plan = build_plan(
        make_archive("Export/Box 1/001.tif", "Export/Box 2/001.tif"),
        ImportOptions(metadata_file=metadata_file),
    )
    assert fetch_contents(plan) == {"1": "content 1", "Export/Box 1/001.tif": "content 0"}


def test_member_name_encoding_is_reported_and_overridable(make_archive):
    # The second byte of 表 is a backslash.
    raw = "絣/表".encode("cp932")
    path = make_archive("x" * len(raw) + ".jpg")
    path.write_bytes(path.read_bytes().replace(b"x" * len(raw), raw))
    assert "name their encoding" in build_plan(path, ImportOptions()).issues[0].message
    plan = build_plan(path, ImportOptions(encoding="cp932"))
    assert fetch_contents(plan) == {"絣/表.jpg": "content 0"}
    assert plan.issues == []


def test_explicit_encoding_overrides_utf8_member_names_with_warning(make_archive):
    path = make_archive("xxxxx.jpg")
    path.write_bytes(path.read_bytes().replace(b"xxxxx", "paño".encode()))
    plan = build_plan(path, ImportOptions(encoding="cp1252"))
    assert fetch_contents(plan) == {"paÃ±o.jpg": "content 0"}
    assert "look like UTF-8, but were read as cp1252" in plan.issues[0].message


def test_member_name_that_is_invalid_in_explicit_encoding_is_rejected(make_archive):
    path = make_archive("xxxx.jpg")
    path.write_bytes(path.read_bytes().replace(b"xxxx", "paño".encode("cp850")))
    with pytest.raises(PlanningError, match="not in the encoding utf-8"):
        build_plan(path, ImportOptions(encoding="utf-8"))


def test_archive_member_can_be_used_as_metadata_file(make_archive):
    path = make_archive("Export/1.jpg", "Export/1.json")
    with zipfile.ZipFile(path, "a") as zip_file:
        zip_file.writestr("Export/list.csv", "id,title\n1,Ikat\n")
    assert build_plan(path, ImportOptions()).metadata_file_candidates == ["Export/list.csv", "Export/1.json"]
    options = ImportOptions(metadata_file_in_source="Export/list.csv")
    plan = build_plan(path, options)
    assert fetch_contents(plan) == {"1": "content 0"}
    assert [skipped.file for skipped in plan.skipped] == ["Export/1.json"]
    assert read_column_names(str(path), options) == {"id", "title"}
    with pytest.raises(PlanningError, match="no catalogue named"):
        build_plan(path, ImportOptions(metadata_file_in_source="../other.csv"))
