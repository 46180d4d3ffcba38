from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.db import connection
from django.utils import timezone

from motifs import tasks
from motifs.core.errors import SetupError
from motifs.imports.ingest import claims
from motifs.imports.tasks import FINISH_IMPORT_JOB, IMPORT_FILES_JOB
from motifs.indexing import refits
from motifs.indexing.tasks import REFIT_JOB
from motifs.jobs import scheduling
from motifs.models import ImportJob, Index, JobName
from motifs.runtime import readiness
from retrieval.methods.default import FusedMethod
from tests.support.actions import start_import
from tests.support.helpers import queued_tasks, write_files

pytestmark = pytest.mark.no_workers


def build_job_type(job_keys, handler, **options):
    return scheduling.JobType("Testing", lambda: list(job_keys), handler, **options)


@contextmanager
def hold_lock_on_other_connection(lock):
    other = connection.copy()
    with other.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s, %s)", lock)
    yield
    other.close()


def test_job_locked_by_another_worker_is_skipped():
    job_keys = [1, 2]
    job_type = build_job_type(job_keys, job_keys.remove)

    with hold_lock_on_other_connection(job_type.get_lock(1)):
        assert job_type.run_next_job()
        assert not job_type.run_next_job()

    assert job_keys == [1]
    assert not scheduling.get_attempts(job_type.name).exists()


def test_retry_delay_increases_and_success_clears_attempts():
    handler = Mock(side_effect=[OSError("No route.")] * 9 + [None])
    job_type, delays = build_job_type([1], handler), []

    for _ in range(9):
        assert job_type.run_next_job()
        delays.append(
            round(
                (scheduling.get_attempts(job_type.name).get().retry_at - timezone.now())
                / timedelta(minutes=1)
            )
        )
        scheduling.reset_retry_delays()
    assert delays == [0, 0, 0, 1, 5, 15, 60, 60, 60]
    assert [failure.error for failure in scheduling.get_latest_failures()] == ["No route."]

    assert job_type.run_next_job()
    assert not scheduling.get_attempts(job_type.name).exists()


def test_job_in_backoff_does_not_block_next_job():
    handler = Mock()
    job_type = build_job_type([1, 2], handler)
    scheduling.get_attempts(job_type.name).create(
        job_type=job_type.name, job_key=1, count=5, retry_at=timezone.now() + timedelta(hours=1)
    )

    job_type.run_next_job()

    handler.assert_called_once_with(2)


@pytest.mark.parametrize(
    ("error", "reason"), [(ValueError("Bad."), "Bad."), (SystemExit(), "Its worker stopped.")]
)
def test_on_failure_is_called_after_max_attempts(error, reason):
    handler, on_failure = Mock(side_effect=error), Mock()
    job_type = build_job_type([7], handler, on_failure=on_failure)

    for _ in range(scheduling.MAX_ATTEMPTS + 1):
        scheduling.reset_retry_delays()
        try:
            job_type.run_next_job()
        except SystemExit:
            continue

    assert handler.call_count == scheduling.MAX_ATTEMPTS
    on_failure.assert_called_once_with(7, reason)


def test_repeated_enqueue_sends_one_message():
    for _ in range(3):
        scheduling.enqueue_job(JobName.BUILD_INDEX)

    assert len(queued_tasks) == 1


def test_file_that_repeatedly_crashes_workers_fails_only_its_entry(tmp_path):

    job = start_import(write_files(tmp_path, {"1.jpg": "one", "2.jpg": "two"}))

    def claim_and_abandon_entries():
        IMPORT_FILES_JOB.get_due_keys()
        return [entry.name for entry in claims.claim_entries(job, 3, 10)]

    claimed_names = [claim_and_abandon_entries() for _ in range(scheduling.MAX_ATTEMPTS + 1)]

    assert claimed_names == [["1.jpg", "2.jpg"]] + [["1.jpg"]] * (scheduling.MAX_ATTEMPTS - 1) + [["2.jpg"]]
    assert "stopped a worker" in job.entries.get(name="1.jpg").reason


def test_failing_refit_backs_off_and_import_finishes(monkeypatch):
    job = ImportJob.objects.create(state=ImportJob.State.RUNNING)
    monkeypatch.setattr(refits, "_is_index_stale", lambda *arguments, **options: True)
    monkeypatch.setattr(FusedMethod, "fit", Mock(side_effect=MemoryError("Too large.")))

    for _ in range(scheduling.MAX_ATTEMPTS + 1):
        scheduling.reset_retry_delays()
        FINISH_IMPORT_JOB.run_next_job()
        REFIT_JOB.run_next_job()

    job.refresh_from_db()
    assert job.state == ImportJob.State.DONE
    assert "could not be refitted: Too large." in job.note
    assert REFIT_JOB.get_due_keys() == []
    assert Index.objects.filter(state=Index.State.FAILED).count() == 1


def test_database_from_later_release_is_rejected():
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO django_migrations (app, name, applied) VALUES ('motifs', '9999_x', now())"
        )

    with pytest.raises(SetupError, match="later release"):
        readiness.apply_migrations()


@pytest.mark.parametrize("name", [JobName.IMPORT_FILES, JobName.CHECK_LABELS])
def test_message_runs_the_job_that_it_names(name, monkeypatch):
    for job_type in scheduling.JOB_TYPES.values():
        monkeypatch.setattr(job_type, "run_next_job", Mock())

    scheduling.enqueue_job(name)
    queued_tasks.pop()()

    assert [job.name for job in scheduling.JOB_TYPES.values() if job.run_next_job.called] == [name]


def test_polling_skips_on_demand_jobs(monkeypatch):
    monkeypatch.setattr(scheduling, "enqueue_job", enqueue_job := Mock())
    for job_type in scheduling.JOB_TYPES.values():
        monkeypatch.setattr(job_type, "get_pending_keys", lambda: [1])

    tasks.poll_pending_jobs()

    enqueued_names = {call.args[0] for call in enqueue_job.call_args_list}
    assert set(JobName) - enqueued_names == {JobName.FIND_DUPLICATES, JobName.CHECK_LABELS}
