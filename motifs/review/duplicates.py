"""Find pairs of items whose images show the same object or the same pattern."""

from collections.abc import Iterator

from django.db.models import F, Q, QuerySet

from motifs import access
from motifs.access import COMMAND_LINE_VIEWER, Viewer
from motifs.core.errors import NotFoundError
from motifs.indexing import backlog, features
from motifs.jobs import scheduling
from motifs.models import DuplicatePair, Image, JobName, Stage
from motifs.search.search_context import SearchContext
from retrieval import pipeline
from retrieval.features import Features
from retrieval.query import Match, MatchKind

IDENTICAL_FILE = "identical file"

# Enough to connect a group of duplicates without listing every pair in it.
_PAIRS_PER_IMAGE = 4
_BATCH_SIZE = 20


def request_comparisons() -> int:
    """Enqueue the comparison job, which runs only on demand, and return the number of pending images."""
    if pending_count := backlog.get_pending_rows(Stage.DUPLICATES).count():
        scheduling.enqueue_job(JobName.FIND_DUPLICATES)
    return pending_count


def compare_batch(_: str) -> None:
    context = SearchContext(COMMAND_LINE_VIEWER)
    # The newest first: a curator may be waiting for them.
    for row in backlog.get_pending_rows(Stage.DUPLICATES).reverse().select_related("image")[:_BATCH_SIZE]:
        compare_image(context, row.image)


def _find_matches(context: SearchContext, image: Image) -> Iterator[Match]:
    same_file = (
        access.get_visible_images(context.viewer).filter(file=image.file_id).exclude(item=image.item_id)
    )
    for other_image_id in same_file.order_by("pk").values_list("pk", flat=True)[:1]:
        yield Match(other_image_id, MatchKind.SAME_CLOTH, 1, [], [IDENTICAL_FILE])
    for descriptor in features.fetch_descriptors(context.method.descriptor_key, [image.file_id]).values():
        query_features = Features(
            features.unpack_vector(descriptor), context.store.fetch_keypoints([image.pk]).get(image.pk, b"")
        )
        matches = pipeline.find_verified_matches(context.fitted, query_features, context.store)
        matched_images = Image.objects.filter(pk__in=[match.image for match in matches])
        eligible_ids = set(
            matched_images.exclude(item=image.item_id)
            .exclude(file=image.file_id)
            .values_list("pk", flat=True)
        )
        yield from [match for match in matches if match.image in eligible_ids][:_PAIRS_PER_IMAGE]


def compare_image(context: SearchContext, image: Image) -> None:
    pairs = [
        DuplicatePair(
            older_id=min(image.pk, match.image),
            newer_id=max(image.pk, match.image),
            is_same_instance=match.kind == MatchKind.SAME_CLOTH,
            differences=match.differences,
            score=match.strength,
        )
        for match in _find_matches(context, image)
    ]
    DuplicatePair.objects.bulk_create(pairs, ignore_conflicts=True)
    backlog.mark_done(Stage.DUPLICATES, [image.pk])


def get_open_pairs(viewer: Viewer) -> QuerySet[DuplicatePair]:
    return _get_visible_pairs(viewer).filter(is_dismissed=False)


def get_dismissed_pairs(viewer: Viewer) -> QuerySet[DuplicatePair]:
    return _get_visible_pairs(viewer).filter(is_dismissed=True)


def _get_visible_pairs(viewer: Viewer) -> QuerySet[DuplicatePair]:
    access.require_staff(viewer)
    # Exclude items of one group: a shop lists a product's variants separately on purpose.
    linked = Q(
        older__item__group=F("newer__item__group"), older__item__collection=F("newer__item__collection")
    )
    visible = (access.build_visibility_filter(viewer, f"{side}__item__") for side in ("older", "newer"))
    pairs = DuplicatePair.objects.filter(*visible, ~linked | Q(older__item__group=""))
    related = (
        f"{side}__{path}"
        for side in ("older", "newer")
        for path in ("file", "item__collection", "item__style")
    )
    return pairs.exclude(older__item=F("newer__item")).select_related(*related).order_by("-score", "pk")


def get_pair(viewer: Viewer, pair_id: int) -> DuplicatePair:
    for pair in _get_visible_pairs(viewer).filter(pk=pair_id):
        return pair
    raise NotFoundError("This pair has been dealt with already.")


def find_image_duplicates(context: SearchContext, image: Image) -> list[tuple[DuplicatePair, Image]]:
    """Return (pair, other image) for the other items that show the same object as `image`."""
    if backlog.get_pending_rows(Stage.DUPLICATES).filter(image=image).exists():
        compare_image(context, image)
    pairs = get_open_pairs(context.viewer).filter(Q(older=image) | Q(newer=image), is_same_instance=True)
    return [
        (pair, pair.older if pair.newer_id == image.pk else pair.newer) for pair in pairs[:_PAIRS_PER_IMAGE]
    ]


def dismiss_pair(pair: DuplicatePair, is_dismissed: bool = True) -> None:
    """Set `is_dismissed` on every image pair between the two items of `pair`."""
    items = [pair.older.item_id, pair.newer.item_id]
    DuplicatePair.objects.filter(older__item__in=items, newer__item__in=items).update(
        is_dismissed=is_dismissed
    )
