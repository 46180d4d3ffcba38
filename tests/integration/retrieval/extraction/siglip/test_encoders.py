import subprocess
import sys

import numpy as np
import pytest

from retrieval.extraction.siglip import DIMENSIONS
from retrieval.extraction.siglip.encoders import ImageEncoder, TextEncoder
from retrieval.extraction.siglip.weights import is_model_prepared, prepare_model
from retrieval.extraction.weights import WeightsError

TEXT_QUERIES_BY_CLOTH = {
    "walnut-stripes-1": "blue stripes",
    "charcoal-dots-10": "lunares rojos",
    "forest-checks-2": "绿色格子",
    "teal-lattice-14": "treillis de losanges",
}


@pytest.fixture(scope="module")
def encode_text(models_directory):
    return TextEncoder(models_directory, thread_count=2)


@pytest.fixture(scope="module")
def encode_images(models_directory):
    return ImageEncoder(models_directory, thread_count=2)


@pytest.fixture(scope="module")
def images(sample_cloths):
    by_name = {cloth.name: cloth.pixels for cloth in sample_cloths}
    return [by_name[name] for name in TEXT_QUERIES_BY_CLOTH]


@pytest.fixture(scope="module")
def vectors(encode_images, images):
    return encode_images(images)


def test_multilingual_text_queries_retrieve_expected_images(encode_text, vectors):
    assert [
        np.argmax(vectors @ encode_text(text_query)) for text_query in TEXT_QUERIES_BY_CLOTH.values()
    ] == [0, 1, 2, 3]


def test_embedding_is_independent_of_batch(encode_images, images, vectors):
    assert encode_images(images[3:4])[0] @ vectors[3] == pytest.approx(1, abs=1e-4)
    assert encode_images([]).shape == (0, DIMENSIONS)


def test_int8_agrees_with_torch(models_directory, images, vectors):
    exact = ImageEncoder(models_directory, thread_count=2, device="cpu")(images[:2])
    assert (exact * vectors[:2]).sum(axis=1).min() > 0.98


def test_text_encoder_ignores_case_and_whitespace(encode_text):
    assert np.array_equal(encode_text(" Blue\n STRIPES\0"), encode_text("blue stripes"))


@pytest.mark.parametrize("text_query", ["", "🦚\0\ud83e", "peacock " * 10_000], ids=["empty", "odd", "long"])
def test_text_encoder_returns_unit_vector_for_any_input(encode_text, text_query):
    vector = encode_text(text_query)
    assert vector.shape == (DIMENSIONS,)
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


def test_cached_text_encoder_imports_neither_torch_nor_huggingface_hub(
    models_directory, encode_text, request
):
    assert is_model_prepared(models_directory)
    script = (
        "import pathlib, sys; sys.modules.update(torch=None, transformers=None, huggingface_hub=None);"
        "from retrieval.extraction.siglip.encoders import TextEncoder;"
        "print(len(TextEncoder(pathlib.Path(sys.argv[1]), 1)('ikat')))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, models_directory], cwd=request.config.rootpath
    )
    assert int(output) == DIMENSIONS


def test_unreachable_hub_raises_weights_error(tmp_path, monkeypatch):
    def raise_connection_error(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", raise_connection_error)
    with pytest.raises(WeightsError, match="check the connection"):
        prepare_model(tmp_path)
    assert not is_model_prepared(tmp_path)
