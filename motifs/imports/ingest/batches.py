"""Background jobs that fetch, store and index an import's files in batches, then refit."""

import errno
import hashlib
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import cast

from django.conf import settings
from django.db import connection
from django.db.models import Exists, OuterRef, QuerySet
from PIL import Image as Pillow

from motifs.celery import TaskName
from motifs.core import files, image_decoding, locks
from motifs.core.errors import UnavailableError
from motifs.core.storage import create_spooled_file, get_free_disk_bytes, storage
from motifs.imports.ingest import claims, staging, writes
from motifs.imports.sources.fetching import FetchError, SourceUnavailableError
from motifs.indexing import features, indexes, inference, keypoints, refits
from motifs.jobs import broker, scheduling
from motifs.models import ImportEntry, ImportJob, JobName, StoredFile
from retrieval.decoding import UnreadableImageError
from retrieval.extraction.devices import probe_gpu
from retrieval.methods import METHODS
from retrieval.methods.base import RetrievalMethod

_DISK_FULL_MESSAGE = "The disk is full: free some space, then resume."
# Each worker claims entries under one of these lock numbers, which limits the number of concurrent workers.
_CLAIM_IDS = range(256)
_logger = logging.getLogger(__name__)


def _get_running_jobs() -> QuerySet[ImportJob]:
    return ImportJob.objects.filter(state=ImportJob.State.RUNNING).defer("report")


def _build_pending_entries_subquery() -> QuerySet[ImportEntry]:
    return ImportEntry.objects.filter(job=OuterRef("pk"), state=ImportEntry.State.PENDING)


def _get_jobs_with_unclaimed_entries() -> QuerySet[ImportJob]:
    return _get_running_jobs().filter(Exists(_build_pending_entries_subquery().filter(claim=None)))


def list_claim_ids() -> Sequence[int]:
    """Release the entries of crashed workers, then return the claim ids if any entry is unclaimed."""
    for claim in ImportEntry.objects.exclude(claim=None).values_list("claim", flat=True).distinct():
        with locks.acquire_lock(
            scheduling.get_job_lock(JobName.IMPORT_FILES, claim), wait=False
        ) as is_abandoned:
            if is_abandoned:
                claims.release_abandoned_entries(cast(int, claim))
    return _CLAIM_IDS if _get_jobs_with_unclaimed_entries().exists() else []


def process_next_batch(claim: int) -> None:
    claims.release_abandoned_entries(claim)
    # Chosen at random, so that a small import does not wait for a large one to end.
    job = _get_jobs_with_unclaimed_entries().order_by("?").first()
    if job is None:
        return
    method = METHODS[indexes.get_active_index().method]
    with locks.acquire_lock(locks.STORED_FILES, shared=True):
        entries = claims.claim_entries(job, claim, inference.get_batch_size(features.CPU_BATCH_SIZE))
        try:
            if entries:
                _ingest_entries(job, method, entries)
        except (SourceUnavailableError, UnavailableError) as error:
            _logger.warning("Import %s is paused: %s", job.pk, error.__cause__ or error)
            _pause_job(job, entries, str(error))
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            _pause_job(
                job, entries, _DISK_FULL_MESSAGE if is_full else f"Files cannot be stored ({error.strerror})."
            )
    if not claims.get_pending_entries(job.pk).exists():
        scheduling.enqueue_job(JobName.FINISH_IMPORT)


def _ingest_entries(job: ImportJob, method: RetrievalMethod, entries: list[ImportEntry]) -> None:
    if get_free_disk_bytes() < 0:
        raise OSError(errno.ENOSPC, _DISK_FULL_MESSAGE)
    stored_files: dict[ImportEntry, StoredFile] = {}
    new_images: dict[StoredFile, Pillow.Image] = {}

    def ingest_entry(entry: ImportEntry) -> None:
        try:
            stored_files[entry], image = _fetch_and_store_file(job, entry)
        except (FetchError, UnreadableImageError) as error:
            claims.mark_entries_failed(claims.filter_still_claimed([entry]), str(error))
        else:
            if image is not None:
                new_images[stored_files[entry]] = image

    _run_in_threads(ingest_entry, entries, _get_thread_count())
    features.extract_and_store(method, new_images)
    keypoints.detect_keypoints_if_urgent(new_images)
    if stored_files:
        writes.add_images_to_items(job, stored_files)


