import csv
import datetime
import io
import json

import openpyxl
import pytest

from motifs.imports.plan import PlanningError

GRID = [
    ["Accession Number", "Title", "Date", "Price", "Notes"],
    ["1921.1550", "Paño, Chimú", "c. 1100–1400", "1250.50", 'two\nlines; "quoted"'],
    ["007", "Kawung", "", "40", ""],
]
EXPECTED = [
    (
        "1921.1550",
        {
            "identifier": "1921.1550",
            "title": "Paño, Chimú",
            "date": "c. 1100–1400",
            "year_from": "1100",
            "year_to": "1400",
            "price": "1250.50",
        },
        {"Notes": 'two\nlines; "quoted"'},
    ),
    ("007", {"identifier": "007", "title": "Kawung", "price": "40.00"}, {}),
]
OBJECTS = [dict(zip(GRID[0], cells, strict=True)) for cells in GRID[1:]]


def build_csv(grid=GRID, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(grid)
    return text.getvalue()


def build_workbook(sheets, formats=()):
    book = openpyxl.Workbook()
    for title, grid in sheets.items():
        sheet = book.create_sheet(title)
        for cells in grid:
            sheet.append(cells)
    for cell, number_format in formats:
        sheet[cell].number_format = number_format
    book.save(data := io.BytesIO())
    return data.getvalue()


CONTENTS_BY_FILE_NAME = {
    "plain.csv": build_csv(),
    "bom.csv": build_csv().encode("utf-8-sig"),
    "windows.csv": build_csv().encode("cp1252"),
    "utf16.txt": build_csv(delimiter="\t").encode("utf-16"),
    "old-mac.csv": build_csv().replace("\r\n", "\r"),
    "decimal-commas.csv": build_csv(delimiter=";").replace("1250.50", "1.250,50"),
    "stated-separator.csv": "sep=|\n" + build_csv(delimiter="|"),
    "title.csv": "Textiles, by number, 2019\nTitle;Export\n\n" + build_csv(delimiter=";"),
    "empty-rows.csv": build_csv([[], GRID[0], [""] * 5, GRID[1], [], GRID[2], [" "]]),
    "two-pages.csv": build_csv([*GRID[:2], GRID[0], GRID[2], ["Total", "", "", "1290.50"]]),
    "padded.csv": build_csv([[f" {cell}\x00\xa0" for cell in cells] + [""] for cells in GRID]),
    "kept-zeros.csv": build_csv([*GRID[:2], ['="007"', *GRID[2][1:]]]),
    "units.csv": build_csv([GRID[0], ["", "", "(year)", "EUR", ""], *GRID[1:]]),
    "fenced.csv": f"```csv\n{build_csv()}```\n",
    "fenced.json": f"```json\n{json.dumps(OBJECTS)}\n```",
    "list.json": json.dumps(OBJECTS).replace('"1921.1550"', "1921.1550").replace('"1250.50"', "1.2505e3"),
    "wrapped.json": json.dumps({"info": {"total": 2}, "data": OBJECTS}, indent=1),
    "lines.jsonl": "\n\n".join(map(json.dumps, OBJECTS)),
    "text.xlsx": build_workbook({"Cover": [["Our textiles"]], "Objects": [["Textiles"], [], *GRID]}),
    "numbers.xlsx": build_workbook(
        {"Objects": [GRID[0], [1921.155, *GRID[1][1:3], 1250.5, GRID[1][4]], [7, "Kawung", None, 40]]},
        [("A2", "0.0000"), ("A3", "000")],
    ),
}


@pytest.mark.parametrize("name", CONTENTS_BY_FILE_NAME)
def test_all_file_formats_parse_to_same_items(plan_metadata, name):
    plan = plan_metadata(CONTENTS_BY_FILE_NAME[name], name=name)
    assert [(item.key, item.fields, item.extra) for item in plan.items] == EXPECTED
    assert not plan.has_blocking_issues


def test_row_numbers_match_spreadsheet_rows(plan_metadata):
    plan = plan_metadata(CONTENTS_BY_FILE_NAME["title.csv"])
    assert [item.row for item in plan.items] == plan.rows_without_files == [5, 6]
    assert [skipped.row for skipped in plan.skipped] == [1, 2]


def test_legacy_encoding_is_reported_and_overridable(plan_metadata):
    content = "id,title\n1,Łowicz\n".encode("cp1250")
    assert "read as windows-1252" in plan_metadata(content).issues[0].message
    plan = plan_metadata(content, encoding="cp1250")
    assert plan.items[0].fields["title"] == "Łowicz"
    assert plan.issues == []


def test_explicit_encoding_overrides_valid_utf8_with_warning(plan_metadata):
    plan = plan_metadata("id,title\n1,Paño\n", encoding="cp1252")
    assert plan.items[0].fields["title"] == "PaÃ±o"
    assert "looks like utf-8, but was read as cp1252" in plan.issues[0].message


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "utf-32"])
def test_text_that_is_invalid_in_explicit_encoding_is_rejected(plan_metadata, encoding):
    with pytest.raises(PlanningError, match=f"not in the encoding {encoding}"):
        plan_metadata("id,title\n1,Paño\n".encode("cp1252"), encoding=encoding)


