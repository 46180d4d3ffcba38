"""The home page and the browse page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from motifs import access
from motifs.browse import facet_panel, filtering, item_lists
from motifs.imports import sample_collection
from motifs.indexing import backlog
from motifs.search import sessions
from motifs.shop import analytics
from motifs.web.decorators import visitor_view
from motifs.web.parameters import build_filter_context
from motifs.web.responses import get_page

_PAGE_SIZE = 40
_RECENT_SEARCH_COUNT = 6


@visitor_view
@require_safe
def show_home(request: HttpRequest) -> HttpResponse:
    viewer = access.get_viewer(request)
    context = {
        "showcase": item_lists.get_showcase_images(viewer),
        "collections": item_lists.get_listed_collections(viewer),
        "recent_searches": sessions.list_recent_sessions(viewer).order_by("-used_at")[:_RECENT_SEARCH_COUNT],
        "percent_searchable": backlog.get_coverage_percent(),
        "can_import_sample": sample_collection.can_import_sample(viewer),
        "is_sample_import_running": sample_collection.is_sample_import_running(),
    }
    return render(request, "browse/home.html", context)


@visitor_view
@require_safe
def browse_items(request: HttpRequest) -> HttpResponse:
    viewer = access.get_viewer(request)
    filters = filtering.FilterSet(viewer, filtering.parse_filter_params(request.GET))
    panel = facet_panel.build_facet_panel(filters, request.GET.get("more", ""))
    page = get_page(request, item_lists.get_ordered_item_ids(filters, panel.total), _PAGE_SIZE, panel.total)
    if "page" not in request.GET:
        analytics.record_text_search(viewer, filters.params, panel.total)
    has_dates = any(group.name == "date" for group in panel.all_groups)
    context = {
        "sort_options": facet_panel.build_sort_options(filters, bool(panel.currencies), has_dates),
        "corrected_query": filters.corrected_query,
        "page": page,
        "items": item_lists.load_visible_items(viewer, list(page)),
        "panel": panel,
        "is_search_page": False,
        "collection": item_lists.get_listed_collections(viewer)
        .filter(pk__in=filters.get_values("collection"))
        .first(),
        "has_description_query": bool(filters.get_value(filtering.DESCRIPTION_PARAM)),
        "text_query": filters.get_value(filtering.TEXT_PARAM),
    }
    return render(request, "browse/browse.html", context | build_filter_context(filters))
