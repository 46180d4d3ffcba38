import io
import subprocess
import sys

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from retrieval.methods import METHODS
from retrieval.methods.bandelet import NeighbourVote, train_one_against_all
from retrieval.methods.colour_lbp import WEIGHT_DECAY, LeastSquaresProblem, train_cascade, train_svm
from retrieval.methods.components import deserialize_component, serialize_component
from retrieval.methods.inception import train_head
from retrieval.store import NO_LABEL

TRAINERS = [train_svm, train_cascade, train_one_against_all, train_head]
INFERENCE_SCRIPT = """
import pathlib, sys
import numpy as np
from retrieval.methods import METHODS

method = METHODS[sys.argv[1]]
model = method.load_model(pathlib.Path(sys.argv[2]).read_bytes())
descriptors = np.ones((2, method.descriptor.size), np.float16)
model.compute_distances(descriptors, *model.spaces)
model.classifier.predict_probabilities(model.transform_descriptors(descriptors))
print(sorted({"scipy", "sklearn", "torch"} & set(sys.modules)))
"""


def generate_clusters(labels, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.1, (len(labels), 10))
    return (np.eye(10)[labels] + noise).astype(np.float32)


def predict_with_labels(trained, vectors):
    transform, classifier = trained
    return classifier.labels, classifier.predict_probabilities(transform(vectors) if transform else vectors)


@pytest.mark.parametrize("train", TRAINERS)
@pytest.mark.parametrize(("class_labels", "class_size"), [([2, 5, 7], 15), ([3, 8], 15), ([1, 4, 6], 1)])
def test_trainer_classifies_unseen_vectors_and_reports_progress(train, class_labels, class_size):
    labels = np.repeat([*class_labels, NO_LABEL], class_size)
    steps = []
    trained = train(generate_clusters(labels), labels, lambda done, total: steps.append(done / total))
    predicted_labels, class_probabilities = predict_with_labels(
        trained, generate_clusters(class_labels, seed=1)
    )
    assert (
        predicted_labels.tolist()
        == predicted_labels[class_probabilities.argmax(axis=1)].tolist()
        == class_labels
    )
    assert class_probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert predict_with_labels(trained, generate_clusters(class_labels)[:0])[1].shape == (
        0,
        len(class_labels),
    )
    assert steps == sorted(steps)
    assert steps[-1] == 1


@pytest.mark.parametrize("train", TRAINERS)
@pytest.mark.parametrize("labels", [[], [4], [NO_LABEL] * 3, [4, 4, NO_LABEL]])
def test_fewer_than_two_classes_give_no_classifier(train, labels):
    labels = np.array(labels, np.int64)
    assert train(generate_clusters(labels), labels) == (None, None)


@pytest.mark.parametrize("train", TRAINERS)
def test_identical_vectors_with_different_labels_give_equal_probabilities(train):
    vectors = np.ones((2, 10), np.float32)
    assert predict_with_labels(train(vectors, np.array([1, 2])), vectors)[1] == pytest.approx(0.5, abs=0.1)


def test_svm_predictions_match_scikit_learn():
    labels = np.arange(60) % 3
    vectors, test_vectors = generate_clusters(labels), np.random.default_rng(1).random((200, 10), np.float32)
    expected = LinearSVC(dual=False).fit(vectors, labels).predict(test_vectors)
    assert np.array_equal(
        train_svm(vectors, labels).classifier.predict_probabilities(test_vectors).argmax(axis=1), expected
    )


def test_cascade_learns_nonlinear_boundary():
    vectors = np.random.default_rng(0).uniform(-2, 2, (600, 2)).astype(np.float32)
    labels = (vectors.prod(axis=1) > 0).astype(np.int64)
    network = train_cascade(vectors[:400], labels[:400]).classifier
    assert (network.predict_probabilities(vectors[400:]).argmax(axis=1) == labels[400:]).mean() > 0.9


def test_cascade_step_matches_reference_levenberg_marquardt_step():
    rng = np.random.default_rng(0)
    problem = LeastSquaresProblem(rng.normal(size=(9, 4)), rng.normal(size=(9, 3)))
    weights, damping = rng.normal(size=8 + 18), 0.7

    def unflatten_weights(flat):
        return flat[:8].reshape(4, 2), flat[8:].reshape(6, 3)

    def compute_residuals(flat):
        return np.concatenate(
            [problem.forward(*unflatten_weights(flat))[1].ravel(), WEIGHT_DECAY**0.5 * flat]
        )

    jacobian = np.column_stack(
        [(compute_residuals(weights + h) - compute_residuals(weights - h)) / 2e-6 for h in np.eye(26) * 1e-6]
    )
    step = np.linalg.solve(
        jacobian.T @ jacobian + damping * np.eye(26), -jacobian.T @ compute_residuals(weights)
    )
    stepped = np.concatenate(
        [layer.ravel() for layer in problem.compute_next_weights(*unflatten_weights(weights), damping)]
    )
    assert stepped == pytest.approx(weights + step, abs=1e-6)


def test_head_outputs_2048_non_negative_features():
    labels = np.arange(8) % 2
    features = train_head(generate_clusters(labels), labels).transform(generate_clusters(labels))
    assert (features.shape, features.dtype, features.min()) == ((8, 2048), np.float32, 0)


def test_neighbours_outvote_the_networks():
    labels = np.arange(20) % 2
    vectors = generate_clusters(labels)
    networks = train_one_against_all(vectors, labels).classifier.networks
    opposing_vote = NeighbourVote(networks, vectors, np.eye(2, dtype=np.float32)[1 - labels])
    assert np.array_equal(networks.predict_probabilities(vectors).argmax(axis=1), labels)
    assert np.array_equal(opposing_vote.predict_probabilities(vectors).argmax(axis=1), 1 - labels)


@pytest.mark.parametrize("train", [train_svm, train_cascade, train_one_against_all])
def test_classifier_round_trips_without_pickle(train):
    labels = np.arange(12) % 3
    trained, buffer = train(generate_clusters(labels), labels).classifier, io.BytesIO()
    np.savez(buffer, **serialize_component(trained, "classifier"), **serialize_component(None, "absent"))
    arrays = np.load(io.BytesIO(buffer.getvalue()), allow_pickle=False)
    restored = deserialize_component(arrays, "classifier")
    assert np.array_equal(
        restored.predict_probabilities(generate_clusters(labels)),
        trained.predict_probabilities(generate_clusters(labels)),
    )
    assert deserialize_component(arrays, "absent") is None


@pytest.mark.parametrize(
    "name", ["inception", "colour-lbp-svm", "colour-lbp-cascade", "ikat-cnn", "bandelet"]
)
def test_loading_and_applying_fitted_model_imports_no_training_library(name, tmp_path):
    descriptors = np.random.default_rng(0).random((2, METHODS[name].descriptor.size)).astype(np.float16)
    model_path = tmp_path / "model.npz"
    model_path.write_bytes(METHODS[name].fit(descriptors, np.array([1, 2])).to_bytes())

    output = subprocess.check_output([sys.executable, "-c", INFERENCE_SCRIPT, name, model_path], text=True)

    assert output.strip() == "[]"
