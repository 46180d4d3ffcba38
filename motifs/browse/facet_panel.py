"""Build the filter panel of a listing: the available options and the active filters."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

from django.utils.text import capfirst
from django.utils.translation import gettext as _

from motifs import access
from motifs.browse import cards, facet_labels, facets, filtering, item_lists
from motifs.browse.filtering import FilterParam, FilterSet
from motifs.fields.definitions import get_field_label
from motifs.models import Term
from retrieval import colours

_DEFAULT_TERM_LIMIT, _EXPANDED_TERM_LIMIT = 24, 1000
_PUBLIC_FLAGS = ("in-stock",)
# Selecting a value of one of these parameters replaces the previous value.
_EXCLUSIVE_PARAMS = {*filtering.SINGLE_VALUE_PARAMS, "colour"}


@dataclass(frozen=True)
class FacetOption:
    label: str
    # The query string that toggles this option.
    query: str
    count: int = 0
    is_selected: bool = False
    swatch: str = ""


@dataclass(frozen=True)
class FacetGroup:
    name: str
    title: str
    options: list[FacetOption]
    has_more: bool = False


@dataclass(frozen=True)
class FacetPanel:
    total: int
    # The groups that are displayed as filters.
    groups: list[FacetGroup]
    # Includes single-option groups, which describe the items but cannot filter them.
    all_groups: list[FacetGroup]
    # The currencies of the price filter; empty if no item has a price. A currency may be "".
    currencies: list[str]


def build_option(
    filters: FilterSet, label: object, *params: FilterParam, count: int = 0, swatch: str = ""
) -> FacetOption:
    normalized_params = {(name, value.lower()) for name, value in params}
    toggled_params = [
        (name, value) for name, value in filters.params if (name, value.lower()) not in normalized_params
    ]
    is_selected = len(toggled_params) == len(filters.params) - len(params)
    if not is_selected:
        replaced_names = {name for name, _value in params} & _EXCLUSIVE_PARAMS
        toggled_params = [*(param for param in toggled_params if param[0] not in replaced_names), *params]
    return FacetOption(str(label), filtering.encode_filter_params(toggled_params), count, is_selected, swatch)


def build_flag_option(filters: FilterSet, name: str, count: int = 0) -> FacetOption:
    return build_option(filters, facet_labels.FLAGS[name], ("only", name), count=count)


def build_colour_options(filters: FilterSet, counts: dict[int, int] | None = None) -> list[FacetOption]:
    return [
        build_option(
            filters,
            facet_labels.COLOURS[name],
            ("colour", name),
            count=(counts or {}).get(facets.COLOURS[name], 0),
            swatch=swatch,
        )
        for name, swatch in colours.SWATCHES.items()
    ]


def build_sort_options(filters: FilterSet, has_prices: bool, has_dates: bool) -> list[FacetOption]:
    """Return the sort options, default first. Exactly one is selected."""
    current = filters.get_value(filtering.SORT_PARAM)
    other_params = filters.exclude_params(filtering.SORT_PARAM).params
    is_applicable = {"price": has_prices, "date": has_dates}
    return [
        FacetOption(
            str(label),
            filtering.encode_filter_params(
                [*other_params, (filtering.SORT_PARAM, sort)] if sort else other_params
            ),
            is_selected=sort == current,
        )
        for sort, label in facet_labels.SORTS.items()
        if sort == current or is_applicable.get(sort.removeprefix("-"), True)
    ]


def _build_century_option(filters: FilterSet, start: int, count: int) -> FacetOption:
    label = f"{start}–{start + 99}"
    if start < 0:
        label = _("%(first)s–%(last)s BCE") % {"first": -start, "last": -start - 99}
    return build_option(filters, label, ("from", str(start)), ("to", str(start + 99)), count=count)


def _build_group(name: str, options: Iterable[FacetOption], has_more: bool = False) -> FacetGroup:
    return FacetGroup(
        name, str(facet_labels.TITLES[name]), [option for option in options if option.count], has_more
    )


def build_facet_panel(filters: FilterSet, expanded: str = "", with_images: bool = False) -> FacetPanel:
    """Build the panel. `expanded` is a term kind to list in full.

    With `with_images`, as beside search results, only items that have images are counted.
    """
    counts = filters.count_facets(_EXPANDED_TERM_LIMIT if expanded else _DEFAULT_TERM_LIMIT + 1, with_images)

    def count_without_params(*names: str) -> dict[int, int]:
        """Count without the filters `names`, so that an option's count equals the size of its result."""
        is_selected = any(map(filters.get_value, names))
        return (
            filters.exclude_params(*names).count_facets(0, with_images) if is_selected else counts
        ).builtin

    collections = _build_group(
        "collection",
        (
            build_option(
                filters,
                name,
                ("collection", str(pk)),
                count=counts.builtin.get(facets.get_collection_facet(pk), 0),
            )
            for pk, name in access.get_visible_collections(filters.viewer).values_list("pk", "name")
        ),
    )
    total = sum(option.count for option in collections.options)
    groups = [
        _build_group("colour", build_colour_options(filters, count_without_params("colour"))),
        collections,
    ]
    for kind in Term.Kind.values:
        term_counts = counts.terms[kind][: None if kind == expanded else _DEFAULT_TERM_LIMIT]
        options = [
            build_option(filters, capfirst(name), (kind, name), count=count) for name, count in term_counts
        ]
        groups.append(_build_group(kind, options, len(term_counts) < len(counts.terms[kind])))
    date_counts = count_without_params("from", "to")
    centuries = (
        (start, date_counts[facet_id])
        for start, facet_id in facets.CENTURIES.items()
        if facet_id in date_counts
    )
    groups.append(_build_group("date", (_build_century_option(filters, *entry) for entry in centuries)))

    is_staff = filters.viewer.is_staff
    flags = [
        build_flag_option(filters, name, counts.builtin.get(facets.FLAGS[name], 0))
        for name in (facets.FLAGS if is_staff else _PUBLIC_FLAGS)
    ]
    # A flag is a toggle, so it is displayed even as the only option, unless every item has it.
    flag_group = _build_group(
        "only", (flag for flag in flags if is_staff or flag.is_selected or flag.count < total)
    )
    displayed_groups = [group for group in groups if len(group.options) > (0 if is_staff else 1)]
    return FacetPanel(
        total,
        [*displayed_groups, flag_group] if flag_group.options else displayed_groups,
        [group for group in groups if group.options],
        facets.get_used_currencies(count_without_params(*filtering.PRICE_PARAMS)),
    )


def _format_active_label(filters: FilterSet, name: str, value: str) -> object:
    if name == "collection":
        collection = item_lists.get_listed_collections(filters.viewer).filter(pk=value).first()
        return collection or _("No such collection")
    if name in (filtering.TEXT_PARAM, filtering.DESCRIPTION_PARAM):
        return f"“{value}”"
    if name == "only":
        return facet_labels.FLAGS[value]
    if name == "missing":
        return f"No {get_field_label(value).lower()}"
    if name in filtering.PRICE_PARAMS:
        value = cards.format_price(Decimal(value), filters.currency)
    return f"{facet_labels.TITLES[name]}: {facet_labels.COLOURS[value] if name == 'colour' else value}"


def build_active_options(filters: FilterSet) -> list[FacetOption]:
    return [
        build_option(filters, _format_active_label(filters, *param), param)
        for param in filters.exclude_params(filtering.SORT_PARAM, filtering.CURRENCY_PARAM).params
    ]
