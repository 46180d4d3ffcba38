"""IIIF endpoints, open to all origins. A cross-origin page can read only what a visitor can."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.cache import patch_cache_control
from django.views.decorators.http import require_safe

from motifs import access
from motifs.core.errors import MotifsError
from motifs.publishing import iiif_image, iiif_presentation, permalinks
from motifs.publishing.capped_images import CappedImage, get_capped_image
from motifs.web.context_processors import get_request_site
from motifs.web.decorators import visitor_view
from motifs.web.error_responses import build_error_response
from motifs.web.parameters import get_int
from motifs.web.responses import build_catalogue_image_response, get_origin

View = Callable[..., HttpResponse]


def _allow_all_origins(view: View) -> View:
    """Add the CORS header, also to errors, so that a client can tell them from a network failure."""

    @wraps(view)
    def call_view(request: HttpRequest, **arguments: Any) -> HttpResponse:
        if request.method == "OPTIONS":
            response = HttpResponse(status=204, headers={"Access-Control-Allow-Headers": "*"})
        else:
            try:
                response = require_safe(view)(request, **arguments)
            except MotifsError as error:
                response = build_error_response(request, error)
        response["Access-Control-Allow-Origin"] = "*"
        return response

    return call_view


def _build_json_ld_response(request: HttpRequest, content: dict[str, Any]) -> JsonResponse:
    accepts_plain_json = request.headers.get("Accept", "").startswith("application/json")
    json_ld_content_type = f'application/ld+json;profile="{content["@context"]}"'
    response = JsonResponse(
        content, content_type="application/json" if accepts_plain_json else json_ld_content_type
    )
    patch_cache_control(response, private=True, no_cache=True)
    return response


def _create_presentation_builder(request: HttpRequest) -> iiif_presentation.PresentationBuilder:
    return iiif_presentation.PresentationBuilder(
        access.get_viewer(request), get_origin(request), get_request_site(request).name
    )


def _load_capped_image(request: HttpRequest, image_id: int) -> CappedImage:
    viewer = access.get_viewer(request)
    return get_capped_image(viewer, access.get_image(viewer, image_id))


@visitor_view
@_allow_all_origins
def serve_manifest(request: HttpRequest, item_id: int) -> HttpResponse:
    builder = _create_presentation_builder(request)
    item = access.get_item(builder.viewer, permalinks.resolve_item_id(item_id))
    return (
        _build_json_ld_response(request, builder.build_manifest(item))
        if item.pk == item_id
        else redirect("manifest", item.pk)
    )


@visitor_view
@_allow_all_origins
def serve_collection(request: HttpRequest, collection_id: int) -> HttpResponse:
    builder = _create_presentation_builder(request)
    collection = access.get_collection_by_id(builder.viewer, collection_id)
    return _build_json_ld_response(
        request, builder.build_collection(collection, get_int(request.GET, "part"))
    )


@visitor_view
@_allow_all_origins
def serve_set_collection(request: HttpRequest, set_id: UUID) -> HttpResponse:
    builder = _create_presentation_builder(request)
    item_set = access.get_set(builder.viewer, set_id)
    return _build_json_ld_response(
        request, builder.build_set_collection(item_set, get_int(request.GET, "part"))
    )


@visitor_view
@_allow_all_origins
def redirect_to_image_info(request: HttpRequest, image_id: int) -> HttpResponse:
    image = _load_capped_image(request, image_id).image
    return HttpResponseRedirect(reverse("iiif-information", args=[image.pk]), status=303)


@visitor_view
@_allow_all_origins
def serve_image_info(request: HttpRequest, image_id: int) -> HttpResponse:
    return _build_json_ld_response(
        request, iiif_image.build_image_info(_load_capped_image(request, image_id), get_origin(request))
    )


@visitor_view
@_allow_all_origins
def serve_image_region(
    request: HttpRequest, image_id: int, region: str, dimensions: str, rotation: str, filename: str
) -> HttpResponse:
    capped_image = _load_capped_image(request, image_id)
    return build_catalogue_image_response(
        iiif_image.render_image_request(capped_image, region, dimensions, rotation, filename)
    )
