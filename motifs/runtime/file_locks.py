"""File locks that track which processes use a data directory. The OS releases them when a holder exits."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from weakref import WeakSet

from motifs.runtime import supervisor

_open_lock_files: WeakSet[IO[str]] = WeakSet()


def _close_inherited_locks() -> None:
    """A forked web worker would otherwise keep a lock after its parent was killed."""
    for file in _open_lock_files:
        file.close()


os.register_at_fork(after_in_child=_close_inherited_locks)


@contextmanager
def acquire_file_lock(name: str, mode: int) -> Iterator[None]:
    with (supervisor.RUN_DIR / f"{name}.lock").open("w") as file:
        fcntl.flock(file, mode)
        _open_lock_files.add(file)
        yield


def is_data_directory_in_use() -> bool:
    try:
        with acquire_file_lock("users", fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


def stop_services_if_unused() -> bool:
    with acquire_file_lock("gate", fcntl.LOCK_EX):
        if is_data_directory_in_use():
            return False
        supervisor.stop_all_processes()
        return True
