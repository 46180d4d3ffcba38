"""List and read the files of a local directory."""

import errno
import os
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase
from pathlib import Path

from motifs.fields.text import escape_unprintable
from motifs.imports.plan import PlannedFile, PlanningError, SkippedInput
from motifs.imports.sources.errors import FetchError, SourceUnavailableError, check_file_size
from motifs.imports.sources.listing import FileListing, is_system_file
from motifs.imports.sources.locations import DirectoryFile, serialize_location
from retrieval.decoding import SNIFF_BYTES

CHUNK_BYTES = 2**20
EXTERNAL_SYMLINK_MESSAGE = "It is a link that leads outside the imported folder."
DEVICE_UNAVAILABLE_ERRNOS = {errno.ENODEV, errno.ENXIO, errno.ENOTCONN, errno.EHOSTDOWN}


def list_directory(directory: Path, allow_outside_links: bool) -> FileListing:
    root = resolve_path(directory)
    listing = FileListing()
    visited_targets: set[Path] = set()
    pending_prefixes = [""]
    while pending_prefixes:
        prefix = pending_prefixes.pop()
        for entry in _scan_directory(root, prefix, listing):
            path = prefix + entry.name
            name = escape_unprintable(path)
            target = resolve_path(entry.path) if entry.is_symlink() else None
            if target and not allow_outside_links and not target.is_relative_to(root):
                listing.skip_with_warning(name, EXTERNAL_SYMLINK_MESSAGE)
            elif not os.path.isdir(entry):  # noqa: PTH112 - unlike Path.is_dir, this never raises
                _add_file(DirectoryFile(str(root), path, allow_outside_links), listing)
            elif target and (
                target.is_relative_to(root) or root.is_relative_to(target) or target in visited_targets
            ):
                listing.skipped.append(
                    SkippedInput("It is a link back into what is being imported.", file=name)
                )
            else:
                if target:
                    visited_targets.add(target)
                pending_prefixes.append(path + "/")
    listing.files.sort(key=lambda file: file.name)
    return listing


def list_single_file(path: Path) -> FileListing:
    listing = FileListing()
    _add_file(DirectoryFile(str(resolve_path(path.parent)), path.name, allow_outside_links=True), listing)
    return listing


def resolve_path(path: Path | str) -> Path:
    # `Path.resolve` raises on a symlink loop.
    return Path(os.path.realpath(path))


def iter_chunks(stream: BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK_BYTES), b"")


def iter_file_chunks(location: DirectoryFile) -> Iterator[bytes]:
    path = resolve_path(Path(location.root, location.path))
    if not location.allow_outside_links and not path.is_relative_to(location.root):
        raise FetchError(EXTERNAL_SYMLINK_MESSAGE)
    try:
        check_file_size(path.stat().st_size)
        if not path.is_file():
            raise FetchError("It is not an ordinary file.")
        with path.open("rb") as stream:
            yield from iter_chunks(stream)
    except OSError as error:
        if error.errno in DEVICE_UNAVAILABLE_ERRNOS or not _is_nonempty_directory(location.root):
            raise SourceUnavailableError(
                f"The folder {escape_unprintable(location.root)} cannot be reached. Is its drive connected?"
            ) from error
        raise _build_read_error(error) from error


def _scan_directory(root: Path, prefix: str, listing: FileListing) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(root / prefix) as entries:
            return sorted(
                (entry for entry in entries if not is_system_file(entry.name)), key=lambda entry: entry.name
            )
    except OSError as error:
        if not prefix:
            raise PlanningError(
                f"The folder {escape_unprintable(str(root))} cannot be read: {error.strerror}."
            ) from error
        listing.skip_with_warning(
            escape_unprintable(prefix), f"This folder cannot be read: {error.strerror}."
        )
        return []


def _add_file(location: DirectoryFile, listing: FileListing) -> None:
    path = Path(location.root, location.path)
    try:
        stat_result = path.stat()
        size, fingerprint = stat_result.st_size, f"{stat_result.st_size}-{stat_result.st_mtime_ns}"
    except OSError:
        size, fingerprint = 0, ""
    file = PlannedFile(escape_unprintable(location.path), serialize_location(location), size, fingerprint)
    listing.classify_file(file, partial(read_file_header, path))


def read_file_header(path: Path) -> bytes:
    try:
        # Opening a named pipe would block indefinitely.
        if not path.is_file():
            return b""
        with path.open("rb") as stream:
            return stream.read(SNIFF_BYTES)
    except OSError as error:
        raise _build_read_error(error) from error


def _build_read_error(error: OSError) -> FetchError:
    return FetchError(f"The file cannot be read: {error.strerror}.")


def _is_nonempty_directory(directory: str) -> bool:
    """Return whether `directory` has any entry. An unmounted drive often leaves an empty mount point."""
    try:
        with os.scandir(directory) as entries:
            return next(entries, None) is not None
    except OSError:
        return False
