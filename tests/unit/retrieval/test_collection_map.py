import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retrieval.collection_map import compute_grid_layout, compute_grid_size, snap_to_grid

_COORDINATES = st.sampled_from([0, 1, 1000]) | st.floats(-100, 100, width=32)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(_COORDINATES, _COORDINATES), max_size=80))
def test_snap_to_grid_assigns_distinct_cells_within_bounds(positions):
    cells = snap_to_grid(np.array(positions, np.float32).reshape(-1, 2))

    assert len(np.unique(cells, axis=0)) == len(positions)
    assert (cells >= 0).all()
    assert (cells < compute_grid_size(len(positions))).all()


def test_layout_is_deterministic_and_keeps_similar_vectors_adjacent():
    rng = np.random.default_rng(0)
    styles = np.arange(90) % 6
    vectors = (rng.normal(size=(6, 64))[styles] + rng.normal(size=(90, 64)) / 2).astype(np.float32)

    cells = compute_grid_layout(vectors)

    distances = np.linalg.norm(cells[:, None] - cells, axis=2) + 1000 * np.eye(90)
    assert (styles[distances.argmin(axis=1)] == styles).mean() > 0.9
    assert (compute_grid_layout(vectors) == cells).all()


@pytest.mark.parametrize("count", [0, 1, 3, 4, 7])
@pytest.mark.parametrize("distinct_count", [1, 2, 7])
def test_layout_handles_few_or_duplicate_vectors(count, distinct_count):
    vectors = np.eye(8, dtype=np.float32)[np.arange(count) % distinct_count]

    assert len(np.unique(compute_grid_layout(vectors), axis=0)) == count
