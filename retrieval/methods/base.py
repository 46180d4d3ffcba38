"""The interfaces of a retrieval method and its fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np

from retrieval.config import RankingConfig
from retrieval.extraction.specs import DescriptorSpec
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.query import Query, Ranking
from retrieval.store import VectorStore
from retrieval.vectors import Float16Array, Float32Array, Int64Array

# The key for all backbones combined, in mappings that are keyed by backbone name.
FUSION = "fusion"
# A model is fitted on a sample of at most this many images.
MAX_FIT_SAMPLES = 2000
_QUERY_CACHE_SIZE = 32


@dataclass(frozen=True)
class FittedModel(ABC):
    """A method's parameters, fitted on a collection."""

    method: RetrievalMethod
    # Visual words (n, channels) for detecting the cloth in a query photo.
    codebook: Float32Array = field(default_factory=lambda: np.empty((0, 0), np.float32), kw_only=True)

    @property
    @abstractmethod
    def distance(self) -> str: ...

    @property
    @abstractmethod
    def spaces(self) -> dict[str, int]:
        """The dimensionality of each embedding space."""

    @abstractmethod
    def embed_descriptors(self, descriptors: Float16Array) -> dict[str, Float32Array]:
        """Map `descriptors` (n, size) to embeddings (n, windows, dimensions) for each space."""

    def embed_query(self, descriptor: Float16Array) -> dict[str, Float32Array]:
        """Return one vector for each space.

        Results are cached, since every round of a search needs the same ones.
        """
        return self._cached_embedder(descriptor.astype(np.float16, copy=False).tobytes())

    @cached_property
    def _cached_embedder(self) -> Callable[[bytes], dict[str, Float32Array]]:
        def embed_bytes(data: bytes) -> dict[str, Float32Array]:
            spaces = self.embed_descriptors(np.frombuffer(data, np.float16)[None])
            return {space: vectors[0, 0] for space, vectors in spaces.items()}

        return lru_cache(_QUERY_CACHE_SIZE)(embed_bytes)

    def assign_classes(self, embedded: Mapping[str, Float32Array], labels: Int64Array) -> Int64Array | None:
        """Return the class label to store with each image, or None if ranking reads its current label."""
        return None

    @abstractmethod
    def compute_distances(self, descriptors: Float16Array, space: str) -> dict[str, Float32Array]:
        """Return the distances from `descriptors[0]` to the other rows, by `FUSION` and by backbone name."""

    @abstractmethod
    def rank_items(self, query: Query, store: VectorStore, limit: int, config: RankingConfig) -> Ranking: ...

    @abstractmethod
    def to_bytes(self) -> bytes: ...


def get_primary_space(fitted: FittedModel) -> str:
    """Return the first space of `fitted`, which ranks similar items."""
    return next(iter(fitted.spaces))


@dataclass(frozen=True)
class RetrievalMethod(ABC):
    """A method declares its capabilities as class attributes. Callers test those, never its name or type."""

    # Whether images are cropped to the cloth and have keypoints.
    detects_roi: ClassVar[bool] = False
    # Whether the fitted model includes a classifier, trained on both public and private labels.
    trains_on_labels: ClassVar[bool] = False
    # Whether the model has the spaces that instance matching and verification read.
    matches_instances: ClassVar[bool] = False
    # Whether ranking uses `Query.text_vector`.
    supports_text_queries: ClassVar[bool] = False
    # Whether a saliency map can be computed from one forward pass. Every method supports occlusion maps.
    supports_attribution: ClassVar[bool] = False
    # Whether the primary space is colour-invariant, so that colourways are near neighbours in it.
    is_colour_invariant: ClassVar[bool] = False
    # Whether the model is refitted as the catalogue grows, rather than only on request.
    refits_automatically: ClassVar[bool] = False
    # Whether a query needs a longer timeout, because the worker may have to load large backbones first.
    loads_slowly: ClassVar[bool] = True

    name: str
    title: str
    descriptor: DescriptorSpec

    @property
    def descriptor_key(self) -> str:
        """A hash that changes whenever the stored descriptors or keypoints would."""
        return self.descriptor.key

    @property
    def networks(self) -> dict[str, str]:
        return {network.name: network.title for network in self.descriptor.networks}

    @abstractmethod
    def fit(
        self, descriptors: Float16Array, labels: Int64Array, progress: ProgressCallback = ignore_progress
    ) -> FittedModel: ...

    @abstractmethod
    def load_model(self, data: bytes) -> FittedModel:
        """Deserialise the output of `FittedModel.to_bytes`."""
