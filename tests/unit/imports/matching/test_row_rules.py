import pytest

from motifs.imports.plan import RuleMatch

CSV_TEMPLATE = "id,Access,file\n1,open,a.jpg\n2,restricted,{}\n"


@pytest.mark.parametrize("action", ["skip", "withhold"])
def test_unmatched_rule_value_blocks_import_unless_saved(plan_metadata, action):
    rule = {"access": ["restircted"]}
    [issue] = plan_metadata(CSV_TEMPLATE.format("b.jpg"), ["a.jpg", "b.jpg"], **{action: rule}).issues
    assert issue.is_blocking
    assert "The column has: open, restricted." in issue.message
    plan = plan_metadata(CSV_TEMPLATE.format("b.jpg"), ["a.jpg", "b.jpg"], saved_rules=rule, **{action: rule})
    assert plan.issues == []
    assert plan.rule_matches == [RuleMatch(action, "Access", "restircted", 0)]


@pytest.mark.parametrize("action", ["skip", "withhold"])
@pytest.mark.parametrize("cell", ["secert.jpg", "", "b.jpg|secert.jpg"])
def test_unmatched_files_are_hidden_when_hidden_row_lacks_its_file(plan_metadata, action, cell):
    files = ["a.jpg", "b.jpg", "old.jpg", "secret.jpg"]
    plan = plan_metadata(
        CSV_TEMPLATE.format(cell),
        files,
        existing_items=[("old.jpg", "")],
        **{action: {"Access": ["restricted"]}},
    )
    assert [item.key for item in plan.items if not item.is_hidden] == ["1", "old.jpg"]
    assert any("so those are withheld" in issue.message for issue in plan.issues)
    assert plan.has_skipped_rows_without_files == (action == "skip")


def test_unmatched_files_are_visible_when_all_hidden_rows_have_files(plan_metadata):
    plan = plan_metadata(
        CSV_TEMPLATE.format("b.jpg"), ["a.jpg", "b.jpg", "c.jpg"], skip={"Access": ["restricted"]}
    )
    assert plan.hidden_count == 0
    assert plan.skipped_row_count == 1
    assert [file.name for file in plan.files_of_skipped_rows] == ["b.jpg"]


def test_drafts_are_hidden_unless_status_column_is_remapped(plan_metadata):
    csv_text = "id,Status\n1,active\n2,Draft\n3,archived\n4,\n"
    plan = plan_metadata(csv_text)
    assert [item.key for item in plan.items if item.is_hidden] == ["2", "3"]
    assert [(match.value, match.is_default) for match in plan.rule_matches] == [
        ("Draft", True),
        ("archived", True),
    ]
    assert "withheld" in plan.provided_fields
    plan = plan_metadata(csv_text, columns={"Status": "extra"})
    assert plan.hidden_count == 0
    assert "withheld" not in plan.provided_fields


def test_draft_is_hidden_for_any_number_format(plan_metadata):
    cells = ["1", "1.0", "'-1", "-1.0", "−1", "(1)", "0.0", "FALSCH"]
    plan = plan_metadata(
        "id,Published\n" + "".join(f"{number},{cell}\n" for number, cell in enumerate(cells))
    )
    assert [item.key for item in plan.items if not item.is_hidden] == ["0", "1"]
