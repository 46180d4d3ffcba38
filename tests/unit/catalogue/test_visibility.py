"""Which writer may hide or show an item, by `hidden_reason`."""

import pytest

from motifs.catalogue import visibility
from motifs.history.snapshots import ItemSnapshot
from motifs.models import Item

Reason = Item.HiddenReason


@pytest.mark.parametrize("reason", [Reason.CURATOR, Reason.POSSIBLE_COPY, Reason.MERGE])
@pytest.mark.parametrize("incoming_reason", ["", Reason.SOURCE_ROW])
def test_row_cannot_change_reason_that_source_did_not_give(reason, incoming_reason):
    item = Item(hidden_reason=reason, imported_values={"withheld": Reason.SOURCE_ROW})

    assert visibility.resolve_row_values(item, {"title": "A", "withheld": incoming_reason}) == {"title": "A"}


@pytest.mark.parametrize(("is_withheld", "expected"), [(False, ""), (True, Reason.SOURCE_ROW)])
def test_returning_row_replaces_missing_reason(is_withheld, expected):
    item = Item(hidden_reason=Reason.MISSING, imported_values={"withheld": Reason.MISSING})

    assert visibility.resolve_row_values(item, visibility.build_source_values(is_withheld)) == {
        "withheld": expected
    }


def test_missing_row_does_not_replace_existing_reason():
    assert visibility.build_hiding_values(Item(hidden_reason=Reason.CURATOR), Reason.MISSING) == {}


def test_hidden_source_replaces_source_reason_of_target():
    target = ItemSnapshot(hidden_reason=Reason.SOURCE_ROW, imported_values={"withheld": Reason.SOURCE_ROW})

    result = visibility.inherit_visibility(target, Item(hidden_reason=Reason.CURATOR), may_expose=False)

    assert result == ItemSnapshot(hidden_reason=Reason.MERGE)


def test_reverted_reason_that_source_no_longer_gives_belongs_to_curator():
    result = visibility.resolve_reverted_reason(ItemSnapshot(hidden_reason=Reason.SOURCE_ROW))

    assert result.hidden_reason == Reason.CURATOR