def test_replacement_characters_are_reported(plan_metadata):
    assert "damaged" in plan_metadata("id,title\n1,Pa\ufffdo\n").issues[0].message


def test_json_numbers_ignore_decimal_option(plan_metadata):
    plan = plan_metadata(
        '[{"id": 1, "price": "1.234"}, {"id": 2, "price": 1.234}]', name="a.json", decimal=","
    )
    assert [item.fields["price"] for item in plan.items] == ["1234.00", "1.234"]


def test_sheet_and_header_row_are_configurable(plan_metadata):
    content = build_workbook({"A": GRID, "B": [["x", "y"], ["Nr", "When"], [5, datetime.date(1998, 11, 2)]]})
    assert 'Only the sheet "A"' in plan_metadata(content, name="a.xlsx").issues[0].message
    plan = plan_metadata(content, name="a.xlsx", sheet="B", header_row=2, key="nr", columns={"When": "date"})
    assert [(item.key, item.fields["date"]) for item in plan.items] == [("5", "1998-11-02")]


def test_nested_json_is_flattened(plan_metadata):
    document = {"id": 5, "tags": ["bird", "fish"], "images": {"web": {"url": "https://example.org/a.jpg"}}}
    [item] = plan_metadata(json.dumps(document | {"shown": True, "note": None}), name="a.json").items
    assert item.fields == {"identifier": "5", "motifs": "bird; fish"}
    assert item.extra == {"shown": "true"}
    assert item.files[0].location == "https://example.org/a.jpg"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "No rows"),
        ("a.csv", "id,title\n,\n", "No rows"),
        ("a.json", "[]", "No rows"),
        ("a.csv", 'id,title\n1,Ikat\n2,"Open\n3,Lost\n', "Line 3"),
        ("a.jsonl", '{"id": 1}\n{"id": }', "line 2"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "Save it as XLSX"),
        ("a.xlsx", CONTENTS_BY_FILE_NAME["text.xlsx"][:900], "not a workbook"),
        ("a.csv", "<!DOCTYPE html>\n<p>Sign in", "not an image, a ZIP or a catalogue"),
    ],
    ids=range(8),
)
def test_invalid_metadata_file_error_states_cause(plan_metadata, name, content, message):
    with pytest.raises(PlanningError, match=message):
        plan_metadata(content, name=name)


def test_all_validation_issues_are_reported_with_row_numbers(plan_metadata):
    plan = plan_metadata("id,price,link,stock\n1,1.234,,\n2,12,50,,3\n3,ask us,javascript:alert(1),lots\n")
    assert [(issue.row, issue.is_blocking) for issue in plan.issues] == [
        (2, True),
        (3, True),
        *[(4, False)] * 3,
    ]
    assert plan.items[-1].fields == {"identifier": "3"}
    assert plan.items[-1].extra == {"price": "ask us", "link": "javascript:alert(1)", "stock": "lots"}


