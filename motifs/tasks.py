"""Discover each feature's `tasks` module, and define the workers' timers."""

import pkgutil
from typing import Any

from celery import bootsteps
from django.core.cache import cache

import motifs
from motifs.celery import TaskName, app
from motifs.indexing import indexes
from motifs.jobs import broker, heartbeats, scheduling
from motifs.models import JobName

POLL_INTERVAL_SECONDS = 4
CLEANUP_INTERVAL_SECONDS = 3600
IMAGES_PER_REFIT_CHECK_SECOND = 10_000

app.autodiscover_tasks(
    [module.name for module in pkgutil.iter_modules(motifs.__path__, "motifs.") if module.ispkg], force=True
)


@app.task(name=TaskName.POLL_PENDING_JOBS, acks_late=True)
def poll_pending_jobs() -> None:
    for name in JobName:
        job_type = scheduling.JOB_TYPES[name]
        if job_type.is_polled and job_type.get_due_keys():
            scheduling.enqueue_job(name)
    if cache.add("cleanup-enqueued", True, CLEANUP_INTERVAL_SECONDS):
        broker.send_task(TaskName.RUN_CLEANUP)
    # The refit check counts the images, so it runs less often for a large catalogue.
    refit_interval = 1 + indexes.get_active_index().image_count // IMAGES_PER_REFIT_CHECK_SECOND
    if cache.add("refit-enqueued", True, refit_interval):
        scheduling.enqueue_job(JobName.REFIT_INDEX)


class _Timer(bootsteps.StartStopStep):
    interval_seconds: int

    def on_tick(self, consumer: Any) -> None:
        raise NotImplementedError

    def start(self, consumer: Any) -> None:
        self.timer = consumer.timer.call_repeatedly(self.interval_seconds, self.on_tick, [consumer])

    def stop(self, consumer: Any) -> None:
        if hasattr(self, "timer"):
            self.timer.cancel()

    shutdown = stop


class PollTimer(_Timer):
    """Enqueues `poll_pending_jobs` from every background worker, so that no scheduler process is needed."""

    interval_seconds = POLL_INTERVAL_SECONDS

    def on_tick(self, consumer: Any) -> None:
        poll_pending_jobs.apply_async(expires=3 * POLL_INTERVAL_SECONDS)


class _HeartbeatTimer(_Timer):
    interval_seconds = heartbeats.HEARTBEAT_INTERVAL_SECONDS

    def on_tick(self, consumer: Any) -> None:
        heartbeats.send_heartbeat(consumer.hostname, consumer.pool.num_processes)

    def start(self, consumer: Any) -> None:
        self.on_tick(consumer)
        super().start(consumer)


app.steps["consumer"].add(_HeartbeatTimer)
