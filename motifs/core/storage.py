"""The file storage interface, its local implementation, and the disk reserve."""

import math
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from django.conf import settings
from django.core.files import File
from django.core.files.storage import FileSystemStorage, Storage, default_storage

# Postgres stops on a full disk, so new files must leave this much free.
DISK_RESERVE_BYTES = 200 * 10**6
_IN_MEMORY_BYTES = 32 * 2**20


def create_spooled_file() -> Any:
    """Return a temporary file that spills to the data directory, because /tmp may be backed by memory."""
    return tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(settings.DATA_DIR))


def get_free_disk_bytes() -> int:
    """Return the local disk's free bytes minus `DISK_RESERVE_BYTES`.

    Temporary files are local even with S3.
    """
    return shutil.disk_usage(settings.FILES_DIR).free - DISK_RESERVE_BYTES


class FileStorage(Storage, ABC):
    """The operations that the application needs beyond Django's `Storage`."""

    # Whether other machines share this storage, and so cannot read this machine's disk.
    is_shared = False

    def check_available(self) -> None:
        """Raise `SetupError` if the storage is unusable."""

    def get_free_bytes(self) -> float:
        """Return the remaining capacity, which is negative inside the disk reserve."""
        return math.inf if self.is_shared else get_free_disk_bytes()

    def map[T, R](self, func: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
        return map(func, inputs)

    @abstractmethod
    def get_last_modified(self, prefix: str) -> datetime: ...

    @abstractmethod
    def delete_prefix(self, prefix: str) -> None: ...


storage = cast(FileStorage, default_storage)


class AtomicStorage(FileStorage, FileSystemStorage):
    """Local storage whose writes are atomic and overwrite an existing file, as in an object store."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def listdir(self, path: Any) -> tuple[list[str], list[str]]:
        return super().listdir(path) if self.exists(path) else ([], [])

    def get_last_modified(self, prefix: str) -> datetime:
        return self.get_modified_time(prefix)

    def delete_prefix(self, prefix: str) -> None:
        shutil.rmtree(self.path(prefix), ignore_errors=True)

    def _save(self, name: str, content: File) -> str:
        target = Path(self.path(name))
        target.parent.mkdir(parents=True, exist_ok=True)
        file_descriptor, temporary_path = tempfile.mkstemp(dir=target.parent, suffix=".partial")
        try:
            with os.fdopen(file_descriptor, "wb") as file:
                content.seek(0)
                shutil.copyfileobj(content, file)
                # Only originals need fsync: all other files can be regenerated after a power failure.
                if name.startswith("originals/"):
                    file.flush()
                    os.fsync(file_descriptor)
            Path(temporary_path).replace(target)
        finally:
            Path(temporary_path).unlink(missing_ok=True)
        return name
