"""Bulk actions on selected items: edit, delete, merge, compare and add to a set."""

from collections.abc import Sequence

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST

from motifs import access
from motifs.access import Viewer
from motifs.browse import filtering, item_lists
from motifs.catalogue import editing, extra_fields, merging, sets
from motifs.catalogue.forms import BulkEditForm
from motifs.core.errors import MotifsError
from motifs.models import ItemSet
from motifs.publishing import comparison
from motifs.web.parameters import get_int, get_int_list
from motifs.web.responses import add_undo_message, redirect_back

_PREVIEW_SIZE = 12


def _get_selected_ids(request: HttpRequest, viewer: Viewer) -> Sequence[int]:
    if "all" in request.POST:
        selected_items = filtering.FilterSet(
            viewer, filtering.parse_filter_params(QueryDict(request.POST["all"]))
        ).get_items()
    else:
        selected_items = access.get_visible_items(viewer).filter(pk__in=get_int_list(request.POST, "item"))
    ids = list(selected_items.order_by("pk").values_list("pk", flat=True)[: editing.MAX_SELECTED_ITEMS + 1])
    if not 0 < len(ids) <= editing.MAX_SELECTED_ITEMS:
        raise MotifsError(f"Select from 1 to {editing.MAX_SELECTED_ITEMS:,} items first.")
    return ids


def _handle_merge(request: HttpRequest, viewer: Viewer, ids: Sequence[int]) -> HttpResponse:
    if target_id := get_int(request.POST, "keep"):
        if request.POST["action"] == "add-images":
            change = merging.add_draft_images(viewer, target_id, ids)
        else:
            change = merging.merge_items(
                viewer, target_id, ids, "expose" in request.POST, "hide" in request.POST
            )
        add_undo_message(request, change, f"{change}.")
        return redirect_back(request, reverse("item", args=[target_id]))
    merging.validate_merge_count(len(ids))
    items = item_lists.load_items_in_order(access.get_visible_items(viewer), ids)
    context = {"items": items, "is_mixed": len({item.is_private for item in items}) > 1}
    return render(request, "catalogue/merge.html", context)


def _format_private_collections(viewer: Viewer, ids: Sequence[int]) -> str:
    private_collections = (
        access.get_visible_collections(viewer).filter(is_public=False, items__in=ids).distinct()
    )
    return " or ".join(f"“{collection}”" for collection in private_collections)


@require_POST
def run_bulk_action(request: HttpRequest) -> HttpResponse:
    """Render the form for the posted `action`, or run the action if `confirmed` is posted."""
    viewer = access.get_staff_viewer(request)
    ids, action = _get_selected_ids(request, viewer), request.POST.get("action")
    is_confirmed, count_label = "confirmed" in request.POST, f"{len(ids):,} item{pluralize(ids)}"
    if action == "delete":
        add_undo_message(request, editing.delete_items(viewer, ids), f"{count_label} moved to the bin.")
        return redirect_back(request, "browse")
    if action == "set" and is_confirmed:
        item_set, change = sets.add_to_set(viewer, request.POST.get("name", ""), ids)
        add_undo_message(request, change, f"{count_label} added to “{item_set}”.")
        return redirect_back(request, item_set.get_absolute_url())
    if action == "compare":
        if not 2 <= len(ids) <= comparison.MAX_PANES:
            raise MotifsError(f"Select from 2 to {comparison.MAX_PANES} items to compare.")
        return redirect(reverse("compare-items", query={"item": ids}))
    if action in ("merge", "add-images"):
        return _handle_merge(request, viewer, ids)
    form = BulkEditForm(
        request.POST if is_confirmed else None,
        [] if action == "set" else extra_fields.get_common_field_names(ids),
    )
    if form.is_valid():
        change = editing.bulk_edit_items(
            viewer,
            ids,
            form.get_edits(),
            form.cleaned_data["add"],
            form.cleaned_data["remove"],
            form.is_hidden,
        )
        private_collection_names = _format_private_collections(viewer, ids) if form.is_hidden is False else ""
        if change.pk or not private_collection_names:
            add_undo_message(request, change, f"{change.item_count:,} of {count_label} changed.")
        if private_collection_names:
            messages.warning(
                request, f"Visitors see nothing in {private_collection_names} until an admin publishes it."
            )
        return redirect_back(request, "browse")
    context = {
        "action": "set" if action == "set" else "edit",
        "form": form,
        "ids": ",".join(map(str, ids)),
        "counted": count_label,
        "items": item_lists.load_items_in_order(access.get_visible_items(viewer), ids[:_PREVIEW_SIZE]),
        "sets": ItemSet.objects.filter(owner=viewer.user),
    }
    return render(request, "catalogue/bulk_edit.html", context, status=400 if form.errors else 200)
