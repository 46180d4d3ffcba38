"""Views that caption, reorder, remove and move an item's images."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from motifs import access
from motifs.access import Viewer
from motifs.browse import filtering, item_lists
from motifs.catalogue import image_editing
from motifs.fields.text import clean_text
from motifs.models import Item
from motifs.web.parameters import get_int, get_int_list
from motifs.web.responses import add_undo_message

_MAX_TARGET_CANDIDATES = 12


def _get_changed_captions(request: HttpRequest) -> dict[int, str]:
    """Return only the modified captions, so that concurrent edits of the others are preserved."""
    submitted = {pk: request.POST.get(f"caption-{pk}", "") for pk in get_int_list(request.POST, "shown")}
    return {pk: text for pk, text in submitted.items() if text != request.POST.get(f"seen-{pk}", "")}


def _apply_image_action(request: HttpRequest, viewer: Viewer, item: Item) -> HttpResponse:
    """Save the captions, then run the action of the submit button."""
    change = image_editing.set_captions(viewer, item, _get_changed_captions(request))
    if change.pk or "save" in request.POST:
        add_undo_message(request, change, "The captions are saved.")
    if len(image_and_index := get_int_list(request.POST, "place")) == 2:
        message = "The order is changed." if image_and_index[1] else "The main image is changed."
        add_undo_message(request, image_editing.reorder_image(viewer, item, *image_and_index), message)
    elif removed_image_id := get_int(request.POST, "remove"):
        add_undo_message(
            request, image_editing.remove_image(viewer, item, removed_image_id), "The image is removed."
        )
    elif moved_image_id := get_int(request.POST, "move"):
        return redirect(reverse("move-image", args=[item.pk], query={"image": moved_image_id}))
    return redirect("item-images", item.pk)


@require_http_methods(["GET", "POST"])
def edit_images(request: HttpRequest, item_id: int) -> HttpResponse:
    viewer = access.get_staff_viewer(request)
    item = access.get_item(viewer, item_id)
    if request.method == "POST":
        return _apply_image_action(request, viewer, item)
    return render(request, "catalogue/edit_images.html", {"item": item})


def _find_move_targets(viewer: Viewer, item: Item, text_query: str) -> list[Item]:
    """Return the items that match `text_query`, with an exact identifier match first."""
    if not text_query:
        return []
    identifier_matches = access.get_visible_items(viewer).exclude(identifier="").filter(identifier=text_query)
    text_matches = filtering.FilterSet(viewer, filtering.clean_filter_params([("q", text_query)])).get_items()
    ids = [
        pk
        for matches in (identifier_matches, text_matches)
        for pk in matches.exclude(pk=item.pk).values_list("pk", flat=True)[:_MAX_TARGET_CANDIDATES]
    ]
    return item_lists.load_items_in_order(
        access.get_visible_items(viewer), list(dict.fromkeys(ids))[:_MAX_TARGET_CANDIDATES]
    )


@require_http_methods(["GET", "POST"])
def move_image(request: HttpRequest, item_id: int) -> HttpResponse:
    viewer = access.get_staff_viewer(request)
    item = access.get_item(viewer, item_id)
    image_id = get_int(request.GET, "image") or 0
    if target_id := get_int(request.POST, "target"):
        change = image_editing.move_image(viewer, item, image_id, target_id, "expose" in request.POST)
        add_undo_message(request, change, f"{change}.")
        return redirect("item-images", item.pk)
    text_query = clean_text(request.GET.get("q", ""))
    context = {
        "item": item,
        "image": item.images.filter(pk=image_id).first(),
        "words": text_query,
        "candidates": _find_move_targets(viewer, item, text_query),
    }
    return render(request, "catalogue/move_image.html", context)
