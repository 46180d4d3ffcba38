"""Snapshot serialisation, diffs and the three-way revert."""

import json
from dataclasses import replace
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from motifs.history.snapshots import EntryPath, ImageSnapshot, ItemSnapshot, MotifAnnotation, SnapshotDiff
from motifs.history.three_way_revert import revert_snapshot

IMAGE = ImageSnapshot(1, "a.jpg", 0, "", "")
VALUES = st.dictionaries(
    st.sampled_from(["title", "motifs", "extra:a:b"]), st.sampled_from(["a", "b", "a; b"])
)
SNAPSHOTS = st.builds(
    ItemSnapshot,
    values=VALUES,
    hidden_reason=st.sampled_from(["", "curator", "source_row"]),
    is_draft=st.booleans(),
    is_deleted=st.booleans(),
    images=st.dictionaries(st.integers(1, 3), st.sampled_from([IMAGE, replace(IMAGE, caption="Back")])),
    annotations=st.lists(
        st.builds(MotifAnnotation, st.sampled_from("ab"), st.none(), st.none(), st.sampled_from("xy")),
        max_size=3,
    ),
    set_ids=st.frozensets(st.sampled_from([UUID(int=1), UUID(int=2)])),
    has_metadata_row=st.booleans(),
    imported_values=VALUES,
)


def revert_edit(current, before, after, **options):
    return revert_snapshot(current, SnapshotDiff.from_snapshots(before, after), **options)


@given(SNAPSHOTS)
def test_json_round_trip_preserves_snapshot(snapshot):
    assert ItemSnapshot.from_json(json.loads(json.dumps(snapshot.to_json()))) == snapshot


def test_stored_keys_are_stable():
    stored = {
        "fields": {"title": "Sash"},
        "hidden_reason": "curator",
        "draft": True,
        "deleted": True,
        "merged_into": 7,
        "images": {"5": {"file": 1, "name": "a.jpg", "position": 0, "location": "", "caption": ""}},
        "annotations": [{"motif": "spot", "image": 5, "box": [0, 0, 1, 1], "note": ""}],
        "sets": [str(UUID(int=1))],
        "key": "A",
        "has_row": True,
        "imported": {"title": "Belt"},
    }

    assert ItemSnapshot.from_json(stored).to_json() == stored


def test_diff_ignores_motif_order_and_letter_case():
    assert not SnapshotDiff.from_snapshots(ItemSnapshot({"motifs": "a; B"}), ItemSnapshot({"motifs": "b; a"}))


@given(SNAPSHOTS, SNAPSHOTS)
def test_immediate_revert_restores_snapshot(before, after):
    reverted, conflicts = revert_edit(after, before, after)

    assert not conflicts
    assert not SnapshotDiff.from_snapshots(before, reverted)


@given(SNAPSHOTS, SNAPSHOTS, SNAPSHOTS)
def test_composed_diff_reverts_both_changes(first, second, third):
    diff = SnapshotDiff.from_snapshots(first, second).compose(SnapshotDiff.from_snapshots(second, third))

    assert not SnapshotDiff.from_snapshots(first, revert_snapshot(third, diff)[0])


def test_value_changed_since_conflicts():
    before, after, current = (ItemSnapshot({"title": title}) for title in "abc")

    assert revert_edit(current, before, after) == (current, {EntryPath("values", "title")})


def test_item_hidden_again_for_another_reason_stays_hidden():
    current = ItemSnapshot(hidden_reason="curator")

    result = revert_edit(current, ItemSnapshot(), ItemSnapshot(hidden_reason="source_row"))

    assert result == (current, {EntryPath("hidden_reason")})


@pytest.mark.parametrize("hidden", [ItemSnapshot(hidden_reason="curator"), ItemSnapshot(is_draft=True)])
def test_must_stay_hidden_prevents_showing(hidden):
    assert revert_edit(hidden, ItemSnapshot(), hidden, must_stay_hidden=True)[0] == hidden


def test_revert_does_not_restore_replaced_image_on_merged_item():
    before = ItemSnapshot({"price": "10"}, images={1: IMAGE})
    after = ItemSnapshot({"price": "12"}, images={2: replace(IMAGE, file_id=2)})
    merged = ItemSnapshot({"price": "12"}, is_deleted=True, merged_into_id=7)

    snapshot, conflicts = revert_edit(merged, before, after)

    assert snapshot == merged.update_values({"price": "10"})
    assert conflicts == {EntryPath("images", 1)}
