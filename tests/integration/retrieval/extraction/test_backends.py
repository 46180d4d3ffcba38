"""Compare the torch backend, on both the CPU and CUDA devices, with ONNX Runtime."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from retrieval.extraction.backends.torch_backend import TorchBackend
from retrieval.extraction.batches import ImageBatch
from retrieval.extraction.cropping import build_full_crop
from retrieval.extraction.devices import ONNX, probe_gpu
from retrieval.extraction.extractor import FeatureExtractor
from retrieval.extraction.keypoints import Keypoints
from retrieval.extraction.preprocessing import Preprocessor
from retrieval.extraction.thread_pool import PrefetchingThreadPool
from retrieval.methods import DEFAULT_METHOD
from retrieval.ranking.spaces import IDENTITY
from retrieval.saliency import compute_attribution_maps
from retrieval.vectors import l2_normalize

_NEEDS_CUDA = pytest.mark.skipif(not probe_gpu().is_usable, reason="needs CUDA")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=_NEEDS_CUDA)])
def torch_and_onnx_extractors(request, models_directory):
    return [FeatureExtractor(DEFAULT_METHOD, models_directory, 2, device) for device in (request.param, ONNX)]


def assert_embeddings_compatible(fitted, actual, expected):
    actual, expected = (fitted.embed_descriptors(np.array(descriptors)) for descriptors in (actual, expected))
    for space in actual:
        assert (l2_normalize(actual[space]) * l2_normalize(expected[space])).sum(axis=-1).min() > 0.95


def test_backends_agree_on_catalogue_features(
    torch_and_onnx_extractors, sample_cloths, unlabelled_index, tmp_path
):
    paths = [tmp_path / f"{index}.png" for index in range(5)]
    for path, cloth in zip(paths, sample_cloths, strict=False):
        cloth.pixels.save(path)
    torch_results, onnx_results = (
        list(extractor.extract_file_features(paths)) for extractor in torch_and_onnx_extractors
    )
    assert_embeddings_compatible(
        unlabelled_index[0],
        *(
            [image_features.descriptor for image_features in results]
            for results in (torch_results, onnx_results)
        ),
    )
    for actual, expected in zip(torch_results, onnx_results, strict=True):
        assert actual.roi == expected.roi
        assert actual.palette[0][1] == pytest.approx(expected.palette[0][1], abs=0.05)
        counts = [
            len(Keypoints.from_bytes(image_features.keypoints)) for image_features in (actual, expected)
        ]
        assert counts[0] == pytest.approx(counts[1], rel=0.2)


def test_backends_agree_on_query_features(torch_and_onnx_extractors, sample_cloths, unlabelled_index):
    fitted = unlabelled_index[0]
    results = [
        extractor.extract_query_features(sample_cloths[1].pixels, fitted.codebook)
        for extractor in torch_and_onnx_extractors
    ]
    assert_embeddings_compatible(fitted, *([result.descriptor] for result in results))


def test_backends_agree_on_occluded_descriptors(torch_and_onnx_extractors, sample_cloths, unlabelled_index):
    grids = np.random.default_rng(0).random((3, 4, 4)) < 0.2
    crops = [build_full_crop(cloth.pixels) for cloth in sample_cloths[:2]]
    assert_embeddings_compatible(
        unlabelled_index[0],
        *(extractor.extract_occluded_descriptors(*crops, grids) for extractor in torch_and_onnx_extractors),
    )


def test_backends_agree_on_attribution_maps(torch_and_onnx_extractors, sample_cloths, unlabelled_index):
    crops = [build_full_crop(sample_cloths[number].pixels) for number in (0, 5)]
    torch_results, onnx_results = (
        compute_attribution_maps(extractor, unlabelled_index[0], *crops, IDENTITY)
        for extractor in torch_and_onnx_extractors
    )
    assert np.corrcoef(np.ravel(torch_results), np.ravel(onnx_results))[0, 1] > 0.95


def test_occlude_fills_only_true_cells(sample_cloths):
    inputs = Preprocessor(False, []).preprocess_image(sample_cloths[0].pixels.resize((40, 20)))
    batch = ImageBatch(TorchBackend({}, "cpu"), [inputs, inputs])
    batch.occlude_cells([np.zeros((2, 2), bool), np.array([[False, True], [False, False]])])
    expected = np.array(inputs.pixels * 2)
    expected[1, :10, 20:] = inputs.mean_colour
    np.testing.assert_array_equal(batch.pixels[0], expected)


def double_in_batches(backend, numbers, max_batch_size=None):
    """Return the doubled `numbers` and the size of each batch.

    Batches above `max_batch_size` run out of memory.
    """
    sizes = []

    def double_batch(arrays):
        if max_batch_size is not None and len(arrays) > max_batch_size:
            raise torch.OutOfMemoryError
        sizes.append(len(arrays))
        return backend.to_numpy(2 * backend.to_device(arrays)).ravel().tolist()

    batches = backend.map_batches(double_batch, (np.array([number]) for number in numbers))
    return [result for batch in batches for result in batch], sizes


@given(count=st.integers(0, 300))
def test_batches_are_padded_to_supported_sizes(count):
    backend = TorchBackend({}, "cpu")
    results, sizes = double_in_batches(backend, range(count))
    assert results == list(range(0, 2 * count, 2))
    assert set(sizes) <= set(backend.batch_sizes)
    assert len(sizes) == -(-count // max(backend.batch_sizes))


def test_out_of_memory_error_halves_batch_size():
    backend = TorchBackend({}, "cpu")
    assert double_in_batches(backend, range(5), max_batch_size=2) == ([0, 2, 4, 6, 8], [2, 2, 2])
    with pytest.raises(torch.OutOfMemoryError):
        double_in_batches(backend, range(5), max_batch_size=0)


def test_map_lazily_preserves_order_and_bounds_prefetch():
    numbers = iter(range(10_000))
    results = PrefetchingThreadPool(2).map_lazily(str, numbers)
    assert [next(results) for _ in range(50)] == list(map(str, range(50)))
    assert next(numbers) < 100
