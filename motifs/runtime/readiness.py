"""Startup steps: fetch the models, wait for the servers and workers, and migrate the database."""

from collections.abc import Callable

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from redis import RedisError

from motifs.core.errors import SetupError
from motifs.core.redis_client import get_redis
from motifs.runtime.polling import wait_until
from motifs.runtime.supervisor import LOGS_DIR

# Crash recovery replays the write-ahead log before Postgres accepts connections.
_POSTGRES_START_TIMEOUT_SECONDS = 300


def fetch_models() -> None:
    from retrieval.extraction import weights
    from retrieval.methods import DEFAULT_METHOD

    try:
        weights.prepare_models(DEFAULT_METHOD, settings.MODELS_DIR)
    except weights.WeightsError as error:
        raise SetupError(str(error)) from error


def _get_first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def _is_reachable(connect: Callable[[], object], url_setting: str) -> bool:
    """An embedded server may still be starting. A failure of a server named by `url_setting` is an error."""
    try:
        connect()
    except (DatabaseError, RedisError, ValueError) as error:
        if getattr(settings, url_setting):
            message = f"Check {url_setting}: its server cannot be used ({_get_first_line(error)})."
            raise SetupError(message) from error
        return False
    return True


def apply_migrations() -> None:
    from motifs.core import locks
    from motifs.indexing import indexes

    with locks.acquire_lock(locks.MIGRATION):
        executor = MigrationExecutor(connection)
        applied, known = executor.loader.applied_migrations, executor.loader.disk_migrations
        if any(key[0] == "motifs" and key not in known for key in applied):
            raise SetupError("The database belongs to a later release: upgrade Motif Search on this machine.")
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            try:
                call_command("migrate", verbosity=0, skip_checks=True)
            except DatabaseError as error:
                raise SetupError(
                    f"Could not set up the database ({_get_first_line(error)}): it needs pgvector 0.8 or "
                    "later, pg_trgm, unaccent, and a user that may create extensions and tables."
                ) from error
        indexes.ensure_active_index()


def prepare_database() -> None:
    wait_until(
        lambda: _is_reachable(lambda: get_redis().ping(), "REDIS_URL"),
        30,
        f"Redis did not start: see {LOGS_DIR / 'redis.log'}.",
    )
    wait_until(
        lambda: _is_reachable(connection.ensure_connection, "DATABASE_URL"),
        _POSTGRES_START_TIMEOUT_SECONDS,
        f"Postgres did not start: see {LOGS_DIR / 'postgres.log'}.",
    )
    apply_migrations()


def wait_for_search_worker() -> None:
    from motifs.jobs import broker

    if settings.STARTS_WORKERS:
        timeout, message = 180, f"The search worker did not start: see {LOGS_DIR / 'search.log'}."
    else:
        timeout, message = 0, "No search worker is answering: start one with `motifs worker search`."
    wait_until(broker.is_search_worker_responsive, timeout, message)
