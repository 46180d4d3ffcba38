import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from motifs.imports.matching.identity import ExistingItemMatcher
from motifs.imports.options import NO_KEY
from motifs.imports.plan import ImportPlan, PlannedItem

HEADER = "SKU,Name,Link,Image,Price\n"
RED = "S1,Red,https://example.org/red,https://example.org/r.jpg,10\n"
BLUE = "S1,Blue,https://example.org/blue,https://example.org/b.jpg,10\n"
OTHER = "S2,Other,,,12\n"


def get_keys_by_title(plan):
    return {item.fields["title"]: item.key for item in plan.items}


def test_duplicate_keys_create_linked_items_and_warning(plan_metadata):
    plan = plan_metadata(HEADER + RED + OTHER + BLUE)
    assert [item.group for item in plan.items] == ["S1", "", "S1"]
    assert len(set(get_keys_by_title(plan).values())) == 3
    assert get_keys_by_title(plan)["Other"] == "S2"
    assert plan.duplicate_key_count == 1
    assert 'rows 2 and 4 share "S1". They are kept as separate' in plan.issues[0].message
    assert plan_metadata(HEADER + RED + BLUE, repeats="separate").issues == []


def test_keys_are_stable_under_reordering_price_changes_and_skips(plan_metadata):
    before = get_keys_by_title(plan_metadata(HEADER + RED + BLUE))
    assert (
        get_keys_by_title(
            plan_metadata(HEADER + BLUE.replace(",10", ",15") + RED.replace("r.jpg", "new.jpg"))
        )
        == before
    )
    assert get_keys_by_title(plan_metadata(HEADER + RED + BLUE, skip={"Name": ["Red"]})) == {
        "Blue": before["Blue"]
    }


def test_existing_item_keeps_key_when_colourways_change(plan_metadata):
    initial_keys = get_keys_by_title(plan_metadata(HEADER + RED + BLUE))
    assert get_keys_by_title(
        plan_metadata(HEADER + BLUE, existing_items=[(key, "S1") for key in initial_keys.values()])
    ) == {"Blue": initial_keys["Blue"]}
    extended_plan = plan_metadata(
        HEADER + BLUE + RED, existing_items=[("S1", "S1", "https://example.org/red", "Edited")]
    )
    assert get_keys_by_title(extended_plan) == {"Red": "S1", "Blue": initial_keys["Blue"]}
    assert [item.group for item in extended_plan.items] == ["S1", "S1"]


def test_views_policy_merges_duplicate_keys_without_data_loss(plan_metadata):
    csv_text = "Handle,Title,SKU,Image,Status\nikat,Ikat,'007,a.jpg,\nikat,,,b.jpg,draft\nikat,Back,,,\n"
    plan = plan_metadata(csv_text, ["a.jpg", "b.jpg"], repeats="views", withhold={"Status": ["draft"]})
    [item] = plan.items
    assert item.key == "ikat"
    assert item.fields == {"identifier": "007", "title": "Ikat"}
    assert item.is_hidden
    assert [file.name for file in item.files] == ["a.jpg", "b.jpg"]
    assert item.extra["other title"] == "Back"
    assert [issue.row for issue in plan.issues] == [4]


def test_rows_without_key_are_neither_merged_nor_linked(plan_metadata):
    plan = plan_metadata(HEADER + ",One\nN/A,Two\nN/A,Three\nS2,Four\n", repeats="views")
    assert len(set(get_keys_by_title(plan).values())) == 4
    assert {item.group for item in plan.items} == {""}
    assert [issue.row for issue in plan.issues] == [2, 3, 4]


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_every_row_gets_unique_key_regardless_of_order(plan_metadata, data):
    cells = (["A", "B", ""], ["x", "y", ""], ["http://a.example", ""], ["1.jpg", "2.jpg", ""], ["1", "2"])
    rows = data.draw(st.lists(st.tuples(*map(st.sampled_from, cells)).map(",".join), min_size=1, max_size=12))

    def get_rows_by_key(lines):
        return {item.key: lines[item.row - 2] for item in plan_metadata(HEADER + "\n".join(lines)).items}

    assert len(get_rows_by_key(rows)) == len(rows)
    assert get_rows_by_key(rows) == get_rows_by_key(data.draw(st.permutations(rows)))


def test_no_key_option_disables_key_column(plan_metadata):
    plan = plan_metadata(HEADER + RED + BLUE, key=NO_KEY)
    assert plan.key_column == ""
    assert [item.group for item in plan.items] == ["", ""]
    assert not plan.has_blocking_issues


ROW = PlannedItem("key", {"identifier": "A"}, row=2)


@pytest.mark.parametrize(
    ("ids_by_key", "identifiers", "expected_id"),
    [({"key": 1}, [(2, "A", "")], 1), ({}, [(2, "A", "")], 2), ({}, [], 4)],
)
def test_row_matches_by_key_then_identifier_then_file_only_owner(ids_by_key, identifiers, expected_id):
    matcher = ExistingItemMatcher(ImportPlan([ROW]), ids_by_key, identifiers)
    assert matcher.find_item_id(ROW, {3: True, 4: False}) == expected_id


@pytest.mark.parametrize("identifiers", [[(1, "A", ""), (2, "A", "")], [(1, "A", "A; B")]])
def test_repeated_or_variant_identifier_matches_no_item(identifiers):
    assert ExistingItemMatcher(ImportPlan([ROW]), {}, identifiers).find_item_id(ROW, {}) is None


def test_item_is_not_matched_to_second_row():
    matcher = ExistingItemMatcher(ImportPlan([ROW]), {"other key": 1}, [(1, "A", "")])
    assert matcher.find_item_id(ROW, {1: False}) is None
