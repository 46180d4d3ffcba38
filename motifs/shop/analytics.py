"""Daily counters of visitors' searches and clicks.

No counter identifies a person, IP address, photo or session.
"""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db import connection
from django.db.models import QuerySet, Sum
from django.db.models.functions import Coalesce
from django.utils import timezone

from motifs import access
from motifs.access import Viewer
from motifs.browse import item_lists
from motifs.browse.filtering import DESCRIPTION_PARAM, TEXT_PARAM, FilterParams
from motifs.models import AnalyticsCounter, Item
from motifs.search.rounds import ResultSet

Kind = AnalyticsCounter.Kind

RETENTION_DAYS = 90
MAX_PHRASES_PER_DAY = 200
_MAX_PHRASE_LENGTH = 60
_MAX_REPORT_ROWS = 25
# An email address, a URL, or a digit sequence as long as a phone or order number.
_PERSONAL_DATA_PATTERN = re.compile(r"@|://|\d(?:[ ().-]*\d){5}")
# The ORM's upsert cannot increment. A lost count is harmless, so the commit is asynchronous.
_INCREMENT_SQL = """
    INSERT INTO motifs_analyticscounter AS counter (day, kind, item_id, text_query, count)
    SELECT %s, kind, item, text_query, 1
    FROM unnest(%s::text[], %s::bigint[], %s::text[]) AS input (kind, item, text_query),
        set_config('synchronous_commit', 'off', true)
    ON CONFLICT (day, kind, COALESCE(item_id, 0), text_query) DO UPDATE SET count = counter.count + 1
"""


def _increment_counters(*counters: tuple[str, int | None, str]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(_INCREMENT_SQL, [timezone.localdate(), *map(list, zip(*counters, strict=True))])


def _get_storable_phrase(filter_params: FilterParams) -> str:
    """Return the normalised query, or "" if it is too long, may be personal or is over the daily limit."""
    text_query = " ".join(value for name, value in filter_params if name in (DESCRIPTION_PARAM, TEXT_PARAM))
    phrase = " ".join(text_query.lower().split())
    if not phrase or len(phrase) > _MAX_PHRASE_LENGTH or _PERSONAL_DATA_PATTERN.search(phrase):
        return ""
    no_result_counters = AnalyticsCounter.objects.filter(day=timezone.localdate(), kind=Kind.NOTHING)
    other_phrase_count = no_result_counters.exclude(text_query__in=["", phrase]).count()
    return phrase if other_phrase_count < MAX_PHRASES_PER_DAY else ""


def record_search(result_set: ResultSet) -> None:
    """Count a visitor's first round. The found item is the top hit before sold-out items are demoted."""
    search_round = result_set.round
    if result_set.viewer.is_staff or search_round.number > 1:
        return
    if search_round.hits and not search_round.is_out_of_domain:
        _increment_counters((Kind.SEARCH, None, ""), (Kind.FOUND, result_set.stored_hits[0].item, ""))
    else:
        _increment_counters(
            (Kind.SEARCH, None, ""), (Kind.NOTHING, None, _get_storable_phrase(search_round.filters))
        )


def record_text_search(viewer: Viewer, filter_params: FilterParams, result_count: int) -> None:
    """Count a browse request that has a text query. One with further filters refines a counted search."""
    names = {name for name, _ in filter_params} - {"collection"}
    if viewer.is_staff or not names or not names <= {DESCRIPTION_PARAM, TEXT_PARAM}:
        return
    _increment_counters(
        (Kind.SEARCH, None, ""),
        *([] if result_count else [(Kind.NOTHING, None, _get_storable_phrase(filter_params))]),
    )


def record_click(viewer: Viewer, item: Item) -> None:
    if item.link_url and not viewer.is_staff:
        _increment_counters((Kind.CLICK, item.pk, ""))


def _get_period_start(day_count: int) -> date:
    return timezone.localdate() - timedelta(days=day_count - 1)


def purge_expired_counters() -> None:
    AnalyticsCounter.objects.filter(day__lt=_get_period_start(RETENTION_DAYS)).delete()


@dataclass(frozen=True)
class AnalyticsReport:
    # For every day, oldest first, the count of each kind.
    days: dict[date, dict[str, int]]
    found: list[tuple[Item, int]]
    sold_out: list[tuple[Item, int]]
    clicked: list[tuple[Item, int]]
    not_found: list[tuple[str, int]]

    @property
    def totals(self) -> dict[str, int]:
        return {kind: sum(counts[kind] for counts in self.days.values()) for kind in Kind.values}


def _get_top_totals(counts: QuerySet[AnalyticsCounter], group_field: str) -> dict[Any, int]:
    return dict(
        counts.values_list(group_field)
        .annotate(total=Sum("count"))
        .order_by("-total", group_field)[:_MAX_REPORT_ROWS]
    )


def build_report(viewer: Viewer, day_count: int) -> AnalyticsReport:
    start_date = _get_period_start(day_count)
    counts = AnalyticsCounter.objects.filter(day__range=(start_date, timezone.localdate()))
    days = {start_date + timedelta(days=offset): dict.fromkeys(Kind.values, 0) for offset in range(day_count)}
    for day, kind, total in counts.values_list("day", "kind").annotate(total=Sum("count")):
        days[day][kind] = total

    def get_top_items(kind: str, items: QuerySet[Item]) -> list[tuple[Item, int]]:
        # The counts of a merged item are attributed to its merge target.
        kind_counts = counts.filter(kind=kind).annotate(target_id=Coalesce("item__merged_into", "item"))
        totals = _get_top_totals(kind_counts.filter(target_id__in=items), "target_id")
        return [(item, totals[item.pk]) for item in item_lists.load_items_in_order(items, list(totals))]

    items = access.get_visible_items(viewer)
    return AnalyticsReport(
        days,
        found=get_top_items(Kind.FOUND, items),
        sold_out=get_top_items(Kind.FOUND, items.filter(stock=0)),
        clicked=get_top_items(Kind.CLICK, items),
        not_found=list(
            _get_top_totals(counts.filter(kind=Kind.NOTHING).exclude(text_query=""), "text_query").items()
        ),
    )
