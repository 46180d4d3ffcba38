"""Retrieval and classification metrics. `hits` is a (results,) boolean array of relevance, in rank order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from retrieval.vectors import Int64Array

BoolArray = NDArray[np.bool_]

RECALL_LEVELS = np.linspace(0, 1, 11)
CONFIDENCE_BINS = 10


def compute_precision_at_k(hits: BoolArray, k: int) -> float:
    return float(hits[:k].sum() / k)


def compute_average_precision(hits: BoolArray, relevant_count: int) -> float:
    return float(_compute_hit_precisions(hits).sum() / relevant_count)


def compute_interpolated_precision(hits: BoolArray, relevant_count: int) -> list[float]:
    """Return the maximum precision at or above each recall in `RECALL_LEVELS`."""
    precisions = _compute_hit_precisions(hits)
    recalls = np.arange(1, len(precisions) + 1) / relevant_count
    return [float(precisions[recalls >= level - 1e-9].max(initial=0)) for level in RECALL_LEVELS]


def compute_classification_metrics(
    y_true: Int64Array, y_pred: Int64Array, confidences: NDArray[np.float64], class_count: int
) -> dict[str, Any]:
    """Compare (n,) arrays `y_true` and `y_pred`.

    A prediction equal to `class_count` is an abstention, counted in the last column of the confusion matrix.
    """
    confusion = np.zeros((class_count, class_count + 1), int)
    np.add.at(confusion, (y_true, y_pred), 1)
    f1 = 2 * np.diag(confusion) / np.maximum(confusion.sum(axis=1) + confusion.sum(axis=0)[:class_count], 1)
    has_prediction, is_correct = y_pred < class_count, y_pred == y_true
    return {
        "accuracy": float(is_correct.mean()),
        "f1": float(f1.mean()),
        "named": float(has_prediction.mean()),
        "calibration_error": compute_calibration_error(
            confidences[has_prediction], is_correct[has_prediction]
        ),
        "confusion": confusion.tolist(),
    }


def compute_calibration_error(confidences: NDArray[np.float64], is_correct: BoolArray) -> float:
    """Return the expected calibration error of (n,) `confidences`, over equal-width bins."""
    bins = np.minimum((confidences * CONFIDENCE_BINS).astype(int), CONFIDENCE_BINS - 1)
    return float(np.abs(np.bincount(bins, confidences - is_correct)).sum() / max(len(is_correct), 1))


def _compute_hit_precisions(hits: BoolArray) -> NDArray[np.float64]:
    ranks = np.flatnonzero(hits) + 1
    return np.arange(1, len(ranks) + 1) / ranks
