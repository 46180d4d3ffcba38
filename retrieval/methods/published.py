"""The pipeline that the published methods share: extract, fit, route to a class, and rank.

Ranking must not import torch, scikit-learn or SciPy, so each paper imports them inside its trainers.
"""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, takewhile
from typing import Any, ClassVar, NamedTuple

import numpy as np
from PIL import Image

from retrieval.config import RankingConfig
from retrieval.extraction.backbone_config import BackboneConfig
from retrieval.extraction.batches import ImageBatch
from retrieval.extraction.outputs import PooledOutput
from retrieval.methods.base import FUSION, FittedModel, RetrievalMethod
from retrieval.methods.components import (
    Classifier,
    LshEncoder,
    deserialize_component,
    fit_lsh,
    serialize_component,
)
from retrieval.methods.distances import DISTANCES
from retrieval.methods.feedback import (
    FeedbackRule,
    JudgedResults,
    SearchPlan,
    plan_initial_search,
    predict_class_probabilities,
)
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.query import Query, Ranking, Tier, build_hits, get_judgments, select_likely_styles
from retrieval.store import (
    NO_LABEL,
    EmbeddingBatch,
    VectorStore,
    concatenate_rows,
    deduplicate_by_item,
    find_nearest_items,
    select_rows,
)
from retrieval.vectors import Float16Array, Float32Array, Int64Array, build_slices

SPACE = "whole"

# Values for `PublishedMethod.routing_threshold`.
ROUTE_ALWAYS = 0.0
ROUTE_WHEN_CONFIDENT = 0.5
ROUTE_NEVER = float("inf")


class TrainingResult(NamedTuple):
    """A learned transform from vectors to features, and the classifier of those features."""

    transform: Callable[[Float32Array], Float32Array] | None = None
    classifier: Classifier | None = None


# Takes (n, d) vectors and (n,) labels.
Trainer = Callable[[Float32Array, Int64Array, ProgressCallback], TrainingResult]


@dataclass(frozen=True)
class TrainingSet:
    """`indices` (n,) are the labelled rows, and `classes` (n,) are their indices into the unique `labels`."""

    indices: Int64Array
    labels: Int64Array
    classes: Int64Array


def build_training_set(labels: Int64Array) -> TrainingSet | None:
    """Return None if `labels` has fewer than two classes."""
    indices = np.flatnonzero(labels != NO_LABEL)
    unique_labels, classes = np.unique(labels[indices], return_inverse=True)
    return TrainingSet(indices, unique_labels, classes) if len(unique_labels) > 1 else None


@dataclass(frozen=True)
class PublishedDescriptor:
    """The backbones' concatenated global features, or the result of `extract_from_image` if it is set.

    Increment the version in `key` when a code change alters the values.
    """

    pooling_modules: ClassVar[Sequence[str]] = ()

    key: str
    size: int
    networks: tuple[BackboneConfig, ...] = ()
    extract_from_image: Callable[[Image.Image], Float16Array] | None = None

    def pool_batch(self, batch: ImageBatch) -> list[PooledOutput]:
        if self.extract_from_image:
            return [
                PooledOutput(self.extract_from_image(Image.fromarray(pixels))) for pixels in batch.pixels[0]
            ]
        features = [
            batch.backend.to_numpy(layer)[:, 0] for layer in batch.compute_layer_outputs(*self.networks)
        ]
        return list(map(PooledOutput, np.hstack(features).astype(np.float16)))


@dataclass(frozen=True)
class PublishedMethod(RetrievalMethod):
    trains_on_labels: ClassVar[bool] = True

    descriptor: PublishedDescriptor
    # Each fits a projection on the output of the previous ones.
    projections: tuple[Callable[[Float32Array], Any], ...]
    trainer: Trainer
    distance: str
    # The minimum probability at which the most probable class is searched first.
    routing_threshold: float
    feedback_rule: FeedbackRule
    # The length of the LSH codes that are stored in place of features, if any.
    bits: int = 0

    def fit(
        self, descriptors: Float16Array, labels: Int64Array, progress: ProgressCallback = ignore_progress
    ) -> FittedPublishedModel:
        vectors = descriptors.reshape(len(descriptors), self.descriptor.size).astype(np.float32)
        transforms = []
        for fit_projection in self.projections:
            transforms.append(fit_projection(vectors))
            vectors = transforms[-1](vectors)
        learned_transform, classifier = self.trainer(vectors, labels, progress)
        lsh_encoder = None
        if learned_transform:
            transforms.append(learned_transform)
        if self.bits:
            lsh_encoder = fit_lsh(learned_transform(vectors) if learned_transform else vectors, self.bits)
        return FittedPublishedModel(self, tuple(transforms), classifier, lsh_encoder)

    def load_model(self, data: bytes) -> FittedPublishedModel:
        load_component = partial(deserialize_component, np.load(io.BytesIO(data), allow_pickle=False))
        transforms = tuple(takewhile(bool, (load_component(f"map{index}") for index in count())))
        return FittedPublishedModel(self, transforms, load_component("classifier"), load_component("coder"))


