"""Views for the style and duplicate review queues."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from motifs import access
from motifs.catalogue import merging, validation
from motifs.catalogue.forms import StyleForm
from motifs.core.errors import MotifsError, NotFoundError
from motifs.review import duplicates, label_review, suggestions
from motifs.search.search_context import SearchContext
from motifs.web.context_processors import is_poll_request
from motifs.web.parameters import get_int
from motifs.web.responses import add_undo_message, get_page, redirect_back

_PAIRS_PER_PAGE = 10
_DISMISSED_PAIR_SESSION_KEY = "just_dismissed_pair"


@require_safe
def review_styles(request: HttpRequest, queue: str = "unlabelled") -> HttpResponse:
    viewer = access.get_staff_viewer(request)
    if queue not in label_review.QUEUES:
        raise NotFoundError("There is no such queue.")
    pending_items = label_review.QUEUES[queue](viewer)
    if reverted_item_id := get_int(request.GET, "item"):
        candidates = access.get_visible_items(viewer).filter(pk=reverted_item_id)
    else:
        candidates = pending_items.filter(pk__gt=get_int(request.GET, "after") or 0)
    item = candidates.select_related("style", "collection").order_by("pk").first()
    main_image = item.images.select_related("file").first() if item else None
    context = {
        "queue": queue,
        "pending_count": pending_items.count(),
        "unchecked_count": label_review.request_label_checks() if queue == "doubtful" else 0,
        "item": item,
        "selected_image": main_image,
        "suggestions": suggestions.suggest_field_values(SearchContext(viewer), main_image)["style"]
        if main_image
        else [],
        "form": StyleForm(),
        "last_decision": label_review.get_last_decision(viewer),
    }
    return render(request, "review/styles.html", context)


@require_POST
def choose_style(request: HttpRequest, item_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    item = access.get_item(viewer, item_id)
    access.require_staff(viewer)
    if not (style := validation.parse_field_value("style", request.POST.get("typed", ""))):
        raise MotifsError("Give a style, or skip this item.")
    old_style = item.style
    label_review.confirm_style(viewer, item, style, request.POST.get("seen", ""))
    item.refresh_from_db(fields=["style"])
    messages.success(request, f"“{item}” {'stays' if item.style == old_style else 'is now'} {item.style}.")
    return redirect_back(request, "review")


@require_POST
def reset_label_checks(request: HttpRequest) -> HttpResponse:
    access.get_staff_viewer(request)
    label_review.reset_label_checks()
    return redirect("review", "doubtful")


@require_safe
def list_duplicates(request: HttpRequest, is_same_instance: bool) -> HttpResponse:
    pairs = duplicates.get_open_pairs(access.get_viewer(request)).filter(is_same_instance=is_same_instance)
    context = {
        "is_same_instance": is_same_instance,
        "uncompared_count": duplicates.request_comparisons(),
        "page": get_page(request, pairs, _PAIRS_PER_PAGE),
        "dismissed_pair": None
        if is_poll_request(request)
        else request.session.pop(_DISMISSED_PAIR_SESSION_KEY, None),
    }
    return render(request, "review/duplicates.html", context)


@require_safe
def list_dismissed_pairs(request: HttpRequest) -> HttpResponse:
    page = get_page(request, duplicates.get_dismissed_pairs(access.get_viewer(request)), _PAIRS_PER_PAGE)
    return render(request, "review/duplicates.html", {"page": page, "is_dismissed": True})


@require_http_methods(["GET", "POST"])
def review_pair(request: HttpRequest, pair_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    pair = duplicates.get_pair(viewer, pair_id)
    if request.method == "GET":
        batch_id = get_int(request.GET, "batch")
        back_url = reverse("batch", args=[batch_id]) if batch_id else ""
        return render(
            request,
            "review/duplicates.html",
            {"page": [pair], "is_single_pair": True, "return_url": back_url},
        )
    older, newer = pair.older.item, pair.newer.item
    if merge_target := {"older": older, "newer": newer}.get(request.POST.get("keep", "")):
        change = merging.merge_items(
            viewer, merge_target.pk, [older.pk, newer.pk], "expose" in request.POST, "hide" in request.POST
        )
        add_undo_message(request, change, f"{change}.")
    elif "dismiss" in request.POST:
        duplicates.dismiss_pair(pair)
        request.session[_DISMISSED_PAIR_SESSION_KEY] = {"pair": pair.pk, "names": f"“{older}” and “{newer}”"}
    elif "reopen" in request.POST:
        duplicates.dismiss_pair(pair, is_dismissed=False)
        messages.success(request, f"“{older}” and “{newer}” are listed again.")
    return redirect_back(request, "duplicates")
