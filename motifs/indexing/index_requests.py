"""Admin requests to build, activate or delete an index. Background jobs carry them out."""

from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from motifs.core import locks
from motifs.core.errors import MotifsError, NotFoundError
from motifs.indexing import indexes
from motifs.jobs import scheduling
from motifs.models import Evaluation, Index, JobName
from retrieval.methods import METHODS
from retrieval.methods.base import RetrievalMethod

State = Index.State


@dataclass(frozen=True)
class MethodStatus:
    method: RetrievalMethod
    ready: Index | None
    # The index that is queued, is building or failed to build.
    next_index: Index | None
    missing_image_count: int
    evaluation: Evaluation | None

    @property
    def is_busy(self) -> bool:
        return bool(
            (self.next_index and self.next_index.state != State.FAILED)
            or (self.ready and self.ready.is_activation_requested)
            or (self.evaluation and self.evaluation.is_pending)
        )


def get_method(name: str) -> RetrievalMethod:
    if name not in METHODS:
        raise NotFoundError("There is no such method.")
    return METHODS[name]


def list_method_statuses() -> list[MethodStatus]:
    existing = Index.objects.exclude(state=State.RETIRED).defer("fitted_model").order_by("pk")
    ready = {index.method: index for index in existing if index.state == State.READY}
    next_indexes = {index.method: index for index in existing if index.state != State.READY}
    missing_counts = {
        name: indexes.get_missing_images(index).count()
        for name, index in ready.items()
        if not index.is_active
    }
    evaluations = {evaluation.method: evaluation for evaluation in Evaluation.objects.defer("report")}
    return [
        MethodStatus(
            method,
            ready.get(name),
            next_indexes.get(name),
            missing_counts.get(name, 0),
            evaluations.get(name),
        )
        for name, method in METHODS.items()
    ]


def _lock_indexes(method: RetrievalMethod) -> QuerySet[Index]:
    """Return the indexes of `method`, under a lock that serialises requests and switches."""
    locks.acquire_transaction_lock(locks.READY_INDEXES)
    scheduling.enqueue_job(JobName.BUILD_INDEX)
    return Index.objects.filter(method=method.name)


@transaction.atomic
def request_build(method: RetrievalMethod) -> None:
    if not _lock_indexes(method).filter(state__in=[State.QUEUED, State.BUILDING]).exists():
        Index.objects.create(method=method.name)


@transaction.atomic
def request_activation(method: RetrievalMethod) -> None:
    ready = _lock_indexes(method).filter(state=State.READY)
    if not ready.exists():
        raise MotifsError("Build this method's index first.")
    Index.objects.filter(is_activation_requested=True).update(is_activation_requested=False)
    ready.filter(is_active=False).update(is_activation_requested=True)


@transaction.atomic
def request_deletion(method: RetrievalMethod) -> None:
    existing = _lock_indexes(method)
    if existing.filter(Q(is_active=True) | Q(is_activation_requested=True)).exists():
        raise MotifsError("The site searches with this index: switch to another first.")
    existing.exclude(state=State.BUILDING).update(state=State.RETIRED, updated_at=timezone.now())
