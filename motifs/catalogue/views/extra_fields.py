"""The admin view that adds and removes a collection's extra fields and sets their visibility."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from motifs import access
from motifs.catalogue import extra_fields
from motifs.models import Collection


def _apply_field_action(request: HttpRequest, collection: Collection) -> str:
    if "name" in request.POST:
        name = extra_fields.add_extra_field(collection, request.POST["name"], "is_public" in request.POST)
        return f"“{name}” is now in every record's form."
    if "remove" in request.POST:
        extra_fields.remove_extra_field(collection, request.POST["remove"])
        return "The field is removed."
    extra_fields.set_public_fields(collection, request.POST.getlist("public"))
    return "Saved."


@require_http_methods(["GET", "POST"])
def edit_extra_fields(request: HttpRequest, collection_id: int) -> HttpResponse:
    collection = access.get_collection_by_id(access.get_admin_viewer(request), collection_id)
    if request.method == "POST":
        messages.success(request, _apply_field_action(request, collection))
        return redirect("extra-fields", collection.pk)
    context = {"collection": collection, "usage": extra_fields.count_field_usage(collection).items()}
    return render(request, "catalogue/extra_fields.html", context)
