"""Write item values and snapshots to the tables. The caller must hold the items' row locks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import batched

from motifs.browse import search_documents
from motifs.core.raw_sql import BATCH_SIZE
from motifs.history import item_values
from motifs.history.item_values import HIDDEN_FIELD, STYLE_FIELDS
from motifs.history.snapshots import ItemSnapshot, SnapshotDiff
from motifs.indexing import pipeline
from motifs.models import Image, Item, ItemMotif, ItemSet, SetEntry, Term

_WRITABLE_FIELDS = [
    field.name
    for field in Item._meta.concrete_fields
    if field.name not in ("id", "created_at") and not field.generated
]


def save_items(changes: Iterable[tuple[Item, Mapping[str, str]]]) -> None:
    """Create or update each item with its complete values. Annotated motifs are retained."""
    for batch in batched(changes, BATCH_SIZE):
        names = (values.get(name) for _, values in batch for name in STYLE_FIELDS)
        style_ids = Term.objects.get_or_create_ids(Term.Kind.STYLE, filter(None, names))
        for item, values in batch:
            item_values.set_item_values(item, values, style_ids)
        items = [item for item, _ in batch]
        Item.objects.bulk_create(
            items, update_conflicts=True, unique_fields=["id"], update_fields=_WRITABLE_FIELDS
        )
        _save_motifs({item.pk: item_values.get_motifs(values) for item, values in batch})
        search_documents.refresh_search_documents(item.pk for item in items)


def _save_motifs(motifs_by_item: Mapping[int, Sequence[str]]) -> None:
    """Write one `ItemMotif` row per annotation, or one row for a motif with none, in motif order."""
    names = (name for motifs in motifs_by_item.values() for name in motifs)
    term_ids = Term.objects.get_or_create_ids(Term.Kind.MOTIF, names)
    existing_rows = ItemMotif.objects.filter(item__in=motifs_by_item)
    annotation_rows: dict[int, dict[int, list[ItemMotif]]] = defaultdict(dict)
    for annotation in existing_rows.exclude(box__isnull=True, note=""):
        annotation.pk = None
        annotation_rows[annotation.item_id].setdefault(annotation.term_id, []).append(annotation)

    rows = []
    for item_id, motifs in motifs_by_item.items():
        for term_id in dict.fromkeys([*(term_ids[name] for name in motifs), *annotation_rows[item_id]]):
            rows += annotation_rows[item_id].get(term_id) or [ItemMotif(item_id=item_id, term_id=term_id)]
    existing_rows.delete()
    ItemMotif.objects.bulk_create(rows)


def save_snapshots(current: Mapping[int, ItemSnapshot], desired: Mapping[int, ItemSnapshot]) -> None:
    """Update items from their `current` to their `desired` snapshots.

    Items that exchange images must be saved in one call.
    """
    desired = _reassign_annotations(desired)
    diffs = {pk: diff for pk in desired if (diff := SnapshotDiff.from_snapshots(current[pk], desired[pk]))}
    restored_images = _save_images(diffs)
    _save_annotations(
        {pk: desired[pk] for pk, diff in diffs.items() if diff.before.annotations or diff.after.annotations}
    )
    _save_set_entries(diffs)
    items = Item.objects.in_bulk(diffs)
    for pk, item in items.items():
        for name in (
            "is_draft",
            "is_deleted",
            "merged_into_id",
            "key",
            "has_metadata_row",
            "imported_values",
        ):
            setattr(item, name, getattr(desired[pk], name))
    save_items((items[pk], desired[pk].values | {HIDDEN_FIELD: desired[pk].hidden_reason}) for pk in diffs)
    if restored_images:
        pipeline.add_images(restored_images, can_extract=False)


def _reassign_annotations(desired: Mapping[int, ItemSnapshot]) -> dict[int, ItemSnapshot]:
    """Move each annotation to the item that owns its image, and drop duplicate annotations."""
    owner_ids = {image_id: pk for pk, snapshot in desired.items() for image_id in snapshot.images}
    annotations = defaultdict(list)
    for pk, snapshot in desired.items():
        for annotation in snapshot.annotations:
            annotations[owner_ids.get(annotation.image_id or 0, pk)].append(annotation)
    return {
        pk: ItemSnapshot.from_entries(replace(snapshot, annotations=annotations[pk]).to_entries())
        for pk, snapshot in desired.items()
    }


def _save_images(diffs: Mapping[int, SnapshotDiff]) -> list[Image]:
    """Apply the image changes in `diffs`, and return the deleted images that they recreated."""
    images = {
        pk: Image(pk=pk, item_id=item_id, **asdict(image))
        for item_id, diff in diffs.items()
        for pk, image in diff.after.images.items()
    }
    old_ids = {pk for diff in diffs.values() for pk in diff.before.images}
    Image.objects.filter(pk__in=old_ids - images.keys()).delete()
    existing_ids = set(Image.objects.filter(pk__in=images).values_list("pk", flat=True))
    Image.objects.bulk_create(
        images.values(),
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=["item", "name", "position", "location", "caption"],
    )
    return [image for pk, image in images.items() if pk not in existing_ids]


def _save_annotations(desired: Mapping[int, ItemSnapshot]) -> None:
    names = (annotation.motif for snapshot in desired.values() for annotation in snapshot.annotations)
    term_ids = Term.objects.get_or_create_ids(Term.Kind.MOTIF, names)
    ItemMotif.objects.filter(item__in=desired).delete()
    ItemMotif.objects.bulk_create(
        ItemMotif(
            item_id=pk,
            term_id=term_ids[annotation.motif],
            image_id=annotation.image_id,
            box=annotation.box,
            note=annotation.note,
        )
        for pk, snapshot in desired.items()
        for annotation in snapshot.annotations
    )


def _save_set_entries(diffs: Mapping[int, SnapshotDiff]) -> None:
    item_ids_by_set = defaultdict(list)
    for pk, diff in diffs.items():
        for set_id in diff.before.set_ids | diff.after.set_ids:
            item_ids_by_set[set_id].append(pk)
    for item_set in ItemSet.objects.filter(pk__in=item_ids_by_set):
        item_ids = item_ids_by_set[item_set.pk]
        item_set.entries.filter(item__in=item_ids).delete()
        SetEntry.objects.bulk_create(
            SetEntry(set=item_set, item_id=pk) for pk in item_ids if item_set.pk in diffs[pk].after.set_ids
        )
