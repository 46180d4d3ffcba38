"""List and read ZIP archive members.

They are only streamed, so member names never become filesystem paths.
"""

import lzma
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from motifs.fields.text import escape_unprintable, split_safe_path
from motifs.imports.plan import PlannedFile, PlanningError, SkippedInput, ValidationIssue
from motifs.imports.sources.directories import iter_chunks, resolve_path
from motifs.imports.sources.encodings import decode_text
from motifs.imports.sources.errors import FetchError, SourceUnavailableError, check_file_size
from motifs.imports.sources.listing import FileListing, is_system_file
from motifs.imports.sources.locations import ArchiveMember, serialize_location
from retrieval.decoding import SNIFF_BYTES

MAX_ENTRIES = 500_000
MAX_COMPRESSION_RATIO = 100
# MAX_COMPRESSION_RATIO is not enforced below this size, since a few uniform, uncompressed scans can exceed
# it.
ALWAYS_ALLOWED_BYTES = 2**30

DOS_ENCODING = "cp850"
ENCRYPTED_FLAG = 0x1
UTF8_NAME_FLAG = 0x800
SUPPORTED_COMPRESSION_METHODS = {
    zipfile.ZIP_STORED,
    zipfile.ZIP_DEFLATED,
    zipfile.ZIP_BZIP2,
    zipfile.ZIP_LZMA,
}
# The local file header: signature, then the lengths of the name and extra field that precede the data.
LOCAL_HEADER = struct.Struct("<4s22xHH")
CORRUPT_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    ValueError,
    RuntimeError,
)

CentralDirectory = dict[str, list[zipfile.ZipInfo]]


def list_archive(path: Path, encoding: str = "") -> FileListing:
    """List the ZIP archive at `path`. `encoding` applies to member names that lack the UTF-8 flag."""
    archive = str(resolve_path(path))
    directory = _read_validated_directory(path)
    listing = FileListing()
    top_names = set()
    doubtful_names = []
    for member, entries in directory.items():
        decoded, detected_encoding = _decode_member_name(entries[0], encoding)
        parts = split_safe_path(escape_unprintable(decoded))
        if decoded.endswith(("/", "\\")) or not parts or any(map(is_system_file, parts)):
            continue
        name = "/".join(parts)
        if detected_encoding:
            doubtful_names.append(name)
        previous_file_count = len(listing.files)
        for occurrence, entry in enumerate(entries):
            if stat.S_ISLNK(entry.external_attr >> 16):
                listing.skipped.append(SkippedInput("It is a link, not a file.", file=name))
                continue
            location = ArchiveMember(archive, member, occurrence)
            file = PlannedFile(
                name, serialize_location(location), entry.file_size, f"{entry.file_size}-{entry.CRC:08x}"
            )
            listing.classify_file(file, partial(_read_member_header, archive, entry))
        if len(listing.files) > previous_file_count:
            top_names.add(parts[0] + "/" if len(parts) > 1 else "")
    if len(top_names) == 1:
        listing.root_prefix = top_names.pop()
    if doubtful_names:
        message = (
            f'Names in the ZIP look like UTF-8, but were read as {encoding}, as in "{doubtful_names[0]}".'
            if encoding
            else f"Names in the ZIP are not UTF-8 and were read as {DOS_ENCODING}, as in "
            f'"{doubtful_names[0]}". If their letters look wrong, name their encoding, such as cp932.'
        )
        listing.notes.append(ValidationIssue(message))
    listing.files.sort(key=lambda file: file.name)
    return listing


def _read_validated_directory(path: Path) -> CentralDirectory:
    name = escape_unprintable(path.name)
    try:
        directory = _get_central_directory(str(resolve_path(path)))
    except (OSError, *CORRUPT_ARCHIVE_ERRORS) as error:
        raise PlanningError(f"{name} is damaged or incomplete. Copy or create it again.") from error
    entries = [entry for same_name in directory.values() for entry in same_name]
    validate_zip_entries(entries, name, path.stat().st_size)
    return directory


