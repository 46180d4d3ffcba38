"""An in-memory gallery, searched with the same ranking code as the site."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from retrieval import pipeline
from retrieval.evaluation.feature_cache import FeatureCache, HashedFile, load_image
from retrieval.evaluation.memory_store import InMemoryVectorStore
from retrieval.extraction.cropping import QUERY_MAX_SIZE
from retrieval.methods.base import MAX_FIT_SAMPLES, RetrievalMethod
from retrieval.query import SHORTLIST_SIZE, Query, Ranking
from retrieval.store import NO_LABEL, SIGLIP_SPACE
from retrieval.vectors import Int64Array


class Gallery:
    """An image's id and its item's id both equal its index in `image_files`."""

    def __init__(
        self,
        cache: FeatureCache,
        image_files: Sequence[HashedFile],
        labels: Int64Array | None = None,
        method: RetrievalMethod | None = None,
    ) -> None:
        """`method` overrides `cache.method`, and must use the same descriptor."""
        self.cache = cache
        labels = np.full(len(image_files), NO_LABEL) if labels is None else labels
        features = cache.get_gallery_features(image_files)
        descriptors = np.array([image_features.descriptor for image_features in features])
        sample_indices = np.sort(np.random.default_rng(0).permutation(len(image_files))[:MAX_FIT_SAMPLES])
        self.fitted_model = (method or cache.method).fit(descriptors[sample_indices], labels[sample_indices])
        embeddings = self.fitted_model.embed_descriptors(descriptors)
        classes = self.fitted_model.assign_classes(embeddings, labels)
        if cache.uses_siglip:
            embeddings[SIGLIP_SPACE] = cache.get_gallery_siglip_embeddings(image_files, features)[:, None]
        keypoints = [image_features.keypoints for image_features in features]
        self.store = InMemoryVectorStore(
            embeddings, keypoints, labels if classes is None else classes, distance=self.fitted_model.distance
        )

    def build_query(self, image_file: HashedFile) -> Query:
        features = self.cache.get_query_features(image_file, self.fitted_model.codebook)
        siglip = partial(self.cache.get_query_siglip_embedding, image_file, features.roi)
        return Query(
            [features.descriptor], pipeline.find_matches(self.fitted_model, features, self.store, siglip)
        )

    def rank_images(self, query: Query, limit: int = SHORTLIST_SIZE) -> Ranking:
        return pipeline.rank_items(self.fitted_model, query, self.store, limit)

    def get_ranked_ids(self, query: Query, limit: int = SHORTLIST_SIZE) -> list[int]:
        return [hit.image for hit in self.rank_images(query, limit).hits]

    def measure_search_ms(self, path: Path) -> float:
        """Return the uncached latency from reading `path` to its ranking, in milliseconds."""
        extractor, encoder = self.cache.extractor, self.cache.encoder if self.cache.uses_siglip else None
        start = time.perf_counter()
        pipeline.search_photo(
            extractor, self.fitted_model, load_image(path, QUERY_MAX_SIZE), self.store, encoder
        )
        return (time.perf_counter() - start) * 1000
