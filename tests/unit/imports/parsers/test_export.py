import csv
import io

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from motifs.catalogue.export_format import ExportedItem, write_export_csv
from motifs.imports.plan import PlannedItem


def export_to_string(items, extra_names=None):
    extra_names = extra_names or list(dict.fromkeys(name for item in items for name in item.extra))
    exported_items = (
        ExportedItem(item.key, item.fields, item.extra, item.group, item.is_hidden, item.files)
        for item in items
    )
    write_export_csv(exported_items, stream := io.StringIO(newline=""), extra_names)
    return stream.getvalue()


def get_comparable_values(items):
    return [
        (
            item.key,
            item.fields,
            item.extra,
            item.group,
            item.is_hidden,
            [(file.name, file.location) for file in item.files],
        )
        for item in items
    ]


def test_export_round_trips_through_import(plan_metadata):
    files = ["ikat/-a; b.jpg", "ikat/c.jpg", "Box 1/loose.jpg"]
    items = plan_metadata(
        "id,title,date,price,tags,file,title,Public\n"
        '007,=SUM(A1),300–100 BCE,12.5 €,"a, b; c",ikat,@home,no\n'
        "007,'quoted,,1.234,,https://example.org/a.jpg https://example.org/iiif/b/info.json,,yes\n"
        "8,No image\n",
        files,
        withhold={"Public": ["no"]},
        download_missing=True,
    ).items
    assert [len(item.files) for item in items] == [2, 2, 0, 1]
    assert items[0].fields["year_from"] == "-300"
    assert items[0].is_hidden
    assert items[0].group == "007"
    reimport_plan = plan_metadata(export_to_string(items), files, download_missing=True)
    assert get_comparable_values(reimport_plan.items) == get_comparable_values(items)
    assert reimport_plan.issues == []


def test_formula_escape_is_stripped_only_from_exports(plan_metadata):
    assert plan_metadata("id,title\n1,'=x\n").items[0].fields["title"] == "'=x"


def test_export_accepts_iterator():
    items = [PlannedItem("a", extra={"Box": "1"})]
    assert export_to_string(iter(items), extra_names=["Box"]) == export_to_string(items)


text_strategy = st.text("=+-@'\",;|\t\r\n ñ0a\\", min_size=1, max_size=6)
item_strategy = st.builds(
    PlannedItem,
    key=text_strategy,
    fields=st.dictionaries(
        st.sampled_from(["identifier", "title", "motifs", "date", "style"]), text_strategy
    ),
    extra=st.dictionaries(
        st.sampled_from(["title", "=x", "extra:y", "Body (HTML)", "motifs:key"]), text_strategy
    ),
    group=text_strategy | st.just(""),
    is_hidden=st.booleans(),
)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(item_strategy, min_size=1, max_size=4, unique_by=lambda item: item.key))
def test_arbitrary_text_round_trips_with_formulas_escaped(plan_metadata, items):
    text = export_to_string(items)
    assert get_comparable_values(plan_metadata(text).items) == get_comparable_values(items)
    cells = [cell for row in csv.reader(io.StringIO(text, newline="")) for cell in row]
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@", "\t", "\r"))]
