"""Distinguish I/O errors from corrupt image data."""

import io
from typing import Any, BinaryIO

_CHUNK_BYTES = 2**20


class GuardedStream(io.RawIOBase):
    """A stream wrapper that records a read error and re-raises it when its `with` block exits.

    Codecs swallow or wrap exceptions, and none can cross a libvips callback, so a failed read is presented to
    them as EOF. The wrapper has no file descriptor, so a codec cannot bypass it, or memory-map a file whose
    drive may be unplugged.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._position = 0
        self._read_error: Exception | None = None
        stream.seek(0, io.SEEK_END)
        self.size = stream.tell()

    def __exit__(self, *exception: object) -> None:
        if self._read_error:
            raise self._read_error from None

    def read(self, size: int | None = -1) -> bytes:
        remaining_bytes = self.size - self._position
        if remaining_bytes <= 0 or size == 0 or self._read_error:
            return b""
        try:
            self._stream.seek(self._position)
            data = self._stream.read(
                remaining_bytes if size is None or size < 0 else min(size, remaining_bytes)
            )
        except Exception as error:
            self._read_error = error
            return b""
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        buffer, bytes_read = memoryview(buffer).cast("B"), 0
        while data := self.read(min(len(buffer) - bytes_read, _CHUNK_BYTES)):
            buffer[bytes_read : bytes_read + len(data)] = data
            bytes_read += len(data)
        return bytes_read

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        # Defer the real seek: an invalid offset in a corrupt file must not raise an I/O error.
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def tell(self) -> int:
        return self._position
