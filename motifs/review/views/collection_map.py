"""Views for a collection's map."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.gzip import gzip_page
from django.views.decorators.http import require_safe

from motifs import access
from motifs.browse import item_lists
from motifs.catalogue import editing
from motifs.review import collection_maps
from motifs.web.decorators import visitor_view
from motifs.web.parameters import get_int
from motifs.web.responses import build_catalogue_image_response


@visitor_view
@require_safe
def show_map(request: HttpRequest, collection_id: int) -> HttpResponse:
    collection = access.get_collection_by_id(access.get_viewer(request), collection_id)
    context = {"collection": collection, "max_selected": editing.MAX_SELECTED_ITEMS}
    return render(request, "review/collection_map.html", context)


@visitor_view
@gzip_page
@never_cache
@require_safe
def get_map_points(request: HttpRequest, collection_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    return JsonResponse(
        collection_maps.get_map_data(viewer, access.get_collection_by_id(viewer, collection_id))
    )


@visitor_view
@require_safe
def get_map_sprites(request: HttpRequest, collection_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    collection = access.get_collection_by_id(viewer, collection_id)
    version, sheet = request.GET.get("version", ""), get_int(request.GET, "sheet")
    return build_catalogue_image_response(
        collection_maps.get_sprite_sheet(viewer, collection, version, sheet)
    )


@visitor_view
@require_safe
def show_map_preview(request: HttpRequest, collection_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    items = access.get_visible_items(viewer).filter(
        collection=access.get_collection_by_id(viewer, collection_id)
    )
    preview_items = item_lists.load_items_in_order(items, [get_int(request.GET, "item") or 0])
    return render(request, "review/partials/map_preview.html", {"items": preview_items})
