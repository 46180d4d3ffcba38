"""Build an index alongside the active one, and switch to it in one transaction. Runs in workers."""

from collections.abc import Callable
from datetime import timedelta

import numpy as np
from django.db import transaction
from django.db.models import Count, Max, Q, QuerySet, Window
from django.db.models.functions import Least, RowNumber
from django.utils import timezone

from motifs import access
from motifs.core import locks
from motifs.indexing import backlog, embeddings, features, indexes, vector_indexes
from motifs.models import Embedding, Image, Index, Stage
from retrieval.methods import METHODS
from retrieval.methods.base import MAX_FIT_SAMPLES
from retrieval.store import NO_LABEL
from retrieval.vectors import Int64Array

State = Index.State

# Searches in progress may still be reading a retired index.
_RETIREMENT_GRACE_PERIOD = timedelta(seconds=30)
_MIN_SAMPLES_PER_STYLE = 10


def sample_training_files(images: QuerySet[Image]) -> tuple[list[int], Int64Array]:
    """Return the file IDs and style labels of a sample of `images` to fit on."""
    # Take `_MIN_SAMPLES_PER_STYLE` of each style first, to include rare styles. Hash order is pseudo-random.
    rank = Window(RowNumber(), partition_by="item__style", order_by="file__sha256")
    rows = (
        backlog.exclude_unextracted(images)
        .order_by(Least(rank, _MIN_SAMPLES_PER_STYLE + 1), "file__sha256")
        .values_list("name", "file", "item__style")
    )
    # Sorting by name makes the fit independent of the import order.
    sample = sorted(rows[:MAX_FIT_SAMPLES], key=lambda row: row[0])
    return [file for _, file, _ in sample], np.array([style or NO_LABEL for _, _, style in sample], np.int64)


def _start_step(index: Index, name: str) -> Callable[[int, int], None]:
    """Record `name` as the current build step of `index`, and return its progress callback."""

    def report_progress(done: int, total: int) -> None:
        Index.objects.filter(pk=index.pk).update(note=name, percent=100 * done // max(total, 1))

    report_progress(0, 1)
    return report_progress


def build_index(index: Index) -> None:
    """Fit and populate `index`. The caller must hold the method's lock."""
    # A previous attempt may have left partial results.
    _clear_index(index)
    method = METHODS[index.method]
    Index.objects.filter(method=method.name, state=State.FAILED).update(state=State.RETIRED)
    index.state, index.descriptor_key = State.BUILDING, method.descriptor_key
    index.is_partial = backlog.has_pending_images(Stage.EXTRACTION)
    totals = backlog.exclude_unextracted(Image.objects.all()).aggregate(
        count=Count("pk"), newest=Max("pk", default=0)
    )
    index.image_count, index.max_image_id = totals["count"], totals["newest"]
    index.save(update_fields=["state", "descriptor_key", "is_partial", "image_count", "max_image_id"])

    files, labels = sample_training_files(access.get_visible_images(access.COMMAND_LINE_VIEWER))
    features.extract_missing_descriptors(method, files, _start_step(index, "Describing"))
    fitted = method.fit(
        features.get_or_extract_descriptors(method, files), labels, _start_step(index, "Training")
    )
    index.fitted_model = fitted.to_bytes()
    index.save(update_fields=["fitted_model", "updated_at"])
    indexes.index_missing_images(index, _start_step(index, "Indexing"))
    vector_indexes.create_vector_indexes(index, fitted)
    embeddings.update_table_statistics()
    _promote_index(index, activate=False)


def _promote_index(index: Index, activate: bool) -> None:
    """Mark `index` as ready, and retire the index that it replaces."""
    indexes.index_missing_images(index)
    with transaction.atomic():
        locks.acquire_transaction_lock(locks.READY_INDEXES)
        replaced = Index.objects.filter(method=index.method, state=State.READY).exclude(pk=index.pk)
        is_active = activate or replaced.filter(is_active=True).exists()
        if is_active:
            # Imports write only to the active index, and the lock blocks them until the commit.
            indexes.index_missing_images(index)
            Index.objects.filter(is_active=True).update(is_active=False)
        replaced.update(state=State.RETIRED, updated_at=timezone.now())
        Index.objects.filter(pk=index.pk).update(
            state=State.READY, is_active=is_active, is_activation_requested=False, note=""
        )


def get_indexes_with_pending_work() -> QuerySet[Index]:
    recently_retired = Q(state=State.RETIRED, updated_at__gt=timezone.now() - _RETIREMENT_GRACE_PERIOD)
    idle = Q(state=State.READY, is_activation_requested=False) | Q(state=State.FAILED) | recently_retired
    return Index.objects.exclude(idle).defer("fitted_model").order_by("pk")


def run_maintenance(method: str) -> None:
    """Run the next requested build or switch for `method`, or delete one of its retired indexes."""
    for index in get_indexes_with_pending_work().filter(method=method)[:1]:
        if index.state == State.RETIRED:
            delete_index(index)
        elif index.state == State.READY:
            indexes.index_missing_images(index, _start_step(index, "Catching up"))
            _promote_index(index, activate=True)
        else:
            build_index(index)


def _clear_index(index: Index) -> None:
    vector_indexes.drop_vector_indexes(index)
    Embedding.objects.filter(index=index).delete()


def delete_index(index: Index) -> None:
    _clear_index(index)
    index.delete()


def mark_build_failed(method: str, reason: str) -> None:
    unfinished = get_indexes_with_pending_work().filter(method=method)
    unfinished.filter(state=State.READY).update(is_activation_requested=False, note=reason)
    unfinished.filter(state__in=[State.QUEUED, State.BUILDING]).update(state=State.FAILED, note=reason)
