"""Array types and helpers shared by the whole pipeline."""

from collections.abc import Iterable
from itertools import accumulate, pairwise, starmap

import cv2
import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
Float16Array = NDArray[np.float16]
Int64Array = NDArray[np.int64]
Complex64Array = NDArray[np.complex64]


def l2_normalize(vectors: Float32Array) -> Float32Array:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def l2_normalize_nonzero(vectors: Float32Array) -> Float32Array:
    """Like `l2_normalize`, but map a zero vector, which an index cannot store, to the first basis vector."""
    scaled = l2_normalize(vectors)
    scaled[~scaled.any(axis=-1), 0] = 1
    return scaled


def sigmoid(values: Float32Array) -> Float32Array:
    return (1 + np.tanh(values / 2)) / 2


def softmax(logits: Float32Array) -> Float32Array:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def invert_positive_definite(matrix: Float32Array) -> Float32Array:
    """Invert `matrix` (n, n) by Cholesky decomposition. NumPy would use float64 and ignore the symmetry."""
    return np.asarray(cv2.invert(matrix, flags=cv2.DECOMP_CHOLESKY)[1], np.float32)


def find_first_indices(keys: Int64Array) -> Int64Array:
    """Return the index of the first occurrence of each value in `keys`, in ascending order."""
    return np.sort(np.unique(keys, return_index=True)[1])


def build_slices(lengths: Iterable[int]) -> list[slice]:
    """Return consecutive slices with the given `lengths`, starting at 0."""
    return list(starmap(slice, pairwise(accumulate(lengths, initial=0))))
