"""Format revisions and snapshot paths for display."""

from typing import NamedTuple

from motifs.fields.definitions import get_field_label
from motifs.history.snapshots import EntryPath, ItemSnapshot
from motifs.models import Revision

# The attributes that only imports use have no label, and are not displayed.
_ATTRIBUTE_LABELS = {
    "hidden_reason": "Withheld",
    "is_draft": "Draft",
    "is_deleted": "Deleted",
    "images": "Images",
    "annotations": "Marked motifs",
    "set_ids": "Sets",
    "merged_into_id": "Merged into item",
}


class FieldDiff(NamedTuple):
    label: str
    before: str
    after: str


def get_path_label(path: EntryPath) -> str:
    if path.attribute == "values":
        return get_field_label(path.key)
    return _ATTRIBUTE_LABELS.get(path.attribute, "")


def _format_snapshot(snapshot: ItemSnapshot) -> dict[EntryPath, str]:
    images = sorted(snapshot.images.values(), key=lambda image: image.position)
    texts = {
        **{name: "yes" for name in ("hidden_reason", "is_draft", "is_deleted") if getattr(snapshot, name)},
        "images": "; ".join(
            f"{image.name} (“{image.caption}”)" if image.caption else image.name for image in images
        ),
        "annotations": "; ".join(
            f"{annotation.motif} ({annotation.note})" if annotation.note else annotation.motif
            for annotation in snapshot.annotations
        ),
        # A set's name is private to its owner.
        "set_ids": "in a set" if snapshot.set_ids else "",
        "merged_into_id": str(snapshot.merged_into_id or ""),
    }
    values = {EntryPath("values", name): value for name, value in snapshot.values.items()}
    return values | {EntryPath(name): text for name, text in texts.items()}


def format_revision(revision: Revision) -> list[FieldDiff]:
    before, after = (
        _format_snapshot(ItemSnapshot(stored) if revision.term_id else ItemSnapshot.from_json(stored))
        for stored in (revision.before, revision.after)
    )
    hidden_path = EntryPath("hidden_reason")
    if hidden_path in before and hidden_path in after:
        # The item remained hidden, for another reason.
        del before[hidden_path], after[hidden_path]
    return [
        FieldDiff(get_path_label(path), before.get(path, ""), after.get(path, ""))
        for path in before | after
        if before.get(path) or after.get(path)
    ]
