import numpy as np
import pytest
import timm
import torch
from PIL import Image
from scipy.stats import moment

from retrieval.methods import bandelet, colour_lbp, ikat, inception

NOISE = np.random.default_rng(0).integers(0, 256, (300, 448, 3), np.uint8)


@pytest.mark.parametrize(("module", "size"), [(colour_lbp, 265), (bandelet, 152), (ikat, 98_304)])
@pytest.mark.parametrize(
    "pixels",
    [NOISE, NOISE[:1], NOISE[:1, :1], NOISE * 0, NOISE | 255, (NOISE > 127).astype(np.uint8) * 255],
    ids=["noise", "strip", "dot", "black", "white", "harsh"],
)
def test_descriptor_is_finite_float16_of_fixed_size(module, size, pixels):
    descriptor = module.extract_descriptor(Image.fromarray(pixels))
    assert (descriptor.shape, descriptor.dtype, size) == (
        (module.DESCRIPTOR_SIZE,),
        np.float16,
        module.DESCRIPTOR_SIZE,
    )
    assert np.isfinite(descriptor).all()


def test_colour_moments_agree_with_scipy():
    pixels = (NOISE / 16) ** 2 // 1
    pixels[..., 1] = 255 - pixels[..., 1]
    flat = pixels.reshape(-1, 3)
    expected = [*flat.mean(axis=0), *flat.std(axis=0), *np.cbrt(moment(flat, 3))]
    assert colour_lbp.compute_colour_moments(Image.fromarray(pixels.astype(np.uint8))) == pytest.approx(
        expected, 1e-5
    )


def test_lbp_sets_bit_for_each_neighbour_at_least_as_bright():
    grey = np.array([[9, 1, 5], [7, 5, 2], [0, 6, 3]], np.uint8)
    assert colour_lbp.compute_local_binary_patterns(grey)[1, 1] == 0b10100101


def test_lbp_is_invariant_to_brightness_shift():
    dim, bright = (colour_lbp.extract_descriptor(Image.fromarray(NOISE // 2 + shift)) for shift in (0, 100))
    assert bright[9:] == pytest.approx(dim[9:], abs=0.02)
    assert bright[:3] - dim[:3] == pytest.approx(100, abs=0.2)


def test_ikat_input_round_trips_through_descriptor():
    smooth = Image.fromarray(NOISE[:6, :6]).resize((256, 256), Image.Resampling.BICUBIC)
    assert (
        np.abs(ikat.decode_descriptor(ikat.extract_descriptor(smooth)) - np.asarray(smooth, int)).mean() < 3
    )


@pytest.mark.parametrize("network", inception.BACKBONES, ids=lambda network: network.name)
def test_inception_configs_match_timm(network):
    with torch.device("meta"):
        model = timm.create_model(network.checkpoint.removeprefix("timm/"))
    assert model.pretrained_cfg["input_size"] == (3, network.input_size, network.input_size)
    (layer,) = network.feature_layers
    assert model.num_features == model.feature_info[layer.block]["num_chs"] == layer.channels
