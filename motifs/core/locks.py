"""Postgres advisory locks.

They are released when the connection closes, so a killed process never keeps one.
"""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from django.db import DatabaseError, InterfaceError, connection


class Lock(NamedTuple):
    namespace: int
    key: int = 0


_FIRST_NAMESPACE = 0x4D6F7400  # Far from the small numbers that other programs in the database may use.

MIGRATION = Lock(_FIRST_NAMESPACE)
# Shared while adding embeddings, exclusive while changing which indexes are ready.
READY_INDEXES = Lock(_FIRST_NAMESPACE + 1)
EVALUATION = Lock(_FIRST_NAMESPACE + 2)
# Shared while reading or adding stored files, exclusive while deleting unused ones.
STORED_FILES = Lock(_FIRST_NAMESPACE + 3)


def get_named_lock(name: str) -> Lock:
    return Lock(_FIRST_NAMESPACE + 4, zlib.crc32(name.encode()) >> 1)


def get_method_lock(name: str) -> Lock:
    """Return the lock that guards the indexes of the retrieval method `name`."""
    return get_named_lock(f"method {name}")


def _call_lock_function(function: str, lock: Lock, shared: bool) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}{'_shared' if shared else ''}(%s, %s)", lock)
        return cursor.fetchone()[0] is not False


@contextmanager
def acquire_lock(lock: Lock, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Hold `lock` for the block, and yield whether it was acquired (always True if `wait` is true)."""
    # Poll, because blocking in Postgres holds a snapshot, which the holder's concurrent index build would
    # wait for. django-pglock blocks, and so fails `test_waiting_for_lock_does_not_block_index_build`.
    while not (is_acquired := _call_lock_function("pg_try_advisory_lock", lock, shared)) and wait:
        time.sleep(0.05)
    try:
        yield is_acquired
    finally:
        if is_acquired:
            with suppress(DatabaseError, InterfaceError):
                _call_lock_function("pg_advisory_unlock", lock, shared)


def acquire_transaction_lock(lock: Lock, shared: bool = False) -> None:
    _call_lock_function("pg_advisory_xact_lock", lock, shared)
