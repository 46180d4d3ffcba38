import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm

from retrieval.extraction.cropping import build_full_crop
from retrieval.extraction.torch_modules.grids import resample_grids
from retrieval.extraction.torch_modules.pooling import CovariancePooling, MeanPooling, RootMeanPooling
from retrieval.regions import WINDOWS, compute_window_weights


def generate_random_tensor(seed, *shape):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape, np.float32))


@given(seed=st.integers(0, 999), scale=st.sampled_from([1e-3, 1, 1e3]))
def test_covariance_pooling_matches_matrix_square_root(seed, scale):
    patches = generate_random_tensor(seed, 1, 8, 36) * torch.logspace(0, -1, 8)[:, None]
    expected = sqrtm(np.cov(patches[0], bias=True))[np.triu_indices(8)]
    pooled = CovariancePooling(rank=8)(scale * patches, torch.full((1, 1, 36), 1 / 36))
    np.testing.assert_allclose(pooled[0, 0] / scale, expected, atol=1e-3)


def test_identical_patches_have_zero_covariance():
    assert not CovariancePooling(rank=4)(torch.ones(1, 8, 16), torch.full((1, 1, 16), 1 / 16)).any()


@pytest.mark.parametrize("pooling", [MeanPooling(), RootMeanPooling(), CovariancePooling(rank=4)])
@given(seed=st.integers(0, 999), grid=st.integers(4, 9))
def test_weighted_patch_scores_sum_to_inner_product(pooling, seed, grid):
    patches, weights = (
        generate_random_tensor(seed, 2, 8, grid**2).abs(),
        generate_random_tensor(seed, 2, 1, grid**2).softmax(dim=2),
    )
    pooled = pooling(patches, weights)
    direction = generate_random_tensor(seed + 1, *pooled.shape)
    totals = (weights * pooling.score_patches(patches, weights, direction)).sum(dim=2)
    np.testing.assert_allclose(totals, (direction * pooled).sum(dim=2), atol=1e-3)


@given(grid=st.integers(10, 30))
def test_window_weights_are_centred_on_each_window(grid):
    y, x = (np.indices((grid, grid)).reshape(2, -1) + 0.5) / grid
    centres = [((left + right) / 2, (top + bottom) / 2) for left, top, right, bottom in WINDOWS]
    weights = compute_window_weights(grid**2)
    np.testing.assert_allclose(
        weights @ np.column_stack([x, y]) / weights.sum(axis=1, keepdims=True), centres, atol=0.01
    )


@given(before=st.integers(2, 40), after=st.integers(2, 40))
def test_resampling_preserves_orientation_and_mean(before, after):
    horizontal_ramp = torch.linspace(0, 1, before).expand(1, before, before)
    grid = resample_grids(horizontal_ramp, after).reshape(after, after)
    assert grid.mean() == pytest.approx(0.5, abs=1e-3)
    assert (grid[:, 0] < grid[:, -1]).all()


def test_attribution_maps_sum_to_similarity(extractor, sample_cloths):
    spec, batch = extractor.method.descriptor, extractor.build_batch(build_full_crop(sample_cloths[0].pixels))
    [pooled] = spec.pool_batch(batch)
    direction, origin = (np.abs(generate_random_tensor(seed, spec.size).numpy()) for seed in (0, 1))
    direction[spec.sections["tokens"]] = origin[spec.sections["colours"]] = 0
    colours = spec.sections["colours"]
    feature_total, colour_total = (
        saliency.mean() for saliency in spec.compute_attribution(batch, direction, origin)
    )
    assert colour_total == pytest.approx(direction[colours] @ pooled.descriptor[colours], rel=0.01)
    assert feature_total + colour_total == pytest.approx(direction @ (pooled.descriptor - origin), rel=0.01)
