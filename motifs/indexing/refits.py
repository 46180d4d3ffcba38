"""Decide when to refit the default method. The published methods are built only on request."""

from django.db.models import Count, Q, QuerySet

from motifs.celery import TaskName
from motifs.core import locks
from motifs.indexing import backlog, builds, indexes
from motifs.jobs import broker
from motifs.models import Image, ImportEntry, ImportJob, Index, Stage
from retrieval.methods import DEFAULT_METHOD, METHODS
from retrieval.methods.base import MAX_FIT_SAMPLES

# A smaller import finishes too soon to benefit from a refit while it runs.
_MIN_IMAGES_FOR_REFIT_DURING_IMPORT = 1000


def get_importing_entries() -> QuerySet[ImportEntry]:
    return ImportEntry.objects.filter(state=ImportEntry.State.PENDING, job__state=ImportJob.State.RUNNING)


def is_refit_expected() -> bool:
    """Return whether a refit is running, or may follow the import or upgrade in progress."""
    if ImportJob.objects.filter(state=ImportJob.State.RUNNING).exists():
        return True
    unfinished = Q(state__in=[Index.State.QUEUED, Index.State.BUILDING]) | Q(is_active=True, is_partial=True)
    return Index.objects.filter(unfinished, method=DEFAULT_METHOD.name).exists()


def is_indexing_idle() -> bool:
    """Return whether no image is pending and no refit is expected. Backfills wait for this."""
    return not (backlog.has_pending_images(Stage.EXTRACTION) or is_refit_expected())


def _is_index_stale(index: Index, after_import: bool) -> bool:
    if index.is_partial and not backlog.has_pending_images(Stage.EXTRACTION):
        return True
    # New images are counted separately; otherwise replacing the catalogue with one of equal size would go
    # undetected.
    total, newer_count = (
        backlog.exclude_unextracted(Image.objects.all())
        .aggregate(total=Count("pk"), newer=Count("pk", filter=Q(pk__gt=index.max_image_id)))
        .values()
    )
    if total < _MIN_IMAGES_FOR_REFIT_DURING_IMPORT and not after_import and get_importing_entries().exists():
        return False
    # Images that were pending at build time are also new to the index, regardless of their IDs.
    new_count = max(newer_count, total - index.image_count)
    # Below `MAX_FIT_SAMPLES` images, a refit is fast and still improves the model.
    growth_threshold = 0.1 if after_import and index.image_count < MAX_FIT_SAMPLES else 1
    return (
        new_count >= max(1, index.image_count * growth_threshold) or total - new_count < index.image_count / 2
    )


def is_refit_due() -> bool:
    index = indexes.get_active_index()
    return METHODS[index.method].refits_automatically and _is_index_stale(index, after_import=False)


def refit_index_if_due(after_import: bool = False) -> bool:
    """Return False, and do nothing, if another worker holds the method's lock."""
    with locks.acquire_lock(locks.get_method_lock(DEFAULT_METHOD.name), wait=False) as is_acquired:
        index = indexes.get_active_index()
        if (
            is_acquired
            and METHODS[index.method].refits_automatically
            and _is_index_stale(index, after_import)
        ):
            _run_refit()
            if index.is_partial:
                broker.send_task(TaskName.RUN_CLEANUP)
        return is_acquired


def _run_refit() -> None:
    unfinished = Index.objects.filter(state=Index.State.BUILDING, method=DEFAULT_METHOD.name).first()
    try:
        builds.build_index(unfinished or Index.objects.create(method=DEFAULT_METHOD.name))
    except Exception as error:
        # The caller retries, so mark the build as failed to keep `BUILD_INDEX` from retrying it too.
        builds.mark_build_failed(DEFAULT_METHOD.name, str(error))
        raise
