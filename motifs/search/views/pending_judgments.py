"""Relevance judgments that are selected but not yet submitted.

They pass between pages in the query string.
"""

from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from motifs.search import searches
from motifs.search.rounds import Judgments, ResultSet
from motifs.web.parameters import get_card_layout_params, get_int_list

_PARAMETER_NAMES = {True: "right", False: "wrong", None: "undone"}


def parse_query_judgments(request: HttpRequest) -> Judgments:
    return searches.build_judgments(*(get_int_list(request.GET, name) for name in _PARAMETER_NAMES.values()))


def parse_form_judgments(request: HttpRequest, result_set: ResultSet) -> Judgments:
    """Parse the posted judgments. The form lists all stored judgments, so one that is absent is cleared."""
    return searches.build_judgments(
        get_int_list(request.POST, "right"), get_int_list(request.POST, "wrong"), result_set.judgments
    )


def redirect_with_judgments(
    path: str, request: HttpRequest, result_set: ResultSet, *extra_params: tuple[str, int]
) -> HttpResponse:
    """Redirect to `path`, with the posted judgments that differ from the stored ones in the query string."""
    stored_judgments = result_set.judgments
    changed_params = [
        (_PARAMETER_NAMES[is_relevant], item)
        for item, is_relevant in parse_form_judgments(request, result_set).items()
        if stored_judgments.get(item) != is_relevant
    ]
    query_string = urlencode([*extra_params, *changed_params, *get_card_layout_params(request).items()])
    return redirect(f"{path}?{query_string}".rstrip("?"))
