"""Revert changes and restore items from the trash. Values modified since are reported as conflicts."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched

from django.db import transaction
from django.db.models import QuerySet

from motifs import access
from motifs.access import Viewer
from motifs.catalogue import editing, persistence, visibility
from motifs.celery import TaskName
from motifs.core.errors import ConflictError
from motifs.core.raw_sql import BATCH_SIZE
from motifs.fields.definitions import get_field_label
from motifs.history import change_log, formatting, item_values, snapshots
from motifs.history.snapshots import ItemSnapshot, SnapshotDiff
from motifs.history.three_way_revert import revert_snapshot
from motifs.jobs import broker
from motifs.models import ChangeSet, Image, Item, Revision, Term, User

Kind = ChangeSet.Kind

_MAX_LISTED_CONFLICTS = 10


@dataclass
class RevertResult:
    # The change that records the revert. Unsaved if nothing was reverted.
    change: ChangeSet
    conflict_count: int = 0
    # Evaluated lazily, because the revert may change an item's title.
    _conflict_formatters: list[Callable[[], str]] = field(default_factory=list)

    def add_conflict(self, format_conflict: Callable[[], str]) -> None:
        self.conflict_count += 1
        if len(self._conflict_formatters) < _MAX_LISTED_CONFLICTS:
            self._conflict_formatters.append(format_conflict)

    def add_item_conflict(self, item_id: int, labels: Iterable[str]) -> None:
        field_labels = ", ".join(dict.fromkeys(labels)).lower()
        self.add_conflict(lambda: f"“{Item.objects.get(pk=item_id)}” ({field_labels})")

    @cached_property
    def conflict_message(self) -> str:
        """The message that lists the conflicts, or "" if there are none."""
        if not self.conflict_count:
            return ""
        descriptions = [format_conflict() for format_conflict in self._conflict_formatters]
        omitted_count = self.conflict_count - len(descriptions)
        suffix = f"; and {omitted_count:,} more" if omitted_count else ""
        return f"Left alone because it has been changed since: {'; '.join(descriptions)}{suffix}."


@transaction.atomic
def revert_change(viewer: Viewer, change: ChangeSet, item_id: int | None = None) -> RevertResult:
    """Revert `change` for `item_id`, or for all of its items if `item_id` is None."""
    access.require_staff(viewer)
    kind = change.kind if change.is_transfer or change.kind == Kind.SET else Kind.EDIT
    result = RevertResult(ChangeSet(kind=kind, author=viewer.user, summary=f"Reverted change {change.pk}"))
    revisions = change.revisions.filter(item=item_id) if item_id else change.revisions.all()
    if change.is_transfer:
        _revert_transfer(change, result)
    elif change.kind == Kind.IMPORT:
        _revert_revisions(revisions.filter(is_creation=False), result, is_values_only=True)
    elif not revisions.exists():
        raise ConflictError("This cannot be reverted: its records have been deleted for good.")
    elif created_ids := list(revisions.filter(is_creation=True).values_list("item", flat=True)):
        result.change = editing.update_items(
            viewer, result.change.summary, created_ids, lambda snapshot: replace(snapshot, is_deleted=True)
        )
    else:
        _revert_revisions(revisions, result)
        if not item_id and (purged_count := change.item_count - revisions.exclude(item=None).count()):
            result.add_conflict(lambda: f"records that were deleted for good ({purged_count:,})")
    if not item_id:
        ChangeSet.objects.filter(pk=change.pk).update(is_reverted=True)
    return result


@transaction.atomic
def revert_import(change: ChangeSet, author: User | None, summary: str) -> RevertResult:
    """Revert an import. The items and images that it added are purged, so this is irreversible."""
    result = RevertResult(ChangeSet(kind=Kind.IMPORT, author=author, summary=summary))
    _revert_revisions(change.revisions.all(), result, keep_files=False)
    Revision.retained_files.through.objects.filter(revision__change=change).delete()
    broker.send_task(TaskName.RUN_CLEANUP)
    return result


@transaction.atomic
def restore_items(viewer: Viewer, item_ids: Collection[int]) -> RevertResult:
    """Restore items from the trash. If a merge deleted an item, that merge is reverted."""
    access.require_staff(viewer)
    result = RevertResult(ChangeSet(author=viewer.user, summary="Restored from the bin"))
    for ids in batched(sorted(item_ids), BATCH_SIZE):
        snapshots.lock_items(ids)
        while merged := Item.objects.filter(pk__in=ids, merged_into__isnull=False).first():
            result.change.kind = Kind.MERGE
            _revert_transfer(
                merged.revisions.filter(after__has_key="merged_into").latest("change_id").change, result
            )
        with change_log.record_changes(result.change, ids) as recorder:
            current = recorder.before
            persistence.save_snapshots(
                current, {item: replace(snapshot, is_deleted=False) for item, snapshot in current.items()}
            )
    if result.change.pk:
        result.change.save()
    return result


def _revert_revisions(
    revisions: QuerySet[Revision], result: RevertResult, is_values_only: bool = False, keep_files: bool = True
) -> None:
    item_ids = revisions.exclude(item=None).order_by("item").values_list("item", flat=True)
    for ids in batched(item_ids, BATCH_SIZE):
        with change_log.record_changes(result.change, ids, keep_files) as recorder:
            current = recorder.before
            batch = list(revisions.filter(item__in=current).order_by("item"))
            _revert_creations(
                _load_diffs(revision for revision in batch if revision.is_creation), current, result
            )
            if diffs := _load_diffs(revision for revision in batch if not revision.is_creation):
                if is_values_only:
                    diffs = {pk: _select_values(diff) for pk, diff in diffs.items()}
                persistence.save_snapshots(current, _revert_diffs(batch[0].change_id, diffs, current, result))
    for revision in revisions.filter(item=None):
        _revert_term_revision(revision, result)


def _load_diffs(revisions: Iterable[Revision]) -> dict[int, SnapshotDiff]:
    return {
        revision.item_id: SnapshotDiff.from_revision(revision) for revision in revisions if revision.item_id
    }


def _select_values(diff: SnapshotDiff) -> SnapshotDiff:
    """Return the changes that a curator may revert in an import: field values, and hiding or showing."""
    is_toggled = bool(diff.before.hidden_reason) != bool(diff.after.hidden_reason)
    before, after = (
        ItemSnapshot(snapshot.values, snapshot.hidden_reason if is_toggled else "")
        for snapshot in (diff.before, diff.after)
    )
    return SnapshotDiff(before, after)


def _revert_term_revision(revision: Revision, result: RevertResult) -> None:
    term = Term.objects.select_for_update(no_key=True).get(pk=revision.term_id or 0)
    updates, conflicts = item_values.merge_values(
        change_log.get_term_values(term), revision.after, revision.before
    )
    change_log.update_term(result.change, term, updates)
    if field_labels := ", ".join(get_field_label(conflict.field) for conflict in conflicts).lower():
        result.add_conflict(lambda: f"the {field_labels} of “{term}”")


def _revert_creations(
    diffs: Mapping[int, SnapshotDiff], current: Mapping[int, ItemSnapshot], result: RevertResult
) -> None:
    """Delete each created item that is unmodified. The others are conflicts, and keep all their values."""
    merge_target_ids = set(Item.objects.filter(merged_into__in=diffs).values_list("merged_into", flat=True))
    unchanged_ids = []
    for pk, diff in diffs.items():
        if pk in merge_target_ids or SnapshotDiff.from_snapshots(diff.after, current[pk]):
            result.add_item_conflict(pk, ["the whole record"])
        else:
            unchanged_ids.append(pk)
    Item.objects.filter(pk__in=unchanged_ids).delete()


def _revert_transfer(change: ChangeSet, result: RevertResult) -> None:
    """Revert a merge, or a move or addition of images, for all of its items."""
    item_ids = change.revisions.values_list("item", flat=True)
    with change_log.record_changes(result.change, item_ids) as recorder:
        diffs, current = _load_diffs(change.revisions.all()), recorder.before
        _check_transfer_revertible(change, diffs, current)
        reverted = _revert_diffs(change.pk, diffs, current, result, is_transfer=True)
        recipient_ids = {pk for pk, diff in diffs.items() if diff.before.images}
        reverted = visibility.hide_image_recipients(change.pk, current, reverted, recipient_ids)
        # An image keeps its current caption.
        captions = {pk: image.caption for item in current.values() for pk, image in item.images.items()}
        for item_id, snapshot in reverted.items():
            reverted[item_id] = snapshot.update_images(
                {pk: replace(image, caption=captions[pk]) for pk, image in snapshot.images.items()}
            )
        persistence.save_snapshots(current, reverted)


def _check_transfer_revertible(
    change: ChangeSet, diffs: Mapping[int, SnapshotDiff], current: Mapping[int, ItemSnapshot]
) -> None:
    error_prefix = f"Change {change.pk} ({change}) cannot be reverted"
    if len(diffs) < change.item_count:
        raise ConflictError(f"{error_prefix}: one of its records has been deleted for good.")
    for pk, diff in diffs.items():
        target_id = diff.before.merged_into_id
        if current[pk].merged_into_id not in (target_id, diff.after.merged_into_id):
            raise ConflictError(
                f"{error_prefix}: “{Item.objects.get(pk=pk)}” has been merged since. Revert that first."
            )
        if target_id and _was_deleted_since(change, target_id):
            raise ConflictError(
                f"{error_prefix}: the record to merge “{Item.objects.get(pk=pk)}” into has been deleted."
            )
    current_image_ids = {pk for snapshot in current.values() for pk in snapshot.images}
    for diff in diffs.values():
        for pk, image in diff.before.images.items():
            if pk not in current_image_ids:
                raise ConflictError(
                    f"{error_prefix}: {image.name} has been moved, removed or replaced since. "
                    f"Undo that first."
                )


def _was_deleted_since(change: ChangeSet, item_id: int) -> bool:
    """Return whether the item was purged, or is in the trash because of a change after `change`."""
    item = Item.objects.filter(pk=item_id).first()
    return item is None or (
        item.is_deleted and item.revisions.filter(change__gt=change.pk, after__has_key="deleted").exists()
    )


def _revert_diffs(
    change_id: int,
    diffs: Mapping[int, SnapshotDiff],
    current: Mapping[int, ItemSnapshot],
    result: RevertResult,
    is_transfer: bool = False,
) -> dict[int, ItemSnapshot]:
    """Return the reverted snapshot of each item in `diffs`, and add the conflicts to `result`."""
    hidden_ids = visibility.find_items_to_keep_hidden(change_id, current)
    image_ids = [pk for diff in diffs.values() for pk in diff.before.images]
    owner_ids = dict(Image.objects.filter(pk__in=image_ids).values_list("pk", "item"))
    reverted = {}
    for item_id, diff in diffs.items():
        moved_image_ids = [pk for pk in diff.before.images if owner_ids.get(pk, item_id) != item_id]
        snapshot, conflicts = revert_snapshot(
            current[item_id], diff, is_transfer, item_id in hidden_ids, moved_image_ids
        )
        reverted[item_id] = visibility.resolve_reverted_reason(snapshot)
        if labels := sorted(filter(None, map(formatting.get_path_label, conflicts))):
            result.add_item_conflict(item_id, labels)
    return reverted
