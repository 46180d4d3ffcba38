"""Parse values from forms and query strings. Invalid integers are ignored."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest, QueryDict

from motifs.browse import facet_panel, filtering
from motifs.models import Image
from motifs.search import queries
from motifs.web.template_filters import EDGE_NAMES
from retrieval.regions import Box


def get_int_list(data: QueryDict, name: str) -> list[int]:
    texts = (text for value in data.getlist(name) for text in value.split(","))
    return [int(text) for text in texts if text.isdecimal() and len(text) < 18]


def get_int(data: QueryDict, name: str) -> int | None:
    return next(iter(get_int_list(data, name)), None)


def parse_posted_box(request: HttpRequest) -> Box:
    return queries.parse_box([request.POST.get(edge, "") for edge in EDGE_NAMES], scale=100)


def get_selected_image(request: HttpRequest, images: Sequence[Image]) -> Image | None:
    requested_id = get_int(request.GET, "image")
    return next((image for image in images if image.pk == requested_id), next(iter(images), None))


def get_card_layout_params(request: HttpRequest) -> dict[str, int]:
    """Return the query parameter that shows each colourway as its own card, for the next round's URL."""
    return {"apart": 1} if "apart" in request.GET else {}


def build_filter_context(selected_filters: filtering.FilterSet) -> dict[str, Any]:
    """Return the template context for showing the filters and resubmitting them with the page's forms."""
    return {
        "filters": filtering.encode_filter_params(selected_filters.params),
        "active_filters": facet_panel.build_active_options(selected_filters),
        "first_year": selected_filters.get_value("from"),
        "last_year": selected_filters.get_value("to"),
        "selected_currency": selected_filters.get_value(filtering.CURRENCY_PARAM),
        "price_from": selected_filters.get_value("price_from"),
        "price_to": selected_filters.get_value("price_to"),
    }
