"""The rules that every writer applies, so that no write shows a hidden image or value to visitors.

`Item.hidden_reason` records what hid an item. An import may show only the items that an import source hid;
every other reason lasts until a curator shows the item. `motifs.access` applies the result to readers.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from django.db.models import Q, QuerySet

from motifs.core.errors import MotifsError
from motifs.fields.definitions import EXTRA_PREFIX
from motifs.history.item_values import HIDDEN_FIELD, ItemValues
from motifs.history.snapshots import ItemSnapshot, SnapshotDiff
from motifs.models import ChangeSet, Item, Revision

HiddenReason = Item.HiddenReason

_SOURCE_REASONS = (HiddenReason.SOURCE_ROW, HiddenReason.MISSING)
_UNHIDDEN = Q(is_hidden=False, is_draft=False, is_deleted=False)


# Edits


def set_hidden(snapshot: ItemSnapshot, is_hidden: bool) -> ItemSnapshot:
    """Apply a curator's decision. An item that is already hidden keeps its reason."""
    reason = (snapshot.hidden_reason or HiddenReason.CURATOR) if is_hidden else ""
    return replace(snapshot, hidden_reason=reason)


# Merges and image moves


def would_expose(source: Item, target: Item) -> bool:
    return source.is_private and not target.is_private


def check_merge(target: Item, sources: Iterable[Item], may_expose: bool, may_hide: bool) -> None:
    for source in sources:
        if would_expose(source, target) and not may_expose:
            raise MotifsError(
                f"“{source}” is private: tick the box that lets visitors see its images and values."
            )
        if would_expose(target, source) and not may_hide:
            raise MotifsError(
                f"“{source}” is public and “{target}” is private: tick the box that hides it from visitors."
            )


def check_image_move(source: Item, target: Item, may_expose: bool) -> None:
    if would_expose(source, target) and not may_expose:
        raise MotifsError(
            f"“{source}” is private and “{target}” is public: tick the box that lets visitors see it."
        )


def get_exposed_fields(source: Item, target: Item) -> set[str]:
    """Return the extra fields that are staff-only in the collection of `source`, and public in `target`'s."""
    names = set(target.collection.public_extra_fields) - set(source.collection.public_extra_fields)
    return {EXTRA_PREFIX + name for name in names}


def inherit_visibility(target: ItemSnapshot, source: Item, may_expose: bool) -> ItemSnapshot:
    """Hide `target`, which receives images from `source`, if `source` is hidden.

    This also applies in a private collection, which may be published later. No import can show the result.
    """
    if may_expose or not source.hidden_reason:
        return target
    reason = HiddenReason.MERGE if target.hidden_reason in ("", *_SOURCE_REASONS) else target.hidden_reason
    return replace(target, hidden_reason=reason, imported_values=_omit_visibility(target.imported_values))


# Imports


def filter_unhidden_items(items: QuerySet[Item]) -> QuerySet[Item]:
    """Return the `items` that visitors see if their collection is public."""
    return items.filter(_UNHIDDEN)


def filter_confidential_items(items: QuerySet[Item]) -> QuerySet[Item]:
    """Return the `items` whose images must not reappear in a new item. A missing row is not confidential."""
    return items.exclude(_UNHIDDEN).exclude(hidden_reason=HiddenReason.MISSING)


def build_source_values(is_withheld: bool) -> ItemValues:
    return {HIDDEN_FIELD: HiddenReason.SOURCE_ROW} if is_withheld else {}


def build_hiding_values(item: Item | None, reason: Item.HiddenReason) -> ItemValues:
    """Return the values that hide `item`, or a new item, for `reason`. A hidden item keeps its reason."""
    return {} if item and item.hidden_reason else {HIDDEN_FIELD: reason}


def resolve_row_values(item: Item, incoming: ItemValues) -> ItemValues:
    """Return `incoming`, the values of the row for `item`, with only the visibility that the row may set."""
    if item.hidden_reason not in ("", *_SOURCE_REASONS):
        return _omit_visibility(incoming)
    if item.imported_values.get(HIDDEN_FIELD) == HiddenReason.MISSING:
        # The row has returned, which shows the item even if the source has no visibility column.
        return {HIDDEN_FIELD: ""} | incoming
    return incoming


def _omit_visibility(values: ItemValues) -> ItemValues:
    return {name: value for name, value in values.items() if name != HIDDEN_FIELD}


# Reverts


def resolve_reverted_reason(snapshot: ItemSnapshot) -> ItemSnapshot:
    """Attribute a reason that the source no longer gives to the curator, so that no import shows the item."""
    reason = snapshot.hidden_reason
    if reason in _SOURCE_REASONS and reason != snapshot.imported_values.get(HIDDEN_FIELD):
        return replace(snapshot, hidden_reason=HiddenReason.CURATOR)
    return snapshot


def find_items_to_keep_hidden(change_id: int, current: Mapping[int, ItemSnapshot]) -> set[int | None]:
    """Return the ids in `current` that may have received a hidden image after the change `change_id`."""
    later_revisions = Revision.objects.filter(change__gt=change_id)
    hidden_sources = later_revisions.filter(
        after__has_key="merged_into", item__is_hidden=True, item__merged_into__in=current
    )
    item_ids = set(hidden_sources.values_list("item__merged_into", flat=True))
    # The source's visibility is unknown for a moved image, and for a merge whose source has been purged.
    transfers = (
        later_revisions.filter(item__in=current, change__kind__in=ChangeSet.TRANSFER_KINDS)
        .exclude(change__revisions__before__has_key="merged_into")
        .exclude(change__revisions__after__has_key="merged_into")
    )
    # The earliest transfer determines whether the item owned the image before.
    is_received = {}
    for revision in transfers.order_by("-change_id"):
        diff = SnapshotDiff.from_revision(revision)
        for pk in diff.before.images | diff.after.images:
            if pk in current[revision.item_id or 0].images:
                is_received[revision.item_id, pk] = pk not in diff.before.images
    return item_ids | {item_id for (item_id, _), received in is_received.items() if received}


def hide_image_recipients(
    change_id: int,
    current: Mapping[int, ItemSnapshot],
    reverted: dict[int, ItemSnapshot],
    recipient_ids: Collection[int],
) -> dict[int, ItemSnapshot]:
    """Return `reverted` with `recipient_ids` hidden, if the images that return to them are hidden now.

    If no item's visibility has changed since `change_id`, the revert restores a state that a curator chose.
    """
    has_hidden_source = any(current[pk].hidden_reason for pk in current.keys() - recipient_ids)
    if not (has_hidden_source and any(_has_visibility_changed(change_id, *pair) for pair in current.items())):
        return reverted
    return reverted | {
        pk: replace(reverted[pk], hidden_reason=reverted[pk].hidden_reason or HiddenReason.MERGE)
        for pk in recipient_ids
    }


def _has_visibility_changed(change_id: int, item_id: int, current: ItemSnapshot) -> bool:
    has_reason = Q(before__has_key="hidden_reason") | Q(after__has_key="hidden_reason")
    later_revisions = Revision.objects.filter(has_reason, item=item_id, change__gt=change_id)
    first = later_revisions.order_by("change_id").first()
    return first is not None and ("hidden_reason" in first.before) != bool(current.hidden_reason)
