"""Statistics for a collection's page, computed from the items that the viewer may see."""

from dataclasses import dataclass

import numpy as np
from django.db.models import Count, Q
from django.utils.translation import gettext as _

from motifs import access
from motifs.access import Viewer
from motifs.browse import filtering, item_lists
from motifs.fields.definitions import get_field_label
from motifs.models import Collection, Item

_MAX_PERIODS = 16
_PERIOD_YEARS = (1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000)
_HIGHLIGHT_COUNT, _HIGHLIGHT_POOL_SIZE = 9, 900


@dataclass(frozen=True)
class ChartBar:
    label: str
    count: int
    percent: int
    # The query string of the browse page that lists the counted items.
    query: str


def build_collection_filters(viewer: Viewer, collection: Collection) -> filtering.FilterSet:
    return filtering.FilterSet(viewer, [("collection", str(collection.pk))])


def _build_query_string(filters: filtering.FilterSet, *params: filtering.FilterParam) -> str:
    return filtering.encode_filter_params([*filters.params, *params])


def get_highlights(filters: filtering.FilterSet) -> list[Item]:
    """Sample the first items at even intervals, because adjacent items often look alike."""
    items = filters.get_items().filter(Item.HAS_IMAGE).order_by("availability", "pk")
    pool = list(items.values_list("pk", flat=True)[:_HIGHLIGHT_POOL_SIZE])
    sampled_ids = pool[:: max(len(pool) // _HIGHLIGHT_COUNT, 1)][:_HIGHLIGHT_COUNT]
    return item_lists.load_visible_items(filters.viewer, sampled_ids)


def format_period(first_year: int, last_year: int) -> str:
    def format_year(number: int) -> str:
        return str(number) if number >= 0 else _("%(year)d BCE") % {"year": -number}

    return "–".join(map(format_year, dict.fromkeys([first_year, last_year])))


def build_timeline(filters: filtering.FilterSet) -> list[ChartBar]:
    """Count items by period. An item counts in every period that its date overlaps, as in the date filter."""
    dated_items = filters.get_items().filter(year_from__isnull=False, year_to__isnull=False).order_by()
    if not (spans := list(dated_items.values_list("year_from", "year_to").annotate(count=Count("*")))):
        return []
    start_years, end_years, counts = np.array(spans).T
    earliest, latest = int(start_years.min()), int(end_years.max())
    period_length = next(
        (years for years in _PERIOD_YEARS if latest // years - earliest // years < _MAX_PERIODS),
        _PERIOD_YEARS[-1],
    )
    periods = [
        (start, start + period_length - 1)
        for start in range(earliest // period_length * period_length, latest + 1, period_length)
    ]
    totals = [
        int(counts[(end_years >= first_year) & (start_years <= last_year)].sum())
        for first_year, last_year in periods
    ]
    return [
        ChartBar(
            format_period(first_year, last_year),
            total,
            -(-100 * total // max(totals)),
            _build_query_string(filters, ("from", str(first_year)), ("to", str(last_year))),
        )
        for (first_year, last_year), total in zip(periods, totals, strict=True)
    ]


def compute_completeness(filters: filtering.FilterSet) -> list[ChartBar]:
    """Return, for each field, the count of items that lack it and the percentage that have it."""
    access.require_staff(filters.viewer)
    missing_conditions = {
        "Image": (~Item.HAS_IMAGE, ("only", "no-image")),
        "Style": (Q(style=None), ("only", "no-style")),
        **{
            get_field_label(name): (Q(**{name: ""}), ("missing", name))
            for name in filtering.MISSING_FILTER_FIELDS
        },
    }
    counts = {
        f"missing_{index}": Count("pk", filter=condition)
        for index, (condition, _param) in enumerate(missing_conditions.values())
    }
    total, *missing_counts = filters.get_items().aggregate(total=Count("*"), **counts).values()
    return [
        ChartBar(label, count, 100 * (total - count) // total, _build_query_string(filters, param))
        for (label, (_condition, param)), count in zip(
            missing_conditions.items(), missing_counts, strict=True
        )
        if total
    ]
