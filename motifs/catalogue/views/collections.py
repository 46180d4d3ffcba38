"""Staff views that list, export, publish, configure and delete collections."""

from django import forms
from django.contrib import messages
from django.db.models import Count
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from motifs import access
from motifs.catalogue import collections, exports
from motifs.core import files
from motifs.models import Collection
from motifs.web.responses import build_csv_response, redirect_back


@require_safe
def export_collection(request: HttpRequest, collection_id: int) -> FileResponse:
    collection = access.get_collection_by_id(access.get_staff_viewer(request), collection_id)
    return build_csv_response(f"{collection.name}.csv", lambda stream: exports.export_csv(collection, stream))


def _get_collection_as_admin(request: HttpRequest, collection_id: int) -> Collection:
    return access.get_collection_by_id(access.get_admin_viewer(request), collection_id)


@require_safe
def list_collections(request: HttpRequest) -> HttpResponse:
    all_collections = access.get_visible_collections(access.get_admin_viewer(request))
    item_counts = dict(
        access.get_visible_items(access.COMMAND_LINE_VIEWER)
        .values_list("collection")
        .annotate(size=Count("*"))
    )
    return render(
        request,
        "catalogue/collections.html",
        {"rows": [(collection, item_counts.get(collection.pk, 0)) for collection in all_collections]},
    )


@require_POST
def publish_collection(request: HttpRequest, collection_id: int) -> HttpResponse:
    collection = _get_collection_as_admin(request, collection_id)
    collections.set_collection_public(collection, request.POST.get("public") == "yes")
    messages.success(request, f"{collection} is now {'public' if collection.is_public else 'private'}.")
    return redirect_back(request, "collections")


class ResolutionForm(forms.Form):
    pixels = forms.IntegerField(
        label="Largest picture for visitors, in pixels",
        help_text="Its longer side, in zoom and IIIF too. Leave it empty for the full resolution.",
        required=False,
        min_value=files.RENDITION_SIZES["thumbnail"],
        max_value=1_000_000,
    )


@require_http_methods(["GET", "POST"])
def edit_resolution_limit(request: HttpRequest, collection_id: int) -> HttpResponse:
    collection = _get_collection_as_admin(request, collection_id)
    form = ResolutionForm(
        request.POST if request.method == "POST" else None,
        initial={"pixels": collection.max_public_image_size},
    )
    if form.is_valid():
        collections.set_max_visitor_size(collection, max_size := form.cleaned_data["pixels"])
        limit = f"up to {max_size:,} pixels" if max_size else "at full resolution"
        messages.success(request, f"Visitors get the pictures of {collection} {limit}.")
        return redirect("collections")
    context = {"heading": f"Resolution of {collection}", "form": form, "submit_label": "Save"}
    return render(request, "web/form.html", context, status=400 if form.errors else 200)


@require_http_methods(["GET", "POST"])
def delete_collection(request: HttpRequest, collection_id: int) -> HttpResponse:
    collection = _get_collection_as_admin(request, collection_id)
    if request.method == "POST":
        collections.delete_collection(collection)
        messages.success(request, f"{collection} is deleted.")
        return redirect("collections")
    warning = f"Its {collection.items.count():,} records and their images are deleted for good."
    return render(
        request,
        "web/form.html",
        {"heading": f"Delete {collection}?", "warning": warning, "submit_label": "Delete it"},
    )
