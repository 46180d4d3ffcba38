"""Parse and apply the filters of browse and search. A filter parameter is a (name, value) pair of strings."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from django.http import QueryDict
from django.utils.translation import gettext as _

from motifs import access
from motifs.browse import facet_counts, facets
from motifs.browse.text_search import TextSearch
from motifs.core.errors import MotifsError
from motifs.fields import vocabulary
from motifs.fields.text import clean_text
from motifs.models import Item, Term

FilterParam = tuple[str, str]
FilterParams = Sequence[FilterParam]

# `q` searches the items' text; `words` describes their appearance.
TEXT_PARAM, DESCRIPTION_PARAM = "q", "words"
# This filter compares each result with the query image, so it is applied after ranking.
OTHER_COLOURS = ("only", "other-colours")
MAX_FILTER_PARAMS = 30

PRICE_PARAMS = ("price_from", "price_to")
# These two parameters do not filter by themselves.
CURRENCY_PARAM, SORT_PARAM = "currency", "sort"
SORT_ORDERS = ("price", "-price", "date", "-date", "newest")
# The fields that the `missing` filter accepts.
MISSING_FILTER_FIELDS = (
    "title",
    "identifier",
    "description",
    *map(str, vocabulary.TEXT_KINDS),
    "maker",
    "date",
    "dimensions",
    "credit",
    "rights",
)

SINGLE_VALUE_PARAMS = (
    "collection",
    "from",
    "to",
    *PRICE_PARAMS,
    CURRENCY_PARAM,
    SORT_PARAM,
    TEXT_PARAM,
    DESCRIPTION_PARAM,
)
_AMOUNT_PATTERN = re.compile(r"\d{1,15}(\.\d{1,3})?", re.ASCII)
_INTEGER_PATTERNS = {"collection": r"\d{1,9}", "from": r"-?\d{1,5}", "to": r"-?\d{1,5}"}
_ALLOWED_VALUES: dict[str, Sequence[str]] = {
    "colour": list(facets.COLOURS),
    "only": [*facets.FLAGS, OTHER_COLOURS[1]],
    "missing": MISSING_FILTER_FIELDS,
    SORT_PARAM: SORT_ORDERS,
}
PARAM_NAMES = tuple(dict.fromkeys([*SINGLE_VALUE_PARAMS, *_ALLOWED_VALUES, *Term.Kind.values]))
# A facet id that no item has.
_UNKNOWN_TERM_FACET = 0


def _validate_param(name: str, value: str) -> None:
    details = {"name": name, "value": value, "choices": ", ".join(_ALLOWED_VALUES.get(name, ()))}
    if name in _INTEGER_PATTERNS and not re.fullmatch(_INTEGER_PATTERNS[name], value, re.ASCII):
        raise MotifsError(_("“%(name)s” must be a whole number, not “%(value)s”.") % details)
    if name in PRICE_PARAMS and not _AMOUNT_PATTERN.fullmatch(value):
        raise MotifsError(_("A price must be a number such as 1250 or 49.90, not “%(value)s”.") % details)
    if name in _ALLOWED_VALUES and value not in _ALLOWED_VALUES[name]:
        raise MotifsError(_("“%(name)s” must be one of %(choices)s.") % details)


def clean_filter_params(params: Iterable[FilterParam]) -> FilterParams:
    """Validate, clean and deduplicate `params`. For a single-value filter, the last value wins."""
    unique_params: dict[object, FilterParam] = {}
    for name, text in params:
        if value := clean_text(text)[: vocabulary.MAX_NAME_LENGTH]:
            _validate_param(name, value)
        unique_params[name if name in SINGLE_VALUE_PARAMS else (name, value.lower())] = name, value
    if len(unique_params) > MAX_FILTER_PARAMS:
        raise MotifsError(_("A search takes %(count)s filters at most.") % {"count": MAX_FILTER_PARAMS})
    return [(name, value) for name, value in unique_params.values() if value]


def parse_filter_params(data: QueryDict) -> FilterParams:
    """Parse the URL-encoded `filters` field of `data`, overridden by its other fields."""
    sources = (QueryDict(data.get("filters", "")), data)
    return clean_filter_params(
        (name, value) for fields in sources for name in PARAM_NAMES for value in fields.getlist(name)
    )


def encode_filter_params(params: Iterable[FilterParam]) -> str:
    return urlencode(list(params))


def build_collection_params(viewer: access.Viewer, name: str) -> FilterParams:
    return [("collection", str(access.get_collection(viewer, name).pk))] if name else []


class FilterSet:
    """Selects the items that `viewer` may see and that match `params`."""

    def __init__(
        self, viewer: access.Viewer, params: Iterable[Sequence[str]] = (), description_as_text: bool = True
    ) -> None:
        """With `description_as_text`, the `words` parameter is matched against item text, like `q`."""
        self.viewer = viewer
        self._text_params = (TEXT_PARAM, DESCRIPTION_PARAM) if description_as_text else (TEXT_PARAM,)
        self.params = [(name, value) for name, value in params]

    def get_values(self, name: str) -> list[str]:
        return [value for param_name, value in self.params if param_name == name]

    def get_value(self, name: str) -> str:
        return next(iter(self.get_values(name)), "")

    def exclude_params(self, *names: str) -> FilterSet:
        retained = (param for param in self.params if param[0] not in names)
        return FilterSet(self.viewer, retained, DESCRIPTION_PARAM in self._text_params)

    @property
    def corrected_query(self) -> str:
        """The text query after spelling correction, or "" if nothing was corrected."""
        return self.text_search.corrected_query if self.text_search else ""

    @cached_property
    def currency(self) -> str:
        """The currency in which prices are compared: the selected one, or the collection's most frequent."""
        if selected_currency := self.get_value(CURRENCY_PARAM):
            return selected_currency
        collection_filters = FilterSet(self.viewer, [("collection", self.get_value("collection"))])
        return next(iter(facets.get_used_currencies(collection_filters.count_facets().builtin)), "")

    def count_facets(self, terms_per_kind: int = 0, with_images: bool = False) -> facet_counts.FacetCounts:
        condition = self.build_condition()
        if with_images:
            condition &= Item.HAS_IMAGE
        # Stored counts exist for each collection, but not for other filters.
        if self.build_filter_condition() in (Q(), Q(collection_id=self.get_value("collection"))):
            counts = facet_counts.get_stored_counts(condition)
        else:
            counts = facet_counts.count_facets(Item.objects.filter(condition))
        return facet_counts.build_facet_counts(counts, terms_per_kind)

    @cached_property
    def text_search(self) -> TextSearch | None:
        text_query = " ".join(value for name, value in self.params if name in self._text_params)
        return TextSearch(self.viewer, text_query) if text_query else None

    @cached_property
    def _facet_ids(self) -> list[int]:
        facet_ids = [facets.COLOURS[name] for name in self.get_values("colour")]
        facet_ids += [facets.FLAGS[name] for name in self.get_values("only") if name in facets.FLAGS]
        if any(map(self.get_value, PRICE_PARAMS)):
            facet_ids.append(facets.get_currency_facet(self.currency))
        for kind in Term.Kind:
            term_ids = Term.objects.find_ids(kind, self.get_values(kind))
            facet_ids += [term_ids.get(name, _UNKNOWN_TERM_FACET) for name in self.get_values(kind)]
        return facet_ids

    def build_filter_condition(self, path: str = "") -> Q:
        """Return the filters as a `Q`, without access checks.

        `path` is the lookup prefix that leads to `Item`.
        """
        lookups = {
            "collection_id": self.get_value("collection"),
            "facets__contains": self._facet_ids,
            "year_to__gte": self.get_value("from"),
            "year_from__lte": self.get_value("to"),
            "price__gte": self.get_value("price_from"),
            "price__lte": self.get_value("price_to"),
        }
        condition = Q(**{path + lookup: value for lookup, value in lookups.items() if value})
        condition &= Q(**{path + field: "" for field in self.get_values("missing")})
        if self.text_search:
            condition &= Q(**{f"{path}pk__in": self.text_search.item_ids})
        return condition

    def build_condition(self, path: str = "") -> Q:
        return access.build_visibility_filter(self.viewer, path) & self.build_filter_condition(path)

    def get_items(self) -> QuerySet[Item]:
        return Item.objects.filter(self.build_condition())
