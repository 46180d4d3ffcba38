import numpy as np
import pytest

from retrieval.methods import DEFAULT_METHOD
from retrieval.ranking.classification import train_style_classifier
from retrieval.ranking.spaces import IDENTITY, STYLE
from retrieval.store import NO_LABEL
from retrieval.vectors import l2_normalize


@pytest.mark.parametrize("count", [0, 1, 2, 3, 21])
def test_model_fitted_on_few_images_separates_new_images(count, descriptors, style_labels):
    fitted = DEFAULT_METHOD.fit(descriptors[:count], style_labels[:count])
    embedded = fitted.embed_descriptors(descriptors)
    for space, vectors in embedded.items():
        assert vectors.shape[::2] == (len(descriptors), fitted.spaces[space])
        np.testing.assert_allclose(
            np.linalg.norm(vectors, axis=-1), 2**0.5 if space == IDENTITY else 1, atol=1e-3
        )

    vectors = embedded[STYLE][:, 0].astype(np.float16).astype(np.float32)
    order = np.argsort(-vectors @ vectors.T)
    assert order[:, 0].tolist() == list(range(len(descriptors)))
    assert (style_labels[order[:, 1]] == style_labels).mean() > 0.9


@pytest.mark.parametrize("is_blank", [False, True])
def test_fitting_on_duplicates_produces_no_zero_vectors(is_blank, descriptors):
    duplicates = np.repeat(descriptors[:1], 30, axis=0) * np.float16(not is_blank)
    fitted = DEFAULT_METHOD.fit(duplicates, np.arange(30) % 2)
    for vectors in fitted.embed_descriptors(np.vstack([duplicates[:1], descriptors[1:3]])).values():
        assert np.linalg.norm(vectors, axis=-1).min() > 0.999


def test_fitted_model_round_trips_through_bytes(build_index, descriptors, style_labels):
    fitted, _ = build_index(labels=style_labels)
    restored = DEFAULT_METHOD.load_model(fitted.to_bytes())
    for space, vectors in fitted.embed_descriptors(descriptors).items():
        np.testing.assert_array_equal(restored.embed_descriptors(descriptors)[space], vectors)
    np.testing.assert_array_equal(restored.codebook, fitted.codebook)


def test_fitted_model_is_independent_of_labels(build_index, style_labels):
    assert build_index(21, style_labels)[0].to_bytes() == build_index(21)[0].to_bytes()


def generate_clusters(count, noise, seed):
    labels = np.arange(count) % 4
    vectors = np.eye(16)[labels] + np.random.default_rng(seed).normal(0, noise, (count, 16))
    return l2_normalize(vectors.astype(np.float32)), labels * 10


def test_classifier_requires_two_labelled_images():
    vectors, _ = generate_clusters(4, 0.1, 0)
    assert train_style_classifier(vectors, np.full(4, NO_LABEL)) is None
    assert train_style_classifier(vectors, np.array([7, NO_LABEL, NO_LABEL, NO_LABEL])) is None


@pytest.mark.parametrize("noise", [0.3, 0.6, 1.0])
def test_probabilities_are_calibrated_on_held_out_vectors(noise):
    classifier = train_style_classifier(*generate_clusters(400, noise, 0))
    vectors, labels = generate_clusters(2000, noise, 1)
    probabilities = classifier.predict_probabilities(vectors)
    is_classified = probabilities.any(axis=1)
    accuracy = (classifier.labels[probabilities.argmax(axis=1)] == labels)[is_classified].mean()
    assert is_classified.mean() > 0.9
    assert probabilities.max(axis=1)[is_classified].mean() == pytest.approx(accuracy, abs=0.06)


def test_few_labels_limit_predicted_probability():
    vectors, labels = generate_clusters(8, 0.05, 0)
    assert train_style_classifier(vectors, labels).predict_probabilities(vectors).max() < 0.95


def test_outlier_has_zero_style_probabilities():
    outlier = np.eye(16, dtype=np.float32)[[12]]
    assert not train_style_classifier(*generate_clusters(100, 0.1, 0)).predict_probabilities(outlier).any()


def test_unlabelled_style_is_not_assigned_another_label():
    vectors, labels = generate_clusters(400, 0.2, 0)
    classifier = train_style_classifier(vectors, np.where(labels == 0, NO_LABEL, labels))
    vectors, labels = generate_clusters(200, 0.2, 1)
    is_classified = (
        classifier.predict_probabilities(vectors)[:, classifier.labels != NO_LABEL].max(axis=1) > 0.5
    )
    assert is_classified[labels == 0].mean() < 0.15
    assert is_classified[labels != 0].mean() > 0.85
