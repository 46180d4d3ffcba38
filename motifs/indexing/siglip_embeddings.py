"""SigLIP 2 embeddings: the backfill that encodes every image while indexing is idle, and query encoding."""

import hashlib
import socket
import threading
from contextlib import suppress

import numpy as np
from django.conf import settings
from django.core.cache import cache
from django.db import transaction
from PIL import Image as Pillow
from redis import RedisError

from motifs.celery import TaskName
from motifs.core import files
from motifs.core.errors import UnavailableError
from motifs.indexing import backlog, embeddings, features, inference, refits
from motifs.jobs import broker, scheduling
from motifs.models import Embedding, Image, JobName, SiglipState, Stage
from retrieval.extraction.cropping import crop_image
from retrieval.extraction.siglip import weights
from retrieval.regions import Box
from retrieval.store import SIGLIP_SPACE
from retrieval.vectors import Float32Array

State = SiglipState.State

_TEXT_TIMEOUT_SECONDS = 20
_TEXT_CACHE_TTL_SECONDS = 24 * 3600


def get_state() -> str:
    return SiglipState.objects.get().state if settings.SIGLIP else State.OFF


def is_enabled() -> bool:
    return get_state() != State.OFF


def is_ready() -> bool:
    """Return whether the first backfill has finished. It stays True while newer images are being encoded."""
    return get_state() == State.READY


def _transition_state(from_state: str, to_state: str) -> None:
    SiglipState.objects.filter(state=from_state).update(state=to_state)


def enable_siglip() -> None:
    _transition_state(State.OFF, State.DOWNLOADING)
    scheduling.enqueue_job(JobName.DOWNLOAD_SIGLIP)


def disable_siglip() -> None:
    """Stored embeddings are retained, so enabling it again is fast."""
    SiglipState.objects.update(state=State.OFF)
    scheduling.get_attempts(JobName.DOWNLOAD_SIGLIP).delete()


def _can_run_backfill() -> bool:
    return is_enabled() and refits.is_indexing_idle()


def list_hosts_needing_model() -> list[str]:
    is_needed = get_state() == State.DOWNLOADING or not weights.is_model_prepared(settings.MODELS_DIR)
    return [socket.gethostname()] if is_needed and _can_run_backfill() and Image.objects.exists() else []


def prepare_model(_: str) -> None:
    weights.prepare_model(settings.MODELS_DIR)
    _transition_state(State.DOWNLOADING, State.EMBEDDING)
    scheduling.enqueue_job(JobName.ENCODE_IMAGES)


def can_encode_catalogue() -> bool:
    return _can_run_backfill() and weights.is_model_prepared(settings.MODELS_DIR)


def is_first_backfill_running() -> bool:
    return get_state() == State.EMBEDDING


def _load_roi(image: Image) -> Pillow.Image | None:
    thumbnail = files.try_load_thumbnail(image.file)
    return None if thumbnail is None else crop_image(thumbnail, image.file.roi)


def store_image_embeddings(image_ids: list[int]) -> None:
    """Run `Stage.SIGLIP`. An image whose thumbnail is unreadable gets no embedding."""
    batch = Image.objects.filter(pk__in=image_ids)
    crops = inference.read_in_parallel(_load_roi, batch.select_related("file"))
    readable_crops = {image.pk: crop for image, crop in crops.items() if crop is not None}
    vectors = dict(zip(readable_crops, inference.get_image_encoder()(readable_crops.values()), strict=True))
    with transaction.atomic():
        # The row locks prevent deletion of these images until their embeddings are committed.
        ids = list(batch.select_for_update(no_key=True).values_list("pk", flat=True))
        if encoded_ids := [pk for pk in ids if pk in vectors]:
            Embedding.objects.filter(index=None, image__in=encoded_ids).delete()
            spaces = {SIGLIP_SPACE: np.array([[vectors[pk]] for pk in encoded_ids])}
            embeddings.insert_embeddings(None, embeddings.VECTOR_COLUMN, encoded_ids, spaces)
        backlog.mark_done(Stage.SIGLIP, ids)
    if is_first_backfill_running() and not backlog.has_pending_images(Stage.SIGLIP):
        embeddings.update_table_statistics()
        _transition_state(State.EMBEDDING, State.READY)


def _ensure_model() -> bool:
    """Return whether the model is cached. If not, download it in a thread, so that searches do not block."""
    if not (is_prepared := weights.is_model_prepared(settings.MODELS_DIR)):
        threading.Thread(target=weights.prepare_model, args=[settings.MODELS_DIR], daemon=True).start()
    return is_prepared


def encode_text(text_query: str) -> bytes | None:
    return features.pack_vector(inference.get_text_encoder()(text_query)) if _ensure_model() else None


def encode_image(cropped_image: Pillow.Image) -> bytes | None:
    return (
        features.pack_vector(inference.get_image_encoder()([cropped_image])[0]) if _ensure_model() else None
    )


def request_image_embedding(photo: Pillow.Image, box: Box) -> Float32Array | None:
    """Encode `box` of `photo` in the search worker. Return None if unavailable: search works without it."""
    if not is_enabled():
        return None
    cropped_image = crop_image(photo, box)
    with suppress(UnavailableError):
        task = broker.SearchTask(TaskName.ENCODE_PHOTO, cropped_image.size)
        task.attach_bytes(cropped_image.tobytes())
        if packed := task.get_result():
            return features.unpack_vector(packed).astype(np.float32)
    return None


def request_text_embedding(text_query: str) -> Float32Array:
    """Encode `text_query` in the search worker. The result is cached, so later rounds need no worker."""
    key, packed = f"text-embedding:{hashlib.sha256(text_query.encode()).hexdigest()}", None
    with suppress(RedisError):
        packed = cache.get(key)
    if packed is None:
        packed = broker.SearchTask(
            TaskName.ENCODE_TEXT, text_query, priority=broker.LOW_PRIORITY, timeout=_TEXT_TIMEOUT_SECONDS
        ).get_result()
        if packed is None:
            raise UnavailableError("Search by description is being set up: try again in a few minutes.")
        with suppress(RedisError):
            cache.set(key, packed, _TEXT_CACHE_TTL_SECONDS)
    return features.unpack_vector(packed).astype(np.float32)
