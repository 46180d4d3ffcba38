from django.contrib.postgres.indexes import GinIndex
from django.contrib.postgres.search import SearchVectorField
from django.db import models
from django.db.models import Q

from motifs.models.catalogue import Collection, Item


class SearchText(models.Model):
    """An item's full-text search vector. It has its own table so that loading an item does not load it."""

    item = models.OneToOneField(Item, models.CASCADE, primary_key=True, related_name="+")
    stems = SearchVectorField()
    is_stale = models.BooleanField(default=False, help_text="It and the facets date from an earlier release.")

    class Meta:
        indexes = [
            GinIndex(fields=["stems"], gin_pending_list_limit=256, name="wording_stems"),
            models.Index(fields=["item"], condition=Q(is_stale=True), name="searchtext_stale"),
        ]

    def __str__(self) -> str:
        return f"Search text of item {self.item_id}"


class SpellingStem(models.Model):
    """A stem in the spelling-correction dictionary. Not unique, so that concurrent writers never block."""

    stem = models.TextField()
    ascii_stem = models.TextField(help_text="One ASCII letter for each of the stem's, for trigrams.")

    class Meta:
        indexes = [
            models.Index(fields=["stem"], name="word_stem"),
            GinIndex(
                fields=["ascii_stem"],
                opclasses=["gin_trgm_ops"],
                gin_pending_list_limit=256,
                name="word_trigrams",
            ),
        ]

    def __str__(self) -> str:
        return self.stem


class FacetCount(models.Model):
    """A delta of the number of items that have a facet or an extra field. The count is the sum of all deltas.

    A trigger on the item table inserts a row for each difference, in the same transaction, so the sums are
    exact and writers never block each other. The fields are named as in `Item`, so the same access condition
    applies to both.
    """

    facet = models.IntegerField(db_index=True, help_text="0 in a row that counts an extra field.")
    extra_field = models.TextField(blank=True)
    collection = models.ForeignKey(
        Collection, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False
    )
    is_hidden = models.BooleanField()
    is_draft = models.BooleanField()
    is_deleted = models.BooleanField()
    availability = models.SmallIntegerField()
    count = models.IntegerField()
    is_merged = models.BooleanField(help_text="The row is the sum of deltas that it replaced.")

    class Meta:
        indexes = [models.Index(fields=["facet"], condition=Q(is_merged=False), name="facetcount_unmerged")]

    def __str__(self) -> str:
        return f"{self.count:+} items with facet {self.facet}"
