"""Read and write `PendingStage`, the only record of which images await which stage."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import batched

from django.core.cache import cache
from django.db.models import Exists, OuterRef, QuerySet
from redis import RedisError

from motifs.core.raw_sql import BATCH_SIZE
from motifs.models import Image, Index, PendingStage, Stage

_COVERAGE_CACHE_KEY, _COVERAGE_TTL_SECONDS = "coverage-percent", 2


def get_pending_rows(stage: Stage) -> QuerySet[PendingStage]:
    return PendingStage.objects.filter(stage=stage, is_unreadable=False).order_by("image_id")


def has_pending_images(stage: Stage) -> bool:
    # `exists` drops the ordering, and with stale statistics it scans the rows of all the other stages.
    return get_pending_rows(stage).first() is not None


def mark_pending(stage: Stage, image_ids: Iterable[int]) -> None:
    for batch in batched(image_ids, BATCH_SIZE):
        rows = [PendingStage(image_id=image_id, stage=stage) for image_id in batch]
        PendingStage.objects.bulk_create(rows, ignore_conflicts=True)


def mark_done(stage: Stage, image_ids: Iterable[int]) -> None:
    PendingStage.objects.filter(stage=stage, image__in=image_ids).delete()


def exclude_unextracted(images: QuerySet[Image]) -> QuerySet[Image]:
    """Exclude the `images` that await `Stage.EXTRACTION`, including the unreadable ones."""
    return images.filter(~Exists(PendingStage.objects.filter(stage=Stage.EXTRACTION, image=OuterRef("pk"))))


def get_coverage_percent() -> int | None:
    """Return the percentage of images that are indexed after an upgrade, or None if the index is complete."""
    is_partial = Index.objects.filter(is_active=True, is_partial=True).exists()
    if not (is_partial and has_pending_images(Stage.EXTRACTION)):
        return None
    # Counting is slow in a large catalogue, and every results page calls this.
    with suppress(RedisError):
        return cache.get_or_set(_COVERAGE_CACHE_KEY, _compute_coverage_percent, _COVERAGE_TTL_SECONDS)
    return _compute_coverage_percent()


def _compute_coverage_percent() -> int:
    image_count = max(1, Image.objects.count())
    return 100 * (image_count - get_pending_rows(Stage.EXTRACTION).count()) // image_count
