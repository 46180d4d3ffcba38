"""Write items and images for an import, recording every write in the import's change set."""

from collections.abc import Iterable
from itertools import batched
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from motifs.browse import search_documents
from motifs.catalogue import collections, image_editing, merging, persistence, visibility
from motifs.core import locks
from motifs.core.raw_sql import BATCH_SIZE
from motifs.history import change_log, item_values
from motifs.history.item_values import ItemValues
from motifs.imports.ingest import claims
from motifs.imports.matching import identity
from motifs.indexing import pipeline as indexing_pipeline
from motifs.models import ChangeSet, Image, ImportEntry, ImportJob, Item, ItemMotif, StoredFile

State = ImportEntry.State


class ItemWrite(NamedTuple):
    # Unsaved for a new item.
    item: Item
    # `incoming` has the source's values, which become the next import's merge base. `updates` has the values
    # to write.
    incoming: ItemValues
    updates: ItemValues
    # The key of the row that describes the item.
    row_key: str | None = None


def get_change_set(job: ImportJob) -> ChangeSet:
    assert job.change, "The import has not been started."
    return job.change


def write_items(job: ImportJob, writes: Iterable[ItemWrite]) -> None:
    for chunk in batched(writes, BATCH_SIZE):
        new_items = [write.item for write in chunk if not write.item.pk]
        with change_log.record_changes(
            get_change_set(job), [write.item.pk for write in chunk if write.item.pk]
        ) as recording:
            for item, incoming, _, row_key in chunk:
                item.imported_values = {
                    name: value for name, value in (item.imported_values | incoming).items() if value
                }
                if row_key is not None:
                    item.key, item.has_metadata_row = row_key, True
            persistence.save_items(
                [
                    (
                        write.item,
                        (item_values.get_item_values(write.item) if write.item.pk else {}) | write.updates,
                    )
                    for write in chunk
                ]
            )
            recording.add_created_items(new_items)


@transaction.atomic
def add_images_to_items(job: ImportJob, stored_files: dict[ImportEntry, StoredFile]) -> None:
    locks.acquire_transaction_lock(locks.READY_INDEXES, shared=True)
    collections.lock_collection(job.collection_id)
    # An undo may have cancelled the claims.
    entries = list(claims.filter_still_claimed(list(stored_files)).select_for_update().order_by("pk"))
    _create_file_only_items(job, entries, stored_files)
    merge_target_ids = merging.resolve_merge_targets({entry.item_id for entry in entries if entry.item_id})
    items = Item.objects.select_related("collection").in_bulk({*merge_target_ids, *merge_target_ids.values()})
    removed_files = _get_removed_files(job, merge_target_ids.values())
    new_images = []
    with change_log.record_changes(get_change_set(job), set(merge_target_ids.values())):
        for entry in entries:
            entry.claim, entry.finished_at = None, timezone.now()
            source_item = items.get(entry.item_id)
            if source_item is None:
                entry.state, entry.reason = State.SKIPPED, "Its record was deleted meanwhile."
                continue
            target_item = items[merge_target_ids[source_item.pk]]
            if visibility.would_expose(source_item, target_item):
                entry.state, entry.reason = (
                    State.SKIPPED,
                    "Its record is private, and was merged into a public one.",
                )
                continue
            if (target_item.pk, stored_files[entry].pk) in removed_files:
                entry.state, entry.reason = State.SKIPPED, "A curator took this image out of its record."
                continue
            entry.item, entry.image = target_item, _add_image(job, entry, target_item, stored_files[entry])
            entry.state = State.SEARCHABLE if entry.image else State.DUPLICATE
            new_images += [entry.image] if entry.image else []
    update_fields = ["state", "reason", "claim", "finished_at", "item", "image"]
    ImportEntry.objects.bulk_create(
        entries, update_conflicts=True, unique_fields=["id"], update_fields=update_fields
    )
    search_documents.refresh_search_documents(image.item_id for image in new_images)
    indexing_pipeline.add_images(new_images, can_extract=True)


def _get_removed_files(job: ImportJob, item_ids: Iterable[int]) -> set[tuple[int, int]]:
    """Return the (item id, file id) pairs that curators removed.

    An import does not restore them, but a curator's draft upload may.
    """
    return set() if job.draft_values is not None else image_editing.get_removed_files(item_ids)


def _create_file_only_items(
    job: ImportJob, entries: list[ImportEntry], stored_files: dict[ImportEntry, StoredFile]
) -> None:
    """Create the items that have no row. This is deferred so that an invalid file leaves no empty item."""
    pending = [(entry, entry.item_values) for entry in entries if entry.item_id is None and entry.item_values]
    keys = [values["key"] for _, values in pending]
    keys += [
        identity.build_content_key(values["key"], stored_files[entry].sha256) for entry, values in pending
    ]
    by_key = {item.key: item for item in Item.objects.filter(collection=job.collection_id, key__in=keys)}
    removed_files = _get_removed_files(job, [item.pk for item in by_key.values()])
    # Another import may have added the same file since this one started.
    existing_images = Image.objects.filter(
        item__collection=job.collection_id, file__in=list(stored_files.values())
    )
    items_by_file = {
        (image.name, image.file_id): image.item for image in existing_images.select_related("item")
    }

    item_writes, items = [], {}
    for entry, values in pending:
        file = stored_files[entry]
        same_key_item = by_key.get(values["key"])
        key = identity.resolve_file_key(
            values["key"],
            file.sha256,
            is_unmatched=values["is_loose"],
            is_key_taken=same_key_item is not None,
            was_removed=same_key_item is not None and (same_key_item.pk, file.pk) in removed_files,
        )
        item = items_by_file.get((entry.name, file.pk)) or by_key.get(key)
        if item is None:
            item = by_key[key] = Item(
                collection=job.collection, key=key, is_draft=job.draft_values is not None
            )
            item_writes.append(ItemWrite(item, values["offered"], values["values"]))
        items[entry] = item
    write_items(job, item_writes)
    for entry, item in items.items():
        entry.item = item


def _add_image(job: ImportJob, entry: ImportEntry, item: Item, file: StoredFile) -> Image | None:
    """Add `file` to `item`, replacing its previous version. Return None if `item` already has this image."""
    item_images = list(Image.objects.filter(item=item))
    locations = {entry.location, entry.previous_location} - {""}
    previous_versions = [
        image for image in item_images if image.name == entry.name or image.location in locations
    ]
    for image in previous_versions:
        if image.file_id == file.pk:
            Image.objects.filter(pk=image.pk).update(location=entry.location, fingerprint=entry.fingerprint)
            return None

    # An image that this import added is another view, whatever its name.
    imported_ids = set(job.entries.filter(image__in=item_images).values_list("image", flat=True))
    preexisting_images = [image for image in item_images if image.pk not in imported_ids]
    replaced_image = next(
        (
            candidate
            for candidate in previous_versions
            if candidate in preexisting_images and (entry.row or candidate.location in locations)
        ),
        None,
    )
    position = (
        replaced_image.position
        if replaced_image
        else entry.position + max((candidate.position + 1 for candidate in preexisting_images), default=0)
    )
    # The replacement gets a new id, so that browsers do not serve the old image from their cache.
    image = Image.objects.create(
        item=item,
        file=file,
        position=position,
        name=entry.name,
        caption=entry.caption or (replaced_image.caption if replaced_image else ""),
        location=entry.location,
        fingerprint=entry.fingerprint,
    )
    if replaced_image:
        ItemMotif.objects.filter(image=replaced_image).update(image=image)
        replaced_image.delete()
    return image
