"""Scheduling and retries for all background jobs.

Postgres records the pending jobs; a queue message only notifies a worker. The worker claims one job with an
advisory lock, which is released when its connection closes, and records the attempt before it starts. An
exception and a killed worker therefore have the same effect: the job is retried with increasing delays.
`poll_pending_jobs` enqueues every job type with pending jobs every few seconds, which recovers from lost
messages.

Each feature declares its jobs in its `tasks` module, as `JobType(...).register()`. Logic modules call
`enqueue_job` with the job's name.
"""

import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self

from django.core.cache import cache
from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone
from redis import RedisError

from motifs.celery import app
from motifs.core import locks
from motifs.jobs import broker
from motifs.models import JobAttempt, JobName

MAX_ATTEMPTS = 4
_RETRY_DELAYS = [timedelta(seconds=seconds) for seconds in (1, 4, 15, 60, 300, 900, 3600)]
_ATTEMPT_RETENTION = timedelta(days=1)
# A message that is not consumed within this time may be lost, so another can be sent.
_MESSAGE_TIMEOUT_SECONDS = 15
_SHARD_COUNT = 16
_logger = logging.getLogger(__name__)

JOB_TYPES: dict[JobName, JobType] = {}


def get_task_name(name: JobName) -> str:
    return f"motifs.{name}"


def get_job_lock(name: JobName, job_key: Any) -> locks.Lock:
    return locks.get_named_lock(f"{name} {job_key}")


def get_attempts(name: JobName) -> QuerySet[JobAttempt]:
    return JobAttempt.objects.filter(job_type=name)


def _get_queued_cache_key(name: JobName) -> str:
    return f"queued:{name}"


def enqueue_job(name: JobName) -> None:
    """Send a message when the transaction commits, unless one is already queued."""

    def send_unless_queued() -> None:
        with suppress(RedisError):
            if cache.add(_get_queued_cache_key(name), True, _MESSAGE_TIMEOUT_SECONDS):
                broker.send_task(get_task_name(name))

    transaction.on_commit(send_unless_queued)


@dataclass
class JobType:
    """A type of background job. A job key is the id or name of one job, which one worker runs."""

    name: JobName
    get_pending_keys: Callable[[], Iterable[Any]]
    # Must be idempotent: another worker may have finished the job since `get_pending_keys` listed it.
    handler: Callable[[Any], object]
    # Called with the job key and the error message after MAX_ATTEMPTS failures. If None, retries never end.
    on_failure: Callable[[Any, str], object] | None = None
    # For jobs that must exclude jobs of other types too. By default each job has its own lock.
    lock_factory: Callable[[Any], locks.Lock] | None = None
    # For long, I/O-bound jobs, so that they do not occupy a worker process.
    runs_in_thread: bool = False
    # If False, `poll_pending_jobs` skips it, and it runs only after `enqueue_job`.
    is_polled: bool = True

    def register(self) -> Self:
        """Create the Celery task of this job type, and add it to `JOB_TYPES`."""

        # `acks_late` stops a busy worker from prefetching a message that an idle worker could take.
        @app.task(name=get_task_name(self.name), acks_late=True)
        def run_job() -> None:
            if self.runs_in_thread:
                threading.Thread(target=self._run_next_and_disconnect, daemon=True).start()
            else:
                self.run_next_job()

        JOB_TYPES[self.name] = self
        return self

    def _run_next_and_disconnect(self) -> None:
        with closing(connection):
            self.run_next_job()

    def get_lock(self, job_key: Any) -> locks.Lock:
        return self.lock_factory(job_key) if self.lock_factory else get_job_lock(self.name, job_key)

    def get_due_keys(self) -> list[Any]:
        """Return the pending job keys that are not waiting for a retry delay."""
        if not (job_keys := list(self.get_pending_keys())):
            return []
        delayed_attempts = get_attempts(self.name).filter(retry_at__gt=timezone.now())
        delayed_keys = set(delayed_attempts.values_list("job_key", flat=True))
        return [job_key for job_key in job_keys if str(job_key) not in delayed_keys]

    def run_next_job(self) -> bool:
        """Attempt the first job that is due and unlocked. Return whether there was one."""
        cache.delete(_get_queued_cache_key(self.name))
        job_keys = self.get_due_keys()
        for job_key in job_keys:
            with locks.acquire_lock(self.get_lock(job_key), wait=False) as is_acquired:
                if not (is_acquired and (attempt := self._get_due_attempt(job_key))):
                    continue
                if job_key != job_keys[-1]:
                    # Let an idle worker, on any machine, take the next job.
                    enqueue_job(self.name)
                self._run_attempt(job_key, attempt)
            enqueue_job(self.name)
            return True
        return False

    def _get_due_attempt(self, job_key: Any) -> JobAttempt | None:
        attempt = get_attempts(self.name).filter(job_key=job_key).first()
        if attempt is None:
            return JobAttempt(job_type=self.name, job_key=str(job_key))
        return attempt if attempt.retry_at <= timezone.now() else None

    def _run_attempt(self, job_key: Any, attempt: JobAttempt) -> None:
        if self.on_failure and attempt.count >= MAX_ATTEMPTS:
            self.on_failure(job_key, attempt.error or "Its worker stopped.")
            attempt.delete()
            return
        attempt.count += 1
        attempt.retry_at = self._get_retry_time(attempt)
        attempt.save()
        try:
            self.handler(job_key)
        except Exception as error:
            _logger.exception("Job %s failed for job_key=%s", self.name, job_key)
            attempt.error, attempt.retry_at = str(error) or repr(error), self._get_retry_time(attempt)
            attempt.save()
        else:
            attempt.delete()

    def _get_retry_time(self, attempt: JobAttempt) -> datetime:
        if self.on_failure and attempt.count >= MAX_ATTEMPTS:
            return timezone.now()
        return timezone.now() + _RETRY_DELAYS[min(attempt.count, len(_RETRY_DELAYS)) - 1]


def get_pending_shards(rows: QuerySet[Any], id_field: str = "pk") -> list[int]:
    """Return the shards (`id_field` modulo `_SHARD_COUNT`) of `rows`, oldest first, for use as job keys."""
    oldest_ids = rows.order_by(id_field).values_list(id_field, flat=True)[: _SHARD_COUNT**2]
    return list(dict.fromkeys(row_id % _SHARD_COUNT for row_id in oldest_ids))


def get_shard_batch(rows: QuerySet[Any], shard: int, batch_size: int, id_field: str = "pk") -> list[int]:
    shard_rows = rows.alias(shard=F(id_field) % _SHARD_COUNT).filter(shard=shard)
    return list(shard_rows.order_by(id_field).values_list(id_field, flat=True)[:batch_size])


def get_latest_failures() -> QuerySet[JobAttempt]:
    """Return the latest failed attempt of each job type that has not succeeded since."""
    # A job that is long past its retry time is no longer pending.
    current = JobAttempt.objects.filter(retry_at__gt=timezone.now() - timedelta(minutes=5))
    return current.exclude(error="").order_by("job_type", "-retry_at").distinct("job_type")


def reset_retry_delays() -> None:
    JobAttempt.objects.update(retry_at=timezone.now())


def purge_expired_attempts() -> None:
    """Delete the attempts of jobs that were deleted before they succeeded."""
    JobAttempt.objects.filter(retry_at__lt=timezone.now() - _ATTEMPT_RETENTION).delete()
