"""Expand a real catalogue to a large one, with synthetic items and vectors that reuse its image files."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from unittest import mock

import numpy as np
from django.db import connection, transaction

from motifs.browse import search_documents
from motifs.core import locks
from motifs.core.raw_sql import BATCH_SIZE
from motifs.indexing import builds, embeddings
from motifs.models import Collection, Image, Index, Item, ItemMotif, SearchText, Term
from retrieval.methods import DEFAULT_METHOD
from retrieval.methods.default import FusedModel
from retrieval.ranking.spaces import STYLE
from retrieval.vectors import Float16Array, Float32Array, l2_normalize

# Each region is assigned to 1% of items, independently of their appearance.
REGIONS = [f"Valley {number}" for number in range(100)]
# Items beyond this count are copied from these in SQL.
GENERATED_ITEM_COUNT = 10_000

_OBJECTS = ["Shawl", "Sash", "Tunic", "Hanging", "Sarong", "Mantle", "Panel", "Shoulder cloth"]
_TECHNIQUES = ["Tapestry", "Warp ikat", "Batik", "Embroidery", "Brocade", "Block printing", "Plain weave"]
_MATERIALS = ["Cotton", "Silk", "Wool", "Camelid hair", "Linen", "Gold thread", "Bast"]


def _generate_items(count: int, collection: Collection) -> None:
    rng = random.Random(0)
    source_images = list(Image.objects.values_list("file", "name", "item__style"))
    words = ["".join(rng.choices("aeioubdgklmnprst", k=rng.randint(4, 9))) for _ in range(20_000)]
    motifs = list(Term.objects.get_or_create_ids(Term.Kind.MOTIF, words[:300]).values())
    for numbers in batched(range(count), BATCH_SIZE):
        sources = rng.choices(source_images, k=len(numbers))
        items = Item.objects.bulk_create(
            Item(
                collection=collection,
                key=str(number),
                identifier=f"T.{number}",
                title=f"{rng.choice(_OBJECTS)} with {rng.choice(words)}",
                description=" ".join(rng.choices(words, k=40)),
                style_id=style if rng.random() < 0.8 else None,
                technique=rng.choice(_TECHNIQUES),
                material=", ".join(rng.sample(_MATERIALS, 2)),
                region=rng.choice(REGIONS),
                year_from=(year := rng.randint(1500, 1990)),
                year_to=year + rng.choice([0, 10, 99]),
                price=rng.randint(20, 900),
                currency="EUR",
                stock=int(rng.random() < 0.25),
                extra={name: " ".join(rng.choices(words, k=4)) for name in words[:10]},
            )
            for number, (_, _, style) in zip(numbers, sources, strict=True)
        )
        Image.objects.bulk_create(
            Image(item=item, file_id=file, name=name)
            for item, (file, name, _) in zip(items, sources, strict=True)
        )
        ItemMotif.objects.bulk_create(ItemMotif(item=item, term_id=rng.choice(motifs)) for item in items)
        search_documents.refresh_search_documents(item.pk for item in items)


@transaction.atomic
def _copy_items(count: int, collection: Collection) -> None:
    first_id = collection.items.order_by("pk").values_list("pk", flat=True)[0]
    id_offset = Item.objects.order_by("-pk").values_list("pk", flat=True)[0] + 1 - first_id
    with connection.cursor() as cursor:
        for model, item_column in (
            (Item, "id"),
            (Image, "item_id"),
            (ItemMotif, "item_id"),
            (SearchText, "item_id"),
        ):
            overrides = {item_column: f"{item_column} + {id_offset}", "key": f"'copy ' || (id + {id_offset})"}
            names = [
                field.column
                for field in model._meta.concrete_fields
                if not field.generated and (field.column != "id" or model is Item)
            ]
            columns, values = (
                ", ".join(expressions.get(name or "", f'"{name}"') for name in names)
                for expressions in ({}, overrides)
            )
            table = model._meta.db_table
            cursor.execute(
                f"INSERT INTO {table} ({columns}) SELECT {values} FROM {table} "
                f"WHERE {item_column} BETWEEN %s AND %s",
                [first_id, first_id + count - 1],
            )
        cursor.execute("SELECT setval(pg_get_serial_sequence('motifs_item', 'id'), max(id)) FROM motifs_item")


def grow_catalogue(size: int) -> None:
    """Add items, one image each, until there are `size` images. They are searchable after `refit_index`."""
    collection, is_new = Collection.objects.get_or_create(name="Synthetic", is_public=True)
    if is_new:
        _generate_items(min(GENERATED_ITEM_COUNT, size - Image.objects.count()), collection)
    # Rebuilding these indexes is several times faster than updating them on insert.
    model_indexes = [(model, index) for model in (Item, SearchText) for index in model._meta.indexes]
    with connection.schema_editor(atomic=False) as editor:
        for model, index in model_indexes:
            editor.remove_index(model, index)
        while (remaining_count := size - Image.objects.count()) > 0:
            _copy_items(min(remaining_count, collection.items.count()), collection)
        for model, index in model_indexes:
            editor.add_index(model, index)
    embeddings.update_table_statistics()


@contextmanager
def _perturb_embeddings() -> Iterator[None]:
    """Mix each embedding with a similar one, a random one and noise, so that copies do not share a vector."""
    rng, embed = np.random.default_rng(0), FusedModel.embed_descriptors

    def embed_with_noise(fitted_model: FusedModel, descriptors: Float16Array) -> dict[str, Float32Array]:
        spaces, count = embed(fitted_model, descriptors), len(descriptors)
        by_similarity = np.argsort(-spaces[STYLE][:, 0] @ spaces[STYLE][:, 0].T)
        similar_indices = by_similarity[np.arange(count), rng.integers(min(count, 12), size=count)]
        random_indices = rng.permutation(count)
        similar_weights, random_weights = rng.uniform(0, 0.7, (2, count, 1, 1))
        return {
            name: l2_normalize(
                space_vectors
                + similar_weights * space_vectors[similar_indices]
                + random_weights / 2 * space_vectors[random_indices]
                + 0.3 * l2_normalize(rng.standard_normal(space_vectors.shape, np.float32))
            )
            for name, space_vectors in spaces.items()
        }

    with mock.patch.object(FusedModel, "embed_descriptors", embed_with_noise):
        yield


def refit_index() -> None:
    """Run the site's refit, from the stored descriptors to activating the new index."""
    with locks.acquire_lock(locks.get_method_lock(DEFAULT_METHOD.name)), _perturb_embeddings():
        builds.build_index(Index.objects.create(method=DEFAULT_METHOD.name))
