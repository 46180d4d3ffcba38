"""Views that list, autocomplete, rename and edit terms."""

from django import forms
from django.core.validators import URLValidator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from motifs import access
from motifs.browse.filtering import FilterSet
from motifs.browse.text import synonyms
from motifs.catalogue import terms
from motifs.catalogue.forms import RenameTermForm
from motifs.models import Term
from motifs.web.error_responses import convert_to_validation_error
from motifs.web.responses import add_undo_message, get_page

_PAGE_SIZE = 100
_MAX_LISTED_TERMS = 5000


class TermForm(forms.Form):
    other_names = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 5, "autofocus": True}),
        help_text="One to a line. A search for any of the names finds the records that have any of them.",
    )
    authority = forms.URLField(
        label="Address at an authority",
        required=False,
        max_length=500,
        assume_scheme="https",
        validators=[
            URLValidator(["http", "https"], message="Give an address that starts with http or https.")
        ],
        help_text="The term's page in a thesaurus, such as Getty's Art & Architecture Thesaurus (AAT).",
    )

    def clean_other_names(self) -> list[str]:
        with convert_to_validation_error():
            return terms.parse_synonyms(self.cleaned_data["other_names"])


@require_safe
def list_terms(request: HttpRequest, kind: str = Term.Kind.STYLE) -> HttpResponse:
    term_counts = (
        FilterSet(access.get_staff_viewer(request))
        .count_facets(_MAX_LISTED_TERMS)
        .terms[terms.validate_term_kind(kind)]
    )
    page = get_page(request, sorted(term_counts, key=lambda term: term[0].casefold()), _PAGE_SIZE)
    terms_by_name = {term.name: term for term in Term.objects.filter(kind=kind, name__in=dict(list(page)))}
    context = {
        "kind": str(kind),
        "kind_label": Term.Kind(kind).label,
        "kinds": Term.Kind.choices,
        "page": page,
        "rows": [(terms_by_name[name], count) for name, count in page if name in terms_by_name],
    }
    return render(request, "catalogue/terms.html", context)


@require_safe
def autocomplete_terms(request: HttpRequest, kind: str) -> HttpResponse:
    """Complete the first query parameter, because each input sends its text under its own name."""
    text = next(iter(request.GET.dict().values()), "")
    completions = terms.get_completions(
        access.get_staff_viewer(request), terms.validate_term_kind(kind), str(text)
    )
    return render(request, "web/partials/datalist_options.html", {"options": completions})


@require_http_methods(["GET", "POST"])
def rename_term(request: HttpRequest, kind: str) -> HttpResponse:
    viewer, old_name = access.get_staff_viewer(request), request.GET.get("term", "")
    form = RenameTermForm(terms.validate_term_kind(kind), old_name, request.POST or None)
    if form.is_valid():
        change = terms.rename_term(viewer, kind, old_name, form.cleaned_data["name"])
        add_undo_message(request, change, f"{change}.")
        return redirect("terms", kind)
    warning = "Every record that uses it is changed. Giving the name of another term merges the two."
    context = {
        "heading": f"Rename “{old_name}”",
        "warning": warning,
        "form": form,
        "submit_label": "Rename or merge",
    }
    return render(request, "web/form.html", context, status=400 if form.errors else 200)


@require_http_methods(["GET", "POST"])
def edit_term(request: HttpRequest, kind: str) -> HttpResponse:
    viewer = access.get_staff_viewer(request)
    term = terms.get_term(terms.validate_term_kind(kind), request.GET.get("term", ""))
    initial = {"other_names": "\n".join(synonyms.split_synonyms(term.synonyms)), "authority": term.authority}
    form = TermForm(request.POST or None, initial=initial, label_suffix="")
    if form.is_valid():
        change = terms.update_term_metadata(viewer, term, **form.cleaned_data)
        add_undo_message(request, change, f"{change}.")
        return redirect("terms", kind)
    context = {"heading": f"The term “{term}”", "form": form, "submit_label": "Save"}
    return render(request, "web/form.html", context, status=400 if form.errors else 200)
