"""API operations for the saliency maps of a result."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from ninja import Field, Router, Schema

from motifs import access
from motifs.models import Image, QueryImage
from motifs.search import results, saliency_maps

router = Router(tags=["saliency"])

_SALIENCY_PATH = "/sessions/{session_id}/saliency/{int:image_id}"


class SaliencyMapSchema(Schema):
    name: str = Field(description="“query” lies over the search's picture, and the others over the result.")
    kind: str
    grid: list[list[float]] = Field(description="Rows from the top, stretched over the whole picture.")
    overlay: str = Field(description="The path of a translucent PNG.")


class SaliencyResponse(Schema):
    maps: list[SaliencyMapSchema]
    occlusion: str | None = Field(description="waiting, done or failed, once it has been asked for.")


def _get_query_and_result_images(
    request: HttpRequest, session_id: str, image_id: int
) -> tuple[QueryImage, Image]:
    viewer = access.get_viewer(request)
    return results.get_query_image(viewer, access.get_session(viewer, session_id), None), access.get_image(
        viewer, image_id
    )


@router.get(_SALIENCY_PATH, response=SaliencyResponse, operation_id="motifs_api_saliency_get_maps")
def get_saliency_maps(request: HttpRequest, session_id: str, image_id: int) -> dict[str, Any]:
    """Return the `instant` maps, computed if missing, and the occlusion maps if they are done."""
    query_image, image = _get_query_and_result_images(request, session_id, image_id)
    occlusion_map = saliency_maps.get_occlusion_map(query_image, image)
    stored_maps = filter(
        None,
        [
            saliency_maps.get_or_create_attribution_map(access.get_viewer(request), query_image, image),
            occlusion_map,
        ],
    )
    maps = [
        {
            "name": name,
            "kind": saliency_map.kind,
            "grid": grid,
            "overlay": reverse("heat", args=[query_image.session_id, query_image.pk, image.pk, name]),
        }
        for saliency_map in stored_maps
        for name, grid in saliency_map.maps.items()
    ]
    return {"maps": maps, "occlusion": occlusion_map and occlusion_map.state}


@router.post(
    _SALIENCY_PATH, response={202: SaliencyResponse}, operation_id="motifs_api_saliency_ask_for_occlusion"
)
def request_occlusion_maps(request: HttpRequest, session_id: str, image_id: int) -> dict[str, Any]:
    """Start the occlusion maps in the background."""
    saliency_maps.request_occlusion_map(
        access.get_viewer(request), *_get_query_and_result_images(request, session_id, image_id)
    )
    return get_saliency_maps(request, session_id, image_id)
