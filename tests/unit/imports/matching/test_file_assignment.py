import pytest
from hypothesis import given
from hypothesis import strategies as st

from motifs.imports.matching.by_identifier import IdentifierIndex, build_identifier_prefilter
from motifs.imports.options import ImportOptions
from motifs.imports.plan import ExistingItem, get_total_size
from motifs.imports.planning import build_plan


def get_file_names_by_key(plan):
    return {item.key: [file.name for file in item.files] for item in plan.items}


def build_identifier_csv(*values):
    return "id,title\n" + "".join(f"{value},Cloth\n" for value in values)


@pytest.mark.parametrize(
    "expected",
    [
        {"307991": ["met_textil_307991.jpg"], "7991": []},
        {"2372": ["2372.jpg", "2372_1.jpg", "2372_a.jpg", "2372b.jpg"], "1": [], "23721": ["23721.jpg"]},
        {
            "69.46.30": ["69.46.30_back.jpg"],
            "69.46.30.A": ["69.46.30.a.jpg", "69.46.30.a_2.jpg"],
            "69.46.30.B": [],
        },
        {"1921.1550": ["1921_1550.tif"], "1921": []},
        {"AA200944": ["aa200944/aa200944-003.jpg", "aa200944/front.jpg"], "003": []},
        {"A1": ["A1/front.jpg"], "A2": ["A2/front.jpg"]},
        {"Box 1/001": ["Box 1/001.tif"], "Box 2/001": ["Box 2/001.tif"]},
        {"CHIMÚ-4": ["chimu\u0301-4.jpg"]},
        {"T/12": ["t_12.jpg"]},
    ],
)
def test_files_match_rows_by_identifier(plan_metadata, expected):
    plan = plan_metadata(
        build_identifier_csv(*expected), [name for names in expected.values() for name in names]
    )
    assert get_file_names_by_key(plan) == expected
    assert plan.issues == []


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("box 1\\001.TIF", ["Box 1/001.tif"]),
        ("D:\\scans\\Box 2\\001.tif", ["Box 2/001.tif"]),
        ("Box 3/001.tif", []),
        ("../catalogue.csv", []),
        ("b.jpg", ["more/b.jpg"]),
        ("b.tif", ["more/b.jpg"]),
        ("file:///D:/scans/Box%201/001.tif", ["Box 1/001.tif"]),
        ("public://more/b.jpg", ["more/b.jpg"]),
        ("b.jpg (https://example.org/attachments/x1)", ["more/b.jpg"]),
        ("b", ["more/b.jpg"]),
        ("more", ["more/b.jpg", "more/c, d.jpg"]),
        ('"c, d.jpg, b.jpg"', ["more/c, d.jpg", "more/b.jpg"]),
        ("b.jpg;Box 1/001.tif|Box 2/001.tif", ["more/b.jpg", "Box 1/001.tif", "Box 2/001.tif"]),
    ],
)
def test_files_match_rows_by_file_name(plan_metadata, cell, expected):
    plan = plan_metadata(
        f"id,file\nx,{cell}\n", ["Box 1/001.tif", "Box 2/001.tif", "more/b.jpg", "more/c, d.jpg"]
    )
    assert get_file_names_by_key(plan)["x"] == expected
    assert len(plan.files_without_rows) == 4 - len(expected)
    assert [issue.row for issue in plan.issues] == ([] if expected else [2])


@pytest.mark.parametrize(
    ("csv_text", "files"),
    [
        (build_identifier_csv("001"), ["Box 1/001.tif", "Box 2/001.tif"]),
        (build_identifier_csv("2372", "4410"), ["2372_and_4410.jpg"]),
        (build_identifier_csv("12", "1"), ["12/1.jpg"]),
        (build_identifier_csv("SKU1", "SKU1"), ["sku1.jpg"]),
        ("id,file\nx,001.tif\n", ["Box 1/001.tif", "Box 2/001.tif"]),
        ("id,file\nx,Box 1/001.tif\ny,Box 2/001.tif\n", ["001.tif"]),
    ],
)
def test_ambiguous_match_is_reported_and_skipped(plan_metadata, csv_text, files):
    plan = plan_metadata(csv_text, files, repeats="separate")
    assert not any(get_file_names_by_key(plan).values())
    assert [skipped.file for skipped in plan.skipped] == files
    assert plan.issues
    assert all("could" in issue.message for issue in plan.issues)


def test_directory_field_resolves_ambiguous_match(plan_metadata):
    csv_text, files = build_identifier_csv("12", "1"), ["12/1.jpg", "13/1.jpg"]
    assert get_file_names_by_key(plan_metadata(csv_text, files, levels=["identifier"]))["12"] == ["12/1.jpg"]
    assert get_file_names_by_key(plan_metadata(csv_text, files, levels=["view"])) == {"12": [], "1": files}


