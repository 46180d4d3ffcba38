import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from retrieval import colours
from retrieval.extraction.colour_histograms import sample_colours


def extract_image_palette(image):
    pixels = sample_colours(np.asarray(image)).reshape(-1, 3)
    return colours.extract_palette(pixels, np.ones(len(pixels), np.float32))


@pytest.mark.parametrize(("name", "swatch"), colours.SWATCHES.items())
def test_each_swatch_maps_to_its_colour_name(name, swatch):
    assert colours.get_dominant_colour_names(extract_image_palette(Image.new("RGB", (30, 9), swatch))) == [
        name
    ]


def test_palette_of_fine_stripes_contains_both_colours():
    pixels = np.where(np.random.default_rng(0).random((1, 448, 1)) < 0.7, [30, 50, 140], [230, 200, 40])

    palette = extract_image_palette(Image.fromarray(pixels.repeat(448, axis=0).astype(np.uint8)))

    assert [colour for colour, _ in palette] == ["#1e328c", "#e6c828"]


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(1, 60))
def test_palette_distance_is_symmetric_and_zero_for_equal_palettes(seed, width, height):
    rng = np.random.default_rng(seed)
    first, second = (
        extract_image_palette(Image.fromarray(rng.integers(256, size=(height, width, 3), dtype=np.uint8)))
        for _ in range(2)
    )

    assert 0.75 < sum(fraction for _, fraction in first) < 1.05
    assert colours.compute_palette_distance(first, first) == 0
    assert colours.compute_palette_distance(first, second) == pytest.approx(
        colours.compute_palette_distance(second, first)
    )
