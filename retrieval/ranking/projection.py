"""A linear projection, fitted on the collection, from concatenated features to short unit vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from retrieval.serialization import StoredKey
from retrieval.vectors import (
    Float16Array,
    Float32Array,
    Int64Array,
    build_slices,
    l2_normalize,
    l2_normalize_nonzero,
)


@dataclass(frozen=True)
class ProjectionConfig:
    dimensions: int
    # One weight for each feature component.
    weights: Sequence[float]
    # From 0 (none) to 1 (full).
    whitening: float = 0.0
    # Directions in which this many nearest neighbours differ are down-weighted.
    neighbours: int = 0
    # Variances are shrunk towards uniform, with a prior equivalent to this many images.
    prior_images: int = 10
    # Whitening and discounting overfit a small collection. They have half strength at this row count.
    half_strength_rows: int = 150


@dataclass(frozen=True)
class Scaler:
    """Standardises each column, then scales each component to a norm proportional to its weight."""

    mean: Annotated[Float32Array, StoredKey("mean")]
    scale: Annotated[Float32Array, StoredKey("scale")]
    lengths: Annotated[Int64Array, StoredKey("lengths")]
    weights: Annotated[Float32Array, StoredKey("weights")]

    @cached_property
    def component_slices(self) -> list[slice]:
        return build_slices(self.lengths.tolist())

    def __call__(self, features: Float32Array) -> Float32Array:
        scaled = features - self.mean
        scaled *= self.scale
        for columns, weight in zip(self.component_slices, l2_normalize(self.weights), strict=True):
            scaled[..., columns] = weight * l2_normalize(scaled[..., columns])
        return scaled


@dataclass(frozen=True)
class Projection:
    scaler: Scaler
    matrix: Float32Array

    def __call__(self, features: Float32Array) -> Float32Array:
        return l2_normalize_nonzero(self.scaler(features) @ self.matrix)

    def backproject_vector(self, vector: Float32Array, features: Float32Array | Float16Array) -> Float32Array:
        """Map `vector` to feature space.

        The result's inner product with the centred `features` is proportional to `vector @ self(features)`.
        """
        scaler = self.scaler
        backprojected, scaled = self.matrix @ vector * scaler.scale, (features - scaler.mean) * scaler.scale
        for columns, weight in zip(scaler.component_slices, l2_normalize(scaler.weights), strict=True):
            backprojected[columns] *= weight / max(float(np.linalg.norm(scaled[columns])), 1e-9)
        return backprojected


def fit_projection(features: Float32Array, lengths: Sequence[int], config: ProjectionConfig) -> Projection:
    """Fit a projection on `features` (n, sum(lengths)), whose components have the given `lengths`."""
    scaler = _fit_scaler(features, np.array(lengths), config)
    scaled = scaler(features)
    axes, variances = _compute_principal_axes(scaled, config.dimensions)
    strength = len(features) / (len(features) + config.half_strength_rows)
    fitted_axes = axes
    if len(variances):
        fitted_axes = axes * (variances / variances.mean()) ** (-strength * config.whitening / 2)
        if config.neighbours and len(features) > 4 * config.neighbours:
            fitted_axes = fitted_axes @ _discount_neighbour_differences(
                l2_normalize(scaled @ fitted_axes), config.neighbours, strength
            )
    matrix = np.hstack([fitted_axes, _build_padding_axes(axes, config.dimensions)])
    return Projection(scaler, matrix.astype(np.float32))


def _fit_scaler(features: Float32Array, lengths: Int64Array, config: ProjectionConfig) -> Scaler:
    # Divide by n + 1, so that a single image is not centred to zero.
    mean = features.sum(axis=0) / (len(features) + 1)
    variance = np.square(features - mean).sum(axis=0) / max(len(features), 1)
    for columns in build_slices(lengths.tolist()):
        mean_variance = variance[columns].mean() or 1.0
        variance[columns] = (
            variance[columns] / mean_variance + 0.05 + config.prior_images / (len(features) + 1)
        )
    return Scaler(mean, variance**-0.5, lengths, np.array(config.weights, np.float32))


def _compute_principal_axes(rows: Float32Array, count: int) -> tuple[Float32Array, Float32Array]:
    """Return the axes (columns, k) of `rows` and their variances (k,), with k <= min(`count`, rank)."""
    from scipy.linalg import eigh  # Slow to import, and only a refit needs it.

    if not rows.any():
        return np.zeros((rows.shape[1], 0), np.float32), np.zeros(0, np.float32)
    is_wide = len(rows) < rows.shape[1]
    gram_matrix = rows @ rows.T if is_wide else rows.T @ rows
    variances, axes = eigh(
        gram_matrix, subset_by_index=(max(len(gram_matrix) - count, 0), len(gram_matrix) - 1)
    )
    keep = np.flatnonzero(variances > 1e-5 * variances[-1])[::-1]
    variances, axes = variances[keep], axes[:, keep]
    return (rows.T @ (axes / np.sqrt(variances)) if is_wide else axes), variances


def _discount_neighbour_differences(
    vectors: Float32Array, neighbour_count: int, strength: float
) -> Float32Array:
    """Return a matrix that shrinks the directions in which neighbours differ.

    Those directions are mostly colourway, lighting and framing.
    """
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, -1)
    nearest = np.argpartition(-similarity, range(neighbour_count), axis=1)[:, :neighbour_count]
    rank_weights = np.arange(1, neighbour_count + 1, dtype=np.float32)[:, None] ** -0.5
    differences = ((vectors[:, None] - vectors[nearest]) * rank_weights).reshape(-1, vectors.shape[1])
    variances, axes = np.linalg.eigh(differences.T @ differences)
    return axes * (variances / max(variances.mean(), 1e-9) + 0.5) ** (-0.9 * strength)


def _build_padding_axes(axes: Float32Array, dimensions: int) -> Float32Array:
    """Pad `axes` to `dimensions` with random orthogonal directions, which separate images added later."""
    width, axis_count = axes.shape
    random_axes = np.random.default_rng(0).standard_normal((width, dimensions - axis_count), np.float32)
    return (random_axes - axes @ (axes.T @ random_axes)) / dimensions**0.5
