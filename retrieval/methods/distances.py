"""Distance functions that map a (d,) `query` and (n, d) `vectors` to (n,) distances."""

from collections.abc import Callable

import numpy as np

from retrieval.vectors import Float32Array

Distance = Callable[[Float32Array, Float32Array], Float32Array]

_EPSILON = 1e-30


def compute_manhattan_distances(query: Float32Array, vectors: Float32Array) -> Float32Array:
    return np.abs(vectors - query).sum(axis=1)


def compute_euclidean_distances(query: Float32Array, vectors: Float32Array) -> Float32Array:
    return np.sqrt(_compute_squared_distances(query, vectors))


def compute_jeffrey_divergences(query: Float32Array, vectors: Float32Array) -> Float32Array:
    if query.min() < 0 or vectors.min(initial=0) < 0:
        raise ValueError(
            "The Jeffrey divergence needs non-negative `query` and `vectors`; it cannot follow PCA."
        )
    midpoints = (vectors + query) / 2 + _EPSILON
    terms = query * np.log(query / midpoints + _EPSILON) + vectors * np.log(vectors / midpoints + _EPSILON)
    return terms.sum(axis=1)


def compute_tanimoto_distances(query: Float32Array, vectors: Float32Array) -> Float32Array:
    """Return 1 minus the Tanimoto coefficient."""
    squared_distances = _compute_squared_distances(query, vectors)
    return (squared_distances / np.maximum(squared_distances + vectors @ query, _EPSILON)).astype(np.float32)


def compute_hamming_distances(query: Float32Array, vectors: Float32Array) -> Float32Array:
    """Count the differing bits of codes that store one bit per element."""
    return np.count_nonzero(vectors != query, axis=1).astype(np.float32)


def _compute_squared_distances(query: Float32Array, vectors: Float32Array) -> Float32Array:
    differences = vectors - query
    return np.einsum("ij,ij->i", differences, differences)


DISTANCES: dict[str, Distance] = {
    "manhattan": compute_manhattan_distances,
    "euclidean": compute_euclidean_distances,
    "jeffrey": compute_jeffrey_divergences,
    "tanimoto": compute_tanimoto_distances,
    "hamming": compute_hamming_distances,
}
