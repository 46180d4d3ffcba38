"""Derive each item's search document (facets, availability and search text) from its fields and images."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import PurePosixPath
from typing import Any

from django.db import connection, transaction
from django.db.models import QuerySet

from motifs.browse import facets
from motifs.browse.text import tsvectors
from motifs.core.raw_sql import BATCH_SIZE
from motifs.fields import vocabulary
from motifs.jobs import scheduling
from motifs.models import Image, Item, ItemMotif, SearchText, Term
from retrieval import colours

_HEADLINE_FIELDS = ("identifier", "title", "style__name")
_BODY_FIELDS = (
    "description",
    *map(str, vocabulary.TEXT_KINDS),
    "maker",
    "date",
    "credit",
    "collection__name",
)
_OTHER_FIELDS = (
    "pk",
    "collection",
    "style",
    "year_from",
    "year_to",
    "stock",
    "price",
    "currency",
    "is_draft",
    "extra",
)
# A btree entry holds 2.7 kB.
_MAX_FACETS = 500
_REFRESH_BATCH_SIZE = 500


@dataclass(frozen=True)
class _SearchDocument:
    """The source values of one search document, as named rows."""

    item: Any
    images: list[Any]
    motifs: list[Any]

    @property
    def colour_names(self) -> list[str]:
        return colours.get_dominant_colour_names(self.images[0].file__palette) if self.images else []

    @property
    def availability(self) -> Item.Availability:
        if not self.images:
            return Item.Availability.NO_IMAGE
        return Item.Availability.SOLD_OUT if self.item.stock == 0 else Item.Availability.AVAILABLE

    @property
    def text(self) -> tsvectors.ItemText:
        headline = [
            *(getattr(self.item, name) or "" for name in _HEADLINE_FIELDS),
            *(motif.term__name for motif in self.motifs),
        ]
        body = [
            *self.colour_names,
            *(getattr(self.item, name) for name in _BODY_FIELDS),
            *(motif.note for motif in self.motifs),
            *(image.caption for image in self.images),
            *(image.name.removesuffix(PurePosixPath(image.name).suffix) for image in self.images),
        ]
        return tsvectors.ItemText(self.item.collection, " ".join(headline), " ".join(body), self.item.extra)

    @property
    def base_facets(self) -> list[int]:
        """The facet ids that need no term lookup."""
        item = self.item
        flags = {
            "in-stock": item.price is not None if item.stock is None else item.stock > 0,
            "no-style": item.style is None,
            "no-image": not self.images,
            "draft": item.is_draft,
        }
        years = [year for year in (item.year_from, item.year_to) if year is not None]
        return [
            facets.get_collection_facet(item.collection),
            *([item.style] if item.style else []),
            *([] if item.price is None else [facets.get_currency_facet(item.currency)]),
            *(facets.FLAGS[name] for name, is_set in flags.items() if is_set),
            *(facets.COLOURS[name] for name in self.colour_names),
            *(facets.get_century_facets(years[0], years[-1]) if years else []),
        ]


def _group_by_item(rows: QuerySet[Any], *fields: str) -> dict[int, list[Any]]:
    rows_by_item = defaultdict(list)
    for row in rows.values_list("item", *fields, named=True):
        rows_by_item[row.item].append(row)
    return rows_by_item


def _load_documents(ids: Sequence[int]) -> dict[int, _SearchDocument]:
    items = Item.objects.filter(pk__in=ids).values_list(
        *_HEADLINE_FIELDS, *_BODY_FIELDS, *_OTHER_FIELDS, named=True
    )
    images = _group_by_item(Image.objects.filter(item__in=ids), "name", "caption", "file__palette")
    motifs = _group_by_item(ItemMotif.objects.filter(item__in=ids), "term", "term__name", "note")
    return {item.pk: _SearchDocument(item, images[item.pk], motifs[item.pk]) for item in items}


def get_search_texts(item_id: int) -> list[str]:
    """Return the item's headline and body text, excluding extra fields."""
    texts = (document.text for document in _load_documents([item_id]).values())
    return [part for text in texts for part in (text.headline, text.body)]


def refresh_search_documents(item_ids: Iterable[int]) -> None:
    for ids in batched(sorted(set(item_ids)), BATCH_SIZE):
        _save_documents(_load_documents(ids))


def _save_documents(documents: dict[int, _SearchDocument]) -> None:
    facet_ids = {pk: document.base_facets for pk, document in documents.items()}
    for kind in vocabulary.TEXT_KINDS:
        names_by_item = {
            pk: vocabulary.split_terms(getattr(document.item, kind)) for pk, document in documents.items()
        }
        term_ids = Term.objects.get_or_create_ids(
            kind, (name for term_names in names_by_item.values() for name in term_names)
        )
        for pk, term_names in names_by_item.items():
            facet_ids[pk] += map(term_ids.__getitem__, term_names)

    arrays = []
    for pk, document in documents.items():
        distinct = dict.fromkeys([*facet_ids[pk], *(motif.term for motif in document.motifs)])
        arrays.append("{" + ",".join(map(str, list(distinct)[:_MAX_FACETS])) + "}")
    with connection.cursor() as cursor:
        cursor.execute(
            "UPDATE motifs_item item SET facets = new.facets::int[], availability = new.availability "
            "FROM unnest(%s::bigint[], %s::text[], %s::int[]) new (id, facets, availability) "
            "WHERE item.id = new.id "
            "AND (item.facets, item.availability) <> (new.facets::int[], new.availability)",
            [list(documents), arrays, [int(document.availability) for document in documents.values()]],
        )
    tsvectors.save_tsvectors({pk: document.text for pk, document in documents.items()})


def get_stale_documents() -> QuerySet[SearchText]:
    return SearchText.objects.filter(is_stale=True)


@transaction.atomic
def refresh_stale_batch(shard: int) -> None:
    batch = Item.objects.filter(
        pk__in=scheduling.get_shard_batch(get_stale_documents(), shard, _REFRESH_BATCH_SIZE)
    )
    # Skip locked items: the concurrent edit or a later batch refreshes them.
    refresh_search_documents(
        batch.select_for_update(no_key=True, skip_locked=True).values_list("pk", flat=True)
    )
