"""State transitions of an import job: cancel, resume, retry, undo and discard."""

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from motifs.catalogue import collections, reverts
from motifs.core import locks
from motifs.core.errors import MotifsError
from motifs.imports import uploads
from motifs.imports.ingest import batches, claims
from motifs.imports.ingest.writes import get_change_set
from motifs.models import Collection, ImportEntry, ImportJob, Revision, User

State = ImportJob.State

ACTIONS = ("cancel", "resume", "retry", "undo", "discard")
_STARTED_STATES = [State.RUNNING, State.PAUSED, State.CANCELLED, State.DONE]


def perform_action(action: str, job: ImportJob, user: User | None) -> None:
    if action == "undo":
        undo_import(job, user)
    else:
        {
            "cancel": cancel_import,
            "resume": resume_import,
            "retry": retry_failed_entries,
            "discard": discard_import,
        }[action](job)


def _transition_state(job: ImportJob, source_states: list[State], target_state: State, verb: str) -> None:
    if not ImportJob.objects.filter(pk=job.pk, state__in=source_states).update(state=target_state, note=""):
        job.refresh_from_db()
        raise MotifsError(f"This import is {job.get_state_display().lower()}, so it cannot be {verb}.")
    job.state, job.note = target_state, ""


def discard_import(job: ImportJob) -> None:
    if not ImportJob.objects.filter(pk=job.pk, state=State.IN_PREVIEW).delete()[0]:
        raise MotifsError("This import has been started, so it can only be undone.")
    uploads.delete_upload(job.upload)


def cancel_import(job: ImportJob) -> None:
    """Cancel `job`. Imported images remain, and pending entries can be resumed."""
    _transition_state(job, [State.RUNNING, State.PAUSED], State.CANCELLED, "cancelled")


@transaction.atomic
def resume_import(job: ImportJob) -> None:
    _transition_state(job, [State.RUNNING, State.PAUSED, State.CANCELLED], State.RUNNING, "resumed")
    job.entries.filter(state=ImportEntry.State.POSTPONED).update(state=ImportEntry.State.PENDING)
    batches.enqueue_import_jobs()


@transaction.atomic
def retry_failed_entries(job: ImportJob) -> None:
    """Requeue the failed entries of `job`.

    If it was cancelled, its pending entries are postponed until a resume.
    """
    if ImportJob.objects.select_for_update(no_key=True).filter(pk=job.pk, state=State.CANCELLED).exists():
        claims.get_pending_entries(job.pk).filter(claim=None).update(state=ImportEntry.State.POSTPONED)
    _transition_state(job, _STARTED_STATES, State.RUNNING, "retried")
    failed = job.entries.filter(state=ImportEntry.State.FAILED)
    failed.update(state=ImportEntry.State.PENDING, reason="", attempts=0, finished_at=None)
    batches.enqueue_import_jobs()


@transaction.atomic
def undo_import(job: ImportJob, user: User | None = None) -> None:
    """Revert the changes of `job`, except values that a curator has changed since."""
    locks.acquire_transaction_lock(locks.READY_INDEXES, shared=True)
    collections.lock_collection(job.collection_id)
    started_at = job.change.created_at if job.change else timezone.now()
    later_jobs = ImportJob.objects.filter(change__created_at__gt=started_at).exclude(state=State.UNDONE)
    if dependent_id := _find_last_dependent_id(job, later_jobs):
        raise MotifsError(f"Import {dependent_id} builds on this one: undo that first.")
    _transition_state(job, _STARTED_STATES, State.UNDONE, "undone")
    claims.get_pending_entries(job.pk).update(claim=None)
    job.note = reverts.revert_import(get_change_set(job), user, f"Undid import {job.pk}").conflict_message
    job.save(update_fields=["note"])
    if job.made_public and not later_jobs.filter(collection=job.collection_id, publish=True).exists():
        Collection.objects.filter(pk=job.collection_id or 0).update(is_public=False)


def _find_last_dependent_id(job: ImportJob, later_jobs: QuerySet[ImportJob]) -> int | None:
    """Return the id of the last of `later_jobs` that used an item which `job` changed."""
    changed_items = Revision.objects.filter(change=job.change_id or 0).values("item")
    by_file = ImportEntry.objects.filter(item__in=changed_items).values("job")
    by_value = Revision.objects.filter(item__in=changed_items).values("change")
    dependents = later_jobs.filter(Q(pk__in=by_file) | Q(change__in=by_value))
    return dependents.order_by("change__created_at").values_list("pk", flat=True).last()
