"""Write a diff's items and import entries. `pipeline.run_import` calls these steps in order."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import batched

from django.db.models import QuerySet

from motifs.catalogue import collections, visibility
from motifs.catalogue.visibility import HiddenReason
from motifs.core.errors import MotifsError
from motifs.core.raw_sql import BATCH_SIZE
from motifs.fields import vocabulary
from motifs.history import change_log, item_values
from motifs.imports.diff import previews, reports
from motifs.imports.diff.comparison import ImportDiff, ItemDiff
from motifs.imports.diff.existing import is_upload_location
from motifs.imports.diff.hidden_images import build_skipped_entries
from motifs.imports.ingest.writes import ItemWrite, get_change_set, write_items
from motifs.imports.matching.identity import is_unmatched_file
from motifs.imports.options import ImportOptions
from motifs.imports.plan import ImportPlan, PlannedFile
from motifs.models import ChangeSet, Collection, Image, ImportEntry, ImportJob, Item, Term

_ENTRY_BATCH_SIZE = 2000


def create_terms(job: ImportJob, plan: ImportPlan) -> None:
    """Create terms before the main transaction, where they would block every edit that uses them."""
    if ImportOptions.from_json(job.options).update_only:
        return
    rows = [planned_item.fields for planned_item in plan.items if planned_item.row is not None]
    Term.objects.get_or_create_ids(Term.Kind.STYLE, (row["style"] for row in rows if "style" in row))
    Term.objects.get_or_create_ids(
        Term.Kind.MOTIF, (name for row in rows for name in item_values.get_motifs(row))
    )
    for kind in vocabulary.TEXT_KINDS:
        texts = dict.fromkeys(row[kind] for row in rows if kind in row)
        Term.objects.get_or_create_ids(
            kind, (name for text in texts for name in vocabulary.split_terms(text))
        )


def lock_job(job: ImportJob) -> Collection:
    """Lock `job` against a second start, then lock and return its collection, which is created if needed."""
    in_preview = ImportJob.objects.filter(pk=job.pk, state=ImportJob.State.IN_PREVIEW)
    if job.pk and not in_preview.update(state=ImportJob.State.RUNNING):
        raise MotifsError("This import has already been started.")
    collection, _ = Collection.objects.get_or_create(name=job.collection_name)
    collections.lock_collection(collection.pk)
    return collection


def start_job(job: ImportJob, collection: Collection, preview: previews.ImportPreview) -> None:
    """Save `job` as running, with its report and a new change set."""
    job.collection, job.state = collection, ImportJob.State.RUNNING
    job.report, job.item_counts = reports.build_report(preview), preview.counts
    job.detected_schema = previews.build_detected_schema(preview.plan)
    options = ImportOptions.from_json(job.options)
    job.options = replace(options, key_column=options.key_column or preview.plan.key_column).to_json()
    job.made_public = job.publish and not collection.is_public
    job.save()
    job.change = ChangeSet.objects.create(
        author=job.started_by, summary=f"Import {job.pk}", kind=ChangeSet.Kind.IMPORT
    )
    job.save(update_fields=["change"])
    if job.made_public:
        collections.set_collection_public(collection, True)


def write_item_changes(job: ImportJob, import_diff: ImportDiff) -> None:
    write_items(job, _iter_listed_item_writes(job, import_diff))
    write_items(job, _iter_missing_item_writes(job, import_diff))
    write_items(job, _iter_hiding_writes(import_diff.also_hidden))
    _update_moved_locations(job, import_diff)


def create_entries(job: ImportJob, plan: ImportPlan, import_diff: ImportDiff) -> None:
    for entries in (
        (entry for item_diff in import_diff.item_diffs for entry in _build_file_entries(job, item_diff)),
        build_skipped_entries(job, plan),
        build_skipped_entries(job, ImportPlan(skipped=import_diff.skipped)),
    ):
        for batch in batched(entries, _ENTRY_BATCH_SIZE):
            ImportEntry.objects.bulk_create(batch)


def _iter_listed_item_writes(job: ImportJob, import_diff: ImportDiff) -> Iterator[ItemWrite]:
    """Yield writes for the items in the plan.

    A new file-only item is created later, after its file is decoded.
    """
    is_update_only = ImportOptions.from_json(job.options).update_only
    for item_diff in import_diff.item_diffs:
        planned_item, item = item_diff.planned_item, item_diff.item
        row_key = planned_item.key if planned_item.row is not None and not is_update_only else None
        if item is None and row_key is not None:
            item_diff.item = Item(collection=job.collection)
            yield ItemWrite(item_diff.item, item_diff.incoming, item_diff.updates, row_key)
        elif item is not None:
            has_new_base_values = any(
                item.imported_values.get(name, "") != value for name, value in item_diff.incoming.items()
            )
            if (
                item_diff.updates
                or has_new_base_values
                or (row_key is not None and not item.has_metadata_row)
            ):
                yield ItemWrite(item, item_diff.incoming, item_diff.updates, row_key)


def _iter_locked_items(items: QuerySet[Item], ids: Iterable[int]) -> Iterator[Item]:
    for chunk in batched(ids, BATCH_SIZE):
        yield from item_values.prefetch_terms(items.filter(pk__in=chunk)).select_for_update(
            of=["self"], no_key=True
        )


def _iter_missing_item_writes(job: ImportJob, import_diff: ImportDiff) -> Iterator[ItemWrite]:
    remapping = import_diff.remapping
    if not (job.withhold_missing or remapping.moves):
        return
    for item in _iter_locked_items(Item.objects.order_by("pk"), import_diff.missing):
        incoming = remapping.get_missing_item_values(item.imported_values)
        updates, _ = item_values.merge_values(
            item_values.get_item_values(item), item.imported_values, incoming
        )
        if job.withhold_missing:
            hiding_values = visibility.build_hiding_values(item, HiddenReason.MISSING)
            incoming, updates = incoming | hiding_values, updates | hiding_values
        if incoming:
            yield ItemWrite(item, incoming, updates)


def _iter_hiding_writes(reasons: Mapping[int, Item.HiddenReason]) -> Iterator[ItemWrite]:
    for item in _iter_locked_items(Item.objects.order_by("pk"), sorted(reasons)):
        if updates := visibility.build_hiding_values(item, reasons[item.pk]):
            yield ItemWrite(item, {}, updates)


def _update_moved_locations(job: ImportJob, import_diff: ImportDiff) -> None:
    """Store unchanged files' new locations, so that the next import matches them without reading them."""
    moved_images = (
        Image(pk=image.id, item_id=image.item_id, location=file.location, fingerprint=file.fingerprint)
        for item_diff in import_diff.item_diffs
        for file, image in item_diff.unchanged.items()
        if (file.location, file.fingerprint) != (image.location, image.fingerprint)
        and not is_upload_location(file.location)
    )
    for images in batched(moved_images, BATCH_SIZE):
        with change_log.record_changes(get_change_set(job), {image.item_id for image in images}):
            Image.objects.bulk_update(images, ["location", "fingerprint"])


def _build_file_entries(job: ImportJob, item_diff: ItemDiff) -> Iterator[ImportEntry]:
    planned_item = item_diff.planned_item
    pending_item = {
        "key": planned_item.key,
        "values": item_diff.updates,
        "offered": item_diff.incoming,
        "is_loose": is_unmatched_file(planned_item),
    }
    for position, file in enumerate(planned_item.files):
        yield ImportEntry(
            job=job,
            name=file.name,
            row=planned_item.row,
            location=file.location,
            fingerprint=file.fingerprint,
            previous_location=item_diff.replaced[file].location if file in item_diff.replaced else "",
            position=position,
            caption=file.caption,
            item=item_diff.item,
            item_values=None if item_diff.item else pending_item,
            state=ImportEntry.State.DUPLICATE
            if _is_already_imported(file, item_diff)
            else ImportEntry.State.PENDING,
        )


def _is_already_imported(file: PlannedFile, item_diff: ItemDiff) -> bool:
    """Return whether `file` need not be fetched.

    An audit clears the fingerprint of an image whose original is lost, which forces a new fetch.
    """
    image = item_diff.unchanged.get(file)
    return image is not None and bool(image.fingerprint or not file.fingerprint)
