"""Views that start or refine a search. Each responds with the page of a round."""

from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from motifs import access
from motifs.browse import filtering
from motifs.search import results, rounds, search_context, searches
from motifs.search.views import pending_judgments
from motifs.search.views.rounds import respond_with_round
from motifs.web.decorators import visitor_view
from motifs.web.parameters import get_int, parse_posted_box


@visitor_view
def search_by_photo(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return redirect("home")
    photos, filter_params = request.FILES.getlist("image"), filtering.parse_filter_params(request.POST)
    if (
        not photos
        and filtering.DESCRIPTION_PARAM in dict(filter_params)
        and not search_context.supports_text_queries()
    ):
        return redirect(f"{reverse('browse')}?{filtering.encode_filter_params(filter_params)}")
    return respond_with_round(
        request, searches.search_by_photos(access.get_viewer(request), photos, filter_params)
    )


@visitor_view
@require_POST
def search_by_image(request: HttpRequest) -> HttpResponse:
    viewer = access.get_viewer(request)
    image, filter_params = (
        access.get_image(viewer, get_int(request.POST, "image") or 0),
        filtering.parse_filter_params(request.POST),
    )
    return respond_with_round(request, searches.search_by_image(viewer, image, filter_params))


@visitor_view
@require_http_methods(["GET", "POST"])
def search_by_image_region(request: HttpRequest, image_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    image = access.get_image(viewer, image_id)
    if request.method == "POST":
        return respond_with_round(
            request, searches.search_by_image(viewer, image, [], parse_posted_box(request))
        )
    return render(
        request,
        "search/select_region.html",
        {"image_url": image.page_url, "back_url": image.item.get_absolute_url()},
    )


@visitor_view
@never_cache
@require_http_methods(["GET", "POST"])
def search_by_query_region(request: HttpRequest, session_id: UUID, query_image_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    session = access.get_session(viewer, session_id)
    query_image = results.get_query_image(viewer, session, query_image_id)
    previous = rounds.load_result_set_for_query_image(
        viewer, session, query_image.pk, get_int(request.GET, "round")
    )
    if query_image.photo:
        access.require_owner(viewer, session)
    if request.method == "POST":
        if query_image.image:
            filter_params = previous.filters.params
            return respond_with_round(
                request,
                searches.search_by_image(viewer, query_image.image, filter_params, parse_posted_box(request)),
            )
        if "crop" in request.POST:
            judgments = pending_judgments.parse_query_judgments(request)
            return respond_with_round(
                request, searches.refine_with_roi(previous, query_image, parse_posted_box(request), judgments)
            )
        return respond_with_round(
            request, searches.refine_with_motif_box(previous, query_image, parse_posted_box(request))
        )
    context = {
        "image_url": query_image.full_image_url,
        "back_url": previous.round.get_absolute_url(),
        "can_crop": bool(query_image.photo),
        "box": query_image.box or query_image.roi,
    }
    return render(request, "search/select_region.html", context)


def _parse_updated_filter_params(
    request: HttpRequest, previous: rounds.ResultSet
) -> filtering.FilterParams | None:
    """Return the posted filter parameters, or None if the form has no "filters" field.

    Unchanged text fields are ignored, so that they do not restore a filter that a button removed.
    """
    form_data = request.POST.copy()
    for name in filtering.SINGLE_VALUE_PARAMS:
        if form_data.get(name) == previous.filters.get_value(name):
            del form_data[name]
    return filtering.parse_filter_params(form_data) if "filters" in form_data else None


@visitor_view
@require_POST
def refine_search(request: HttpRequest, session_id: UUID, round_number: int) -> HttpResponse:
    previous = searches.load_round_to_refine(access.get_viewer(request), session_id, round_number)
    if page := get_int(request.POST, "page"):
        return pending_judgments.redirect_with_judgments(
            previous.round.get_absolute_url(), request, previous, ("page", page)
        )
    return respond_with_round(
        request,
        searches.refine_search(
            previous,
            pending_judgments.parse_form_judgments(request, previous),
            _parse_updated_filter_params(request, previous),
        ),
    )
