"""Keypoints of catalogue images. Until the backfill has run, a search detects those of its shortlist."""

import operator
import zlib
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from django.conf import settings
from django.core.cache import cache
from redis import RedisError

from motifs.core import files, locks
from motifs.indexing import backlog, features, inference
from motifs.jobs import scheduling
from motifs.models import Descriptor, Image, JobName, Stage, StoredFile
from retrieval.extraction import keypoints
from retrieval.processes import call_in_subprocess

_URGENT_CACHE_KEY, _URGENT_TTL_SECONDS = "keypoints-are-urgent", 600
# More threads than this scale poorly in one process, so above it each thread uses a subprocess.
_MAX_THREADS_IN_PROCESS = 4


def get_or_detect_keypoints(key: str, hashes: Collection[str]) -> dict[str, bytes]:
    """Return serialised keypoints by file hash, detecting missing ones. Files with none are omitted."""
    stored_keypoints = _read_stored_keypoints(key, hashes)
    thread_count = min(settings.CPU_COUNT, _MAX_THREADS_IN_PROCESS)
    if detected := _detect_and_store(key, set(hashes).difference(stored_keypoints), thread_count):
        # Detection made this search several times slower, so the backfill stops waiting for imports.
        with suppress(RedisError):
            cache.set(_URGENT_CACHE_KEY, True, _URGENT_TTL_SECONDS)
        scheduling.enqueue_job(JobName.DETECT_KEYPOINTS)
    return stored_keypoints | detected


def is_detection_urgent() -> bool:
    return bool(cache.get(_URGENT_CACHE_KEY))


def detect_keypoints_if_urgent(new_files: Iterable[StoredFile]) -> None:
    """Call before `new_files` become searchable. The backfill then only stores their checksums."""
    if is_detection_urgent():
        hashes = [file.sha256 for file in new_files]
        _detect_and_store(features.KEYPOINTS_DESCRIPTOR_KEY, hashes, inference.get_thread_count())


def _read_stored_keypoints(key: str, hashes: Collection[str]) -> dict[str, bytes]:
    names = {files.get_keypoints_name(sha256, key): sha256 for sha256 in hashes}
    return {
        names[name]: packed
        for name, packed in files.read_files(names).items()
        if keypoints.is_complete(packed)
    }


def _detect_and_store(key: str, hashes: Collection[str], thread_count: int) -> dict[str, bytes]:
    if not hashes:
        return {}
    descriptors = Descriptor.objects.filter(key=key, file__sha256__in=hashes, keypoints_box__isnull=False)
    detected = _detect_in_parallel(list(descriptors.select_related("file").defer("data")), thread_count)
    files.write_files({files.get_keypoints_name(sha256, key): packed for sha256, packed in detected.items()})
    return detected


def _detect_in_parallel(descriptors: Sequence[Descriptor], thread_count: int) -> dict[str, bytes]:
    call = call_in_subprocess if thread_count > _MAX_THREADS_IN_PROCESS else operator.call

    def detect_for_descriptor(descriptor: Descriptor) -> bytes | None:
        thumbnail = files.try_load_thumbnail(descriptor.file)
        if thumbnail is None or descriptor.keypoints_box is None:
            return None
        return call(partial(keypoints.detect_keypoints, thumbnail, descriptor.keypoints_box)).to_bytes()

    with ThreadPoolExecutor(thread_count) as pool:
        results = zip(descriptors, pool.map(detect_for_descriptor, descriptors), strict=True)
        return {descriptor.file.sha256: packed for descriptor, packed in results if packed}


def store_image_keypoints(image_ids: list[int]) -> None:
    """Run `Stage.KEYPOINTS`: detect the keypoints that are not stored yet, and store their checksums."""
    key = features.KEYPOINTS_DESCRIPTOR_KEY
    descriptors = features.get_descriptors_without_keypoints(Image.objects.filter(pk__in=image_ids))
    with locks.acquire_lock(locks.STORED_FILES, shared=True):
        batch = list(descriptors.select_related("file").defer("data"))
        hashes = {descriptor.file.sha256 for descriptor in batch}
        stored_keypoints = _read_stored_keypoints(key, hashes)
        missing_hashes = hashes.difference(stored_keypoints)
        stored_keypoints |= _detect_and_store(key, missing_hashes, inference.get_thread_count())
        for descriptor in batch:
            descriptor.keypoints_crc = zlib.crc32(stored_keypoints.get(descriptor.file.sha256, b""))
        Descriptor.objects.bulk_update(batch, ["keypoints_crc"])
    backlog.mark_done(Stage.KEYPOINTS, image_ids)
