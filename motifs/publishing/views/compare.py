"""Views that compare items side by side, or a query image with a result."""

from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from motifs import access
from motifs.access import Viewer
from motifs.browse import filtering, item_lists
from motifs.models import Item
from motifs.publishing import comparison, item_metadata, permalinks
from motifs.publishing.comparison import MAX_PANES, Pane
from motifs.search import results, searches
from motifs.web.decorators import visitor_view
from motifs.web.parameters import get_int_list

_MAX_SUGGESTIONS = 10


@visitor_view
@require_safe
def compare_items(request: HttpRequest) -> HttpResponse:
    viewer = access.get_viewer(request)
    # Read one more than `MAX_PANES`, so that the page can report that some were omitted.
    item_ids, image_ids = (get_int_list(request.GET, name)[: MAX_PANES + 1] for name in ("item", "image"))
    requested_panes = comparison.build_panes(viewer, item_ids, image_ids)
    panes = requested_panes[:MAX_PANES]
    comparison.add_match_outlines(viewer, panes)
    selection = [
        ("image", pane.capped_image.image.pk) if pane.capped_image else ("item", pane.item.pk)
        for pane in panes
    ]
    text = dict(filtering.parse_filter_params(request.GET)).get(filtering.TEXT_PARAM, "")
    suggestions = _suggest_items(viewer, panes, text) if len(panes) < MAX_PANES else []
    context = {
        "panes": [
            (pane, number, _build_compare_url(other for other in selection if other != selection[number - 1]))
            for number, pane in enumerate(panes, 1)
        ],
        "selection": selection,
        "text_query": text,
        "can_add_pane": len(panes) < MAX_PANES,
        "is_truncated": len(requested_panes) > MAX_PANES,
        "suggestions": [(item, _build_compare_url([*selection, ("item", item.pk)])) for item in suggestions],
    }
    return render(request, "publishing/compare.html", context | _build_metadata_context(viewer, panes))


@visitor_view
@never_cache
@require_safe
def compare_result(
    request: HttpRequest, session_id: UUID, query_image_id: int, image_id: int
) -> HttpResponse:
    viewer = access.get_viewer(request)
    query_image = results.get_query_image(viewer, access.get_session(viewer, session_id), query_image_id)
    image = access.get_image(viewer, image_id)
    if query_image.image and not query_image.box:
        # An uncropped catalogue image has its own tiles and metadata.
        photo_url = None
        panes = comparison.build_panes(viewer, [], [query_image.image.pk, image.pk])
        comparison.add_match_outlines(viewer, panes)
    else:
        photo_url = query_image.image_url
        panes = [comparison.build_result_pane(viewer, query_image, image)]
    context = {
        "session": query_image.session,
        "photo_url": photo_url,
        "panes": [(pane, number, "") for number, pane in enumerate(panes, 2 if photo_url else 1)],
    }
    return render(request, "publishing/compare.html", context | _build_metadata_context(viewer, panes))


def _build_compare_url(selection: Iterable[tuple[str, int]]) -> str:
    return f"{reverse('compare-items')}?{urlencode(list(selection))}"


def _build_metadata_context(viewer: Viewer, panes: Sequence[Pane]) -> dict[str, Any]:
    return {
        "rows": item_metadata.align_metadata_rows(
            [item_metadata.build_metadata_rows(viewer, pane.item) for pane in panes]
        ),
        "has_prices": any(pane.item.price is not None for pane in panes),
        "has_notices": any(pane.item.notice or pane.item.notice_url for pane in panes),
        "has_matches": any(pane.outlines for pane in panes),
    }


def _suggest_items(viewer: Viewer, panes: Sequence[Pane], text: str) -> list[Item]:
    """Return items to add: those that match `text`, or else those similar to the first pane."""
    limit, candidate_ids = _MAX_SUGGESTIONS + len(panes), []
    if text:
        text_filters = filtering.FilterSet(viewer, [(filtering.TEXT_PARAM, text)])
        candidate_ids = [item.pk for item in permalinks.find_items_by_identifier(viewer, text)]
        match_count = text_filters.get_items().count()
        candidate_ids += item_lists.get_ordered_item_ids(text_filters, match_count)[:limit]
    elif panes and panes[0].capped_image:
        candidate_ids = [
            result.image.item_id
            for result in searches.find_similar_items(viewer, panes[0].capped_image.image, limit)
        ]
    existing_ids = {pane.item.pk for pane in panes}
    return item_lists.load_visible_items(
        viewer,
        [pk for pk in dict.fromkeys(candidate_ids) if pk not in existing_ids][:_MAX_SUGGESTIONS],
    )
