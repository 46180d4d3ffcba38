from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from motifs.core import locks, raw_sql
from tests.support.helpers import wait_until

pytestmark = pytest.mark.no_workers

LOCK = locks.get_named_lock("test")


def acquire_on_new_connection(**options):
    try:
        with locks.acquire_lock(LOCK, **options) as is_acquired:
            return is_acquired
    finally:
        connection.close()


def has_other_connection_requested_lock():
    return raw_sql.fetch_rows(
        "SELECT 1 FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid() AND query ~ 'advisory_lock'"
    )


@pytest.mark.parametrize("shared", [False, True])
def test_held_lock_is_acquired_again_only_if_shared(shared):
    with ThreadPoolExecutor() as executor, locks.acquire_lock(LOCK, shared=shared):
        assert executor.submit(acquire_on_new_connection, shared=shared, wait=False).result() == shared


def test_waiting_for_lock_does_not_block_index_build():
    with ThreadPoolExecutor() as executor, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE numbers (value int)")
        with locks.acquire_lock(LOCK):
            waiter = executor.submit(acquire_on_new_connection)
            wait_until(has_other_connection_requested_lock)
            cursor.execute("CREATE INDEX CONCURRENTLY ON numbers (value)")
        assert waiter.result()
