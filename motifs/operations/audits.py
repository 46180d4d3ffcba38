"""Check files, hashes, rows and indexes for consistency, and regenerate missing or corrupt derived data."""

import hashlib
import io
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.conf import settings
from django.db.models import Count, Exists, OuterRef, Q

from motifs.core import files, locks
from motifs.core.errors import MotifsError, NotFoundError
from motifs.core.storage import storage
from motifs.imports.sources.fetching import FetchError, SourceUnavailableError, fetch_file
from motifs.indexing import backlog, features, indexes, vector_indexes
from motifs.models import Embedding, Image, Index, PendingStage, Stage, StoredFile
from motifs.operations import stored_files
from retrieval.decoding import WORKING_SIZE, UnreadableImageError, decode
from retrieval.methods import METHODS
from retrieval.methods.base import RetrievalMethod


@dataclass(frozen=True)
class IntegrityIssue:
    description: str
    # Raises MotifsError, with advice, if the issue cannot be repaired.
    repair: Callable[[], object]


def find_integrity_issues() -> Iterator[IntegrityIssue]:
    """Repair each issue before requesting the next, because a later repair may depend on an earlier one."""
    with locks.acquire_lock(locks.STORED_FILES, shared=True):
        method = METHODS[indexes.get_active_index().method]
        for file in stored_files.get_referenced_files().order_by("pk").iterator():
            yield from _find_file_issues(file, method)
        yield from _find_index_issues(indexes.get_active_index())
        yield from _find_orphaned_originals()


def _compute_sha256(content: Any) -> str:
    content.seek(0)
    return hashlib.file_digest(content, "sha256").hexdigest()


def _check_original(file: StoredFile) -> str:
    """Return what is wrong with the original of `file`, or "" if it is intact."""
    try:
        with files.open_original(file) as original:
            return "" if _compute_sha256(original.file) == file.sha256 else "does not match its hash"
    except NotFoundError:
        return "is missing"


def _is_rendition_readable(file: StoredFile, rendition: str) -> bool:
    try:
        decode(io.BytesIO(files.read_file(files.get_rendition_name(file.sha256, rendition))))
    except FileNotFoundError:
        return rendition != "thumbnail"
    except UnreadableImageError:
        return False
    return True


def _has_valid_features(file: StoredFile, method: RetrievalMethod) -> bool:
    name = files.get_keypoints_name(file.sha256, method.descriptor_key)
    for crc in file.descriptors.filter(key=method.descriptor_key).values_list("keypoints_crc", flat=True):
        if crc is None:
            return True  # The keypoint backfill is pending.
        packed = files.read_files([name]).get(name, b"")
        return crc == zlib.crc32(packed) and bool(packed) == method.detects_roi
    return False


def _find_file_issues(file: StoredFile, method: RetrievalMethod) -> Iterator[IntegrityIssue]:
    def build_issue(description: str, repair: Callable[[], object]) -> IntegrityIssue:
        return IntegrityIssue(f"{file.images.first() or file}: {description}", repair)

    if problem := _check_original(file):
        yield build_issue(f"the original {problem}", partial(_refetch_original, file))
    for rendition in files.RENDITION_SIZES:
        if not _is_rendition_readable(file, rendition):
            yield build_issue(
                f"the {rendition} rendition is missing or damaged",
                partial(_regenerate_rendition, file, rendition),
            )
    if not (
        _has_valid_features(file, method)
        or backlog.get_pending_rows(Stage.EXTRACTION).filter(image__file=file).exists()
    ):
        yield build_issue(
            "its descriptor or keypoints are missing or damaged", partial(_reextract_features, file, method)
        )


def _refetch_original(file: StoredFile) -> None:
    content: Any
    for location in file.images.exclude(location="").values_list("location", flat=True):
        with (
            tempfile.TemporaryFile(dir=settings.DATA_DIR) as content,
            suppress(FetchError, SourceUnavailableError),
        ):
            fetch_file(location, content, settings.ALLOW_PRIVATE_DOWNLOADS)
            if _compute_sha256(content) == file.sha256:
                files.write_original(file.sha256, content)
                return
    # The next import must read the file, though its source looks unchanged.
    file.images.update(fingerprint="")
    raise MotifsError("import the file again, or restore a backup")


def _decode_verified_original(file: StoredFile, max_size: int) -> Any:
    if _check_original(file):
        raise MotifsError("it needs the original")
    return files.decode_original(file, max_size)


def _regenerate_rendition(file: StoredFile, rendition: str) -> None:
    files.write_rendition(
        file.sha256, rendition, _decode_verified_original(file, files.RENDITION_SIZES[rendition])
    )


def _reextract_features(file: StoredFile, method: RetrievalMethod) -> None:
    image = _decode_verified_original(file, WORKING_SIZE)
    storage.delete(files.get_keypoints_name(file.sha256, method.descriptor_key))
    features.extract_and_store(method, {file: image})


def _find_index_issues(index: Index) -> Iterator[IntegrityIssue]:
    is_pending = Exists(backlog.get_pending_rows(Stage.EXTRACTION).filter(image=OuterRef("pk")))
    images = Image.objects.filter(~is_pending).annotate(
        rows=Count("embeddings", filter=Q(embeddings__index=index))
    )
    expected_count = max(images.order_by("-rows").values_list("rows", flat=True)[:1], default=0) or 1
    if incomplete_ids := list(images.filter(rows__lt=expected_count).values_list("pk", flat=True)):
        yield IntegrityIssue(
            f"Index {index}: images without all their embeddings: {len(incomplete_ids):,}",
            partial(_reembed_images, index, incomplete_ids),
        )
    if not vector_indexes.are_indexes_valid(index, indexes.get_fitted_model(index)):
        yield IntegrityIssue(
            f"Index {index}: a vector index is missing or invalid",
            partial(vector_indexes.rebuild_vector_indexes, index),
        )


def _reembed_images(index: Index, image_ids: list[int]) -> None:
    Embedding.objects.filter(index=index, image__in=image_ids).delete()
    pending_rows = PendingStage.objects.filter(stage=Stage.EXTRACTION, image__in=image_ids)
    pending_rows.filter(image__file__descriptors__key=index.descriptor_key).delete()
    indexes.index_missing_images(index)
    if pending_rows.exists():
        raise MotifsError("it needs the originals")


def _find_orphaned_originals() -> Iterator[IntegrityIssue]:
    def refuse_repair() -> None:
        raise MotifsError("it may be the only copy, so import it or delete it yourself")

    for prefix in storage.listdir("originals")[0]:
        names = {name for name in storage.listdir(f"originals/{prefix}")[1] if "." not in name}
        recorded = StoredFile.objects.filter(sha256__in=names).values_list("sha256", flat=True)
        for name in sorted(names - set(recorded)):
            yield IntegrityIssue(f"originals/{prefix}/{name}: no record names this file", refuse_repair)
