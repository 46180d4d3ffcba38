"""Distribute import entries among workers, and isolate any file that crashes a worker."""

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from motifs.jobs.scheduling import MAX_ATTEMPTS
from motifs.models import ImportEntry, ImportJob


def get_pending_entries(job_id: int) -> QuerySet[ImportEntry]:
    return ImportEntry.objects.filter(job=job_id, state=ImportEntry.State.PENDING)


@transaction.atomic
def claim_entries(job: ImportJob, claim: int, limit: int) -> list[ImportEntry]:
    """Mark up to `limit` unclaimed entries with `claim`, the caller's lock number, and count an attempt."""
    # Another worker may have just paused the import and released its entries.
    unclaimed = get_pending_entries(job.pk).filter(claim=None, job__state=job.state)
    entries = list(unclaimed.select_for_update(skip_locked=True, of=["self"]).order_by("pk")[:limit])
    # After a crash each file is tried alone, so that only the one that caused it fails.
    entries = [entry for entry in entries if entry.attempts][:1] or entries
    for entry in entries:
        entry.claim = claim
    ImportEntry.objects.filter(pk__in=[entry.pk for entry in entries]).update(
        claim=claim, attempts=F("attempts") + 1
    )
    return entries


def filter_still_claimed(entries: list[ImportEntry]) -> QuerySet[ImportEntry]:
    return ImportEntry.objects.filter(pk__in=[entry.pk for entry in entries], claim=entries[0].claim)


def release_entries(entries: list[ImportEntry]) -> None:
    """Release `entries` without counting the attempt, after an interruption that they did not cause."""
    filter_still_claimed(entries).update(claim=None, attempts=F("attempts") - 1)


def mark_entries_failed(entries: QuerySet[ImportEntry], reason: str) -> None:
    entries.update(state=ImportEntry.State.FAILED, reason=reason, claim=None, finished_at=timezone.now())


def release_abandoned_entries(claim: int) -> None:
    """Release the entries that a crashed worker left under `claim`.

    The caller must hold that claim's lock.
    """
    abandoned = ImportEntry.objects.filter(claim=claim)
    mark_entries_failed(
        abandoned.filter(attempts__gte=MAX_ATTEMPTS), f"It stopped a worker {MAX_ATTEMPTS} times."
    )
    abandoned.update(claim=None)
