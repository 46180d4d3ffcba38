import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from retrieval import colours
from retrieval.extraction import cropping, masks
from retrieval.regions import FULL_IMAGE_BOX
from tests.support.helpers import get_cloth_samples, place_on_backdrop, render_room_scene

CLOTHS = get_cloth_samples(5)
IKAT, LATTICE = 2, 3


@pytest.mark.parametrize("colour", ["white", "black", "#3a7d44"])
def test_uniform_background_is_cropped(colour):
    box = cropping.crop_to_foreground(place_on_backdrop(CLOTHS[IKAT].pixels, colour)).box
    np.testing.assert_allclose(box, np.divide((130, 60, 330, 400), 448), atol=0.025)


@pytest.mark.parametrize("image", [*(cloth.pixels for cloth in CLOTHS), Image.new("RGB", (300, 200), "navy")])
def test_full_frame_cloth_is_not_cropped(image):
    assert cropping.crop_to_foreground(image).box == FULL_IMAGE_BOX


@given(st.integers(0, 999), st.integers(1, 90), st.integers(1, 90))
def test_crop_is_non_empty_for_any_box_and_image_size(seed, width, height):
    rng = np.random.default_rng(seed)
    blocks = Image.fromarray(rng.integers(256, size=(3, 3, 3), dtype=np.uint8))
    (left, right), (top, bottom) = np.sort(rng.random((2, 2))).tolist()
    image = blocks.resize((width, height), Image.Resampling.NEAREST)
    for crop in (cropping.crop_to_foreground(image), cropping.crop_to_box(image, (left, top, right, bottom))):
        assert min(crop.pixels.shape) >= 1
        assert crop.foreground.any()


@given(st.integers(0, 9), st.integers(0, 9), st.integers(1, 4), st.integers(1, 4))
def test_bounding_box_matches_rectangular_mask(left, top, width, height):
    mask = np.zeros((14, 14), np.float32)
    mask[top : top + height, left : left + width] = 1
    expected = np.divide((left, top, left + width, top + height), 14)
    np.testing.assert_allclose(masks.compute_bounding_box(mask), expected, atol=0.011)


def test_palette_excludes_background_colour(extractor):
    plain, on_green = extractor.extract_features(
        [CLOTHS[IKAT].pixels, place_on_backdrop(CLOTHS[IKAT].pixels, "#00c000")]
    )
    assert "green" not in colours.get_dominant_colour_names(on_green.palette)
    assert colours.compute_palette_distance(plain.palette, on_green.palette) < colours.COLOURWAY_DISTANCE


def test_roi_is_detected_in_cluttered_scene(extractor, unlabelled_index):
    query_features = extractor.extract_query_features(
        render_room_scene(CLOTHS[LATTICE].pixels), unlabelled_index[0].codebook
    )
    np.testing.assert_allclose(query_features.roi, np.divide((130, 560, 770, 870), 900), atol=0.1)
    assert not query_features.alternative_rois


def test_second_cloth_is_returned_as_alternative_roi(extractor, unlabelled_index):
    room = render_room_scene(CLOTHS[LATTICE].pixels, get_cloth_samples(9)[LATTICE + 5].pixels)
    query_features = extractor.extract_query_features(room, unlabelled_index[0].codebook)
    left_box, right_box = sorted([query_features.roi, *query_features.alternative_rois])
    assert left_box[2] < 0.55
    assert right_box[0] > 0.45


def test_explicit_box_overrides_roi_detection(extractor, unlabelled_index):
    box = (0.1, 0.1, 0.3, 0.3)
    assert (
        extractor.extract_query_features(
            render_room_scene(CLOTHS[IKAT].pixels), unlabelled_index[0].codebook, box
        ).roi
        == box
    )
