"""Five-fold cross-validation. Models are fitted on the gallery only, never on a query or its label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Any

import numpy as np
from tqdm import tqdm

from retrieval.evaluation import metrics
from retrieval.evaluation.datasets import EvaluationError, LabelledDataset
from retrieval.evaluation.feature_cache import FeatureCache, HashedFile, hash_files
from retrieval.evaluation.gallery import Gallery
from retrieval.evaluation.metrics import BoolArray
from retrieval.methods.base import RetrievalMethod
from retrieval.query import SHORTLIST_SIZE, Query
from retrieval.vectors import Int64Array

TIMED_QUERY_COUNT = 7
PRECISION_CUTOFFS = (1, 5, 10, 20, 50)

MetricValues = dict[str, Any]


@dataclass(frozen=True)
class Trial:
    """One query, and the gallery built from the other folds. Indices refer to the dataset."""

    query_index: int
    gallery: Gallery
    gallery_indices: Int64Array


@dataclass(frozen=True)
class QueryResult:
    true_class: int
    relevant_count: int
    hits: BoolArray
    predicted_style: tuple[int, float] | None
    feedback_metrics: list[MetricValues]


def generate_trials(
    cache: FeatureCache,
    image_files: Sequence[HashedFile],
    folds: Int64Array,
    labels: Int64Array | None,
    method: RetrievalMethod | None = None,
) -> Iterator[Trial]:
    with tqdm(
        total=len(image_files), desc="Searching", unit="query", leave=False, disable=None
    ) as progress_bar:
        for fold in np.unique(folds):
            gallery_indices = np.flatnonzero(folds != fold)
            gallery = Gallery(
                cache,
                [image_files[index] for index in gallery_indices.tolist()],
                None if labels is None else labels[gallery_indices],
                method,
            )
            for query_index in np.flatnonzero(folds == fold).tolist():
                yield Trial(query_index, gallery, gallery_indices)
                progress_bar.update()


def evaluate_dataset(
    cache: FeatureCache, dataset: LabelledDataset, k: int, use_labels: bool, feedback_rounds: int = 0
) -> MetricValues:
    min_gallery_size = len(dataset.paths) - int(np.bincount(dataset.folds).max())
    if not 1 <= k <= min_gallery_size:
        raise EvaluationError(f"k must be from 1 to {min_gallery_size}, the smallest gallery size; got {k}.")
    if feedback_rounds < 0:
        raise EvaluationError(f"The number of feedback rounds cannot be negative; got {feedback_rounds}.")
    image_files = hash_files(dataset.paths)
    results = []
    query_ms: list[float] = []
    for trial in generate_trials(cache, image_files, dataset.folds, dataset.classes if use_labels else None):
        results.append(_run_trial(trial, image_files[trial.query_index], dataset.classes, k, feedback_rounds))
        if len(query_ms) < TIMED_QUERY_COUNT:
            query_ms.append(trial.gallery.measure_search_ms(dataset.paths[trial.query_index]))

    # Exclude queries with no relevant gallery image: their metrics are undefined.
    results = [result for result in results if result.relevant_count]
    by_class = {
        name: [result for result in results if result.true_class == class_index]
        for class_index, name in enumerate(dataset.class_names)
    }
    curves = [
        metrics.compute_interpolated_precision(result.hits, result.relevant_count) for result in results
    ]
    return {
        "set": dataset.directory.resolve().name,
        "method": cache.method.name,
        "labelled": use_labels,
        "k": k,
        **_compute_retrieval_metrics(results, k),
        "precision_at": {
            str(cutoff): _compute_retrieval_metrics(results, cutoff)["precision"]
            for cutoff in PRECISION_CUTOFFS
            if cutoff <= min_gallery_size
        },
        "query_ms": round(median(query_ms), 1),
        "classes": {
            name: _compute_retrieval_metrics(class_results, k)
            for name, class_results in by_class.items()
            if class_results
        },
        "precision_recall": {
            "recall": metrics.RECALL_LEVELS.round(1).tolist(),
            "precision": np.mean(curves, axis=0).tolist(),
        },
        "classifier": _compute_classifier_metrics(results, dataset.class_names) if use_labels else None,
        "feedback": [
            {key: fmean(values[key] for values in round_metrics) for key in round_metrics[0]}
            for round_metrics in zip(*(result.feedback_metrics for result in results), strict=True)
        ],
    }


def _run_trial(
    trial: Trial, image_file: HashedFile, classes: Int64Array, k: int, feedback_rounds: int
) -> QueryResult:
    true_class = int(classes[trial.query_index])
    is_relevant = classes[trial.gallery_indices] == true_class
    query = trial.gallery.build_query(image_file)
    ranking = trial.gallery.rank_images(query, len(is_relevant))
    order = [hit.image for hit in ranking.hits]
    feedback = list(_simulate_feedback(trial.gallery, query, order, is_relevant, k, feedback_rounds))
    return QueryResult(
        true_class, int(is_relevant.sum()), is_relevant[order], next(iter(ranking.styles), None), feedback
    )


def _simulate_feedback(
    gallery: Gallery,
    query: Query,
    first_order: list[int],
    is_relevant: BoolArray,
    k: int,
    feedback_rounds: int,
) -> Iterator[MetricValues]:
    """Yield metrics for each round, in which the top `k` results are judged by the ground truth.

    The "fresh" metrics cover the top `k` results that have not been judged.
    """
    order, judged = first_order, set[int]()
    for _ in range(feedback_rounds):
        judged |= set(order[:k])
        relevant = {image for image in judged if is_relevant[image]}
        order = gallery.get_ranked_ids(
            replace(query, relevant=relevant, irrelevant=judged - relevant, shown_ids=order[:k]),
            max(SHORTLIST_SIZE, 2 * k),
        )
        unjudged, unjudged_baseline = (
            [image for image in ranked_ids if image not in judged] for ranked_ids in (order, first_order)
        )
        yield {
            "precision": metrics.compute_precision_at_k(is_relevant[order], k),
            "fresh": metrics.compute_precision_at_k(is_relevant[unjudged], k),
            "fresh_without_feedback": metrics.compute_precision_at_k(is_relevant[unjudged_baseline], k),
        }


def _compute_retrieval_metrics(results: Sequence[QueryResult], k: int) -> MetricValues:
    precision = fmean(metrics.compute_precision_at_k(result.hits, k) for result in results)
    return {
        "queries": len(results),
        "precision": precision,
        "recall": fmean(result.hits[:k].sum() / result.relevant_count for result in results),
        "error_rate": 1 - precision,
        "map": fmean(
            metrics.compute_average_precision(result.hits, result.relevant_count) for result in results
        ),
    }


def _compute_classifier_metrics(results: Sequence[QueryResult], class_names: list[str]) -> MetricValues:
    y_pred, confidences = zip(
        *(result.predicted_style or (len(class_names), 0) for result in results), strict=True
    )
    y_true = np.array([result.true_class for result in results])
    values = metrics.compute_classification_metrics(
        y_true, np.array(y_pred), np.array(confidences), len(class_names)
    )
    return {**values, "labels": class_names}
