"""Commands share one set of servers and workers for each data directory; the last to exit stops them."""

import fcntl
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

import django
from django.conf import settings

from motifs.core.storage import storage
from motifs.runtime import binaries, file_locks, postgres, readiness, supervisor

WORKER_NAMES = ("search", "background")


@contextmanager
def ensure_services(workers: Collection[str] = ()) -> Iterator[None]:
    """Within the block, the database is migrated and `workers` are running or starting."""
    django.setup()
    create_directories()
    servers = [
        name for name, url in (("postgres", settings.DATABASE_URL), ("redis", settings.REDIS_URL)) if not url
    ]
    if not settings.STARTS_WORKERS:
        workers = ()
    storage.check_available()
    if not (servers or workers):
        readiness.prepare_database()
        yield
        return
    if servers:
        binaries.install_servers()
    if workers:
        readiness.fetch_models()

    owner_pid = os.getpid()
    try:
        with ExitStack() as exit_stack:
            with file_locks.acquire_file_lock("gate", fcntl.LOCK_EX):
                if not supervisor.is_running():
                    if file_locks.is_data_directory_in_use() and settings.STARTS_WORKERS:
                        # supervisord was killed during another command, whose workers must restart too.
                        workers = WORKER_NAMES
                    if "postgres" in servers:
                        postgres.create_database()
                    supervisor.launch_supervisord()
                exit_stack.enter_context(file_locks.acquire_file_lock("users", fcntl.LOCK_SH))
                supervisor.start_programs([*servers, "watchdog", *workers])
                readiness.prepare_database()
            yield
    finally:
        # Forked web workers unwind through here too.
        if os.getpid() == owner_pid:
            file_locks.stop_services_if_unused()


def create_directories() -> None:
    for directory in (supervisor.RUN_DIR, supervisor.LOGS_DIR, settings.FILES_DIR):
        directory.mkdir(mode=0o700, exist_ok=True)
