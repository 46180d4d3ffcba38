from pathlib import Path

import numpy as np
import platformdirs
import pytest

from retrieval.evaluation.memory_store import InMemoryVectorStore
from retrieval.extraction.extractor import FeatureExtractor
from retrieval.methods import DEFAULT_METHOD
from retrieval.sample import generate_sample_cloths
from retrieval.store import NO_LABEL


@pytest.fixture(autouse=True)
def _site():
    """Override the parent directory's fixture, because retrieval tests need no servers."""


@pytest.fixture(scope="session")
def models_directory() -> Path:
    return platformdirs.user_cache_path("motifs") / "models"


@pytest.fixture(scope="session")
def extractor(models_directory):
    return FeatureExtractor(DEFAULT_METHOD, models_directory, thread_count=2)


@pytest.fixture(scope="session")
def sample_cloths():
    """Five styles in round-robin order, with four designs of each and three colourways of each design."""
    return list(generate_sample_cloths(60))


@pytest.fixture(scope="session")
def style_labels(sample_cloths):
    return np.unique([cloth.style for cloth in sample_cloths], return_inverse=True)[1]


@pytest.fixture(scope="session")
def features(extractor, sample_cloths):
    return extractor.extract_features([cloth.pixels for cloth in sample_cloths])


@pytest.fixture(scope="session")
def descriptors(features):
    return np.array([image_features.descriptor for image_features in features])


@pytest.fixture(scope="session")
def build_index(features, descriptors):
    """Return a function that builds the fitted model and the store for the first `count` cloths."""

    def build_model_and_store(count=60, labels=None, items=None):
        labels = np.full(count, NO_LABEL) if labels is None else labels[:count]
        fitted = DEFAULT_METHOD.fit(descriptors[:count], labels)
        keypoints = [image_features.keypoints for image_features in features[:count]]
        return fitted, InMemoryVectorStore(
            fitted.embed_descriptors(descriptors[:count]), keypoints, labels, items
        )

    return build_model_and_store


@pytest.fixture(scope="session")
def unlabelled_index(build_index):
    return build_index()
