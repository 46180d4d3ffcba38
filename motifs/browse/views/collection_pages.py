"""Views for a collection's page, introduction and completeness report."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from motifs import access
from motifs.browse import collection_stats, facet_panel
from motifs.catalogue import collections
from motifs.models import Term
from motifs.web.decorators import visitor_view

_MAX_TERMS_PER_KIND = 8


@visitor_view
@require_safe
def show_collection(request: HttpRequest, collection_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    collection = access.get_collection_by_id(viewer, collection_id)
    filters = collection_stats.build_collection_filters(viewer, collection)
    panel = facet_panel.build_facet_panel(filters)
    groups = {group.name: group for group in panel.all_groups}
    colours = groups["colour"].options if "colour" in groups else []
    context = {
        "collection": collection,
        "total": panel.total,
        "highlights": collection_stats.get_highlights(filters),
        "timeline": collection_stats.build_timeline(filters),
        "colours": sorted(colours, key=lambda option: -option.count),
        "terms": [
            (groups[kind], groups[kind].options[:_MAX_TERMS_PER_KIND]) for kind in Term.Kind if kind in groups
        ],
    }
    return render(request, "browse/collection.html", context)


@visitor_view
@require_safe
def show_completeness(request: HttpRequest, collection_id: int) -> HttpResponse:
    """Render the completeness report.

    It is separate from the collection's page because it scans every item.
    """
    viewer = access.get_staff_viewer(request)
    collection = access.get_collection_by_id(viewer, collection_id)
    fields = collection_stats.compute_completeness(
        collection_stats.build_collection_filters(viewer, collection)
    )
    return render(
        request, "browse/collection_completeness.html", {"collection": collection, "fields": fields}
    )


class IntroductionForm(forms.Form):
    introduction = forms.CharField(
        max_length=20_000,
        required=False,
        widget=forms.Textarea({"rows": 14}),
        help_text="Plain text. An empty line starts a new paragraph, and web addresses become links.",
    )
    seen = forms.CharField(required=False, widget=forms.HiddenInput)


@visitor_view
@require_http_methods(["GET", "POST"])
def edit_introduction(request: HttpRequest, collection_id: int) -> HttpResponse:
    collection = access.get_collection_by_id(access.get_staff_viewer(request), collection_id)
    current_text = collection.introduction
    form = IntroductionForm(
        request.POST or None, initial={"introduction": current_text, "seen": current_text}
    )
    if form.is_valid():
        text = form.cleaned_data["introduction"]
        if collections.set_introduction(collection, text, form.cleaned_data["seen"]):
            messages.success(request, "The introduction is saved.")
            return redirect("collection", collection.pk)
        form = IntroductionForm({"introduction": text, "seen": current_text})
        form.add_error(
            None,
            f"Someone has changed it to “{current_text}”. Your text is still below: save again to use it.",
        )
    context = {"collection": collection, "form": form}
    return render(request, "browse/collection_introduction.html", context, status=400 if form.errors else 200)