def _get_thread_count() -> int:
    """Return the number of fetch and decode threads.

    One thread is the bottleneck with a GPU or remote storage.
    """
    gpu_thread_count = min(settings.CPU_COUNT, 12) if probe_gpu().is_usable else 1
    return max(gpu_thread_count, 3 if storage.is_shared else 1)


def _run_in_threads(
    action: Callable[[ImportEntry], None], entries: list[ImportEntry], thread_count: int
) -> None:
    remaining = iter(entries)

    def process_entries() -> None:
        for entry in remaining:
            action(entry)

    def process_entries_in_thread() -> None:
        # Each thread has a database connection of its own.
        with closing(connection):
            process_entries()

    with ThreadPoolExecutor(thread_count) as pool:
        futures = [pool.submit(process_entries_in_thread) for _ in range(thread_count - 1)]
        process_entries()
    for future in futures:
        future.result()


def _fetch_and_store_file(job: ImportJob, entry: ImportEntry) -> tuple[StoredFile, Pillow.Image | None]:
    """Return the stored file for `entry`, and its decoded image unless the content was already stored."""
    with create_spooled_file() as content:
        staging.fetch_job_file(job, entry.location, content)
        size = content.tell()
        content.seek(0)
        sha256 = hashlib.file_digest(content, "sha256").hexdigest()
        for existing_file in StoredFile.objects.filter(sha256=sha256, images__isnull=False)[:1]:
            # Reimporting a file restores a lost or corrupt original.
            files.write_original(sha256, content)
            return existing_file, None

        decoded = image_decoding.decode_file(content)
        file_metadata = {
            "size": size,
            "format": decoded.format,
            "width": decoded.width,
            "height": decoded.height,
        }
        # Insert the row first, so that cleanup can find and delete files left by a crash.
        file = StoredFile(sha256=sha256, **file_metadata)
        StoredFile.objects.bulk_create(
            [file], update_conflicts=True, unique_fields=["sha256"], update_fields=["size"]
        )
        files.write_original(sha256, content)
        files.write_rendition(sha256, "thumbnail", decoded.pixels)
        if decoded.width * decoded.height > files.MAX_ON_DEMAND_PIXELS:
            large_image = image_decoding.decode_file(content, files.RENDITION_SIZES["zoom"]).pixels
            for rendition in ("page", "zoom"):
                files.write_rendition(sha256, rendition, large_image)
        return file, decoded.pixels


def _pause_job(job: ImportJob, entries: list[ImportEntry], reason: str) -> None:
    ImportJob.objects.filter(pk=job.pk, state=ImportJob.State.RUNNING).update(
        state=ImportJob.State.PAUSED, note=reason
    )
    claims.release_entries(entries)


def get_jobs_to_finish() -> QuerySet[ImportJob]:
    return _get_running_jobs().filter(~Exists(_build_pending_entries_subquery()))


def finish_job(job_id: int) -> None:
    refits.refit_index_if_due(after_import=True)
    _mark_job_finished(job_id)


def finish_without_refit(job_id: int, reason: str) -> None:
    _mark_job_finished(job_id, f"The images are searchable, but the ranking could not be refitted: {reason}")


def _mark_job_finished(job_id: int, note: str = "") -> None:
    # Failed files may have been queued again during the refit.
    matching_jobs = get_jobs_to_finish().filter(pk=job_id)
    for job in matching_jobs:
        matching_jobs.update(state=job.get_final_state(), note=note)
        scheduling.enqueue_job(JobName.DETECT_KEYPOINTS)
        if job.upload:
            broker.send_task(TaskName.RUN_CLEANUP)


def enqueue_import_jobs() -> None:
    """Enqueue both job types for a started or resumed import.

    An import without files needs only the second.
    """
    scheduling.enqueue_job(JobName.IMPORT_FILES)
    scheduling.enqueue_job(JobName.FINISH_IMPORT)