def test_skip_and_hide_rules_apply_to_rows_and_their_files(plan_metadata):
    plan = plan_metadata(
        "id,Status,Public,price\n1,ok,True,\n2,Rejected,True,1.234\n3,ok,False,\n4,ok,,\n",
        ["1.jpg", "2.jpg"],
        skip={"status": ["rejected", "lost"]},
        saved_rules={"Status": ["lost"]},
        withhold={"Public": ["false", ""]},
    )
    assert {item.key: item.is_hidden for item in plan.items} == {"1": False, "3": True, "4": True}
    assert [(skipped.row, skipped.file) for skipped in plan.skipped] == [(3, ""), (None, "2.jpg")]
    assert not plan.has_blocking_issues


@pytest.mark.parametrize(
    "options", [{"withhold": {"Pubic": ["no"]}}, {"key": "Nr"}, {"columns": {"id": "colour"}}]
)
def test_invalid_column_option_blocks_import(plan_metadata, options):
    assert plan_metadata("id,Public\n1,no\n", **options).has_blocking_issues


def test_unbalanced_quote_in_tsv_is_literal(plan_metadata):
    plan = plan_metadata('id\ttitle\n1\t"Kawung" scarf\n2\t"Open\n3\tWidth 12"\n4\t"A ""b"""\n', name="a.tsv")
    assert [item.fields["title"] for item in plan.items] == [
        '"Kawung" scarf',
        '"Open',
        'Width 12"',
        'A "b"',
    ]


def test_workbook_hyperlinks_become_links_and_images(plan_metadata):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["SKU", "Name", "Link", "Image"])
    sheet.append(["A", "Scarf", "View", "Photo"])
    sheet.append(
        ["B", "Shawl", '=HYPERLINK("https://shop.example/b","View")', '=IMAGE("https://shop.example/b.jpg")']
    )
    sheet.append(["C", "Wrap", None, "Photo"])
    for cell, target in {
        "C2": "https://shop.example/a",
        "D2": "https://shop.example/a.jpg",
        "B4": "https://shop.example/c",
        "D4": "scans/c%201.jpg",
    }.items():
        sheet[cell].hyperlink = target
    book.save(data := io.BytesIO())
    plan = plan_metadata(data.getvalue(), ["c 1.jpg"], name="a.xlsx", download_missing=True)
    assert [(item.fields["title"], item.fields["link"], item.files[0].name) for item in plan.items] == [
        ("Scarf", "https://shop.example/a", "a.jpg"),
        ("Shawl", "https://shop.example/b", "b.jpg"),
        ("Wrap", "https://shop.example/c", "c 1.jpg"),
    ]
    assert plan.issues == []


def test_omeka_private_flags_are_preserved(plan_metadata):
    def build_literal(text, is_public=True):
        return {"type": "literal", "property_id": 1, "is_public": is_public, "@value": text}

    public_item = {
        "@id": "https://example.org/api/items/1",
        "o:id": 1,
        "o:is_public": True,
        "o:created": {"@value": "2020-01-01T00:00:00+00:00"},
        "o:media": [{"@id": f"https://example.org/api/media/{n}", "o:id": n} for n in (5, 6)],
        "thumbnail_display_urls": {
            "square": "https://example.org/s.jpg",
            "large": "https://example.org/l.jpg",
        },
        "dcterms:title": [build_literal("Tunic")],
        "dcterms:subject": [build_literal("bird"), {"type": "resource", "@id": "x", "display_title": "vine"}],
        "dcterms:description": [build_literal("Bought for 900", is_public=False)],
    }
    media = [
        {"o:is_public": is_public, "o:original_url": f"https://example.org/{is_public}.jpg"}
        for is_public in (False, True)
    ]
    private_item = {"o:id": 2, "o:is_public": False, "o:title": "Loan", "o:media": media}
    plan = plan_metadata(json.dumps([public_item, private_item]), name="items.json")
    assert plan.layout == "Omeka S"
    assert [
        (item.key, item.fields, item.is_hidden, [file.name for file in item.files]) for item in plan.items
    ] == [
        ("1", {"title": "Tunic", "motifs": "bird; vine"}, False, ["l.jpg"]),
        ("2", {"title": "Loan"}, True, ["True.jpg"]),
    ]
    assert plan.items[0].extra["private dcterms:description"] == "Bought for 900"
    assert [issue.row for issue in plan.issues] == [1]
