"""Back up and restore one ZIP with a consistent snapshot of the database and the files, and their hashes."""

import hashlib
import json
import os
import subprocess
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import SuspiciousFileOperation
from django.core.files import File
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from motifs.core import files, locks
from motifs.core.errors import MotifsError
from motifs.core.raw_sql import BATCH_SIZE
from motifs.core.storage import create_spooled_file, storage
from motifs.indexing import vector_indexes
from motifs.models import Collection, QueryImage, User
from motifs.operations import pg_tools, stored_files

# Format 1 has no hashes, and does not name its version of Postgres.
FORMAT_VERSION = 2
_MANIFEST_NAME, _DUMP_NAME, _FILES_PREFIX = "motifs-backup.json", "database.dump", "files/"
# The exceptions that zipfile and json raise for corrupt input.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OverflowError,
    RuntimeError,
    ValueError,
)

# Returns the directory of Postgres client programs of at least the given major version.
ToolsLocator = Callable[[int], Path]


def _get_server_version() -> int:
    return connection.pg_version // 10_000  # type: ignore[attr-defined]


def _copy_and_hash(source: IO[bytes], target: IO[bytes]) -> str:
    """Copy `source` to `target`, and return the SHA-256 of the bytes."""
    digest = hashlib.sha256()
    while chunk := source.read(2**20):
        digest.update(chunk)
        target.write(chunk)
    return digest.hexdigest()


def _iter_referenced_hashes() -> Iterator[str]:
    return stored_files.get_referenced_files().values_list("sha256", flat=True).iterator()


def _iter_storage_names() -> Iterator[str]:
    for sha256 in _iter_referenced_hashes():
        yield from files.get_storage_names(sha256)
    photos = QueryImage.objects.exclude(photo="").order_by().values_list("photo", flat=True)
    yield from photos.distinct().iterator()


def _write_archive(archive: zipfile.ZipFile, tools_directory: Path, temporary_directory: Path) -> int:
    hashes = {}

    def add_member(name: str, content: IO[bytes]) -> None:
        with archive.open(name, "w", force_zip64=True) as member:
            hashes[name] = _copy_and_hash(content, member)

    with (
        locks.acquire_lock(locks.STORED_FILES, shared=True),
        transaction.atomic(),
        connection.cursor() as cursor,
    ):
        # The dump and the file list use the same snapshot, even during an import.
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        cursor.execute("SELECT pg_export_snapshot()")
        with tempfile.TemporaryFile(dir=temporary_directory) as dump:
            pg_tools.dump_database(tools_directory, cursor.fetchone()[0], dump)
            dump.seek(0)
            add_member(_DUMP_NAME, dump)
        for name in _iter_storage_names():
            # Most renditions are made only on request. Missing originals are counted below.
            with suppress(FileNotFoundError), storage.open(name) as content:
                add_member(_FILES_PREFIX + name, content)
        corrupt_count = sum(
            hashes.get(_FILES_PREFIX + files.get_original_name(sha256)) != sha256
            for sha256 in _iter_referenced_hashes()
        )
        applied = MigrationLoader(connection).applied_migrations
    manifest = {
        "format": FORMAT_VERSION,
        "postgres": _get_server_version(),
        "migrations": sorted(name for app, name in applied if app == "motifs"),
        "sha256": hashes,
    }
    archive.writestr(_MANIFEST_NAME, json.dumps(manifest))
    return corrupt_count


@contextmanager
def _open_atomic(target: Path) -> Iterator[IO[bytes]]:
    """Yield a file with mode 0600, which is renamed to `target` only when it is complete."""
    file_descriptor, temporary_path = tempfile.mkstemp(
        dir=target.parent, prefix=f"{target.name}.", suffix=".partial"
    )
    # The child deletes the temporary file when its stdin closes, even if this process is killed.
    cleanup_command = ["sh", "-c", 'read line; rm -f -- "$0"', temporary_path]
    with (
        subprocess.Popen(cleanup_command, stdin=subprocess.PIPE, start_new_session=True),
        os.fdopen(file_descriptor, "wb") as file,
    ):
        yield file
        file.flush()
        os.fsync(file_descriptor)
        Path(temporary_path).rename(target)


