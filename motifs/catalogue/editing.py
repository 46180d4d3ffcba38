"""Create, edit and delete items. Every edit calls `update_items`, so it is recorded and can be reverted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import batched, product
from uuid import uuid4

from django.db import transaction

from motifs import access
from motifs.access import Viewer
from motifs.catalogue import collections, merging, persistence, validation, visibility
from motifs.celery import TaskName
from motifs.core.errors import ConflictError, MotifsError
from motifs.core.raw_sql import BATCH_SIZE
from motifs.fields import vocabulary
from motifs.fields.definitions import get_field_label
from motifs.history import change_log, item_values
from motifs.history.item_values import HIDDEN_FIELD, FieldConflict, ItemValues
from motifs.history.snapshots import ItemSnapshot, MotifAnnotation
from motifs.jobs import broker
from motifs.models import ChangeSet, Collection, Item, ItemRedirect

MAX_SELECTED_ITEMS = 10_000
# Keys are in a database index, whose entries are limited in size.
_MAX_KEY_LENGTH = 200

# In [0, 1]. Replacing a motif with a name at least this similar counts as renaming it.
_MIN_RENAME_SIMILARITY = 0.6


class EditConflictError(ConflictError):
    def __init__(self, conflicts: list[FieldConflict]) -> None:
        fields = ", ".join(get_field_label(conflict.field).lower() for conflict in conflicts)
        super().__init__(f"Someone else has changed this record's {fields} meanwhile, so nothing was saved.")
        self.conflicts = conflicts


@transaction.atomic
def update_items(
    viewer: Viewer,
    summary: str,
    item_ids: Iterable[int],
    transform: Callable[[ItemSnapshot], ItemSnapshot],
    kind: ChangeSet.Kind = ChangeSet.Kind.EDIT,
) -> ChangeSet:
    """Lock each item and replace its snapshot with the result of `transform`.

    The returned change is unsaved if no item was modified.
    """
    access.require_staff(viewer)
    change = ChangeSet(kind=kind, author=viewer.user, summary=summary)
    for ids in batched(sorted(set(item_ids)), BATCH_SIZE):
        with change_log.record_changes(change, ids) as recorder:
            current = recorder.before
            persistence.save_snapshots(
                current, {item: transform(snapshot) for item, snapshot in current.items()}
            )
    return change


@transaction.atomic
def create_item(viewer: Viewer, collection_name: str, values: ItemValues) -> tuple[Item, ChangeSet]:
    """Create a draft with no image. Its identifier becomes its key, so that a later import matches it."""
    access.require_staff(viewer)
    identifier = values.get("identifier", "")
    if not (identifier or values.get("title")):
        raise MotifsError("Give the record a title or an item number.")
    collection, _ = Collection.objects.get_or_create(name=collection_name)
    collections.lock_collection(collection.pk)
    if identifier and (duplicate := collection.items.filter(identifier=identifier).first()):
        location = "in the bin" if duplicate.is_deleted else f"in {collection}"
        raise MotifsError(f"“{duplicate}”, {location}, has the item number {identifier} already.")
    is_key_available = (
        0 < len(identifier) <= _MAX_KEY_LENGTH and not collection.items.filter(key=identifier).exists()
    )
    item = Item(collection=collection, key=identifier if is_key_available else uuid4().hex, is_draft=True)
    change = ChangeSet(author=viewer.user, summary="Made a record")
    with change_log.record_changes(change, []) as recorder:
        persistence.save_items([(item, validation.add_derived_years({}, values))])
        recorder.add_created_items([item])
    return item, change


def edit_item(
    viewer: Viewer,
    item: Item,
    edits: ItemValues,
    base_values: ItemValues | None = None,
    summary: str = "Edited",
    kind: ChangeSet.Kind = ChangeSet.Kind.EDIT,
    finish_draft: bool = False,
) -> ChangeSet:
    """Apply `edits` to `item`, preserving concurrent edits to other fields.

    `base_values` holds the values that the editor loaded. Raise `EditConflictError` if an edited field has
    changed since. Any non-empty value of `HIDDEN_FIELD` in `edits` hides the item.
    """
    value_edits = {name: value for name, value in edits.items() if name != HIDDEN_FIELD}
    is_hidden = bool(edits.get(HIDDEN_FIELD))
    is_visibility_edited = HIDDEN_FIELD in edits and (
        base_values is None or is_hidden != bool(base_values.get(HIDDEN_FIELD))
    )

    def apply_edits(snapshot: ItemSnapshot) -> ItemSnapshot:
        current = snapshot.values
        base = current if base_values is None else base_values
        updates, conflicts = item_values.merge_values(current, base, value_edits)
        explicit_years = {name: current.get(name, "") for name in edits.keys() & item_values.YEAR_FIELDS}
        updates = validation.add_derived_years(current, explicit_years | updates)
        # A new date also sets the year fields, so it conflicts with a concurrent edit of them.
        derived_years = {name: value for name, value in updates.items() if name not in edits}
        if conflicts := conflicts + item_values.merge_values(current, base, derived_years)[1]:
            raise EditConflictError(conflicts)
        if "motifs" in updates:
            motifs = item_values.get_motifs(updates)
            snapshot = _replace_motifs(
                rename_motifs(snapshot, _infer_motif_renames(snapshot, motifs)), motifs
            )
        if is_visibility_edited:
            snapshot = visibility.set_hidden(snapshot, is_hidden)
        return replace(snapshot.update_values(updates), is_draft=snapshot.is_draft and not finish_draft)

    return update_items(viewer, summary, [item.pk], apply_edits, kind)


def rename_motifs(snapshot: ItemSnapshot, new_names: Mapping[str, str]) -> ItemSnapshot:
    """Rename motifs, in the motif list and in the annotations. `new_names` is keyed by the old names."""
    normalized_names = {vocabulary.normalize_term(old): new for old, new in new_names.items()}

    def get_new_name(motif: str) -> str:
        return normalized_names.get(vocabulary.normalize_term(motif), motif)

    annotations = [replace(entry, motif=get_new_name(entry.motif)) for entry in snapshot.annotations]
    return replace(snapshot, annotations=annotations).update_motifs(map(get_new_name, snapshot.motifs))


def _replace_motifs(snapshot: ItemSnapshot, motifs: list[str]) -> ItemSnapshot:
    """Set the motif list, and drop the annotations of removed motifs."""
    removed = vocabulary.exclude_terms((annotation.motif for annotation in snapshot.annotations), motifs)
    annotations = [annotation for annotation in snapshot.annotations if annotation.motif not in removed]
    return replace(snapshot, annotations=annotations).update_motifs(motifs)


def _infer_motif_renames(snapshot: ItemSnapshot, new: list[str]) -> dict[str, str]:
    """Map each removed motif to a similar name in `new`, or to its only replacement at the same index."""
    old = snapshot.motifs
    removed, added = vocabulary.exclude_terms(old, new), vocabulary.exclude_terms(new, old)
    if len(removed) == len(added) == 1 and old.index(removed[0]) == new.index(added[0]):
        return {removed[0]: added[0]}
    annotated_motifs = {annotation.motif for annotation in snapshot.annotations}
    similarities = {
        (old_name, new_name): SequenceMatcher(None, old_name.lower(), new_name.lower()).ratio()
        for old_name, new_name in product([motif for motif in removed if motif in annotated_motifs], added)
    }
    # Sort by ascending similarity, so that the most similar pair wins in the dictionary.
    pairs = sorted(similarities, key=similarities.__getitem__)
    return dict(pair for pair in pairs if similarities[pair] >= _MIN_RENAME_SIMILARITY)


def bulk_edit_items(
    viewer: Viewer,
    item_ids: Iterable[int],
    edits: ItemValues,
    added_motifs: str = "",
    removed_motifs: str = "",
    is_hidden: bool | None = None,
) -> ChangeSet:
    """Apply `edits` to each item. `is_hidden=False` also finishes drafts, and None keeps the visibility."""

    def apply_edits(snapshot: ItemSnapshot) -> ItemSnapshot:
        retained_motifs = vocabulary.exclude_terms(snapshot.motifs, item_values.split_motifs(removed_motifs))
        snapshot = _replace_motifs(snapshot, [*retained_motifs, *item_values.split_motifs(added_motifs)])
        if is_hidden is not None:
            snapshot = replace(
                visibility.set_hidden(snapshot, is_hidden), is_draft=snapshot.is_draft and is_hidden
            )
        return snapshot.update_values(validation.add_derived_years(snapshot.values, edits))

    return update_items(viewer, "Edited together", item_ids, apply_edits)


def add_annotation(viewer: Viewer, item: Item, annotation: MotifAnnotation) -> ChangeSet:
    def append_annotation(snapshot: ItemSnapshot) -> ItemSnapshot:
        if annotation.image_id and annotation.image_id not in snapshot.images:
            raise ConflictError("This image has been moved or replaced meanwhile, so nothing was marked.")
        annotations = [*snapshot.annotations, annotation]
        if len(annotations) > validation.MAX_MOTIFS:
            raise MotifsError(f"An item can have {validation.MAX_MOTIFS} marked motifs.")
        return replace(snapshot, annotations=annotations).update_motifs([*snapshot.motifs, annotation.motif])

    return update_items(viewer, "Marked a motif", [item.pk], append_annotation)


def remove_annotation(viewer: Viewer, item: Item, annotation: MotifAnnotation) -> ChangeSet:
    def drop_annotation(snapshot: ItemSnapshot) -> ItemSnapshot:
        return replace(snapshot, annotations=[other for other in snapshot.annotations if other != annotation])

    return update_items(viewer, "Unmarked a motif", [item.pk], drop_annotation)


def delete_items(viewer: Viewer, item_ids: Iterable[int]) -> ChangeSet:
    return update_items(
        viewer, "Moved to the bin", item_ids, lambda snapshot: replace(snapshot, is_deleted=True)
    )


def purge_trash(viewer: Viewer) -> None:
    access.require_admin(viewer)
    merged_identifiers = dict(
        access.get_deleted_items(viewer).exclude(merged_into=None).values_list("pk", "identifier")
    )
    for pk, target_id in merging.resolve_merge_targets(merged_identifiers, lock=False).items():
        ItemRedirect.objects.filter(merged_into=pk).update(merged_into=target_id)
        ItemRedirect.objects.update_or_create(
            pk=pk, defaults={"identifier": merged_identifiers[pk], "merged_into_id": target_id}
        )
    for ids in batched(access.get_deleted_items(viewer).values_list("pk", flat=True), BATCH_SIZE):
        access.get_deleted_items(viewer).filter(pk__in=ids).delete()
    broker.send_task(TaskName.RUN_CLEANUP)
