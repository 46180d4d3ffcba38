"""Assign images to distinct grid cells, so that similar embeddings get nearby cells."""

import math

import numpy as np

from retrieval.vectors import Float32Array, Int64Array

# Fraction of cells that hold an image. Empty cells separate the clusters.
_FILL_RATIO = 0.4
_ASPECT_RATIO = 1.5
_PCA_DIMENSIONS = 50
_MAX_PERPLEXITY = 20


def compute_grid_size(count: int) -> tuple[int, int]:
    """Return (column_count, row_count) of the grid for `count` images."""
    rows = math.ceil(math.sqrt(max(count, 1) / _FILL_RATIO / _ASPECT_RATIO))
    return math.ceil(rows * _ASPECT_RATIO), rows


def compute_grid_layout(vectors: Float32Array) -> Int64Array:
    """Map `vectors` (n, dimensions) to (column, row) cells (n, 2). The result is deterministic."""
    return snap_to_grid(_project_to_2d(vectors))


def _project_to_2d(vectors: Float32Array) -> Float32Array:
    """Reduce `vectors` (n, dimensions) to (n, 2) with PCA and t-SNE."""
    # scikit-learn is slow to import, and only a worker needs it.
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    # t-SNE divides by the standard deviation, which is zero if all vectors are identical.
    if len(vectors) < 4 or not np.ptp(vectors, axis=0).any():
        return np.zeros((len(vectors), 2), np.float32)
    reduced = PCA(min(_PCA_DIMENSIONS, *vectors.shape), random_state=0).fit_transform(vectors)
    # Half the default `max_iter` and a larger `angle` suffice, since the grid quantises the positions.
    perplexity = min(_MAX_PERPLEXITY, (len(vectors) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=500, angle=0.8, random_state=0).fit_transform(reduced)


def snap_to_grid(positions: Float32Array) -> Int64Array:
    """Map `positions` (n, 2) to distinct cells (n, 2) by recursive bisection of the grid.

    If one half has more points than cells, the points nearest to the boundary move to the other half.
    """
    cells = np.zeros((len(positions), 2), np.int64)
    if not len(positions):
        return cells
    grid_size = np.array(compute_grid_size(len(positions)))
    extent = np.ptp(positions, axis=0)
    centred = positions - positions.min(axis=0) - extent / 2
    targets = (centred / np.maximum(extent, 1e-9) + 0.5) * grid_size

    def assign_cells(points: Int64Array, corner: Int64Array, size: Int64Array) -> None:
        if len(points) <= 1:
            cells[points] = np.clip(targets[points], corner, corner + size - 1)
            return
        axis = int(size.argmax())
        step = np.eye(2, dtype=np.int64)[axis] * (size[axis] // 2)
        second_size = size - step
        first_size = np.where(step, step, size)
        points = points[np.argsort(targets[points, axis], kind="stable")]
        split_index = np.searchsorted(targets[points, axis], (corner + step)[axis])
        split_index = np.clip(split_index, len(points) - second_size.prod(), first_size.prod())
        assign_cells(points[:split_index], corner, first_size)
        assign_cells(points[split_index:], corner + step, second_size)

    assign_cells(np.arange(len(positions)), np.zeros(2, np.int64), grid_size)
    return cells
