import io

import numpy as np
import pytest
from PIL import Image

from retrieval.extraction.cropping import build_full_crop
from retrieval.methods.base import FUSION
from retrieval.ranking.spaces import DETAIL, IDENTITY, STYLE
from retrieval.saliency import compute_attribution_maps, compute_occlusion_maps, render_saliency_png


@pytest.fixture(scope="module")
def query_and_result_crops(sample_cloths):
    """A query of dots, and a result with dots in its left half and stripes in its right half."""
    result = sample_cloths[0].pixels.copy()
    result.paste(sample_cloths[4].pixels.crop((0, 0, 224, 448)))
    return build_full_crop(sample_cloths[4].pixels), build_full_crop(result)


def is_left_half_dominant(saliency):
    left, right = np.hsplit(saliency - saliency.min(), 2)
    return left.mean() > 1.5 * right.mean()


@pytest.mark.parametrize("space", [STYLE, IDENTITY, DETAIL])
def test_attribution_maps_highlight_shared_region(space, extractor, unlabelled_index, query_and_result_crops):
    dots, half_dots = query_and_result_crops
    query_map, result_map = compute_attribution_maps(extractor, unlabelled_index[0], dots, half_dots, space)
    assert is_left_half_dominant(result_map)
    assert not is_left_half_dominant(query_map)
    assert is_left_half_dominant(
        compute_attribution_maps(extractor, unlabelled_index[0], half_dots, dots, space)[0]
    )


def test_attribution_map_is_constant_outside_roi(extractor, unlabelled_index, sample_cloths):
    image = Image.new("RGB", (448, 448), "white")
    image.paste(sample_cloths[4].pixels.resize((180, 400)), (24, 24))
    _, saliency = compute_attribution_maps(
        extractor,
        unlabelled_index[0],
        build_full_crop(sample_cloths[4].pixels),
        extractor.crop_image(image),
        STYLE,
    )
    assert np.ptp(saliency[:, 16:]) == 0
    assert is_left_half_dominant(saliency)


def test_occlusion_returns_fused_and_per_backbone_maps(extractor, unlabelled_index, query_and_result_crops):
    steps = []
    maps = compute_occlusion_maps(
        extractor, unlabelled_index[0], *query_and_result_crops, STYLE, lambda *step: steps.append(step)
    )
    assert list(maps) == [FUSION, *unlabelled_index[0].method.networks]
    assert all(is_left_half_dominant(saliency) and saliency.min() >= 0 for saliency in maps.values())
    assert not np.allclose(maps["dinov2"], maps["mobilenet"])
    assert steps == sorted(steps)
    assert steps[-1] == (49, 49)


def test_overlay_is_transparent_at_low_saliency():
    def render_alpha_channel(saliency):
        return np.asarray(Image.open(io.BytesIO(render_saliency_png(saliency))).getchannel("A"))

    ramp = render_alpha_channel(np.tile(np.arange(8, dtype=np.float32), (8, 1)))
    assert ramp[:, 0].max() == 0
    assert ramp[:, -1].min() > 150
    assert not render_alpha_channel(np.zeros((8, 8), np.float32)).any()
