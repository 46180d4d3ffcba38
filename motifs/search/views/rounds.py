"""Views that show a search round, its filters and its query images."""

from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_safe
from django_htmx.http import push_url

from motifs import access
from motifs.browse import facet_panel, filtering
from motifs.indexing import backlog
from motifs.publishing import capped_images
from motifs.search import grouping, results, rounds, searches
from motifs.search.rounds import ResultSet
from motifs.search.views import pending_judgments
from motifs.shop import analytics
from motifs.web.decorators import visitor_view
from motifs.web.parameters import build_filter_context, get_card_layout_params
from motifs.web.responses import build_search_image_response, get_page


@visitor_view
@require_safe
def redirect_to_latest_round(request: HttpRequest, session_id: UUID) -> HttpResponse:
    session = access.get_session(access.get_viewer(request), session_id)
    return redirect("round", session.pk, session.round_count)


@visitor_view
@never_cache
@require_safe
def show_round(request: HttpRequest, session_id: UUID, round_number: int) -> HttpResponse:
    return _render_results_page(
        request, rounds.load_result_set(access.get_viewer(request), session_id, round_number)
    )


def respond_with_round(request: HttpRequest, result_set: ResultSet) -> HttpResponse:
    """Redirect to a new round. A boosted htmx request gets the page directly, with its URL pushed."""
    analytics.record_search(result_set)
    query_string = urlencode(get_card_layout_params(request))
    path = result_set.round.get_absolute_url()
    url = f"{path}?{query_string}" if query_string else path
    if request.htmx.boosted:  # type: ignore[attr-defined]
        # The page reads its layout from the request, and its forms read their return URL from it.
        request.path, request.META["QUERY_STRING"], request.GET = path, query_string, QueryDict(query_string)
        response = push_url(_render_results_page(request, result_set), url)
    else:
        response = redirect(url)
    access.set_browser_cookie(request, response, result_set.viewer)
    return response


def _render_results_page(request: HttpRequest, result_set: ResultSet) -> HttpResponse:
    viewer, search_round, active_filters = result_set.viewer, result_set.round, result_set.filters
    session = search_round.session
    separate_colourways = bool(get_card_layout_params(request))
    cards = grouping.group_hits_into_cards(result_set, separate_colourways)
    page = get_page(request, cards, searches.PAGE_SIZE)
    result_page = results.build_result_page(
        result_set, list(page), result_set.judgments | pending_judgments.parse_query_judgments(request)
    )
    context = _build_filter_form_context(request, result_set) | {
        "session": session,
        "round_numbers": range(1, session.round_count + 1),
        "refine_url": reverse("refine", args=[session.pk, search_round.number]),
        "query_images": result_page.query_images,
        "percent_searchable": backlog.get_coverage_percent(),
        "styles": result_set.styles,
        "is_out_of_domain": result_set.is_out_of_domain,
        "is_staff": viewer.is_staff,
        "has_judgments": bool(result_set.image_judgments),
        "labels": {"right": _("Right"), "wrong": _("Wrong")},
        "text_query": active_filters.get_value(filtering.DESCRIPTION_PARAM),
        "colours": facet_panel.build_colour_options(active_filters),
        "other_colours": facet_panel.build_flag_option(active_filters, filtering.OTHER_COLOURS[1]),
        "persistent_filters": filtering.encode_filter_params(
            filter_param
            for filter_param in active_filters.params
            if filter_param[0] != filtering.DESCRIPTION_PARAM and filter_param != filtering.OTHER_COLOURS
        ),
        "sort_options": facet_panel.build_sort_options(
            active_filters, result_set.has_prices, result_set.has_dates
        ),
        "separate_colourways": separate_colourways,
        "has_colourways": any(len(card) > 1 for card in cards),
        "page": page,
        "cards": result_page.results,
        "other_judged_results": result_page.other_judged_results,
        "can_modify": access.can_modify(viewer, session),
        "is_session_creator": access.is_session_creator(viewer, session),
    }
    return render(request, "search/round.html", context)


def _build_filter_form_context(request: HttpRequest, result_set: ResultSet) -> dict[str, Any]:
    return build_filter_context(result_set.filters) | {
        "round": result_set.round,
        "is_search_page": True,
        "layout": urlencode(get_card_layout_params(request)),
        "has_prices": result_set.has_prices or any(map(result_set.filters.get_value, filtering.PRICE_PARAMS)),
    }


@visitor_view
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def show_round_filters(request: HttpRequest, session_id: UUID, round_number: int) -> HttpResponse:
    """Show the facets on a separate page, so that the results page does not wait for facet counts."""
    result_set = rounds.load_result_set(access.get_viewer(request), session_id, round_number)
    if request.method == "POST":
        return pending_judgments.redirect_with_judgments(request.path, request, result_set)
    context = _build_filter_form_context(request, result_set) | {
        "panel": facet_panel.build_facet_panel(
            result_set.filters, request.GET.get("more", ""), with_images=True
        ),
        "text": result_set.filters.get_value(filtering.TEXT_PARAM),
        "judgments": result_set.judgments | pending_judgments.parse_query_judgments(request),
    }
    return render(request, "search/round_filters.html", context)


@visitor_view
@require_safe
def serve_query_image(
    request: HttpRequest, session_id: UUID, query_image_id: int, is_full_image: bool
) -> HttpResponse:
    viewer = access.get_viewer(request)
    query_image = results.get_query_image(viewer, access.get_session(viewer, session_id), query_image_id)
    return build_search_image_response(
        capped_images.render_query_image_jpeg(viewer, query_image, is_full_image)
    )
