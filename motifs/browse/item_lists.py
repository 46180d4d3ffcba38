"""Query and sort the item lists of the home, browse and item pages."""

from collections.abc import Sequence
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.search import SearchRank
from django.db.models import (
    BigIntegerField,
    Case,
    Exists,
    F,
    Func,
    OuterRef,
    Prefetch,
    Q,
    QuerySet,
    Subquery,
    Value,
    When,
)
from django.db.models.functions import Cast, Coalesce

from motifs import access
from motifs.access import Viewer
from motifs.browse.filtering import SORT_PARAM, FilterSet
from motifs.models import Collection, Image, Item, SearchText

_SHOWCASE_SIZE = 12
_SHOWCASE_POOL_SIZE = 2000
# With more matches than this, text search only filters: sorting them by relevance would be slow.
_MAX_RANKED_MATCHES = 5000


def prefetch_covers(items: QuerySet[Item]) -> QuerySet[Item]:
    covers = Prefetch("images", Image.objects.select_related("file")[:1], to_attr="covers")
    return (
        items.select_related("style", "collection")
        .defer("imported_values", "facets")
        .prefetch_related(covers)
    )


def load_items_in_order(items: QuerySet[Item], ids: Sequence[int]) -> list[Item]:
    items_by_id = prefetch_covers(items).in_bulk(ids)
    return [items_by_id[pk] for pk in ids if pk in items_by_id]


def load_visible_items(viewer: Viewer, ids: Sequence[int]) -> list[Item]:
    return load_items_in_order(access.get_visible_items(viewer), ids)


def get_items_with_images(viewer: Viewer) -> QuerySet[Item]:
    return access.get_visible_items(viewer).filter(Item.HAS_IMAGE)


def get_showcase_images(viewer: Viewer) -> list[Image]:
    """Return recent images in hash order, which mixes styles and is stable between requests."""
    recent = access.get_visible_images(viewer).order_by("-pk").values("pk")[:_SHOWCASE_POOL_SIZE]
    shuffled = Image.objects.filter(pk__in=recent).order_by("file__sha256")
    return list(shuffled.select_related("item")[:_SHOWCASE_SIZE])


def get_listed_collections(viewer: Viewer) -> QuerySet[Collection]:
    if viewer.is_admin:
        return access.get_visible_collections(viewer)
    return access.get_visible_collections(viewer).filter(
        Exists(access.get_visible_items(viewer).filter(collection=OuterRef("pk")))
    )


def _build_ordering(filters: FilterSet) -> list[Any]:
    """Return the `order_by` arguments.

    Null values sort last, and other currencies follow, grouped by currency.
    """
    sort = filters.get_value(SORT_PARAM)
    if sort in ("price", "-price"):
        sort_last_conditions = (Q(price__isnull=True), ~Q(currency__iexact=filters.currency))
        return [
            *(Case(When(condition, then=1), default=0) for condition in sort_last_conditions),
            "currency",
            sort,
        ]
    if sort == "date":
        return [Coalesce("year_from", "year_to").asc(nulls_last=True)]
    if sort == "-date":
        return [Coalesce("year_to", "year_from").desc(nulls_last=True)]
    return ["-pk"] if sort == "newest" else []


def sort_item_ids(filters: FilterSet, ids: Sequence[int]) -> list[int]:
    """Sort `ids` by the sort parameter of `filters`. The sort is stable."""
    if not (order := _build_ordering(filters)):
        return list(ids)
    id_array = Cast(Value(list(ids)), ArrayField(BigIntegerField()))
    original_position = Func(id_array, "pk", function="array_position", output_field=BigIntegerField())
    return list(
        Item.objects.filter(pk__in=ids).order_by(*order, original_position).values_list("pk", flat=True)
    )


def get_ordered_item_ids(filters: FilterSet, total: int) -> QuerySet[Item, int]:
    """Return the matching ids, by default in-stock items first.

    Only ids are selected, so a page at a large offset needs only an index scan.
    """
    order = [*_build_ordering(filters), "availability", "pk"]
    if filters.text_search and total <= _MAX_RANKED_MATCHES:
        rank = SearchText.objects.filter(item=OuterRef("pk")).values_list(
            SearchRank(F("stems"), filters.text_search.ranking_query)
        )
        order.insert(-1, Subquery(rank).desc())
    return filters.get_items().order_by(*order).values_list("pk", flat=True)


def get_linked_items(viewer: Viewer, item: Item) -> list[Item]:
    if not item.group:
        return []
    others = (
        access.get_visible_items(viewer)
        .filter(collection=item.collection_id, group=item.group)
        .exclude(pk=item.pk)
    )
    return list(prefetch_covers(others).order_by("pk")[:20])
