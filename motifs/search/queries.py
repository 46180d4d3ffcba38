"""Build query images from an uploaded photo, a catalogue image or a region of either."""

import io
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import BinaryIO, cast

import numpy as np
from django.conf import settings
from django.core.files import File
from PIL import Image as Pillow

from motifs.celery import TaskName
from motifs.core import files, image_decoding
from motifs.core.errors import MotifsError, NotFoundError, TooLargeError
from motifs.indexing import features, indexes, siglip_embeddings
from motifs.jobs import broker
from motifs.models import Image, QueryImage
from motifs.search.search_context import SearchContext
from retrieval import pipeline
from retrieval.decoding import UnreadableImageError, decode, encode_jpeg
from retrieval.extraction.cropping import QUERY_MAX_SIZE, crop_image
from retrieval.features import Features
from retrieval.regions import FULL_IMAGE_BOX, Box, compute_box_area, to_pixel_box
from retrieval.serialization import serialize

_MIN_BOX_SIZE_PIXELS = 16
_MODEL_LOAD_TIMEOUT_SECONDS = 20


def decode_uploaded_photo(upload: File, include_filename: bool = False) -> Pillow.Image:
    if upload.size > settings.MAX_PHOTO_BYTES:
        raise build_photo_too_large_error()
    try:
        return image_decoding.decode_photo(cast(BinaryIO, upload.file), QUERY_MAX_SIZE).pixels
    except UnreadableImageError as error:
        raise MotifsError(f"{upload.name}: {error}" if include_filename else str(error)) from error


def parse_box(edges: Sequence[str], scale: float) -> Box:
    """Parse left, top, right and bottom `edges` in [0, `scale`] into a box in [0, 1]."""
    with suppress(ValueError):
        left, top, right, bottom = (float(edge) / scale for edge in edges)
        if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
            return [left, top, right, bottom]
    box_text = ",".join(edges)[:80]
    raise MotifsError(
        f"A box needs left,top,right,bottom from 0 to {scale}, with left < right and top < bottom; "
        f"got {box_text!r}."
    )


def build_photo_too_large_error() -> TooLargeError:
    return TooLargeError(f"This photo is too large: the limit is {settings.MAX_PHOTO_BYTES // 10**6} MB.")


def read_photo_bytes(query_image: QueryImage) -> bytes:
    try:
        return query_image.unsaved_photo or files.read_file(query_image.photo)
    except FileNotFoundError as error:
        raise NotFoundError("This search's photo has been deleted.") from error


def load_full_image(query_image: QueryImage) -> Pillow.Image:
    if query_image.photo:
        return decode(io.BytesIO(read_photo_bytes(query_image)), QUERY_MAX_SIZE).pixels
    if query_image.image is None:
        raise NotFoundError("The image that this search started from has been removed.")
    return files.load_rendition_image(query_image.image.file, "page" if query_image.box else "thumbnail")


def load_cropped_image(query_image: QueryImage) -> Pillow.Image:
    """Return the query image cropped to its box, as pages display it."""
    return crop_image(load_full_image(query_image), query_image.box or FULL_IMAGE_BOX)


def build_query_from_photo(context: SearchContext, image: Pillow.Image, box: Box | None = None) -> QueryImage:
    query_image = QueryImage(photo=f"searches/{uuid.uuid4().hex}.jpg", box=box)
    task = _submit_extraction_task(context, query_image, image)
    # These steps overlap with the worker's feature extraction.
    context.store.prefetch_filtered_images()
    query_image.unsaved_photo = encode_jpeg(image)
    _apply_extraction_result(context, query_image, image, task)
    return query_image


def build_query_from_image(context: SearchContext, image: Image, box: Box | None = None) -> QueryImage:
    return _ensure_features(context, QueryImage(image=image, box=box))


def reextract_query_image(context: SearchContext, previous: QueryImage) -> QueryImage:
    """Copy the image and boxes of `previous`, and extract and match them with the method of `context`."""
    copied_fields = {
        name: getattr(previous, name) for name in ("photo", "image", "box", "roi", "alternative_rois")
    }
    return _ensure_features(context, QueryImage(**copied_fields))


def build_query_with_roi(context: SearchContext, previous: QueryImage, box: Box) -> QueryImage:
    # The previous box stays selectable only if several boxes were detected.
    detected_boxes = [previous.roi, *previous.alternative_rois] if previous.alternative_rois else []
    remaining_boxes = [other for other in detected_boxes if other and not np.allclose(other, box, atol=0.01)][
        : len(detected_boxes) - 1
    ]
    return _ensure_features(
        context, QueryImage(photo=previous.photo, roi=list(box), alternative_rois=remaining_boxes)
    )


def build_query_with_motif_box(context: SearchContext, previous: QueryImage, box: Box) -> QueryImage:
    return _ensure_features(context, QueryImage(photo=previous.photo, box=box))


def load_stored_descriptor(context: SearchContext, query_image: QueryImage) -> bool:
    """Load the stored descriptor into `query_image`, and return whether one exists.

    Only an uncropped catalogue image can have one.
    """
    key = context.method.descriptor_key
    if query_image.image and not query_image.box:
        for descriptor in features.fetch_descriptors(key, [query_image.image.file_id]).values():
            query_image.descriptor_key, query_image.descriptor = key, descriptor
            query_image.palette = query_image.image.file.palette
            return True
    return False


def _ensure_features(context: SearchContext, query_image: QueryImage) -> QueryImage:
    if not load_stored_descriptor(context, query_image):
        image = load_full_image(query_image)
        _apply_extraction_result(
            context, query_image, image, _submit_extraction_task(context, query_image, image)
        )
    return query_image


def _submit_extraction_task(
    context: SearchContext, query_image: QueryImage, image: Pillow.Image
) -> broker.SearchTask:
    if box := query_image.box or query_image.roi:
        left, top, right, bottom = to_pixel_box(box, *image.size)
        if min(right - left, bottom - top) < _MIN_BOX_SIZE_PIXELS and compute_box_area(box) < 1:
            raise MotifsError("That part of the picture is too small to search for: draw a larger box.")
    timeout = _MODEL_LOAD_TIMEOUT_SECONDS if context.method.loads_slowly else broker.RESULT_TIMEOUT_SECONDS
    task = broker.SearchTask(
        TaskName.EXTRACT_FEATURES,
        indexes.get_model_cache_key(context.index),
        image.size,
        box,
        timeout=timeout,
    )
    task.attach_bytes(image.tobytes())
    return task


def _apply_extraction_result(
    context: SearchContext, query_image: QueryImage, image: Pillow.Image, task: broker.SearchTask
) -> None:
    extracted = Features.from_message(task.get_result())
    query_image.descriptor_key, query_image.descriptor = (
        context.method.descriptor_key,
        features.pack_vector(extracted.descriptor),
    )
    query_image.palette = extracted.palette
    if query_image.photo and not (query_image.box or query_image.roi):
        query_image.roi, query_image.alternative_rois = extracted.roi, extracted.alternative_rois
    if query_image.box:
        # A motif occurs on many items, so no single best match is inferred.
        matches = pipeline.find_verified_matches(context.fitted, extracted, context.store)
    else:
        siglip = partial(siglip_embeddings.request_image_embedding, image, extracted.roi)
        matches = pipeline.find_matches(context.fitted, extracted, context.store, siglip)
    query_image.matches = [serialize(match) for match in matches]
