"""The vector store interface that ranking reads.

The site implements it with pgvector, `evaluate` in memory.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from retrieval.colours import Palette
from retrieval.vectors import Float32Array, Int64Array, find_first_indices

NO_LABEL = -1
INNER_PRODUCT = "inner product"
# The SigLIP 2 space, which image and text queries share. An image may have no row in it yet.
SIGLIP_SPACE = "description"


@dataclass(frozen=True)
class EmbeddingBatch:
    """Embeddings as parallel arrays: `vectors` is (n, dimensions), and the other fields are (n,).

    Region 0 is the full ROI; the other regions are its windows.
    """

    images: NDArray[np.int64]
    items: NDArray[np.int64]
    labels: NDArray[np.int64]
    regions: NDArray[np.int64]
    vectors: NDArray[np.float32]


class VectorStore(Protocol):
    """Exposes only the rows that the viewer may access, so ranking needs no access checks."""

    def find_nearest(
        self, space: str, vector: NDArray[np.float32], limit: int, within: int | None = None
    ) -> EmbeddingBatch:
        """Return the `limit` nearest rows of `space` by the method's metric, nearest first.

        `within` restricts the search to one class label.
        """

    def find_nearest_bounded(self, space: str, vector: NDArray[np.float32], limit: int) -> EmbeddingBatch:
        """Like `find_nearest`, but the scan is bounded, so a filter on a large store may leave few rows."""

    def fetch_embeddings(self, space: str, images: Collection[int]) -> EmbeddingBatch:
        """Return every row of `images` in `space`, ordered by image and region."""

    def without_filters(self) -> VectorStore:
        """Return a store of all rows that the viewer may access, ignoring the search filters."""

    def fetch_keypoints(self, images: Collection[int]) -> Mapping[int, bytes]:
        """Return serialised keypoints by image ID. Images without keypoints are omitted."""

    def fetch_palettes(self, images: Collection[int]) -> Mapping[int, Palette]:
        """Return palettes by image ID, ignoring the search filters."""


# If a few items own most of the nearest rows, the query is repeated once with this multiple of the limit.
_OVERFETCH_FACTOR = 5


def select_rows(rows: EmbeddingBatch, indices: Int64Array) -> EmbeddingBatch:
    return EmbeddingBatch(*(getattr(rows, field.name)[indices] for field in fields(EmbeddingBatch)))


def concatenate_rows(batches: Sequence[EmbeddingBatch]) -> EmbeddingBatch:
    return EmbeddingBatch(
        *(np.concatenate([getattr(rows, field.name) for rows in batches]) for field in fields(EmbeddingBatch))
    )


def deduplicate_by_item(rows: EmbeddingBatch, excluded_items: Collection[int] = ()) -> EmbeddingBatch:
    """Return the first row of each item that is not in `excluded_items`."""
    first_indices = find_first_indices(rows.items)
    return select_rows(rows, first_indices[~np.isin(rows.items[first_indices], list(excluded_items))])


def find_nearest_items(
    store: VectorStore,
    space: str,
    query_vector: Float32Array,
    count: int,
    rows_per_item: int = 1,
    within: int | None = None,
) -> EmbeddingBatch:
    """Return the best row of each of up to `count` items, nearest first."""
    limit = count * rows_per_item
    rows = store.find_nearest(space, query_vector, limit, within)
    if len(rows.items) == limit and len(set(rows.items.tolist())) < count // 2:
        rows = store.find_nearest(space, query_vector, limit * _OVERFETCH_FACTOR, within)
    return select_rows(rows, find_first_indices(rows.items)[:count])