def create_backup(target: Path, find_tools: ToolsLocator) -> int:
    """Write a backup to `target`, and return the number of missing or corrupt originals."""
    if target.exists():
        raise MotifsError(f"{target} exists already: name a new file.")
    tools_directory = find_tools(_get_server_version())
    try:
        with _open_atomic(target) as file, zipfile.ZipFile(file, "w") as archive:
            return _write_archive(archive, tools_directory, target.parent)
    except OSError as error:
        raise MotifsError(f"Cannot write {target} ({error.strerror}).") from error


def _read_manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    manifest = json.loads(archive.read(_MANIFEST_NAME))
    known = {name for app, name in MigrationLoader(None).disk_migrations if app == "motifs"}
    if manifest["format"] > FORMAT_VERSION or not known.issuperset(manifest["migrations"]):
        raise MotifsError("This backup was made by a later release: upgrade Motif Search first.")
    return manifest


def _extract_archive(archive: zipfile.ZipFile, hashes: dict[str, str] | None, dump: IO[bytes]) -> None:
    """Extract the files to storage and the database dump to `dump`. zipfile checks each member's CRC."""
    names = [name for name in archive.namelist() if name != _MANIFEST_NAME]
    if hashes is not None and set(names) != set(hashes):
        raise zipfile.BadZipFile("The members are not those that the manifest lists.")

    def extract_member(name: str, output_file: IO[bytes]) -> None:
        with archive.open(name) as member:
            sha256 = _copy_and_hash(member, output_file)
        if hashes is not None and hashes[name] != sha256:
            raise zipfile.BadZipFile(f"{name} does not match its hash.")
        output_file.seek(0)

    extract_member(_DUMP_NAME, dump)
    for name in names:
        if name != _DUMP_NAME:
            with create_spooled_file() as content:
                # A damaged name fails here, since a ZIP holds each name twice.
                extract_member(name, content)
                storage.save(name.removeprefix(_FILES_PREFIX), File(content))


def restore_backup(source: Path, find_tools: ToolsLocator) -> None:
    """Restore `source` into an empty site. The caller must migrate: it may be from an earlier release."""
    if Collection.objects.exists() or User.objects.exists():
        raise MotifsError(
            "The database holds data already: set DATABASE_URL to an empty one."
            if settings.DATABASE_URL
            else f"{settings.DATA_DIR} holds data already: set MOTIFS_HOME to a new folder."
        )
    with tempfile.TemporaryFile(dir=settings.DATA_DIR) as dump:
        # Everything is checked before the database is changed.
        try:
            with zipfile.ZipFile(source) as archive:
                manifest = _read_manifest(archive)
                _extract_archive(archive, manifest.get("sha256"), dump)
        except (*_CORRUPTION_ERRORS, SuspiciousFileOperation) as error:
            raise MotifsError(f"{source} is not a whole Motif Search backup.") from error
        except OSError as error:
            raise MotifsError(f"Cannot restore {source} ({error.strerror or error}).") from error
        tables = [*connection.introspection.django_table_names(only_existing=True), "django_migrations"]
        drop_tables = f"DROP TABLE {', '.join(map(connection.ops.quote_name, tables))} CASCADE"
        tools_directory = find_tools(max(_get_server_version(), manifest.get("postgres", 0)))
        drop_functions = "DROP FUNCTION IF EXISTS motifs_count_facets CASCADE"
        pg_tools.load_database(
            tools_directory,
            dump,
            setup_statements=[drop_tables, drop_functions, vector_indexes.build_memory_limit_sql()],
        )


def count_missing_originals() -> int:
    names = map(files.get_original_name, _iter_referenced_hashes())
    return sum(
        not is_stored
        for chunk in batched(names, BATCH_SIZE)
        for is_stored in storage.map(storage.exists, chunk)
    )
