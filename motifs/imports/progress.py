"""Progress counts and failure lists for import jobs."""

from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain
from typing import TextIO

from django.db.models import Count, Min, OuterRef, QuerySet, Subquery
from django.utils import timezone

from motifs.catalogue.export_format import write_csv_rows
from motifs.models import ImportEntry, ImportJob, Revision

State = ImportEntry.State

# POSTPONED entries are reported as WAITING.
DISPLAYED_STATES = [state for state in State.values if state != State.POSTPONED]
_RATE_WINDOW = timedelta(seconds=60)


@dataclass(frozen=True)
class ImportProgress:
    """Entry counts by state. They come from one query, so they sum to the total."""

    counts: dict[str, int]
    files_per_second: float
    # True while the job runs, and after a cancellation until workers finish their claimed entries.
    is_active: bool

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def finished(self) -> int:
        return self.total - self.counts["waiting"]

    @property
    def time_left(self) -> timedelta | None:
        return (
            timedelta(seconds=round(self.counts["waiting"] / self.files_per_second))
            if self.files_per_second
            else None
        )


def get_import_progress(job: ImportJob) -> ImportProgress:
    is_running = job.state == ImportJob.State.RUNNING
    # Evaluated before counting, so that the counts of an inactive import are final.
    is_active = is_running or job.entries.exclude(claim=None).exists()
    counts = Counter(dict(job.entries.values_list("state").annotate(Count("pk"))))
    counts[State.PENDING] += counts[State.POSTPONED]
    now = timezone.now()
    recent = job.entries.filter(finished_at__gt=now - _RATE_WINDOW).aggregate(
        count=Count("pk"), since=Min("finished_at")
    )
    # The time of the first batch is not known, so the rate would be too high in the first seconds.
    elapsed_seconds = (now - recent["since"]).total_seconds() if recent["since"] else 0
    files_per_second = recent["count"] / elapsed_seconds if elapsed_seconds > 3 and is_running else 0
    return ImportProgress({state: counts[state] for state in DISPLAYED_STATES}, files_per_second, is_active)


def get_item_counts(job: ImportJob) -> dict[str, int]:
    """Return the preview's counts, with "new" set to the number of items created so far."""
    created = Revision.objects.filter(change=job.change_id or 0, is_creation=True)
    return job.item_counts | {"new": created.count()}


def list_import_jobs() -> QuerySet[ImportJob]:
    """Return all import jobs, newest first, annotated with `failure_count`."""
    failed = ImportEntry.objects.filter(job=OuterRef("pk"), state=State.FAILED).values("job")
    failure_count = Subquery(failed.annotate(count=Count("pk")).values("count"))
    return ImportJob.objects.defer("report").annotate(failure_count=failure_count).order_by("-pk")


def get_entries_by_state(job: ImportJob, state: str) -> QuerySet[ImportEntry]:
    states = [state, State.POSTPONED] if state == State.PENDING else [state]
    return job.entries.filter(state__in=states).order_by("pk")


def write_entries_csv(entries: QuerySet[ImportEntry], stream: TextIO) -> None:
    write_csv_rows(
        stream, chain([("file", "row", "reason")], entries.values_list("name", "row", "reason").iterator())
    )
