import numpy as np
import pytest
import torch
from PIL import Image

from retrieval.methods.components import deserialize_component, serialize_component
from retrieval.methods.ikat import (
    DESCRIPTOR_SIZE,
    FEATURE_SIZE,
    decode_descriptor,
    extract_descriptor,
    sample_affine_matrix,
    train_ikat,
    warp_image,
)
from retrieval.methods.training import IkatBackbone, train_classifier, use_fixed_seed
from retrieval.progress import ignore_progress
from retrieval.store import NO_LABEL


def build_solid_colour_descriptors(*colours):
    return np.array([extract_descriptor(Image.new("RGB", (40, 30), colour)) for colour in colours])


def test_parameter_count_matches_paper():
    with torch.device("meta"):
        network = torch.nn.Sequential(IkatBackbone(FEATURE_SIZE), torch.nn.Linear(FEATURE_SIZE, 120))
    assert sum(weights.numel() for weights in network.parameters()) == 14_927_672


def test_trained_network_classifies_after_serialization_round_trip():
    steps = []
    features, classifier = train_ikat(
        build_solid_colour_descriptors("green", "red", "blue"),
        np.array([NO_LABEL, 7, 4]),
        lambda *step: steps.append(step),
        epochs=5,
    )
    restored = deserialize_component(serialize_component(features, "network"), "network")
    probabilities = classifier.predict_probabilities(
        restored(build_solid_colour_descriptors("navy", "darkred"))
    )
    assert classifier.labels[probabilities.argmax(axis=1)].tolist() == [4, 7]
    assert steps[-1] == (5, 5)


def test_empty_gallery_exports_untrained_network_that_matches_torch():
    features, classifier = train_ikat(np.zeros((0, DESCRIPTOR_SIZE), np.float16), np.zeros(0, np.int64))
    descriptors = np.random.default_rng(0).integers(16, 236, (2, DESCRIPTOR_SIZE)).astype(np.float16)
    with use_fixed_seed(), torch.no_grad():
        expected = IkatBackbone(FEATURE_SIZE).eval()(
            torch.from_numpy(np.stack([decode_descriptor(descriptor) for descriptor in descriptors]))
        )
    assert classifier is None
    assert features(descriptors) == pytest.approx(expected.numpy(), abs=1e-5)
    assert features(descriptors[:0]).shape == (0, 256)


def test_augmentation_flips_about_half_the_images_and_adds_no_border():
    two_tone_image = np.full((256, 256, 3), 50, np.uint8)
    two_tone_image[:, 128:] = 200
    rng = np.random.default_rng(0)
    variants = np.stack([warp_image(two_tone_image, sample_affine_matrix(rng)) for _ in range(40)])
    assert 10 < (variants[:, 128, 20, 0] == 200).sum() < 30
    assert variants.min() == 50
    assert len({variant.tobytes() for variant in variants}) == 40


def test_gradient_accumulation_after_out_of_memory_gives_same_weights():
    vectors = np.random.default_rng(0).standard_normal((30, 4), np.float32)

    def train_weights(max_batch_size):
        def simulate_memory_limit(_, inputs):
            if len(inputs[0]) > max_batch_size:
                raise torch.OutOfMemoryError

        with use_fixed_seed():
            network = torch.nn.Linear(4, 3)
        network.register_forward_pre_hook(simulate_memory_limit)
        train_classifier(network, vectors.__getitem__, np.arange(30) % 3, 20, ignore_progress)
        return network.weight.detach().numpy()

    np.testing.assert_allclose(train_weights(max_batch_size=8), train_weights(max_batch_size=64), atol=1e-3)