@dataclass(frozen=True)
class FittedPublishedModel(FittedModel):
    method: PublishedMethod
    # Applied in order, to map raw descriptors to features.
    transforms: tuple[Any, ...]
    classifier: Classifier | None
    lsh_encoder: LshEncoder | None

    @property
    def distance(self) -> str:
        return self.method.distance

    @cached_property
    def spaces(self) -> dict[str, int]:
        dummy_descriptor = np.ones((1, self.method.descriptor.size), np.float16)
        return {SPACE: self.method.bits or self.transform_descriptors(dummy_descriptor).shape[1]}

    def transform_descriptors(self, descriptors: Float16Array) -> Float32Array:
        """Map (n, descriptor size) `descriptors` to (n, d) features."""
        vectors = descriptors.astype(np.float32)
        for transform in self.transforms:
            vectors = transform(vectors)
        return vectors

    def encode_features(self, features: Float32Array) -> Float32Array:
        """Return the LSH codes of (n, d) `features`, or `features` if the method does not hash."""
        return self.lsh_encoder(features) if self.lsh_encoder else features

    def embed_descriptors(self, descriptors: Float16Array) -> dict[str, Float32Array]:
        return {SPACE: self.encode_features(self.transform_descriptors(descriptors))[:, None]}

    def assign_classes(self, embedded: Mapping[str, Float32Array], labels: Int64Array) -> Int64Array:
        """Return each image's label, or else its predicted class, shape (n,)."""
        return assign_classes(None if self.lsh_encoder else self.classifier, embedded[SPACE][:, 0], labels)

    def compute_distances(self, descriptors: Float16Array, space: str) -> dict[str, Float32Array]:
        descriptors_by_name, backbones = {FUSION: descriptors}, self.method.descriptor.networks
        column_slices = build_slices(backbone.feature_layers[0].channels for backbone in backbones)
        for backbone, columns in zip(backbones, column_slices, strict=True):
            descriptors_by_name[backbone.name] = np.zeros_like(descriptors)
            descriptors_by_name[backbone.name][:, columns] = descriptors[:, columns]
        distances = {}
        for name, masked_descriptors in descriptors_by_name.items():
            vectors = self.embed_descriptors(masked_descriptors)[SPACE][:, 0]
            distances[name] = DISTANCES[self.distance](vectors[0], vectors[1:])
        return distances

    def rank_items(self, query: Query, store: VectorStore, limit: int, config: RankingConfig) -> Ranking:
        """Rank the items judged relevant first, then the predicted class, then the rest."""
        if not query.descriptors:
            return Ranking([], [], is_out_of_domain=False)
        features = self.transform_descriptors(np.array(query.descriptors))
        previous_results = store.fetch_embeddings(
            SPACE, [*query.relevant, *query.irrelevant, *query.shown_ids]
        )
        plan = self._plan_search(query, features, previous_results)
        routed_class = select_class(plan.class_probabilities, self.method.routing_threshold)

        candidate_count = (
            max(config.shortlist_size, limit) + len(query.irrelevant) + len(query.excluded_items)
        )
        batches = [select_rows(previous_results, np.flatnonzero(get_judgments(query, previous_results)))]
        if routed_class is not None:
            batches.append(
                find_nearest_items(store, SPACE, plan.query_vector, candidate_count, within=routed_class)
            )
        # Append the other classes, so that a small class still fills the page.
        if routed_class is None or len(batches[-1].items) < candidate_count:
            batches.append(find_nearest_items(store, SPACE, plan.query_vector, candidate_count))
        candidates = deduplicate_by_item(concatenate_rows(batches), excluded_items=query.excluded_items)
        candidates = select_rows(candidates, np.flatnonzero(get_judgments(query, candidates) >= 0))

        scores = 1 / (1 + plan.compute_distances(candidates.vectors).astype(np.float64))
        tiers = np.where(candidates.labels == routed_class, Tier.PREDICTED_CLASS, Tier.SIMILAR)
        hits = build_hits(candidates, tiers, scores, get_judgments(query, candidates) > 0)
        probabilities = predict_class_probabilities(self.classifier, features)
        styles = select_likely_styles(probabilities, config.min_style_probability)
        return Ranking(hits[:limit], styles, is_out_of_domain=False)

    def _plan_search(
        self, query: Query, features: Float32Array, previous_results: EmbeddingBatch
    ) -> SearchPlan:
        query_vector = self.encode_features(features.mean(axis=0, keepdims=True))[0]
        # The classifier needs features, but the store holds only their LSH codes.
        classifier = None if self.lsh_encoder else self.classifier
        distance, judgments = DISTANCES[self.distance], get_judgments(query, previous_results)
        if not judgments.any():
            return plan_initial_search(query_vector, distance, classifier)
        return self.method.feedback_rule(
            query_vector,
            distance,
            classifier,
            JudgedResults(previous_results.vectors, previous_results.labels, judgments),
        )

    def to_bytes(self) -> bytes:
        components = {"classifier": self.classifier, "coder": self.lsh_encoder}
        components |= {f"map{index}": transform for index, transform in enumerate(self.transforms)}
        arrays: dict[str, Any] = {
            key: array
            for name, component in components.items()
            for key, array in serialize_component(component, name).items()
        }
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        return buffer.getvalue()


def assign_classes(classifier: Classifier | None, vectors: Float32Array, labels: Int64Array) -> Int64Array:
    """Return (n,) inverted-index keys for (n, d) `vectors`: the label, or else the predicted class."""
    classes = labels.copy()
    if classifier and (is_unlabelled := labels == NO_LABEL).any():
        probabilities = classifier.predict_probabilities(vectors[is_unlabelled])
        classes[is_unlabelled] = classifier.labels[probabilities.argmax(axis=1)]
    return classes


def select_class(probabilities: dict[int, float], min_confidence: float) -> int | None:
    """Return the most probable class if it reaches `min_confidence`, or None to search all classes."""
    top_class = max(probabilities, key=probabilities.__getitem__, default=None)
    return top_class if top_class is not None and probabilities[top_class] >= min_confidence else None
