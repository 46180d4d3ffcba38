"""The "Why this result?" page and its saliency overlays."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe

from motifs import access
from motifs.core.errors import NotFoundError
from motifs.models import Image, QueryImage
from motifs.search import explanations, results, rounds, saliency_maps
from motifs.web.decorators import visitor_view
from motifs.web.parameters import get_int
from motifs.web.responses import build_search_image_response
from retrieval.methods.base import FUSION


def _get_query_and_result_images(
    request: HttpRequest, session_id: UUID, query_image_id: int, image_id: int
) -> tuple[QueryImage, Image]:
    viewer = access.get_viewer(request)
    query_image = results.get_query_image(viewer, access.get_session(viewer, session_id), query_image_id)
    return query_image, access.get_image(viewer, image_id)


@visitor_view
@never_cache
@require_http_methods(["GET", "POST"])
def show_explanation(
    request: HttpRequest, session_id: UUID, query_image_id: int, image_id: int
) -> HttpResponse:
    viewer = access.get_viewer(request)
    query_image, image = _get_query_and_result_images(request, session_id, query_image_id, image_id)
    if request.method == "POST":
        saliency_maps.request_occlusion_map(viewer, query_image, image)
        return redirect(f"{request.get_full_path()}#occlusion")
    occlusion_map = saliency_maps.get_occlusion_map(query_image, image)
    result_set = rounds.load_result_set_for_query_image(
        viewer, query_image.session, query_image.pk, get_int(request.GET, "round")
    )
    # The maps of single networks, and their names, are for staff.
    titles = (
        saliency_maps.get_grid_titles(occlusion_map)
        if occlusion_map and viewer.is_staff
        else {FUSION: str(image.item)}
    )
    context = {
        "round": result_set.round,
        "explanation": explanations.explain_result(result_set, image),
        "query_image": query_image,
        "query_images": results.get_visible_query_images(result_set),
        "image": image,
        "attribution_map": saliency_maps.get_or_create_attribution_map(viewer, query_image, image),
        "occlusion_map": occlusion_map,
        "titles": titles,
    }
    return render(request, "search/explanation.html", context)


@visitor_view
@require_safe
def serve_saliency_overlay(
    request: HttpRequest, session_id: UUID, query_image_id: int, image_id: int, name: str
) -> HttpResponse:
    query_image, image = _get_query_and_result_images(request, session_id, query_image_id, image_id)
    for saliency_map in query_image.saliency_maps.filter(image=image):
        if name in saliency_map.maps:
            return build_search_image_response(
                saliency_maps.render_overlay_png(saliency_map, name), "image/png"
            )
    raise NotFoundError("There is no such map.")
