import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist, jensenshannon

from retrieval.methods.distances import (
    DISTANCES,
    compute_euclidean_distances,
    compute_hamming_distances,
    compute_jeffrey_divergences,
    compute_manhattan_distances,
    compute_tanimoto_distances,
)

VALUES = np.random.default_rng(0).random((30, 64), np.float32)
BITS = (VALUES > 0.5).astype(np.float32)


@pytest.mark.parametrize(
    ("distance", "metric", "rows", "factor"),
    [
        (compute_manhattan_distances, "cityblock", VALUES - 0.5, 1),
        (compute_euclidean_distances, "euclidean", VALUES - 0.5, 1),
        (compute_tanimoto_distances, "jaccard", BITS, 1),
        (compute_hamming_distances, "hamming", BITS, 64),
    ],
)
def test_distances_agree_with_scipy(distance, metric, rows, factor):
    assert distance(rows[0], rows) == pytest.approx(factor * cdist(rows[:1], rows, metric)[0], rel=1e-5)


def test_jeffrey_is_twice_the_jensen_shannon_divergence_even_with_zeros():
    rows = VALUES * BITS / (VALUES * BITS).sum(axis=1, keepdims=True)
    expected = [2 * jensenshannon(rows[0], row) ** 2 for row in rows]
    assert compute_jeffrey_divergences(rows[0], rows) == pytest.approx(expected, abs=1e-5)


def test_jeffrey_rejects_negative_values():
    with pytest.raises(ValueError, match="PCA"):
        compute_jeffrey_divergences(VALUES[0], VALUES - 0.5)


def test_tanimoto_supports_real_values():
    assert compute_tanimoto_distances(np.array([1.0, 2]), np.array([[3.0, 1]])) == pytest.approx(
        [1 - 5 / (5 + 10 - 5)]
    )


@pytest.mark.parametrize("distance", DISTANCES.values())
@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(pair=arrays(np.float32, (2, 6), elements=st.floats(0, 100, width=16)))
def test_distances_are_symmetric_and_zero_from_a_vector_to_itself(distance, pair):
    (to_itself, forward), (backward, _) = distance(pair[0], pair), distance(pair[1], pair)
    assert to_itself == 0
    assert forward == pytest.approx(backward, rel=1e-5)
    assert forward >= -1e-4
    assert distance(pair[0], pair[:0]).shape == (0,)
