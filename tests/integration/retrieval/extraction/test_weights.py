import onnxruntime
import pytest

from retrieval.extraction.model_files import ModelFile
from retrieval.extraction.weights import (
    WeightsError,
    ensure_model_file,
    get_onnx_path,
    get_weights_path,
    is_verified,
    prepare_backbone,
)
from retrieval.methods.default import MOBILENET


@pytest.fixture
def empty_hub_cache(monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)


def test_manually_saved_weights_are_exported_once(extractor, models_directory, tmp_path):
    get_weights_path(MOBILENET, tmp_path).symlink_to(get_weights_path(MOBILENET, models_directory))
    prepare_backbone(MOBILENET, tmp_path)
    exported = get_onnx_path(MOBILENET, tmp_path)
    assert len(onnxruntime.InferenceSession(exported).get_outputs()) == len(MOBILENET.feature_layers)

    modified_time = exported.stat().st_mtime_ns
    prepare_backbone(MOBILENET, tmp_path)
    assert exported.stat().st_mtime_ns == modified_time


def test_unreachable_hub_raises_and_leaves_no_partial_files(tmp_path, monkeypatch, empty_hub_cache):
    def raise_connection_error(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", raise_connection_error)
    with pytest.raises(WeightsError, match="check the connection"):
        prepare_backbone(MOBILENET, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {"prepare.lock"}


def test_corrupt_weights_file_raises_weights_error(tmp_path):
    get_weights_path(MOBILENET, tmp_path).write_bytes(b"not a model")
    with pytest.raises(WeightsError, match="damaged"):
        prepare_backbone(MOBILENET, tmp_path)
    assert not get_onnx_path(MOBILENET, tmp_path).exists()


def test_a_file_that_changes_after_verification_is_refused(extractor, models_directory, tmp_path):
    file, path = ModelFile(MOBILENET.checkpoint), get_weights_path(MOBILENET, tmp_path)
    content = get_weights_path(MOBILENET, models_directory).read_bytes()
    path.write_bytes(content)
    ensure_model_file(file, MOBILENET.title, path)

    # Still a valid model of the same size, as a publisher's update would be.
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))

    with pytest.raises(WeightsError, match=f"expected {file.sha256}"):
        ensure_model_file(file, MOBILENET.title, path)
    assert not is_verified(file, path)


def test_unwritable_cache_raises_weights_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WeightsError, match="writable"):
        prepare_backbone(MOBILENET, tmp_path / "file" / "models")
