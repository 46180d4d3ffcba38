"""Transfer an import's files between hosts that share object storage but not a filesystem.

A file keeps the location that it had on the planning host, by which later imports recognise it.
"""

import hashlib
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from django.conf import settings
from django.core.files import File
from filelock import FileLock

from motifs.core.errors import MotifsError
from motifs.core.storage import create_spooled_file, storage
from motifs.fields.text import is_url
from motifs.imports.options import ImportOptions
from motifs.imports.plan import PlanningError
from motifs.imports.sources import archives
from motifs.imports.sources.errors import check_file_size
from motifs.imports.sources.fetching import FetchError, SourceUnavailableError, fetch_file
from motifs.imports.sources.listing import has_image_suffix
from motifs.imports.sources.locations import DirectoryFile, parse_location
from motifs.models import ImportJob

if TYPE_CHECKING:
    from motifs.core.s3_storage import BucketStorage

_bucket = cast("BucketStorage", storage)
_UPLOAD_PATH_PATTERN = re.compile(r"/files/uploads/([0-9a-f]{32})/(.+)", re.DOTALL)


def materialize_upload(upload_id: str) -> Path:
    """Return a local directory with the files of `upload_id`, mirroring shared storage if needed."""
    uploads_directory = settings.FILES_DIR / "uploads"
    if storage.is_shared:
        try:
            uploads_directory.mkdir(parents=True, exist_ok=True)
            with FileLock(settings.FILES_DIR / "uploads.lock"):
                _purge_stale_mirrors(uploads_directory)
                list(_bucket.map(_mirror_file, _bucket.get_object_sizes(f"uploads/{upload_id}").items()))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise PlanningError(f"The upload cannot be opened on this server ({cause}).") from error
    return uploads_directory / upload_id


def _purge_stale_mirrors(uploads_directory: Path) -> None:
    stored_upload_ids = set(_bucket.listdir("uploads")[0])
    for directory in uploads_directory.iterdir():
        if directory.name not in stored_upload_ids:
            shutil.rmtree(directory, ignore_errors=True)


def _mirror_file(name_and_size: tuple[str, int]) -> None:
    name, size = name_and_size
    path = settings.FILES_DIR / name
    if path.exists() and path.stat().st_size == size:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        # Planning reads only an image's name and size, so an empty sparse file of that size is enough.
        if has_image_suffix(name):
            file.truncate(size)
        else:
            _bucket.download(name, file)


def resolve_local_path(source: str) -> str:
    """Map `source` to this host if it is a path in an upload, which another web server may have recorded."""
    match = storage.is_shared and not is_url(source) and _UPLOAD_PATH_PATTERN.search(source)
    return str(materialize_upload(match[1]) / match[2]) if match else source


def _get_staged_name(job: ImportJob, location: str) -> str:
    return f"uploads/{job.upload}/sent/{hashlib.sha256(location.encode()).hexdigest()}"


def stage_files(job: ImportJob, locations: Collection[str]) -> Iterator[str]:
    """Copy the local files at `locations` to the job's upload. Yield an error message, or "", for each."""

    def stage_file(location: str) -> str:
        with create_spooled_file() as content:
            try:
                fetch_file(location, cast(BinaryIO, content))
            except FetchError as error:
                return str(error)
            except SourceUnavailableError as error:
                raise MotifsError(str(error)) from error
            _bucket.save(_get_staged_name(job, location), File(content))
        return ""

    job.options = replace(ImportOptions.from_json(job.options), is_staged=True).to_json()
    return _bucket.map(stage_file, locations)


def fetch_job_file(job: ImportJob, location: str, output: BinaryIO) -> None:
    """Like `fetch_file`, but read from shared storage if the file is there."""
    if not (storage.is_shared and not is_url(location) and _fetch_from_storage(job, location, output)):
        fetch_file(location, output, ImportOptions.from_json(job.options).allow_private)


def _fetch_from_storage(job: ImportJob, location: str, output: BinaryIO) -> bool:
    parsed_location = parse_location(location)
    path = (
        f"{parsed_location.root}/{parsed_location.path}"
        if isinstance(parsed_location, DirectoryFile)
        else parsed_location.archive
    )
    upload_match = _UPLOAD_PATH_PATTERN.search(path)
    with suppress(FileNotFoundError):
        if ImportOptions.from_json(job.options).is_staged:
            _bucket.download(_get_staged_name(job, location), output)
        elif not upload_match:
            return False
        elif isinstance(parsed_location, DirectoryFile):
            _bucket.download(upload_match[0].removeprefix("/files/"), output)
            check_file_size(output.tell())
        else:
            name = upload_match[0].removeprefix("/files/")
            with _bucket.open_seekable(name) as archive:
                output.writelines(
                    archives.iter_member_chunks_from_stream(
                        archive, _read_stored_zip_directory(name), parsed_location
                    )
                )
        return True
    raise FetchError("The file is not in the shared storage: import it again.")


@lru_cache(maxsize=2)
def _read_stored_zip_directory(name: str) -> archives.CentralDirectory:
    with _bucket.open_seekable(name) as archive:
        return archives.read_central_directory(archive)
