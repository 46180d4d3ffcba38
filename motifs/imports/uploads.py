"""Store files uploaded for an import until the import no longer needs them."""

import hashlib
import itertools
import re
import secrets
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Any

from django.conf import settings
from django.core.files import File
from django.db.models import Exists, OuterRef, Q
from django.forms import Form
from django.http import HttpRequest
from django.utils import timezone

from motifs.core.errors import MotifsError
from motifs.core.storage import storage
from motifs.fields.text import split_safe_path
from motifs.imports.ingest import staging
from motifs.imports.parsers.metadata_files import METADATA_FILE_SUFFIXES
from motifs.models import ImportEntry, ImportJob

UPLOAD_ID_PATTERN = re.compile(r"^[0-9a-f]{32}\Z")
_RETENTION_PERIOD = timedelta(days=14)
_SUBDIRECTORIES = ("files", "catalogue")


def generate_upload_id() -> str:
    return secrets.token_hex(16)


def get_job_for_upload(upload_id: str) -> ImportJob | None:
    return ImportJob.objects.defer("report").filter(upload=upload_id).first()


def get_upload_id(request: HttpRequest) -> str:
    """Return the upload ID in `request`, or a new one if it is invalid or was used for another source."""
    upload_id = request.POST.get("upload", "")
    if not UPLOAD_ID_PATTERN.match(upload_id):
        return generate_upload_id()
    # The client script uploads files before the form, so a resubmitted form contains no source.
    has_source = request.FILES or any(map(request.POST.get, ("url", "folder", "remove")))
    return generate_upload_id() if has_source and get_job_for_upload(upload_id) else upload_id


def process_upload_form(
    request: HttpRequest, form: Form, upload_id: str, create_job: Callable[[dict[str, Any]], ImportJob]
) -> ImportJob | None:
    """Store the files in `request` and return the job from `create_job`.

    On error, keep the files, add the error to `form` and return None.
    """
    try:
        if form.is_bound:
            store_request_files(upload_id, request)
        if form.is_valid():
            # A form resubmitted after a lost response returns the same job.
            return get_job_for_upload(upload_id) or create_job(form.cleaned_data)
    except MotifsError as error:
        form.add_error(None, str(error))
    return None


def store_request_files(upload_id: str, request: HttpRequest) -> None:
    """Delete the files named in the `remove` parameter of `request`, then store its uploaded files."""
    for name in set(request.POST.getlist("remove")) & set(
        list_upload_contents(upload_id) if "remove" in request.POST else ()
    ):
        _remove_upload_entry(upload_id, name)
    uploaded_files = request.FILES.getlist("files")
    # Django keeps only a file's base name, so the client script sends relative paths in `paths`.
    paths = request.POST.getlist("paths") or [file.name or "" for file in uploaded_files]
    store_files(upload_id, "files", zip(paths, uploaded_files, strict=False))
    if metadata_files := request.FILES.getlist("catalogue"):
        storage.delete_prefix(f"uploads/{upload_id}/catalogue")
        store_files(upload_id, "catalogue", ((file.name or "", file) for file in metadata_files))


def list_upload_contents(upload_id: str) -> list[str]:
    """Return the sorted top-level file and directory names of an upload."""
    return sorted(
        {
            name
            for subdirectory in _SUBDIRECTORIES
            for names in storage.listdir(f"uploads/{upload_id}/{subdirectory}")
            for name in names
        }
    )


def _remove_upload_entry(upload_id: str, name: str) -> None:
    for subdirectory in _SUBDIRECTORIES:
        storage.delete_prefix(f"uploads/{upload_id}/{subdirectory}/{name}")
        storage.delete(f"uploads/{upload_id}/{subdirectory}/{name}")


