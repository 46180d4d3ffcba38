from dataclasses import replace

import numpy as np
import pytest
from PIL import ImageFilter

from retrieval import pipeline
from retrieval.evaluation.memory_store import InMemoryVectorStore
from retrieval.query import MatchKind
from retrieval.store import SIGLIP_SPACE
from tests.support.helpers import simulate_phone_photo

IKAT = 2


@pytest.fixture
def extract_query(extractor, unlabelled_index):
    return lambda image: extractor.extract_query_features(image, unlabelled_index[0].codebook)


def fail_if_called():
    pytest.fail("SigLIP 2 was run.")


def build_store_with_siglip(fitted, descriptors, keypoints):
    """Return a store whose SigLIP 2 embeddings are one-hot vectors, and those vectors."""
    axes = np.eye(len(descriptors), dtype=np.float32)
    return InMemoryVectorStore(
        {**fitted.embed_descriptors(descriptors), SIGLIP_SPACE: axes[:, None]}, keypoints
    ), axes


def test_match_without_keypoints_is_likely(unlabelled_index, sample_cloths, extract_query):
    fitted, store = unlabelled_index
    blurred = replace(
        extract_query(sample_cloths[IKAT].pixels.filter(ImageFilter.GaussianBlur(1))), keypoints=b""
    )
    [match] = pipeline.find_matches(fitted, blurred, store)
    assert match.image == IKAT
    assert match.kind == MatchKind.LIKELY
    assert match.score_components["geometry"] == 0


def test_siglip_is_skipped_for_confident_match(
    unlabelled_index, sample_cloths, features, descriptors, extract_query
):
    store, _ = build_store_with_siglip(
        unlabelled_index[0], descriptors, [image_features.keypoints for image_features in features]
    )
    first, *_ = pipeline.find_matches(
        unlabelled_index[0],
        extract_query(simulate_phone_photo(sample_cloths[IKAT].pixels)),
        store,
        fail_if_called,
    )
    assert first.kind == MatchKind.SAME_CLOTH


@pytest.mark.parametrize("expected_image", [0, 1])
def test_siglip_breaks_tie_between_near_duplicates(expected_image, unlabelled_index, descriptors, features):
    near_duplicates = np.vstack([descriptors[IKAT], descriptors[IKAT] * np.float16(1.002), descriptors[3:20]])
    store, axes = build_store_with_siglip(unlabelled_index[0], near_duplicates, [b""] * len(near_duplicates))
    first, *_ = pipeline.find_matches(
        unlabelled_index[0], features[IKAT], store, lambda: axes[expected_image]
    )
    assert first.image == expected_image
    assert first.score_components["siglip"] > 0
    match_without_siglip, *_ = pipeline.find_matches(unlabelled_index[0], features[IKAT], store, lambda: None)
    assert match_without_siglip.kind == MatchKind.CLOSEST


def test_siglip_is_skipped_when_candidates_lack_embeddings(unlabelled_index, descriptors, features):
    near_duplicates = np.vstack([descriptors[IKAT], descriptors[IKAT] * np.float16(1.002)])
    store = InMemoryVectorStore(unlabelled_index[0].embed_descriptors(near_duplicates), [b""] * 2)
    assert pipeline.find_matches(unlabelled_index[0], features[IKAT], store, fail_if_called)
