"""The published methods' relevance feedback rules. Each plans the next search without mutating the model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from retrieval.methods.components import Classifier, LinearClassifier
from retrieval.methods.distances import Distance
from retrieval.vectors import Float32Array, Int64Array

# The paper gives no weights, so these are the customary ones for Rocchio's rule.
QUERY_WEIGHT, RELEVANT_WEIGHT, IRRELEVANT_WEIGHT = 1.0, 0.75, 0.15


@dataclass(frozen=True)
class JudgedResults:
    """The results of all rounds so far: (n, d) `vectors`, (n,) `classes` and (n,) `judgments`.

    A judgment is 1 for relevant, -1 for irrelevant and 0 for unjudged.
    """

    vectors: Float32Array
    classes: Int64Array
    judgments: Float32Array


@dataclass(frozen=True)
class SearchPlan:
    """Retrieve near `query_vector`, route by `class_probabilities`, and sort by `compute_distances`."""

    query_vector: Float32Array
    compute_distances: Callable[[Float32Array], Float32Array]
    class_probabilities: dict[int, float]


FeedbackRule = Callable[[Float32Array, Distance, Classifier | None, JudgedResults], SearchPlan]


def plan_initial_search(query: Float32Array, distance: Distance, classifier: Classifier | None) -> SearchPlan:
    return SearchPlan(query, partial(distance, query), predict_class_probabilities(classifier, query[None]))


def apply_nearest_neighbour_feedback(
    query: Float32Array, distance: Distance, classifier: Classifier | None, results: JudgedResults
) -> SearchPlan:
    """Paper 1: score by the distance to the nearest relevant example, relative to the nearest other result.

    Unjudged results count as irrelevant.
    """
    if not results.judgments.any():
        return plan_initial_search(query, distance, classifier)
    is_relevant = results.judgments > 0
    relevant, irrelevant = np.vstack([query, results.vectors[is_relevant]]), results.vectors[~is_relevant]

    def compute_distances(vectors: Float32Array) -> Float32Array:
        relevant_distances = np.min([distance(example, vectors) for example in relevant], axis=0)
        if not len(irrelevant):
            return relevant_distances
        irrelevant_distances = np.min([distance(example, vectors) for example in irrelevant], axis=0)
        return relevant_distances / np.maximum(relevant_distances + irrelevant_distances, 1e-12)

    rejected_classes = _get_rejected_classes(results, ~is_relevant)
    probabilities = {
        label: probability
        for label, probability in predict_class_probabilities(classifier, relevant).items()
        if label not in rejected_classes
    }
    return SearchPlan(query, compute_distances, probabilities)


def apply_rocchio_feedback(
    query: Float32Array, distance: Distance, classifier: Classifier | None, results: JudgedResults
) -> SearchPlan:
    """Paper 2: move `query` by Rocchio's rule, and reclassify it after fine-tuning on `results`."""
    if isinstance(classifier, LinearClassifier):
        classifier = classifier.fine_tune(*_build_fine_tuning_set(classifier.labels, results))
    return plan_initial_search(compute_rocchio_query(query, results), distance, classifier)


def compute_rocchio_query(query: Float32Array, results: JudgedResults) -> Float32Array:
    weighted_sum, total_weight = QUERY_WEIGHT * query, QUERY_WEIGHT
    for weight, mask in (
        (RELEVANT_WEIGHT, results.judgments > 0),
        (-IRRELEVANT_WEIGHT, results.judgments < 0),
    ):
        if mask.any():
            weighted_sum = weighted_sum + weight * results.vectors[mask].mean(axis=0)
            total_weight += weight
    # Unlike a cosine, a distance depends on the vector's length, so the weights must add up to one.
    return weighted_sum / total_weight


def _build_fine_tuning_set(
    labels: Int64Array, results: JudgedResults
) -> tuple[Float32Array, NDArray[np.bool_]]:
    """Return (n, d) vectors and an (n, len(labels)) mask of their allowed labels.

    A relevant result allows its own class; an irrelevant one allows every class that is not rejected.
    """
    is_not_rejected = ~np.isin(labels, _get_rejected_classes(results, results.judgments < 0))
    allowed = np.where(results.judgments[:, None] > 0, results.classes[:, None] == labels, is_not_rejected)
    is_informative = (results.judgments != 0) & allowed.any(axis=1) & ~allowed.all(axis=1)
    return results.vectors[is_informative], allowed[is_informative]


def _get_rejected_classes(results: JudgedResults, is_irrelevant: NDArray[np.bool_]) -> Int64Array:
    return np.setdiff1d(results.classes[is_irrelevant], results.classes[results.judgments > 0])


def predict_class_probabilities(classifier: Classifier | None, examples: Float32Array) -> dict[int, float]:
    if classifier is None:
        return {}
    probabilities = classifier.predict_probabilities(examples).mean(axis=0)
    return dict(zip(classifier.labels.tolist(), probabilities.tolist(), strict=True))
