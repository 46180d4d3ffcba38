"""The stages of an image, in priority order. `add_images` is the entry point.

1. `EXTRACTION` stores the descriptor and adds the image to the active index, which makes it searchable. An
   import does this itself, so it is pending only after an upgrade or a restore. A refit may follow.
2. `KEYPOINTS` stores the keypoints. It waits until indexing is idle, unless searches need the keypoints.
3. `SIGLIP` stores the SigLIP 2 embedding. It waits until indexing is idle.
4. `DUPLICATES` compares the image with the catalogue. `motifs.review` runs it when a curator asks.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from django.db import transaction
from PIL import Image as Pillow

from motifs.core import files, locks
from motifs.core.errors import NotFoundError
from motifs.indexing import backlog, features, indexes, inference, keypoints, refits, siglip_embeddings
from motifs.jobs import scheduling
from motifs.models import Image, SearchText, Stage, StoredFile
from retrieval.decoding import WORKING_SIZE, UnreadableImageError
from retrieval.methods import METHODS

_logger = logging.getLogger(__name__)


@transaction.atomic
def add_images(images: Sequence[Image], *, can_extract: bool) -> None:
    """Add newly created `images` to the active index, and record their later stages.

    The web process runs no inference, so it passes `can_extract=False`, which leaves an image without a
    descriptor to a worker.
    """
    locks.acquire_transaction_lock(locks.READY_INDEXES, shared=True)
    index, file_ids = indexes.get_active_index(), [image.file_id for image in images]
    deferred_files = (
        [] if can_extract else features.list_files_without_descriptor(METHODS[index.method], file_ids)
    )
    deferred_ids = {file.pk for file in deferred_files}
    indexes.embed_images(index, [image for image in images if image.file_id not in deferred_ids])
    backlog.mark_pending(Stage.EXTRACTION, (image.pk for image in images if image.file_id in deferred_ids))
    image_ids = [image.pk for image in images]
    features.mark_keypoints_pending(Image.objects.filter(pk__in=image_ids))
    for stage in (Stage.SIGLIP, Stage.DUPLICATES):
        backlog.mark_pending(stage, image_ids)


def _decode_file(file: StoredFile) -> Pillow.Image | None:
    """Decode the original of `file`, or its thumbnail if the original is missing or corrupt."""
    with suppress(NotFoundError, UnreadableImageError):
        return files.decode_original(file, WORKING_SIZE)
    with suppress(NotFoundError, UnreadableImageError):
        return files.load_rendition_image(file, "thumbnail")
    _logger.warning(
        "File %s cannot be read, so it is excluded from image search: run `motifs audit`", file.sha256
    )
    return None


def _extract_and_index(image_ids: list[int]) -> list[int]:
    """Return the item IDs of the indexed images, whose palettes may have changed."""
    method, images = METHODS[indexes.get_active_index().method], Image.objects.filter(pk__in=image_ids)
    with locks.acquire_lock(locks.STORED_FILES, shared=True):
        decoded_images = inference.read_in_parallel(
            _decode_file, features.list_files_without_descriptor(method, images.values("file"))
        )
        features.extract_and_store(
            method, {file: decoded for file, decoded in decoded_images.items() if decoded is not None}
        )
        keypoints.detect_keypoints_if_urgent(decoded_images)
    unreadable = [file for file, decoded in decoded_images.items() if decoded is None]
    with transaction.atomic():
        locks.acquire_transaction_lock(locks.READY_INDEXES, shared=True)
        index = indexes.get_active_index()
        # The row locks prevent deletion of these images until their embeddings are committed.
        readable = list(images.exclude(file__in=unreadable).select_for_update(no_key=True))
        readable_ids = [image.pk for image in readable]
        indexes.embed_images(index, list(indexes.get_missing_images(index).filter(pk__in=readable_ids)))
        backlog.mark_done(Stage.EXTRACTION, readable_ids)
        backlog.get_pending_rows(Stage.EXTRACTION).filter(image__in=image_ids).update(is_unreadable=True)
    return [image.item_id for image in readable]


@dataclass(frozen=True)
class StageRunner[T]:
    """Runs one stage as a background job. The job keys are shards, so that workers take different images."""

    stage: Stage
    # Takes image IDs, and must remove them from the pending images of `stage`.
    process_images: Callable[[list[int]], T]
    cpu_batch_size: int
    can_run: Callable[[], bool] = lambda: True
    # If it returns True while no image is pending, `process_images` runs with an empty batch.
    needs_final_batch: Callable[[], bool] = lambda: False

    def list_due_shards(self) -> list[int]:
        if not self.can_run():
            return []
        shards = scheduling.get_pending_shards(backlog.get_pending_rows(self.stage), "image_id")
        return shards or ([0] if self.needs_final_batch() else [])

    def run_batch(self, shard: int) -> T:
        rows, batch_size = backlog.get_pending_rows(self.stage), inference.get_batch_size(self.cpu_batch_size)
        return self.process_images(scheduling.get_shard_batch(rows, shard, batch_size, "image_id"))


EXTRACTION = StageRunner(Stage.EXTRACTION, _extract_and_index, cpu_batch_size=features.CPU_BATCH_SIZE)
KEYPOINTS = StageRunner(
    Stage.KEYPOINTS,
    keypoints.store_image_keypoints,
    cpu_batch_size=64,
    can_run=lambda: keypoints.is_detection_urgent() or refits.is_indexing_idle(),
)
SIGLIP = StageRunner(
    Stage.SIGLIP,
    siglip_embeddings.store_image_embeddings,
    cpu_batch_size=12,
    can_run=siglip_embeddings.can_encode_catalogue,
    needs_final_batch=siglip_embeddings.is_first_backfill_running,
)


def count_pending_images() -> int:
    """Return the largest pending count of any stage, since the stages mostly have the same images pending."""
    # Count in pipeline order, so that an image that advances between two queries is not missed.
    counts = [
        refits.get_importing_entries().count(),
        backlog.get_pending_rows(Stage.EXTRACTION).count(),
        SearchText.objects.filter(is_stale=True).count(),
    ]
    if refits.is_refit_expected():
        counts.append(max(1, Image.objects.filter(pk__gt=indexes.get_active_index().max_image_id).count()))
    counts.append(backlog.get_pending_rows(Stage.KEYPOINTS).count())
    if siglip_embeddings.is_enabled():
        counts.append(backlog.get_pending_rows(Stage.SIGLIP).count())
        # The backfill has one final step after the last image.
        if not siglip_embeddings.is_ready() and Image.objects.exists():
            counts.append(1)
    return max(counts)
