"""An in-memory vector store with exact search, for evaluation."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from retrieval.colours import Palette
from retrieval.methods.distances import DISTANCES
from retrieval.store import INNER_PRODUCT, NO_LABEL, EmbeddingBatch
from retrieval.vectors import Float32Array, Int64Array


class InMemoryVectorStore:
    """`embeddings` maps each space to an (images, regions, dimensions) array.

    An image's id is its index. By default each image is its own item; `items` overrides this.
    """

    def __init__(
        self,
        embeddings: Mapping[str, Float32Array],
        keypoints: Sequence[bytes],
        labels: Int64Array | None = None,
        items: Int64Array | None = None,
        distance: str = INNER_PRODUCT,
        palettes: Sequence[Palette] = (),
    ) -> None:
        # Rounded to float16 like pgvector's halfvec, so that both stores give the same order.
        self._spaces = {name: rows.astype(np.float16).astype(np.float32) for name, rows in embeddings.items()}
        self._keypoints = keypoints
        self._palettes = palettes
        self._distance = distance
        self._labels = np.full(len(keypoints), NO_LABEL) if labels is None else labels
        self._items = np.arange(len(keypoints)) if items is None else items

    def find_nearest(
        self, space: str, vector: Float32Array, limit: int, within: int | None = None
    ) -> EmbeddingBatch:
        _, region_count, dimensions = self._spaces[space].shape
        vectors, query_vector = (
            self._spaces[space].reshape(-1, dimensions),
            vector.astype(np.float16).astype(np.float32),
        )
        distances = (
            -(vectors @ query_vector)
            if self._distance == INNER_PRODUCT
            else DISTANCES[self._distance](query_vector, vectors)
        )
        order = np.argsort(distances, kind="stable")
        if within is not None:
            order = order[self._labels[order // region_count] == within]
        return self._build_batch(space, order[:limit])

    def find_nearest_bounded(self, space: str, vector: Float32Array, limit: int) -> EmbeddingBatch:
        return self.find_nearest(space, vector, limit)

    def fetch_embeddings(self, space: str, images: Collection[int]) -> EmbeddingBatch:
        if space not in self._spaces:
            return self._build_batch(next(iter(self._spaces)), np.empty(0, np.int64))
        region_count = self._spaces[space].shape[1]
        return self._build_batch(
            space,
            (self._filter_existing_ids(images)[:, None] * region_count + np.arange(region_count)).ravel(),
        )

    def without_filters(self) -> InMemoryVectorStore:
        return self

    def fetch_keypoints(self, images: Collection[int]) -> Mapping[int, bytes]:
        return {
            image: packed
            for image in self._filter_existing_ids(images).tolist()
            if (packed := self._keypoints[image])
        }

    def fetch_palettes(self, images: Collection[int]) -> Mapping[int, Palette]:
        return {image: palette for image, palette in enumerate(self._palettes) if image in images}

    def _filter_existing_ids(self, images: Collection[int]) -> Int64Array:
        return np.array(sorted({image for image in images if 0 <= image < len(self._items)}), np.int64)

    def _build_batch(self, space: str, row_indices: Int64Array) -> EmbeddingBatch:
        vectors = self._spaces[space]
        images, regions = np.divmod(row_indices, vectors.shape[1])
        return EmbeddingBatch(
            images, self._items[images], self._labels[images], regions, vectors[images, regions]
        )