def test_unmatched_rows_and_files_are_reported_separately(plan_metadata):
    csv_text, files = (
        "id,style\n69.46,Ikat\n1,\n30,Ikat\n",
        ["a/69.46.31.jpg", "a/9999_1.jpg", "b/1.jpg", "b/30.jpg"],
    )
    plan = plan_metadata(csv_text, files)
    assert plan.rows_without_files == [2]
    assert plan.files_without_rows == files[:2]
    assert [item.fields["style"] for item in plan.items] == ["Ikat", "b", "Ikat", "a", "a"]
    plan = plan_metadata(csv_text, files, import_files_without_rows=False)
    assert len(plan.items) == 3
    assert [skipped.file for skipped in plan.skipped] == files[:2]


def test_files_match_secondary_identifier_column(plan_metadata):
    plan = plan_metadata("Object Number,Object ID\n30.16.1,307991\n", ["met_307991.jpg"])
    assert get_file_names_by_key(plan) == {"30.16.1": ["met_307991.jpg"]}


def test_local_files_take_precedence_and_downloads_are_opt_in(plan_metadata):
    csv_text = (
        "id,image\n1,https://example.org/x.jpg\n2,https://example.org/y.jpg\n3,https://example.org/z.jpg\n"
    )
    files = ["1.jpg", "y.jpg"]
    assert get_file_names_by_key(plan_metadata(csv_text, files)) == {"1": ["1.jpg"], "2": ["y.jpg"], "3": []}
    assert get_file_names_by_key(plan_metadata(csv_text, files, download_missing=True)) == {
        "1": ["1.jpg"],
        "2": ["y.jpg"],
        "3": ["z.jpg"],
    }


def test_metadata_only_import_includes_only_referenced_files_and_urls(plan_metadata, make_directory):
    make_directory("a.jpg", "unrelated.jpg")
    urls = ["https://example.org/iiif/p1/full/800,/0/default.jpg", "https://example.org/pa%C3%B1o.png?v=2"]
    plan = plan_metadata(f'id,image 1,image 2\n1,scans/a.jpg,a.jpg\n2,"{", ".join(urls)}",\n3,a.jpg\n')
    assert get_file_names_by_key(plan) == {
        "1": ["scans/a.jpg"],
        "2": ["p1.jpg", "paño.png"],
        "3": ["scans/a.jpg"],
    }
    assert [file.location for file in plan.items[1].files] == urls
    assert plan.files_without_rows == []
    assert plan.skipped == []
    assert plan.styles == {}
    assert get_total_size(file for item in plan.items for file in item.files) == 5


def test_new_files_attach_to_existing_items(make_directory):
    existing_items = [
        ExistingItem("k1", "2372"),
        ExistingItem("k2", "4410"),
        ExistingItem("ikat/2372_old.jpg", ""),
    ]
    plan = build_plan(
        make_directory("ikat/2372.jpg", "ikat/2372_a.jpg", "ikat/2372_old.jpg"),
        ImportOptions(),
        lambda: existing_items,
    )
    assert get_file_names_by_key(plan) == {
        "k1": ["ikat/2372.jpg", "ikat/2372_a.jpg"],
        "ikat/2372_old.jpg": ["ikat/2372_old.jpg"],
    }
    assert [(item.attach_only, item.fields) for item in plan.items] == [
        (True, {}),
        (False, {"style": "ikat"}),
    ]


@given(st.text("aB12.-_ /é", min_size=1, max_size=6), *[st.text("aB12.-_ /", max_size=4)] * 2)
def test_prefilter_accepts_every_identifier_in_path(identifier, before, after):
    path, index = f"{before}{identifier}{after}.jpg", IdentifierIndex([(0, identifier)])
    *directories, name = path.split("/")
    is_found = (
        index.find_by_path(path)
        or index.find_in_file_name(name)
        or any(map(index.find_by_directory, directories))
    )

    assert build_identifier_prefilter([path])(identifier) or not is_found
    assert not build_identifier_prefilter([path])(f"{identifier} 777")


@pytest.mark.parametrize(
    "cell",
    [
        "a.jpg (https://example.org/a_(1).jpg),b, c.jpg (https://example.org/b?w=1&h=2)",
        "<img src='https://example.org/a_(1).jpg'><img alt='' src='https://example.org/b?w=1&amp;h=2'>",
    ],
)
def test_urls_are_extracted_from_surrounding_text(plan_metadata, cell):
    [item] = plan_metadata(f'id,Photos\n1,"{cell}"\n').items
    assert [file.location for file in item.files] == [
        "https://example.org/a_(1).jpg",
        "https://example.org/b?w=1&h=2",
    ]
