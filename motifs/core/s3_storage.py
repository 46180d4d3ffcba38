"""S3-compatible storage, which several machines can share."""

import io
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from django.utils import timezone
from storages.backends.s3 import S3Storage

from motifs.core.errors import SetupError, UnavailableError
from motifs.core.storage import FileStorage, create_spooled_file

_MAX_CONCURRENT_REQUESTS = 16
_READ_BUFFER_BYTES = 2**18


@contextmanager
def _translate_s3_errors() -> Iterator[None]:
    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        if isinstance(error, ClientError) and error.response["Error"].get("Code") == "NoSuchKey":
            raise FileNotFoundError(str(error)) from error
        # Visitors see this message, so the cause, which names the server, is only logged.
        raise UnavailableError("The file storage is not answering: try again in a moment.") from error


class BucketStorage(FileStorage, S3Storage):
    is_shared = True

    def __init__(self, **options: Any) -> None:
        client_config = Config(
            connect_timeout=3,
            read_timeout=20,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=4 * _MAX_CONCURRENT_REQUESTS,
            # Many compatible servers lack Amazon's newer checksums.
            request_checksum_calculation="when_required",
        )
        super().__init__(
            client_config=client_config, transfer_config=TransferConfig(use_threads=False), **options
        )
        self._reset_connections()
        os.register_at_fork(after_in_child=self._reset_connections)

    def _reset_connections(self) -> None:
        """Recreate the connections and the thread pool, which a forked process must not inherit."""
        self._bucket = None
        self._connections.__dict__.clear()
        self._pool = ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS)

    @property
    def _client(self) -> Any:
        """One client shared by all threads, because each is slow to create and uses megabytes of memory."""
        return self.bucket.meta.client

    def check_available(self) -> None:
        try:
            self.exists("originals")
        except (UnavailableError, ValueError) as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            raise SetupError(
                "Check MOTIFS_S3_BUCKET, MOTIFS_S3_ENDPOINT and the AWS keys: "
                f"the bucket cannot be used ({cause})."
            ) from error

    def _get_object_body(self, name: str, **options: str) -> Any:
        # The body's own `with` gives the raw stream, which checks neither the length nor the checksum.
        return closing(self._client.get_object(Bucket=self.bucket_name, Key=name, **options)["Body"])

    def _open(self, name: str, mode: str = "rb") -> File:
        """Download `name` in one request; the base class makes three."""
        content = create_spooled_file()
        self.download(name, content)
        content.seek(0)
        return File(content, name)

    @_translate_s3_errors()
    def _save(self, name: str, content: File) -> str:
        return super()._save(name, content)

    @_translate_s3_errors()
    def delete(self, name: str) -> None:
        super().delete(name)

    @_translate_s3_errors()
    def exists(self, name: str) -> bool:
        # Use a listing, because HEAD returns the same response for a missing key and a missing bucket.
        response = self._client.list_objects_v2(Bucket=self.bucket_name, Prefix=name, MaxKeys=1)
        return any(entry["Key"] == name for entry in response.get("Contents", ()))

    @_translate_s3_errors()
    def listdir(self, name: str) -> tuple[list[str], list[str]]:
        return super().listdir(name)

    @_translate_s3_errors()
    def _list_objects(self, prefix: str) -> list[Any]:
        return list(self.bucket.objects.filter(Prefix=f"{prefix}/"))

    def get_object_sizes(self, prefix: str) -> dict[str, int]:
        """Return the size of every object under `prefix`, by key."""
        return {summary.key: summary.size for summary in self._list_objects(prefix)}

    def get_last_modified(self, prefix: str) -> datetime:
        return max((summary.last_modified for summary in self._list_objects(prefix)), default=timezone.now())

    def delete_prefix(self, prefix: str) -> None:
        list(self.map(self.delete, self.get_object_sizes(prefix)))

    def map[T, R](self, func: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
        """Map `func` over `inputs` in a thread pool, because the requests are I/O-bound."""
        return self._pool.map(func, inputs)

    @_translate_s3_errors()
    def download(self, name: str, output_file: Any) -> None:
        with self._get_object_body(name) as body:
            shutil.copyfileobj(body, output_file)

    @_translate_s3_errors()
    def read_range(self, name: str, start: int, stop: int) -> bytes:
        with self._get_object_body(name, Range=f"bytes={start}-{stop - 1}") as body:
            return body.read()

    @_translate_s3_errors()
    def open_seekable(self, name: str) -> io.BufferedReader:
        """Open `name` without downloading it; each read issues an HTTP range request."""
        return io.BufferedReader(_RangeReader(self, name, self.size(name)), _READ_BUFFER_BYTES)


class _RangeReader(io.RawIOBase):
    def __init__(self, storage: BucketStorage, name: str, size: int) -> None:
        self._storage, self._name, self._size, self._position = storage, name, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if origin + offset < 0:
            raise OSError(f"Cannot seek to negative position {origin + offset}.")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        stop = min(self._position + len(buffer), self._size)
        data = self._storage.read_range(self._name, self._position, stop) if self._position < stop else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
