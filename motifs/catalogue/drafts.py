"""Find draft items, and the imports that created them in batches."""

from django.db.models import Count, Q, QuerySet

from motifs import access
from motifs.access import Viewer
from motifs.models import ImportJob, Item


def get_drafts(viewer: Viewer, batch: ImportJob | None = None) -> QuerySet[Item]:
    draft_items = access.get_visible_items(viewer).filter(is_draft=True)
    if batch:
        draft_items = draft_items.filter(revisions__change=batch.change_id or 0, revisions__is_creation=True)
    return draft_items.order_by("pk")


def get_next_draft(viewer: Viewer, batch: ImportJob, after: Item) -> Item | None:
    """Return the draft in `batch` that follows `after`, wrapping around to any that were skipped."""
    other_drafts = get_drafts(viewer, batch).exclude(pk=after.pk)
    return other_drafts.filter(pk__gt=after.pk).first() or other_drafts.first()


def get_draft_batch(item: Item) -> ImportJob | None:
    creation = item.revisions.filter(is_creation=True).values("change")
    return ImportJob.objects.filter(change__in=creation, draft_values__isnull=False).defer("report").first()


def list_draft_batches() -> QuerySet[ImportJob]:
    is_pending = Q(
        change__revisions__is_creation=True,
        change__revisions__item__is_draft=True,
        change__revisions__item__is_deleted=False,
    )
    pending_count = Count("change__revisions", filter=is_pending)
    draft_jobs = ImportJob.objects.filter(draft_values__isnull=False).exclude(state=ImportJob.State.UNDONE)
    return (
        draft_jobs.annotate(waiting=pending_count)
        .select_related("started_by")
        .defer("report")
        .order_by("-pk")
    )
