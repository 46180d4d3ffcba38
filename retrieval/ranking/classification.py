"""Predict a query's style from the labels in its shortlist.

The classifier is trained for each query, on rows that the viewer may access, so hidden items have no effect.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from retrieval.config import DEFAULT_CONFIG, RankingConfig
from retrieval.store import NO_LABEL
from retrieval.vectors import Float32Array, Int64Array, invert_positive_definite, softmax


@dataclass(frozen=True)
class StyleClassifier:
    """Kernel ridge regression on the labelled images. `NO_LABEL` is the class of all unlabelled styles."""

    labels: Int64Array
    training_vectors: Float32Array
    weights: Float32Array
    min_similarity: float

    def predict_probabilities(self, vectors: Float32Array) -> Float32Array:
        """Map `vectors` (n, dimensions) to (n, labels).

        A row is zero if no training vector reaches `min_similarity`.
        """
        similarities = vectors @ self.training_vectors.T
        is_near = similarities.max(axis=1, keepdims=True) >= self.min_similarity
        return softmax(_apply_kernel(similarities) @ self.weights) * is_near


def train_style_classifier(
    vectors: Float32Array, labels: Int64Array, config: RankingConfig = DEFAULT_CONFIG
) -> StyleClassifier | None:
    """Train on `vectors` (n, dimensions) and `labels` (n,).

    Return None if fewer than two rows are labelled.
    """
    if (labels != NO_LABEL).sum() < 2:
        return None
    is_used = (labels != NO_LABEL) | _find_unlabelled_styles(vectors, labels != NO_LABEL, config)
    # A zero vector represents all other styles, so that a shortlist with one style has two classes.
    training_vectors = np.vstack([vectors[is_used], np.zeros_like(vectors[:1])])
    unique_labels, classes = np.unique(np.append(labels[is_used], NO_LABEL), return_inverse=True)
    targets = np.eye(len(unique_labels), dtype=np.float32)[classes]
    similarities = training_vectors @ training_vectors.T
    similarities[-1, -1] = 1
    inverse = invert_positive_definite(
        _apply_kernel(similarities) + config.ridge_penalty * np.eye(len(training_vectors), dtype=np.float32)
    )
    weights = inverse @ targets
    # Ridge regression has closed-form leave-one-out predictions, so calibration needs no validation split.
    held_out_predictions = targets - weights / np.diag(inverse)[:, None]
    np.fill_diagonal(similarities, -1)
    min_similarity = float(np.quantile(similarities[:-1, :-1].max(axis=1), config.rejection_rate))
    return StyleClassifier(
        unique_labels,
        training_vectors,
        weights * _fit_inverse_temperature(held_out_predictions, targets, config),
        min_similarity,
    )


def _find_unlabelled_styles(
    vectors: Float32Array, is_labelled: NDArray[np.bool_], config: RankingConfig
) -> NDArray[np.bool_]:
    """Return a mask (n,) of the images with far fewer labelled neighbours than expected by chance."""
    count = round(config.expected_labels / is_labelled.mean())
    if count >= len(vectors) or is_labelled.all():
        return np.zeros_like(is_labelled)
    neighbours = np.argpartition(-vectors @ vectors.T, count)[:, : count + 1]
    return is_labelled[neighbours].sum(axis=1) <= 1


def _apply_kernel(similarities: Float32Array) -> Float32Array:
    return np.exp(similarities - 1)


def _fit_inverse_temperature(
    predictions: Float32Array, targets: Float32Array, config: RankingConfig
) -> np.float32:
    """Calibrate by temperature scaling.

    As in Platt scaling, `targets` are smoothed more when there are few labels.
    """
    # A style with one example is always misclassified when it is held out, so it is excluded.
    is_repeated = targets @ targets.sum(axis=0) > 1
    predictions, targets = predictions[is_repeated], targets[is_repeated]
    smoothing = 1 / (len(targets) / 2 + 1)
    smoothed = targets * (1 - smoothing) + smoothing / targets.shape[1]
    candidates = np.geomspace(1, 40, 20, dtype=np.float32)
    likelihoods = smoothed * np.log(softmax(candidates[:, None, None] * predictions) + np.float32(1e-12))
    log_prior = -np.square(np.log(candidates / config.prior_inverse_temperature))
    return candidates[(likelihoods.sum(axis=(1, 2)) + log_prior).argmax()]
