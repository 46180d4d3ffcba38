"""Import a saved URL on a schedule.

Each feed's due time is stored in Postgres and found by job polling, so the schedule survives restarts and
only one host runs each import.
"""

from datetime import timedelta
from itertools import batched

from django.db.models import QuerySet
from django.utils import timezone

from motifs.access import COMMAND_LINE_VIEWER, Viewer
from motifs.core.errors import MotifsError
from motifs.core.raw_sql import BATCH_SIZE
from motifs.imports import import_jobs, pipeline
from motifs.imports.diff import previews
from motifs.imports.options import ImportOptions
from motifs.jobs import scheduling
from motifs.models import Collection, Feed, ImportJob, JobName

MAX_MISSING_FRACTION = 0.25
# Lets a very small shop remove one item despite MAX_MISSING_FRACTION.
_ALWAYS_ALLOWED_MISSING_COUNT = 1
# A short outage of the shop must not delay a weekly feed by a week.
_RETRY_HOURS = 1


def save_feed(collection: Collection, url: str, interval_hours: int) -> None:
    """Create or replace the feed of `collection`.

    It can have only one, since a feed withholds the items that it omits.
    """
    initial_state = {"due_at": timezone.now(), "checked_at": None, "result": "", "has_failed": False}
    Feed.objects.update_or_create(
        collection=collection, defaults={"url": url, "interval_hours": interval_hours, **initial_state}
    )
    scheduling.enqueue_job(JobName.IMPORT_FEED)


def schedule_feed_now(feed: Feed) -> None:
    Feed.objects.filter(pk=feed.pk).update(due_at=timezone.now())
    scheduling.enqueue_job(JobName.IMPORT_FEED)


def build_feed_job(viewer: Viewer, feed: Feed) -> ImportJob:
    """Return an unsaved job for `feed`, with the mapping and rules of the collection's previous imports."""
    job = import_jobs.build_import_job(viewer, feed.url, feed.collection.name, ImportOptions())
    job.withhold_missing = job.follow_price = True
    return job


def get_due_feeds() -> QuerySet[Feed]:
    return Feed.objects.filter(due_at__lte=timezone.now()).order_by("due_at")


def _count_missing_items(feed: Feed, preview: previews.ImportPreview) -> int:
    """Return the number of visible items that `feed` no longer lists.

    Raise if it exceeds MAX_MISSING_FRACTION.
    """
    visible_items = feed.collection.items.filter(has_metadata_row=True, is_deleted=False, is_hidden=False)
    missing_count = sum(
        visible_items.filter(pk__in=chunk).count() for chunk in batched(preview.diff.missing, BATCH_SIZE)
    )
    visible_count = visible_items.count()
    if missing_count > max(MAX_MISSING_FRACTION * visible_count, _ALWAYS_ALLOWED_MISSING_COUNT):
        raise MotifsError(
            f"The feed no longer lists {missing_count:,} of the collection's {visible_count:,} records. "
            "If that is right, preview it and start the import yourself."
        )
    return missing_count


def _import_feed(feed: Feed) -> str:
    unfinished = feed.collection.imports.filter(state__in=[ImportJob.State.RUNNING, ImportJob.State.PAUSED])
    if unfinished_job := unfinished.first():
        raise MotifsError(f"Import {unfinished_job.pk} into this collection has not finished.")
    summary = "The collection was up to date."

    def confirm_import(preview: previews.ImportPreview) -> bool:
        nonlocal summary
        if issue := preview.plan.get_blocking_issue():
            raise MotifsError(str(issue))
        if not preview.plan.items:
            raise MotifsError("The feed is empty.")
        if preview.plan.is_incomplete:
            raise MotifsError("Part of the feed could not be read.")
        missing_count = _count_missing_items(feed, preview)
        if not (preview.new_count or preview.changed or preview.file_count or missing_count):
            return False
        if not Feed.objects.filter(pk=feed.pk, url=feed.url).exists():
            raise MotifsError("The feed was changed while it was being read.")
        new_count, changed_count = preview.new_count, len(preview.changed)
        summary = f"{new_count:,} new, {changed_count:,} changed, {missing_count:,} no longer listed."
        return True

    job = build_feed_job(COMMAND_LINE_VIEWER, feed)
    pipeline.run_import(job, confirm_import)
    if job.pk:
        feed.job = job
    return summary


def _record_feed_result(feed: Feed, result: str, has_failed: bool) -> None:
    now = timezone.now()
    # If an admin has saved the feed again meanwhile, it stays due.
    Feed.objects.filter(pk=feed.pk, due_at=feed.due_at).update(
        checked_at=now,
        due_at=now + timedelta(hours=_RETRY_HOURS if has_failed else feed.interval_hours),
        result=f"Nothing was changed. {result}" if has_failed else result,
        has_failed=has_failed,
        job=feed.job,
    )


def run_due_feed(feed_id: int) -> None:
    for feed in get_due_feeds().filter(pk=feed_id):
        try:
            _record_feed_result(feed, _import_feed(feed), has_failed=False)
        except MotifsError as error:
            _record_feed_result(feed, str(error), has_failed=True)


def record_feed_failure(feed_id: int, reason: str) -> None:
    for feed in get_due_feeds().filter(pk=feed_id):
        _record_feed_result(feed, reason, has_failed=True)