def store_files(upload_id: str, subdirectory: str, files: Iterable[tuple[str, File]]) -> None:
    """Store `files`, pairs of relative path and content, in `subdirectory` ("files" or "catalogue")."""
    for path, content in files:
        if storage.get_free_bytes() < content.size:
            raise MotifsError("The server's disk is too full for this upload.")
        try:
            _store_file(PurePosixPath("uploads", upload_id, subdirectory, *split_safe_path(path)), content)
        except (OSError, ValueError) as error:
            raise MotifsError(f"{path} could not be stored under that name.") from error


def _store_file(path: PurePosixPath, content: File) -> None:
    """Save `content` at `path` unless it is already stored.

    A different file with the same name gets a numeric suffix.
    """
    numbered_paths = (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2))
    for name in map(str, itertools.chain([path], numbered_paths)):
        if not storage.exists(name):
            storage.save(name, content)
            return
        if storage.size(name) == content.size:
            with storage.open(name) as stored:
                if _compute_sha256(stored) == _compute_sha256(content):
                    return


def _compute_sha256(file: File) -> bytes:
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    return digest.digest()


def find_upload_source(upload_id: str) -> tuple[Path | None, Path | None]:
    """Return the image source path and the metadata file path of an upload. Either may be None."""
    directory = staging.materialize_upload(upload_id)
    top_level_paths = sorted((directory / "files").glob("*"))
    metadata_files = [*(directory / "catalogue").glob("*")]
    if not metadata_files:
        metadata_files = [
            path
            for path in top_level_paths
            if path.is_file() and path.suffix.lower() in METADATA_FILE_SUFFIXES
        ]
    other_paths = [path for path in top_level_paths if path not in metadata_files]
    archives = [path for path in other_paths if path.suffix.lower() == ".zip"]
    if len(metadata_files) > 1 or (archives and len(other_paths) > 1):
        raise MotifsError("Import one catalogue at a time, with one ZIP or with any number of images.")
    # A single uploaded directory is the import's root, so its name is not used as a style.
    is_root = len(other_paths) == 1 and (archives or other_paths[0].is_dir())
    files = other_paths[0] if is_root else directory / "files" if other_paths else None
    return files, next(iter(metadata_files), None)


def get_source_title(path: Path) -> str:
    return "Uploaded files" if path.name == "files" else path.name


def resolve_server_path(text: str) -> Path:
    path = Path(text.replace("\0", "")).resolve()
    if not any(path.is_relative_to(directory.resolve()) for directory in settings.IMPORT_DIRECTORIES):
        raise MotifsError("That path is outside the folders that MOTIFS_IMPORT_FOLDERS allows.")
    return path


def delete_upload(upload_id: str) -> None:
    if upload_id:
        storage.delete_prefix(f"uploads/{upload_id}")


def purge_expired_uploads() -> None:
    """Delete expired previews and the uploads that are no longer needed.

    An upload is retained while its job is running or paused, and for `_RETENTION_PERIOD` if it may still be
    needed.
    """
    cutoff = timezone.now() - _RETENTION_PERIOD
    ImportJob.objects.filter(state=ImportJob.State.IN_PREVIEW, created_at__lt=cutoff).delete()
    failures = ImportEntry.objects.filter(job=OuterRef("pk"), state=ImportEntry.State.FAILED)
    retriable = Q(Exists(failures), state=ImportJob.State.DONE) | Q(state=ImportJob.State.CANCELLED)
    needed = Q(state__in=[ImportJob.State.IN_PREVIEW, ImportJob.State.RUNNING, ImportJob.State.PAUSED]) | Q(
        retriable, created_at__gt=cutoff
    )
    in_use = dict(
        ImportJob.objects.exclude(upload="").annotate(needed=needed).values_list("upload", "needed")
    )
    for upload_id in storage.listdir("uploads")[0]:
        # An upload without a job may still be in progress.
        if not (
            in_use[upload_id]
            if upload_id in in_use
            else storage.get_last_modified(f"uploads/{upload_id}") > cutoff
        ):
            delete_upload(upload_id)
