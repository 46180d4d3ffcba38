import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import timm
import torch
from PIL import Image

from retrieval.extraction.cropping import resize_antialiased
from retrieval.extraction.devices import probe_gpu
from retrieval.extraction.extractor import FeatureExtractor
from retrieval.extraction.torch_modules.backbones import Backbone
from retrieval.extraction.weights import get_onnx_path, get_weights_path
from retrieval.methods.default import DEFAULT_METHOD, DINOV2, MOBILENET


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_features_have_expected_shape_dtype_and_size(features):
    for image_features in features:
        assert image_features.descriptor.shape == (DEFAULT_METHOD.descriptor.size,)
        assert image_features.descriptor.dtype == np.float16
        assert image_features.descriptor.nbytes < 44_000
        assert len(image_features.keypoints) < 52_000


@pytest.mark.skipif(probe_gpu().is_usable, reason="half precision agrees only approximately")
def test_features_are_independent_of_batch_and_thread_count(models_directory, sample_cloths, features):
    [single_features] = FeatureExtractor(DEFAULT_METHOD, models_directory, thread_count=1).extract_features(
        [sample_cloths[7].pixels]
    )
    np.testing.assert_allclose(single_features.descriptor, features[7].descriptor, atol=0.01)
    assert single_features.keypoints == features[7].keypoints


@pytest.mark.parametrize("size", [(1, 1), (3000, 1), (2, 448), (448, 448)])
def test_blank_images_of_any_size_have_finite_descriptors(extractor, unlabelled_index, size):
    blank = Image.new("RGB", size, "white")
    for image_features in (
        *extractor.extract_features([blank]),
        extractor.extract_query_features(blank, unlabelled_index[0].codebook),
    ):
        assert np.isfinite(image_features.descriptor).all()


def test_empty_input_returns_no_features(extractor):
    assert extractor.extract_features([]) == []


def test_transformer_backbone_matches_timm_output(models_directory, sample_cloths):
    weights = get_weights_path(DINOV2, models_directory)
    pixels = np.array(sample_cloths[0].pixels.resize((DINOV2.input_size, DINOV2.input_size)))
    with torch.no_grad():
        _, [patch_tokens], _, [class_token] = Backbone(DINOV2, weights)(torch.from_numpy(pixels)[None])

    model = timm.create_model(
        DINOV2.checkpoint.removeprefix("timm/"),
        True,
        None,
        {"file": str(weights)},
        img_size=DINOV2.input_size,
    ).eval()
    scaled = (pixels / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    with torch.no_grad():
        last, [middle] = model.forward_intermediates(
            torch.from_numpy(scaled).float().permute(2, 0, 1)[None], [8], norm=True, output_fmt="NLC"
        )
    np.testing.assert_allclose(patch_tokens, middle[0], atol=2e-3)
    np.testing.assert_allclose(class_token, last[0, :1], atol=2e-3)


def test_quantised_weights_cannot_overflow_without_vnni(extractor, models_directory):
    arrays = map(
        onnx.numpy_helper.to_array, onnx.load(get_onnx_path(DINOV2, models_directory)).graph.initializer
    )
    matrices = [array for array in arrays if array.ndim == 2]
    assert {matrix.dtype for matrix in matrices} == {np.dtype(np.int8)}
    assert max(np.abs(matrix.astype(int)).max() for matrix in matrices) <= 64


def test_downscaling_fine_stripes_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8)[:, None], (8, 850, 3))
    assert np.ptp(resize_antialiased(stripes, 416, 416)) < 64


def test_descriptor_key_changes_with_components_and_input_size():
    spec = DEFAULT_METHOD.descriptor
    first, *rest = spec.components
    assert replace(spec, components=(replace(first, covariance_rank=8), *rest)).key != spec.key
    assert replace(spec, networks=(spec.networks[0], replace(MOBILENET, input_size=64))).key != spec.key


@pytest.mark.skipif(probe_gpu().is_usable, reason="a GPU worker runs torch")
def test_cpu_extractor_imports_neither_torch_nor_huggingface_hub(extractor, models_directory):
    loaded = run_python(
        "import sys, pathlib, retrieval.extraction.extractor as d, retrieval.methods as m\n"
        f"d.FeatureExtractor(m.DEFAULT_METHOD, pathlib.Path({str(models_directory)!r}), 1); "
        f"print(*sys.modules)"
    )
    assert not {"torch", "huggingface_hub"} & set(loaded.split())
