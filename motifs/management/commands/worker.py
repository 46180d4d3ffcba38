import os
from argparse import SUPPRESS, ArgumentParser
from contextlib import nullcontext
from typing import Any

from celery.signals import worker_process_init
from django.conf import settings
from django.core.management.base import BaseCommand
from django.db import connection
from PIL import Image as Pillow

from motifs import tasks
from motifs.celery import BACKGROUND_QUEUE, SEARCH_QUEUE, app
from motifs.core.errors import SetupError
from motifs.core.storage import storage
from motifs.indexing import indexes, inference, siglip_embeddings
from motifs.jobs import heartbeats, scheduling
from motifs.runtime import lifecycle, memory, readiness
from retrieval.extraction.devices import probe_gpu
from retrieval.methods import METHODS

# One extracts features while the other decodes. Each process has its own CUDA context and models.
_PROCESSES_PER_GPU = 2
_WARM_UP_TIMEOUT_SECONDS = 600


def _require_site_settings() -> None:
    """Raise `SetupError` if the worker would use its own database or storage instead of the site's."""
    shared_settings = {
        "DATABASE_URL": settings.DATABASE_URL,
        "REDIS_URL": settings.REDIS_URL,
        "MOTIFS_S3_BUCKET": storage.is_shared,
    }
    unset = [name for name, value in shared_settings.items() if not value]
    if unset and not any(
        (settings.DATA_DIR / marker_path).exists() for marker_path in ("postgres", "run/serve.lock")
    ):
        raise SetupError(
            f"There is no site in {settings.DATA_DIR}: set {', '.join(unset)} as on the web server, "
            "or MOTIFS_HOME to its home."
        )


def _prepare_search_worker() -> list[str]:
    """Warm up the models, and return the pool arguments for one search at a time on all cores."""
    inference.set_thread_count(settings.CPU_COUNT)
    inference.warm_up_for_queries(METHODS[indexes.get_active_index().method])
    if siglip_embeddings.is_ready():
        siglip_embeddings.encode_text("cloth")
        siglip_embeddings.encode_image(Pillow.new("RGB", (8, 8)))
    return ["--pool=solo", "--concurrency=1"]


def _register_process_warm_up(embedded: bool) -> None:
    """Warm up each process after it forks, because a process that has initialised CUDA cannot fork."""
    method, with_siglip = METHODS[indexes.get_active_index().method], siglip_embeddings.is_ready()

    def warm_up_process(**_: Any) -> None:
        try:
            inference.warm_up_for_batches(method, with_siglip)
        finally:
            heartbeats.end_warm_up()

    # A worker that joins a running site must not make it look unready.
    if embedded:
        heartbeats.begin_warm_up(_WARM_UP_TIMEOUT_SECONDS)
    app.conf.worker_proc_alive_timeout = _WARM_UP_TIMEOUT_SECONDS
    worker_process_init.connect(warm_up_process, weak=False)


def _prepare_background_worker(embedded: bool) -> list[str]:
    """Return the pool arguments: a single-threaded, low-priority process per core, or a few for a GPU."""
    os.environ["OMP_NUM_THREADS"] = "1"
    os.nice(19)
    process_count = settings.BACKGROUND_WORKERS or min(settings.CPU_COUNT, 8)
    if probe_gpu().is_usable:
        process_count = settings.BACKGROUND_WORKERS or _PROCESSES_PER_GPU
        inference.set_thread_count(settings.CPU_COUNT)
        _register_process_warm_up(embedded)
    # A restart often follows a fix, so retry failed jobs immediately.
    scheduling.reset_retry_delays()
    app.steps["consumer"].add(tasks.PollTimer)
    return ["--pool=prefork", f"--concurrency={process_count}"]


class Command(BaseCommand):
    help = "Run one Celery worker. `serve` starts its own; this adds more, on any machine."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("queue", choices=[SEARCH_QUEUE, BACKGROUND_QUEUE])
        # Embedded workers must not hold the lock that keeps the servers running.
        parser.add_argument("--embedded", action="store_true", help=SUPPRESS)

    def handle(self, *, queue: str, embedded: bool, **options: Any) -> None:
        if not embedded:
            _require_site_settings()
        with nullcontext() if embedded else lifecycle.ensure_services():
            os.environ["CELERY_SKIP_CHECKS"] = "1"
            readiness.fetch_models()
            if embedded:
                # An embedded worker starts concurrently with the servers.
                readiness.prepare_database()
            pool_arguments = (
                _prepare_search_worker() if queue == SEARCH_QUEUE else _prepare_background_worker(embedded)
            )
            connection.close()
            memory.restore_gc_thresholds()
            print(f"The {queue} worker is ready.", flush=True)
            identity_flags = [f"--queues={queue}", f"--hostname={queue}@%h"]
            isolation_flags = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
            app.worker_main(["--quiet", "worker", *identity_flags, *pool_arguments, *isolation_flags])