def validate_zip_entries(entries: list[zipfile.ZipInfo], name: str, archive_bytes: int) -> None:
    """Raise `PlanningError` if `entries` exceed the limits, are encrypted or use unsupported compression."""
    if len(entries) > MAX_ENTRIES:
        raise PlanningError(f"{name} has more than {MAX_ENTRIES:,} entries. Split it, or import a folder.")
    uncompressed_bytes = sum(entry.file_size for entry in entries)
    if uncompressed_bytes > max(ALWAYS_ALLOWED_BYTES, MAX_COMPRESSION_RATIO * archive_bytes):
        raise PlanningError(
            f"{name} expands to more than {MAX_COMPRESSION_RATIO} times its size. "
            "If you trust it, unpack it and import the folder."
        )
    if any(entry.flag_bits & ENCRYPTED_FLAG for entry in entries):
        raise PlanningError(f"{name} is protected by a password. Unpack it and import the folder.")
    if any(entry.compress_type not in SUPPORTED_COMPRESSION_METHODS for entry in entries):
        raise PlanningError(
            f"{name} uses a kind of compression that cannot be read, such as Deflate64. "
            "Unpack it and import the folder."
        )


def iter_member_chunks(location: ArchiveMember) -> Iterator[bytes]:
    try:
        directory = _get_central_directory(location.archive)
    except (OSError, *CORRUPT_ARCHIVE_ERRORS) as error:
        raise _build_unavailable_error(location.archive) from error
    with _open_archive(location.archive) as stream:
        yield from iter_member_chunks_from_stream(stream, directory, location)


def iter_member_chunks_from_stream(
    archive: BinaryIO, directory: CentralDirectory, location: ArchiveMember
) -> Iterator[bytes]:
    entries = directory.get(location.member, [])
    if location.occurrence >= len(entries):
        raise FetchError("The file is no longer in the ZIP.")
    check_file_size(entries[location.occurrence].file_size)
    with _open_member(archive, entries[location.occurrence]) as stream:
        yield from iter_chunks(stream)


def _get_central_directory(archive: str) -> CentralDirectory:
    stat_result = Path(archive).stat()
    return _read_cached_directory(archive, (stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns))


@lru_cache(maxsize=2)
def _read_cached_directory(archive: str, version: tuple[int, ...]) -> CentralDirectory:
    return read_central_directory(archive)


def read_central_directory(archive: str | BinaryIO) -> CentralDirectory:
    directory: CentralDirectory = {}
    with zipfile.ZipFile(archive) as zip_file:
        for entry in zip_file.infolist():
            directory.setdefault(entry.filename, []).append(entry)
    return directory


@contextmanager
def _open_archive(archive: str) -> Iterator[BinaryIO]:
    # Keeping a ZipFile open instead would keep a deleted upload on disk, and stop its drive unmounting.
    try:
        with Path(archive).open("rb") as stream:
            yield stream
    except (OSError, FetchError) as error:
        if isinstance(error, OSError) or not os.access(archive, os.R_OK):
            raise _build_unavailable_error(archive) from error
        raise


@contextmanager
def _open_member(archive: BinaryIO, entry: zipfile.ZipInfo) -> Iterator[zipfile.ZipExtFile]:
    try:
        archive.seek(entry.header_offset)
        signature, name_length, extra_length = LOCAL_HEADER.unpack(archive.read(LOCAL_HEADER.size))
        if signature != b"PK\x03\x04":
            raise zipfile.BadZipFile
        archive.seek(name_length + extra_length, os.SEEK_CUR)
        yield zipfile.ZipExtFile(archive, "r", entry)
    except (OSError, *CORRUPT_ARCHIVE_ERRORS) as error:
        raise FetchError("The file is damaged inside the ZIP.") from error


def _read_member_header(archive: str, entry: zipfile.ZipInfo) -> bytes:
    with _open_archive(archive) as archive_stream, _open_member(archive_stream, entry) as stream:
        return stream.read(SNIFF_BYTES)


def _decode_member_name(entry: zipfile.ZipInfo, encoding: str) -> tuple[str, str]:
    """Return the name of `entry` and the encoding to warn about, like `decode_text`."""
    name = entry.filename
    if name.isascii() or entry.flag_bits & UTF8_NAME_FLAG or name != entry.orig_filename:
        return name, ""
    # macOS writes UTF-8 without the flag, and Windows its DOS code page, so no value of ZipFile's
    # `metadata_encoding` passes `test_macos_and_windows_member_names_are_decoded`. Stored locations also
    # contain the default, cp437, form of the name.
    try:
        return decode_text(name.encode("cp437"), encoding, DOS_ENCODING)
    except UnicodeError as error:
        raise PlanningError(f"Names in the ZIP are not in the encoding {encoding}.") from error


def _build_unavailable_error(archive: str) -> SourceUnavailableError:
    return SourceUnavailableError(
        f"The ZIP {escape_unprintable(archive)} cannot be reached. Is its drive connected?"
    )
