"""The style review queues: items with no style, and items whose style their neighbours contradict."""

from datetime import timedelta

from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from motifs import access
from motifs.access import COMMAND_LINE_VIEWER, Viewer
from motifs.browse import facets, item_lists
from motifs.catalogue import editing
from motifs.jobs import scheduling
from motifs.models import ChangeSet, Image, Item, JobName, LabelCheck, Revision
from motifs.review import suggestions
from motifs.search.search_context import SearchContext

# Older decisions can be reverted only from the change log.
_UNDO_PERIOD = timedelta(hours=12)
# A style is doubtful if another has at least the first fraction of the vote, and it has at most the second.
_MIN_TOP_VOTE_FRACTION, _MAX_CURRENT_VOTE_FRACTION = 0.6, 0.1
# A style with fewer other items than this cannot win a vote, so it is never flagged.
_MIN_PEERS = 4
_BATCH_SIZE = 100


def get_unlabelled_items(viewer: Viewer) -> QuerySet[Item]:
    return item_lists.get_items_with_images(viewer).filter(
        facets__contains=[facets.FLAGS["no-style"]], is_draft=False
    )


def get_doubtful_items(viewer: Viewer) -> QuerySet[Item]:
    return (
        item_lists.get_items_with_images(viewer)
        .filter(label_check__result=LabelCheck.Result.DOUBTFUL, label_check__style=F("style"))
        .exclude(confirmed_style=F("style"))
    )


QUEUES = {"unlabelled": get_unlabelled_items, "doubtful": get_doubtful_items}


def confirm_style(viewer: Viewer, item: Item, style: str, base_style: str) -> ChangeSet:
    """Set and confirm `style`, which may equal the current style.

    `base_style` is the one that was displayed.
    """
    edits = {"style": style, "confirmed_style": style}
    base_values = {"style": base_style, "confirmed_style": str(item.confirmed_style or "")}
    return editing.edit_item(
        viewer, item, edits, base_values, "Chose a style in review", ChangeSet.Kind.REVIEW
    )


def get_last_decision(viewer: Viewer) -> Revision | None:
    """Return the viewer's latest unreverted review revision within `_UNDO_PERIOD`."""
    decisions = Revision.objects.filter(
        access.build_visibility_filter(viewer, "item__"),
        change__kind=ChangeSet.Kind.REVIEW,
        change__author=viewer.user,
        change__is_reverted=False,
        change__created_at__gt=timezone.now() - _UNDO_PERIOD,
    )
    return decisions.select_related("item").order_by("-change_id").first()


def get_unchecked_items() -> QuerySet[Item]:
    checks = LabelCheck.objects.filter(item=OuterRef("pk"), style=OuterRef("style"))
    items = item_lists.get_items_with_images(COMMAND_LINE_VIEWER)
    return items.filter(~Exists(checks), style__isnull=False).exclude(confirmed_style=F("style"))


def request_label_checks() -> int:
    """Enqueue the check job, which runs only on demand, and return the number of pending items."""
    if pending_count := get_unchecked_items().count():
        scheduling.enqueue_job(JobName.CHECK_LABELS)
    return pending_count


def reset_label_checks() -> None:
    LabelCheck.objects.all().delete()


def check_batch(_: str) -> None:
    """Compare the style of each unchecked item with those of its nearest neighbours."""
    items = list(get_unchecked_items().select_related("style").order_by("pk")[:_BATCH_SIZE])
    context = SearchContext(COMMAND_LINE_VIEWER)
    checks = [
        LabelCheck(item=item, style_id=item.style.pk, result=_check_label(context, item))
        for item in items
        if item.style
    ]
    LabelCheck.objects.filter(item__in=items).exclude(style=F("item__style")).delete()
    LabelCheck.objects.bulk_create(checks, ignore_conflicts=True)


def _check_label(context: SearchContext, item: Item) -> str:
    image = Image.objects.filter(item=item).first()
    votes = suggestions.compute_field_votes(context, image)["style"] if image else []
    current_fraction = sum(vote.vote_fraction for vote in votes if vote.value == str(item.style))
    is_outvoted = (
        bool(votes)
        and votes[0].vote_fraction >= _MIN_TOP_VOTE_FRACTION
        and current_fraction <= _MAX_CURRENT_VOTE_FRACTION
    )
    peers = access.get_visible_items(context.viewer).filter(style=item.style_id).exclude(pk=item.pk)
    has_peers = peers[:_MIN_PEERS].count() == _MIN_PEERS
    return LabelCheck.Result.DOUBTFUL if is_outvoted and has_peers else LabelCheck.Result.PLAUSIBLE
