from functools import partial

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import minmax_scale

from retrieval.methods.components import BlockNormalizer, fit_lsh, fit_min_max, fit_pca
from retrieval.methods.distances import compute_hamming_distances

VECTORS = np.random.default_rng(0).standard_normal((50, 12), np.float32) * np.arange(1, 13, dtype=np.float32)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 40])
@pytest.mark.parametrize(
    ("fit", "width"),
    [(fit_min_max, 12), (partial(fit_pca, dimensions=8), 8), (partial(fit_lsh, bits=64), 64)],
)
def test_any_gallery_size_gives_distinct_vectors_of_fixed_dimension(fit, width, count):
    projected = fit(VECTORS[:count])(VECTORS)
    assert (projected.shape, projected.dtype) == ((50, width), np.float32)
    assert np.isfinite(projected.astype(np.float16)).all()
    assert len(np.unique(projected, axis=0)) == 50


def test_each_block_is_normalized_independently():
    normalised = BlockNormalizer(np.array([2, 1]))(np.array([[3, 4, 9], [0, 0, 2]], np.float32))
    assert normalised == pytest.approx(np.array([[0.6, 0.8, 1], [0, 0, 1]]))


def test_min_max_scales_to_unit_range():
    assert fit_min_max(VECTORS)(VECTORS) == pytest.approx(minmax_scale(VECTORS), abs=1e-6)


def test_a_tiny_range_cannot_overflow_float16():
    scale = fit_min_max(np.array([[0], [1e-6]], np.float32))
    assert np.isfinite(scale(np.array([[200]], np.float32)).astype(np.float16)).all()


def test_pca_agrees_with_scikit_learn_up_to_sign():
    expected = np.abs(PCA(4).fit_transform(VECTORS))
    assert np.abs(fit_pca(VECTORS, 4)(VECTORS)) == pytest.approx(expected, abs=1e-2)


@pytest.mark.parametrize("degrees", [0, 15, 45, 90, 135, 180])
def test_lsh_bits_collide_at_one_minus_the_angle_over_pi(degrees):
    first, second = np.linalg.qr(VECTORS[:2].T).Q.T
    pair = np.array([first, np.cos(np.radians(degrees)) * first + np.sin(np.radians(degrees)) * second])
    codes = fit_lsh(VECTORS[:0], 20_000)(pair)
    assert 1 - compute_hamming_distances(codes[0], codes)[1] / 20_000 == pytest.approx(
        1 - degrees / 180, abs=0.015
    )


def test_short_lsh_code_is_prefix_of_long_code():
    assert np.array_equal(fit_lsh(VECTORS, 6)(VECTORS), fit_lsh(VECTORS, 256)(VECTORS)[:, :6])


def test_lsh_bits_are_balanced_for_offset_vectors():
    assert np.abs(fit_lsh(VECTORS + 100, 64)(VECTORS + 100).mean(axis=0) - 0.5).max() < 0.2
