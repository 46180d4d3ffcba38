"""Revert a diff in a snapshot that may have changed since. These functions do not use the database."""

from collections.abc import Collection
from dataclasses import astuple
from typing import Any

from motifs.fields import vocabulary
from motifs.history import item_values
from motifs.history.snapshots import EntryPath, ImageSnapshot, ItemSnapshot, SnapshotDiff, are_entries_equal

_HIDING_PATHS = (EntryPath("hidden_reason"), EntryPath("is_draft"))


def revert_snapshot(
    current: ItemSnapshot,
    diff: SnapshotDiff,
    is_transfer: bool = False,
    must_stay_hidden: bool = False,
    moved_image_ids: Collection[int] = (),
) -> tuple[ItemSnapshot, set[EntryPath]]:
    """Return `current` with `diff` reverted, and the conflicting paths, whose values are unchanged.

    `is_transfer` means that `diff` moved images between items. `moved_image_ids` are the images in `diff`
    that now belong to another item.
    """
    entries, changes = current.to_entries(), diff.get_changes()
    if is_transfer:
        # The current annotations of a transferred image move with it.
        for annotation in (*diff.before.annotations, *diff.after.annotations):
            if annotation.image_id:
                changes.pop(annotation.path, None)
    updates, conflicts = {}, set()
    for path, (old, new) in changes.items():
        value = entries.get(path)
        if are_entries_equal(path, value, old):
            continue
        # A transferred image returns even if it has been reordered.
        if are_entries_equal(path, value, new) or (is_transfer and path.attribute == "images"):
            updates[path] = old
        elif (merged_value := _revert_modified_entry(path, value, old, new)) is not None:
            updates[path] = merged_value
        # An item that was hidden before does not conflict merely because its reason differs.
        elif not (path.attribute == "hidden_reason" and old):
            conflicts.add(path)

    if not is_transfer:
        conflicts |= updates.keys() & {EntryPath("images", pk) for pk in moved_image_ids}
        conflicts |= _find_unsafe_updates(
            current, {path: updates[path] for path in updates.keys() - conflicts}
        )
    if must_stay_hidden or any(path.attribute == "images" for path in conflicts):
        conflicts |= {path for path in _HIDING_PATHS if path in updates and not updates[path]}
    for names in item_values.ATOMIC_FIELD_GROUPS:
        if not conflicts.isdisjoint(group := {EntryPath("values", name) for name in names}):
            conflicts |= updates.keys() & group
    updates = {path: value for path, value in updates.items() if path not in conflicts}
    return ItemSnapshot.from_entries(entries | updates), conflicts


def _revert_modified_entry(path: EntryPath, current: Any, before: Any, after: Any) -> Any:
    """Return the reverted value of an entry that equals neither `before` nor `after`, or None on conflict."""
    if path == EntryPath("values", "motifs"):
        return _revert_motifs(*(item_values.split_motifs(text or "") for text in (current, before, after)))
    if path.attribute == "images" and current and before and after:
        return _revert_image(current, before, after)
    return None


def _revert_motifs(current: list[str], before: list[str], after: list[str]) -> str | None:
    """Preserve later additions and removals. Return None if a motif that the change added is now missing."""
    added, removed = vocabulary.exclude_terms(after, before), vocabulary.exclude_terms(before, after)
    if vocabulary.exclude_terms(added, current):
        return None
    return item_values.join_motifs([*vocabulary.exclude_terms(current, added), *removed])


def _revert_image(
    current: ImageSnapshot, before: ImageSnapshot, after: ImageSnapshot
) -> ImageSnapshot | None:
    """Revert each attribute, such as caption and position, independently. Return None on conflict."""
    versions = list(zip(astuple(current), astuple(before), astuple(after), strict=True))
    if any(old != new and value not in (old, new) for value, old, new in versions):
        return None
    return ImageSnapshot(*(value if old == new else old for value, old, new in versions))


def _find_unsafe_updates(current: ItemSnapshot, updates: dict[EntryPath, Any]) -> set[EntryPath]:
    """Return the paths whose update would separate a box from its image or partly undo a later merge."""
    if current.merged_into_id:
        return {path for path in updates if path.attribute in ("is_deleted", "images", "annotations")}
    result = ItemSnapshot.from_entries(current.to_entries() | updates)
    return updates.keys() & {
        path
        for annotation in result.annotations
        if annotation.image_id and annotation.image_id not in result.images
        for path in (EntryPath("images", annotation.image_id), annotation.path)
    }
