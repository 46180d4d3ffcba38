"""Views that list, save, share, print, export and delete searches and sets."""

from collections.abc import Mapping
from uuid import UUID

from django.contrib import messages
from django.db.models import Count, Q
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import translation
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from motifs import access
from motifs.access import Viewer
from motifs.browse import item_lists
from motifs.catalogue import exports, sets
from motifs.catalogue.export_format import write_csv_rows
from motifs.models import ItemSet
from motifs.search import results, rounds, searches, sessions
from motifs.web.decorators import visitor_view
from motifs.web.parameters import get_int_list
from motifs.web.responses import add_undo_message, build_csv_response, get_origin, get_page, redirect_back

_PAGE_SIZE = 40
_SHEET_PAGE_SIZE = 200


@visitor_view
@require_safe
def list_searches(request: HttpRequest) -> HttpResponse:
    page = get_page(request, sessions.list_recent_sessions(access.get_viewer(request)), _PAGE_SIZE)
    return render(request, "search/search_list.html", {"page": page})


@visitor_view
@require_http_methods(["GET", "POST"])
def delete_searches(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        sessions.delete_unsaved_sessions(access.get_viewer(request))
        messages.success(request, _("Your recent searches and their photos are deleted."))
        return redirect("searches")
    context = {
        "heading": _("Delete your recent searches?"),
        "warning": _("Their photos are deleted too. This cannot be undone."),
        "submit_label": _("Delete them"),
        "cancel_url": reverse("searches"),
    }
    return render(request, "web/form.html", context)


@visitor_view
@require_POST
def delete_search(request: HttpRequest, session_id: UUID) -> HttpResponse:
    viewer = access.get_viewer(request)
    sessions.delete_session(viewer, access.get_session(viewer, session_id))
    messages.success(request, _("The search is deleted, with any photo."))
    return redirect_back(request, "home")


@visitor_view
@require_POST
def save_search(request: HttpRequest, session_id: UUID) -> HttpResponse:
    viewer, form_data = access.get_viewer(request), request.POST
    session = access.get_session(viewer, session_id)
    sessions.update_session(
        viewer, session, form_data.get("name", ""), "saved" in form_data, "shared" in form_data
    )
    messages.success(request, "Saved.")
    return redirect_back(request, session.get_absolute_url())


def _export_items(
    request: HttpRequest,
    viewer: Viewer,
    title: str,
    remarks: Mapping[int, str],
    kind: str,
    page_size: int,
    **context: object,
) -> HttpResponse | FileResponse:
    """Return the items in `remarks` as a CSV download if `kind` is "csv", or else as a printable sheet."""
    if kind == "csv":
        access.require_staff(viewer)
        rows = exports.iter_item_rows(viewer, get_origin(request), remarks)
        return build_csv_response(f"{title}.csv", lambda stream: write_csv_rows(stream, rows))
    page = get_page(request, list(remarks), page_size)
    sheet_rows = [
        (item, remarks[item.pk])
        for item in item_lists.load_items_in_order(access.get_visible_items(viewer), list(page))
    ]
    return render(
        request, "search/print_sheet.html", {"title": title, "page": page, "rows": sheet_rows, **context}
    )


@visitor_view
@never_cache
@require_safe
def export_round(
    request: HttpRequest, session_id: UUID, round_number: int, kind: str
) -> HttpResponse | FileResponse:
    viewer = access.get_viewer(request)
    result_set = rounds.load_result_set(viewer, session_id, round_number)
    search_round, session = result_set.round, result_set.round.session
    # Programs parse the CSV, so its text does not depend on the browser's language.
    with translation.override("en" if kind == "csv" else translation.get_language()):
        remarks = results.get_result_remarks(result_set)
    return _export_items(
        request,
        viewer,
        str(session),
        remarks,
        kind,
        searches.PAGE_SIZE,
        query_images=results.get_visible_query_images(result_set),
        back_url=search_round.get_absolute_url(),
    )


@visitor_view
@require_safe
def export_set(request: HttpRequest, set_id: UUID, kind: str) -> HttpResponse | FileResponse:
    viewer = access.get_viewer(request)
    item_set = access.get_set(viewer, set_id)
    remarks = dict.fromkeys(sets.get_visible_item_ids(viewer, item_set), "")
    return _export_items(
        request, viewer, item_set.name, remarks, kind, _SHEET_PAGE_SIZE, back_url=item_set.get_absolute_url()
    )


@visitor_view
@require_safe
def list_sets(request: HttpRequest) -> HttpResponse:
    item_count = Count("entries", filter=Q(entries__item__is_deleted=False))
    item_sets = (
        ItemSet.objects.filter(owner=access.get_staff_viewer(request).user)
        .annotate(size=item_count)
        .order_by("name")
    )
    return render(request, "search/set_list.html", {"page": get_page(request, item_sets, _PAGE_SIZE)})


@visitor_view
@require_safe
def show_set(request: HttpRequest, set_id: UUID) -> HttpResponse:
    viewer = access.get_viewer(request)
    item_set = access.get_set(viewer, set_id)
    page = get_page(request, sets.get_visible_item_ids(viewer, item_set), _PAGE_SIZE)
    items = item_lists.load_items_in_order(access.get_visible_items(viewer), list(page))
    context = {
        "set": item_set,
        "page": page,
        "items": items,
        "can_modify": access.can_modify(viewer, item_set),
    }
    return render(request, "search/set.html", context)


def _get_owned_set(request: HttpRequest, set_id: UUID) -> ItemSet:
    viewer = access.get_viewer(request)
    access.require_owner(viewer, item_set := access.get_set(viewer, set_id))
    return item_set


@visitor_view
@require_POST
def update_set(request: HttpRequest, set_id: UUID) -> HttpResponse:
    item_set = _get_owned_set(request, set_id)
    item_set.name, item_set.is_shared = (
        sets.validate_set_name(request.POST.get("name", "")),
        "shared" in request.POST,
    )
    item_set.save()
    messages.success(request, "Saved.")
    return redirect(item_set)


@visitor_view
@require_POST
def remove_from_set(request: HttpRequest, set_id: UUID) -> HttpResponse:
    item_set = _get_owned_set(request, set_id)
    change_set = sets.remove_from_set(
        access.get_viewer(request), item_set, get_int_list(request.POST, "item")
    )
    add_undo_message(request, change_set, "Removed from the set.")
    return redirect(item_set)


@visitor_view
@require_http_methods(["GET", "POST"])
def delete_set(request: HttpRequest, set_id: UUID) -> HttpResponse:
    item_set = _get_owned_set(request, set_id)
    if request.method == "POST":
        item_set.delete()
        messages.success(request, f"The set “{item_set}” is deleted.")
        return redirect("sets")
    warning = "Its items stay in the catalogue."
    return render(
        request,
        "web/form.html",
        {"heading": f"Delete “{item_set}”?", "warning": warning, "submit_label": "Delete it"},
    )
