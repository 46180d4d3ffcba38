"""Merge duplicate items into one, or add the images of uploaded drafts to an item."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from django.db import transaction

from motifs import access
from motifs.access import Viewer
from motifs.catalogue import persistence, visibility
from motifs.core.errors import ConflictError, MotifsError
from motifs.history import change_log, item_values, snapshots
from motifs.history.snapshots import ItemSnapshot
from motifs.models import ChangeSet, Item

MAX_MERGED_ITEMS = 100


def validate_merge_count(count: int) -> None:
    if not 2 <= count <= MAX_MERGED_ITEMS:
        raise MotifsError(f"A merge takes from 2 to {MAX_MERGED_ITEMS} records.")


@transaction.atomic
def merge_items(
    viewer: Viewer,
    target_id: int,
    source_ids: Sequence[int],
    may_expose: bool = False,
    may_hide: bool = False,
    kind: ChangeSet.Kind = ChangeSet.Kind.MERGE,
) -> ChangeSet:
    """Merge `source_ids` into `target_id`.

    The target gains their images, motifs and sets, and their values for its empty fields.
    """
    access.require_staff(viewer)
    validate_merge_count(len(ids := {target_id, *source_ids}))
    change = ChangeSet(kind=kind, author=viewer.user)
    with change_log.record_changes(change, ids) as recorder:
        items_by_id = (
            access.get_visible_items(viewer).select_related("collection").order_by("pk").in_bulk(ids)
        )
        if len(items_by_id) < len(ids):
            raise ConflictError("One of these records has been deleted or merged meanwhile.")
        merge_target, sources = items_by_id.pop(target_id), list(items_by_id.values())
        visibility.check_merge(merge_target, sources, may_expose, may_hide)
        change.summary = _build_summary(kind, merge_target, sources)
        desired = dict(recorder.before)
        for source in sources:
            exposed_fields = visibility.get_exposed_fields(source, merge_target)
            merged = _merge_snapshots(desired[target_id], desired[source.pk], exposed_fields)
            desired[target_id] = visibility.inherit_visibility(merged, source, may_expose)
            desired[source.pk] = replace(
                desired[source.pk], images={}, annotations=[], is_deleted=True, merged_into_id=target_id
            )
        persistence.save_snapshots(recorder.before, desired)
    # Add a revision even if the target is unchanged, so that its history shows the merge.
    change.revisions.get_or_create(item=merge_target, defaults={"before": {}, "after": {}})
    change.item_count = len(ids)
    change.save()
    return change


def add_draft_images(viewer: Viewer, target_id: int, draft_ids: Sequence[int]) -> ChangeSet:
    """Append the images of `draft_ids`, which a curator uploaded for `target_id`, and trash the drafts."""
    return merge_items(viewer, target_id, draft_ids, may_expose=True, kind=ChangeSet.Kind.ADD_IMAGES)


def _build_summary(kind: ChangeSet.Kind, target: Item, sources: Sequence[Item]) -> str:
    if kind == ChangeSet.Kind.ADD_IMAGES:
        return f"Added {'an image' if len(sources) == 1 else f'{len(sources)} images'} to “{target}”"
    source_label = f"“{sources[0]}”" if len(sources) == 1 else f"{len(sources)} records"
    return f"Merged {source_label} into “{target}”"


def _merge_snapshots(
    target: ItemSnapshot, source: ItemSnapshot, excluded_fields: Collection[str]
) -> ItemSnapshot:
    filled_fields = {name for name, value in target.values.items() if value}
    for names in item_values.ATOMIC_FIELD_GROUPS:
        if filled_fields.intersection(names):
            filled_fields.update(names)
    inherited_fields = source.values.keys() - {*filled_fields, *excluded_fields, "group"}
    images = {
        pk: replace(image, position=position)
        for position, (pk, image) in enumerate(source.images.items(), target.next_image_position)
    }
    return replace(
        target,
        values=target.values | {name: source.values[name] for name in inherited_fields},
        images=target.images | images,
        annotations=target.annotations + source.annotations,
        set_ids=target.set_ids | source.set_ids,
    ).update_motifs(target.motifs + source.motifs)


def resolve_merge_targets(item_ids: Iterable[int], lock: bool = True) -> dict[int, int]:
    """Map each item id to the id of its final merge target, or to itself if it was not merged."""
    ids = set(item_ids)
    if lock:
        snapshots.lock_items(ids)
    rows = Item.objects.filter(pk__in=ids).values_list("pk", "merged_into")
    direct_targets = {pk: merge_target for pk, merge_target in rows if merge_target}
    final_targets = resolve_merge_targets(direct_targets.values(), lock) if direct_targets else {}
    return {pk: final_targets[direct_targets[pk]] if pk in direct_targets else pk for pk in ids}
