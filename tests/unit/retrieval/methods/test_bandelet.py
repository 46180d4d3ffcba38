import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retrieval.methods.bandelet import (
    ANGLES,
    CYCLES_PER_SAMPLE,
    NO_FLOW,
    THRESHOLD,
    Direction,
    classify_blocks,
    compute_bandelet_transform,
    compute_block_directions,
    compute_edge_colour_histogram,
    compute_gabor_response,
    compute_texture_energy,
    generate_training_blocks,
)


def compute_distance_from_line(degrees):
    down, right = np.indices((256, 256), np.float32) - 122.3
    return (right * np.sin(np.radians(degrees)) + down * np.cos(np.radians(degrees))).astype(np.float32)


def reconstruct_image(levels, shape):
    image = levels[-1].approximation
    for level in reversed(levels):
        bands = level.to_wavelet_blocks().swapaxes(2, 3).reshape(3, *image.shape)
        smooth, across, down, diagonal = image, *bands
        image = sum(
            np.kron(band, np.array(signs) / 2)
            for band, signs in [
                (smooth, [[1, 1], [1, 1]]),
                (across, [[1, 1], [-1, -1]]),
                (down, [[1, -1], [1, -1]]),
                (diagonal, [[1, -1], [-1, 1]]),
            ]
        )
    return image[: shape[0], : shape[1]]


def draw_edge(degrees):
    return 255 * np.clip(compute_distance_from_line(degrees), 0, 1)


@pytest.mark.parametrize("degrees", range(0, 180, 15))
def test_flow_matches_edge_angle_and_transform_is_invertible(degrees):
    levels = compute_bandelet_transform(draw_edge(degrees))
    flows = np.concatenate([level.flows.ravel() for level in levels])
    errors = np.abs((np.degrees(ANGLES[flows[flows != NO_FLOW]]) - degrees + 90) % 180 - 90)
    assert len(errors) >= 20
    assert np.median(errors) <= 180 / len(ANGLES)
    assert np.abs(reconstruct_image(levels, (256, 256)) - draw_edge(degrees)).max() < 1e-3


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(height=st.integers(1, 140), width=st.integers(1, 140))
def test_any_image_is_reconstructed_exactly(height, width):
    grey = np.random.default_rng(height).integers(0, 256, (height, width))
    assert np.abs(reconstruct_image(compute_bandelet_transform(grey), grey.shape) - grey).max() < 1e-3


def test_bandelets_need_fewer_coefficients_than_wavelets_along_an_edge():
    finest = compute_bandelet_transform(draw_edge(0))[0]
    bandelets, wavelets = (
        np.abs(coefficients) >= THRESHOLD
        for coefficients in (finest.coefficients, finest.to_wavelet_blocks())
    )
    assert 0 < bandelets.sum() < wavelets.sum()


def test_low_contrast_image_has_no_flow_or_texture():
    for level in compute_bandelet_transform(draw_edge(45) / 50):
        assert (level.flows == NO_FLOW).all()
        assert not compute_texture_energy(level).any()


def test_block_network_classifies_unseen_samples():
    blocks, classes = generate_training_blocks(100, seed=1)
    assert (classify_blocks(blocks) == classes).mean() > 0.85


@pytest.mark.parametrize("direction", CYCLES_PER_SAMPLE)
def test_edge_direction_determines_class_and_peak_energy(direction):
    levels = compute_bandelet_transform(draw_edge(45 * direction))
    directions = np.concatenate([compute_block_directions(level).ravel() for level in levels])
    assert (directions[directions != Direction.NO_CONTOUR] == direction).mean() > 0.9
    assert sum(compute_texture_energy(level)[:, 0] for level in levels).argmax() == direction


@pytest.mark.parametrize(("direction", "frequency"), CYCLES_PER_SAMPLE.items())
def test_gabor_filter_responds_to_stripes_in_its_direction(direction, frequency):
    along, across = (
        compute_gabor_response(
            np.cos(2 * np.pi * frequency * compute_distance_from_line(45 * direction + angle_offset)),
            direction,
        )
        for angle_offset in (0, 90)
    )
    assert along.mean() > 5 * across.mean()


def test_solid_colour_keeps_chroma_and_loses_luma():
    red, green, blue = np.split(
        compute_edge_colour_histogram(np.full((32, 32, 3), (200, 60, 60), np.uint8)), [64, 96]
    )
    luma = 0.299 * 200 + 0.701 * 60
    assert [np.flatnonzero(part).tolist() for part in (red, green, blue)] == [[(200 - luma) // 4], [0], [0]]


def test_edges_fall_in_brightest_histogram_bins():
    colours = compute_edge_colour_histogram(np.dstack([draw_edge(0)] * 3).astype(np.uint8))
    assert np.flatnonzero(colours).tolist() == [0, 63, 64, 95, 96, 127]
