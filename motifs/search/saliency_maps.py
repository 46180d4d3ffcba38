"""Saliency maps of a query and a result: requested by the web process, computed by a worker, and stored."""

from typing import Any

import numpy as np
from django.core.exceptions import ObjectDoesNotExist
from django.db import IntegrityError
from django.db.models import QuerySet

from motifs.access import Viewer
from motifs.celery import TaskName
from motifs.core import files, rate_limits
from motifs.core.errors import NotFoundError, TooManyRequestsError
from motifs.indexing import features, indexes, inference
from motifs.jobs import broker, scheduling
from motifs.models import Image, JobName, QueryImage, SaliencyMap
from motifs.search import explanations, queries
from retrieval import saliency
from retrieval.extraction import cropping
from retrieval.extraction.cropping import Crop
from retrieval.methods import METHODS
from retrieval.methods.base import FUSION
from retrieval.vectors import Float16Array

MAX_PENDING_MAPS = 20
_DELETED_MESSAGE = "This search or image has just been deleted."

Kind, State = SaliencyMap.Kind, SaliencyMap.State


def get_pending_occlusion_maps() -> QuerySet[SaliencyMap]:
    return SaliencyMap.objects.filter(kind=Kind.OCCLUSION, state=State.PENDING)


def get_or_create_attribution_map(
    viewer: Viewer, query_image: QueryImage, image: Image
) -> SaliencyMap | None:
    """Return the attribution map, computing it if it is missing.

    Return None if it is missing and the active method does not support attribution.
    """
    saliency_map = query_image.saliency_maps.filter(image=image, kind=Kind.ATTRIBUTION).first()
    if saliency_map is None and METHODS[indexes.get_active_index().method].supports_attribution:
        with rate_limits.limit_search(viewer):
            task = broker.SearchTask(
                TaskName.COMPUTE_ATTRIBUTION, query_image.pk, image.pk, priority=broker.LOW_PRIORITY
            )
            maps = task.get_result()
        if maps is None:
            raise NotFoundError(_DELETED_MESSAGE)
        saliency_map = _get_or_create_map(query_image, image, Kind.ATTRIBUTION, maps=maps, state=State.DONE)
    return saliency_map


def _get_or_create_map(query_image: QueryImage, image: Image, kind: str, **values: Any) -> SaliencyMap:
    try:
        return query_image.saliency_maps.get_or_create(image=image, kind=kind, defaults=values)[0]
    except IntegrityError as error:
        raise NotFoundError(_DELETED_MESSAGE) from error


def get_occlusion_map(query_image: QueryImage, image: Image) -> SaliencyMap | None:
    return query_image.saliency_maps.filter(image=image, kind=Kind.OCCLUSION).first()


def request_occlusion_map(viewer: Viewer, query_image: QueryImage, image: Image) -> None:
    with rate_limits.limit_search(viewer):
        if get_pending_occlusion_maps().count() >= MAX_PENDING_MAPS:
            raise TooManyRequestsError(
                f"{MAX_PENDING_MAPS} maps are waiting already: try again in a minute.", 60
            )
        query_image.saliency_maps.filter(image=image, state=State.FAILED).delete()
        _get_or_create_map(query_image, image, Kind.OCCLUSION)
    scheduling.enqueue_job(JobName.COMPUTE_OCCLUSION_MAP)


def render_overlay_png(saliency_map: SaliencyMap, name: str) -> bytes:
    return saliency.render_saliency_png(np.array(saliency_map.maps[name], np.float32))


def get_grid_titles(saliency_map: SaliencyMap) -> dict[str, str]:
    """Return the title of each grid of an occlusion map, by grid name."""
    network_titles = {name: title for method in METHODS.values() for name, title in method.networks.items()}
    titles = {
        FUSION: "The whole descriptor",
        **{name: f"{title} alone" for name, title in network_titles.items()},
    }
    return {name: title for name, title in titles.items() if name in saliency_map.maps}


def _build_saliency_inputs(query_image: QueryImage, image: Image) -> tuple[Any, Any, Crop, Crop, str]:
    fitted = indexes.get_fitted_model(indexes.get_active_index())
    extractor = inference.get_extractor(fitted.method)
    if query_image.box:
        query_crop = cropping.build_full_crop(queries.load_cropped_image(query_image))
    else:
        query_crop = extractor.crop_image(queries.load_full_image(query_image), query_image.roi)
    result_crop = extractor.crop_image(files.load_rendition_image(image.file, "thumbnail"))
    return extractor, fitted, query_crop, result_crop, explanations.get_ranking_space(query_image, image)


def _load_expansion_descriptors(
    descriptor_key: str, query_image: QueryImage, image: Image
) -> list[Float16Array]:
    file_ids = Image.objects.filter(
        pk__in=explanations.get_expansion_image_ids(query_image, image)
    ).values_list("file", flat=True)
    return list(
        map(
            features.unpack_vector,
            features.fetch_descriptors(descriptor_key, list(file_ids)).values(),
        )
    )


def _serialize_grid(grid: Any) -> list[list[float]]:
    return grid.astype(float).round(6).tolist()


def compute_attribution_maps(query_image_id: int, image_id: int) -> dict[str, Any] | None:
    """Compute the attribution grids in the search worker.

    Return None if the query image or the result image has been deleted since the request.
    """
    try:
        query_image, image = QueryImage.objects.get(pk=query_image_id), Image.objects.get(pk=image_id)
        inputs = _build_saliency_inputs(query_image, image)
    except NotFoundError, ObjectDoesNotExist:
        return None
    query_grid, result_grid = saliency.compute_attribution_maps(
        *inputs, _load_expansion_descriptors(inputs[1].method.descriptor_key, query_image, image)
    )
    return {"query": _serialize_grid(query_grid), "result": _serialize_grid(result_grid)}


def compute_occlusion_maps(pk: int) -> None:
    pending = get_pending_occlusion_maps().filter(pk=pk)

    def report_progress(done: int, total: int) -> None:
        pending.update(percent=100 * done // total)

    for saliency_map in pending:
        maps = saliency.compute_occlusion_maps(
            *_build_saliency_inputs(saliency_map.query_image, saliency_map.image), report_progress
        )
        pending.update(state=State.DONE, maps={name: _serialize_grid(grid) for name, grid in maps.items()})


def mark_occlusion_map_failed(pk: int, reason: str) -> None:
    get_pending_occlusion_maps().filter(pk=pk).update(state=State.FAILED)
