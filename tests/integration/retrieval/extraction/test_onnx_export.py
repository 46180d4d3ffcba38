from collections import OrderedDict

import onnx
import pytest
import torch

from retrieval.extraction.torch_modules.onnx_export import quantise_model, trace_to_onnx


@pytest.fixture
def model_path(tmp_path):
    layers = OrderedDict(body=torch.nn.Linear(4, 6), head=torch.nn.Linear(6, 2))
    trace_to_onnx(torch.nn.Sequential(layers), [torch.zeros(1, 3, 4)], tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_an_export_is_a_single_file(model_path):
    assert list(model_path.parent.iterdir()) == [model_path]


def test_only_the_named_submodule_stays_in_float(model_path):
    quantise_model(model_path, excluded_nodes=["head"])

    arrays = map(onnx.numpy_helper.to_array, onnx.load(model_path).graph.initializer)
    dtype_by_shape = {array.shape: array.dtype.name for array in arrays if array.ndim == 2}
    assert dtype_by_shape == {(4, 6): "int8", (6, 2): "float32"}


def test_a_submodule_name_that_matches_no_node_is_an_error(model_path):
    with pytest.raises(ValueError, match="'fc2'"):
        quantise_model(model_path, excluded_nodes=["fc2"])
