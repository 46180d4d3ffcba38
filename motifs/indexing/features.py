"""Extract, store and load the descriptors of stored files. Only workers extract them."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from numpy.typing import NDArray
from PIL import Image as Pillow

from motifs.core import files
from motifs.core.storage import storage
from motifs.indexing import backlog, inference
from motifs.models import Descriptor, Image, Stage, StoredFile
from retrieval.decoding import WORKING_SIZE
from retrieval.methods import DEFAULT_METHOD
from retrieval.methods.base import RetrievalMethod
from retrieval.progress import ProgressCallback, ignore_progress

CPU_BATCH_SIZE = 24
# The published methods have no keypoints.
KEYPOINTS_DESCRIPTOR_KEY = DEFAULT_METHOD.descriptor_key
_EMPTY_CRC = 0


def unpack_vector(data: Any) -> NDArray[np.float16]:
    return np.frombuffer(data, "<f2")


def pack_vector(descriptor: NDArray[np.floating]) -> bytes:
    return descriptor.astype("<f2").tobytes()


def extract_and_store(method: RetrievalMethod, images: Mapping[StoredFile, Pillow.Image]) -> None:
    """Extract the features of `images`, and store each file's descriptor, palette and ROI."""
    if not images:
        return
    descriptors = []
    extracted = inference.get_extractor(method).extract_features(list(images.values()), with_keypoints=False)
    for file, features in zip(images, extracted, strict=True):
        # A published method does not detect the ROI, so its palette is stored only if the file has none.
        if method.detects_roi or not file.palette:
            file.palette, file.roi = features.palette, features.roi
        descriptors.append(
            Descriptor(
                file=file,
                key=method.descriptor_key,
                data=pack_vector(features.descriptor),
                keypoints_box=features.keypoints_box,
                keypoints_crc=None if features.keypoints_box else _EMPTY_CRC,
            )
        )
    StoredFile.objects.bulk_update(sorted(images, key=lambda file: file.pk), ["palette", "roi"])
    with transaction.atomic():
        Descriptor.objects.bulk_create(
            # Workers with overlapping files must lock rows in the same order, to avoid deadlock.
            sorted(descriptors, key=lambda descriptor: descriptor.file_id),
            update_conflicts=True,
            unique_fields=["file", "key"],
            update_fields=["data", "keypoints_box", "keypoints_crc"],
        )
        mark_keypoints_pending(Image.objects.filter(file__in=list(images)))


def get_descriptors_without_keypoints(images: QuerySet[Image]) -> QuerySet[Descriptor]:
    return Descriptor.objects.filter(
        key=KEYPOINTS_DESCRIPTOR_KEY, file__in=images.values("file"), keypoints_crc=None
    )


def mark_keypoints_pending(images: QuerySet[Image]) -> None:
    """Record `Stage.KEYPOINTS` for the `images` that lack keypoints. Call it in a transaction."""
    images = images.filter(file__in=get_descriptors_without_keypoints(images).values("file")).order_by("pk")
    # The row locks prevent deletion of these images until the transaction commits.
    backlog.mark_pending(Stage.KEYPOINTS, images.select_for_update(no_key=True).values_list("pk", flat=True))


def list_files_without_descriptor(method: RetrievalMethod, file_ids: Iterable[Any]) -> list[StoredFile]:
    descriptors = Descriptor.objects.filter(key=method.descriptor_key, file=OuterRef("pk"))
    return list(StoredFile.objects.filter(~Exists(descriptors), pk__in=file_ids))


def extract_missing_descriptors(
    method: RetrievalMethod, file_ids: Collection[int], progress: ProgressCallback = ignore_progress
) -> None:
    missing = list_files_without_descriptor(method, file_ids)
    batch_size = inference.get_batch_size(CPU_BATCH_SIZE)
    decode_file = partial(files.decode_original, max_size=WORKING_SIZE)
    for offset in range(0, len(missing), batch_size):
        batch = missing[offset : offset + batch_size]
        extract_and_store(method, inference.read_in_parallel(decode_file, batch))
        progress(offset, len(missing))


def fetch_descriptors(key: str, file_ids: Collection[int]) -> dict[int, bytes]:
    rows = Descriptor.objects.filter(key=key, file__in=list(file_ids)).values_list("file", "data")
    return {file_id: bytes(data) for file_id, data in rows}


def get_or_extract_descriptors(method: RetrievalMethod, file_ids: Collection[int]) -> NDArray[np.float16]:
    """Return descriptors (len(file_ids), size) in the order of `file_ids`, extracting missing ones."""
    stored_descriptors = fetch_descriptors(method.descriptor_key, file_ids)
    if len(stored_descriptors) < len(set(file_ids)):
        extract_missing_descriptors(method, file_ids)
        stored_descriptors = fetch_descriptors(method.descriptor_key, file_ids)
    rows = [unpack_vector(stored_descriptors[file_id]) for file_id in file_ids]
    return np.array(rows, np.float16).reshape(len(rows), method.descriptor.size)


def delete_descriptors_except(keys: Collection[str]) -> None:
    for key in set(storage.listdir("keypoints")[0]).difference(keys):
        storage.delete_prefix(f"keypoints/{key}")
    Descriptor.objects.exclude(key__in=keys).delete()
