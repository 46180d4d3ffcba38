"""Count the items that have each facet."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db import connection
from django.db.models import Q, QuerySet, Sum

from motifs.core import raw_sql
from motifs.models import Collection, FacetCount, Item, Term

_ITEM_BATCH_SIZE = 2**15
_MAX_UNMERGED_ROWS = 2000
_EXTRA_FIELD_FACET = 0


@dataclass(frozen=True)
class FacetCounts:
    # Counts of the non-term facets, by facet id.
    builtin: dict[int, int]
    # For each term kind, the most frequent (name, count) pairs.
    terms: dict[str, list[tuple[str, int]]]


def count_facets(items: QuerySet[Item]) -> Counter[int]:
    """Count `items` by facet id, in NumPy, which is several times faster than `unnest` with GROUP BY.

    The fastest transfer format for the arrays is pgvector's floats, which are exact up to 2 ** 24. Each
    vector's header decodes as 0, which is not a facet id.
    """
    items_sql = raw_sql.compile_queryset(items.order_by().values("id", "facets"))
    counts_by_facet: Counter[int] = Counter()
    for (packed,) in raw_sql.stream_rows(
        f"SELECT string_agg(vector_send(facets::vector), '') FROM ({items_sql}) items "
        f"WHERE cardinality(facets) > 0 GROUP BY id / {_ITEM_BATCH_SIZE}"
    ):
        facets, counts = np.unique(np.frombuffer(packed, ">f4").astype(np.int32), return_counts=True)
        counts_by_facet.update(dict(zip(facets.tolist(), counts.tolist(), strict=True)))
    del counts_by_facet[0]
    return counts_by_facet


def get_stored_counts(condition: Q, facet_ids: QuerySet[Any, Any] | None = None) -> dict[int, int]:
    """Sum the `FacetCount` rows, optionally only for `facet_ids`.

    `condition` may use only the fields that `FacetCount` shares with `Item`.
    """
    rows = FacetCount.objects.filter(condition, Q() if facet_ids is None else Q(facet__in=facet_ids))
    rows = rows.exclude(facet=_EXTRA_FIELD_FACET)
    return dict(rows.values_list("facet").annotate(total=Sum("count")).filter(total__gt=0))


def count_extra_fields(collection: Collection) -> dict[str, int]:
    rows = FacetCount.objects.filter(facet=_EXTRA_FIELD_FACET, collection=collection)
    return dict(rows.values_list("extra_field").annotate(total=Sum("count")).filter(total__gt=0))


def build_facet_counts(counts_by_facet: Mapping[int, int], terms_per_kind: int) -> FacetCounts:
    builtin_counts = {facet: count for facet, count in counts_by_facet.items() if facet < 0}
    counts = FacetCounts(builtin_counts, {kind: [] for kind in Term.Kind.values})
    if not terms_per_kind:
        return counts
    for kind, name, count in raw_sql.fetch_rows(
        """
        SELECT kind, name, count FROM (
            SELECT *, row_number() OVER (PARTITION BY kind ORDER BY count DESC, name) AS rank
            FROM unnest(%b::int[], %b::int[]) counts (facet, count) JOIN motifs_term ON id = facet
        ) ranked WHERE rank <= %s ORDER BY rank
        """,
        list(counts_by_facet),
        list(counts_by_facet.values()),
        terms_per_kind,
    ):
        counts.terms[kind].append((name, count))
    return counts


def compact_counts(_: object) -> None:
    """Replace each changed facet's rows with their sums, in one statement so that totals stay consistent."""
    keys = "facet, extra_field, collection_id, is_hidden, is_draft, is_deleted, availability"
    with connection.cursor() as cursor:
        cursor.execute(
            f"""
            WITH removed AS (
                DELETE FROM motifs_facetcount
                WHERE facet IN (SELECT facet FROM motifs_facetcount WHERE NOT is_merged) RETURNING *
            )
            INSERT INTO motifs_facetcount ({keys}, count, is_merged)
            SELECT {keys}, sum(count), true FROM removed GROUP BY {keys} HAVING sum(count) <> 0
            """
        )


def get_compaction_job_keys() -> list[str]:
    return ["all"] if FacetCount.objects.filter(is_merged=False)[_MAX_UNMERGED_ROWS:].exists() else []
