"""Access the active index and its fitted model, and add images to an index."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import batched

import numpy as np
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from motifs.core import raw_sql
from motifs.indexing import backlog, embeddings, features
from motifs.models import Embedding, Image, Index, Stage
from retrieval.methods import DEFAULT_METHOD, METHODS
from retrieval.methods.base import FittedModel, get_primary_space
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.store import NO_LABEL

_CHUNK_SIZE = 500


def get_active_index() -> Index:
    return Index.objects.defer("fitted_model").get(is_active=True)


@lru_cache(maxsize=4)
def load_fitted_model(index_id: int, version: str) -> FittedModel:
    """`version` is in the cache key because a retried build stores a new model under the same `index_id`."""
    stored = Index.objects.filter(pk=index_id).values_list("method", "fitted_model")
    # The first search after a refit waits for these megabytes, and the binary protocol is five times faster.
    for method, fitted in raw_sql.fetch_rows(raw_sql.compile_queryset(stored)):
        return METHODS[method].load_model(fitted)
    raise Index.DoesNotExist


def get_model_cache_key(index: Index) -> tuple[int, str]:
    return index.pk, index.updated_at.isoformat()


def get_fitted_model(index: Index) -> FittedModel:
    return load_fitted_model(*get_model_cache_key(index))


@transaction.atomic
def ensure_active_index() -> None:
    """If no usable index is active, as in a new data directory or after an upgrade, create an empty one.

    It is fitted on no images, so that new images are searchable immediately.
    """
    for index in Index.objects.filter(state=Index.State.READY).defer("fitted_model"):
        # A model fitted with a different `descriptor_key` is incompatible with this release.
        if index.method not in METHODS or index.descriptor_key != METHODS[index.method].descriptor_key:
            Index.objects.filter(pk=index.pk).update(state=Index.State.RETIRED, is_active=False)
    method = DEFAULT_METHOD
    if not Index.objects.filter(is_active=True).exists():
        Index.objects.filter(method=method.name, state=Index.State.READY).update(state=Index.State.RETIRED)
        fitted = method.fit(features.get_or_extract_descriptors(method, []), np.empty(0, np.int64))
        backlog.mark_pending(Stage.EXTRACTION, Image.objects.values_list("pk", flat=True).iterator())
        Index.objects.create(
            method=method.name,
            is_partial=backlog.has_pending_images(Stage.EXTRACTION),
            descriptor_key=method.descriptor_key,
            state=Index.State.READY,
            is_active=True,
            fitted_model=fitted.to_bytes(),
        )


def delete_obsolete_descriptors() -> None:
    """Delete the descriptors of previous releases, once every image has been extracted again."""
    keys, index = {method.descriptor_key for method in METHODS.values()}, get_active_index()
    # An unknown active `descriptor_key` means that another machine runs a newer release.
    if index.descriptor_key in keys and not backlog.has_pending_images(Stage.EXTRACTION):
        features.delete_descriptors_except(keys)


def embed_images(index: Index, images: Sequence[Image]) -> None:
    if not images:
        return
    fitted = get_fitted_model(index)
    embedded = fitted.embed_descriptors(
        features.get_or_extract_descriptors(fitted.method, [image.file_id for image in images])
    )
    ids = [image.pk for image in images]
    classes = None
    if fitted.method.trains_on_labels:
        styles = dict(Image.objects.filter(pk__in=ids).values_list("pk", "item__style"))
        classes = fitted.assign_classes(embedded, np.array([styles[pk] or NO_LABEL for pk in ids]))
    embeddings.insert_embeddings(
        index, embeddings.get_column(fitted), ids, embedded, None if classes is None else classes.tolist()
    )


def get_missing_images(index: Index) -> QuerySet[Image]:
    space = get_primary_space(get_fitted_model(index))
    return Image.objects.filter(
        ~Exists(Embedding.objects.filter(index=index, space=space, image=OuterRef("pk")))
    )


def index_missing_images(index: Index, progress: ProgressCallback = ignore_progress) -> None:
    """Add the images that `index` lacks, except pending ones, which `pipeline` adds."""
    missing = backlog.exclude_unextracted(get_missing_images(index)).order_by("pk").values_list("pk", "file")
    total, done = missing.count(), 0
    # A server-side cursor keeps the list out of memory.
    for chunk in map(dict, batched(missing.iterator() if total else (), _CHUNK_SIZE)):
        features.extract_missing_descriptors(METHODS[index.method], list(chunk.values()))
        with transaction.atomic():
            # The row locks prevent deletion of these images until their embeddings are committed.
            images = Image.objects.filter(pk__in=chunk).select_for_update(no_key=True).only("file")
            embed_images(index, list(images))
        progress(done := done + len(chunk), total)
