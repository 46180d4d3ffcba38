"""End-to-end tests of every published method, through the shared pipeline."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import platformdirs
import pytest

from retrieval import pipeline, saliency
from retrieval.evaluation.feature_cache import FeatureCache, hash_files
from retrieval.evaluation.gallery import Gallery
from retrieval.extraction.cropping import build_full_crop
from retrieval.methods import METHODS, PUBLISHED_METHODS
from retrieval.methods.base import FUSION
from retrieval.store import NO_LABEL
from tests.support.helpers import get_cloth_samples, get_sample_path, write_sample_images

SAMPLES = [sample for sample in get_cloth_samples(30) if sample.style in ("stripes", "dots")]
LABELS = np.array([7 if sample.style == "dots" else 3 for sample in SAMPLES])
METHOD_BY_DESCRIPTOR = {method.descriptor_key: method for method in reversed(PUBLISHED_METHODS)}
PAPER_METHOD_NAMES = ["inception", "colour-lbp-svm", "colour-lbp-cascade", "ikat-cnn", "bandelet"]


TEMPORARY_DIRECTORY = TemporaryDirectory()


@cache
def get_feature_cache(key):
    return FeatureCache(
        METHOD_BY_DESCRIPTOR[key],
        platformdirs.user_cache_path("motifs") / "models",
        Path(TEMPORARY_DIRECTORY.name),
        2,
    )


@cache
def get_image_files():
    directory = write_sample_images(Path(TEMPORARY_DIRECTORY.name), SAMPLES)
    return hash_files([directory / get_sample_path(sample) for sample in SAMPLES])


@cache
def get_labelled_gallery(name):
    return Gallery(get_feature_cache(METHODS[name].descriptor_key), get_image_files(), LABELS, METHODS[name])


@pytest.mark.parametrize("name", [method.name for method in PUBLISHED_METHODS])
def test_untrained_model_gives_distinct_embeddings(name):
    method = METHODS[name]
    descriptors = np.array(
        [
            image_features.descriptor
            for image_features in get_feature_cache(method.descriptor_key).get_gallery_features(
                get_image_files()
            )
        ]
    )

    # A short code discriminates images only if the encoder is centred on training data.
    training_count = len(SAMPLES) if 0 < method.bits < 256 else 0
    fitted_model = method.fit(descriptors[:training_count], np.full(training_count, NO_LABEL))

    [(space, vectors)] = fitted_model.embed_descriptors(descriptors).items()
    assert descriptors.shape[1] == method.descriptor.size
    assert vectors.shape == (len(SAMPLES), 1, fitted_model.spaces[space])
    assert len(np.unique(vectors.astype(np.float16), axis=0)) >= (2 if method.bits == 6 else len(SAMPLES))


@pytest.mark.parametrize("name", PAPER_METHOD_NAMES)
def test_trained_method_retrieves_classifies_and_round_trips(name):
    gallery = get_labelled_gallery(name)
    query = gallery.build_query(get_image_files()[1])

    ranking = gallery.rank_images(query)

    assert (ranking.hits[0].image, ranking.styles[0][0]) == (1, LABELS[1])
    assert sorted(hit.image for hit in ranking.hits) == list(range(len(SAMPLES)))
    reloaded = METHODS[name].load_model(gallery.fitted_model.to_bytes())
    assert pipeline.rank_items(reloaded, query, gallery.store) == ranking


@pytest.mark.parametrize("name", PAPER_METHOD_NAMES)
def test_judgments_affect_ranking_without_mutating_model(name):
    gallery = get_labelled_gallery(name)
    query = gallery.build_query(get_image_files()[1])
    before = gallery.get_ranked_ids(query)

    after = gallery.get_ranked_ids(
        replace(query, relevant=[before[-1]], irrelevant=[before[1]], shown_ids=before[:5])
    )

    assert after[0] == before[-1]
    assert before[1] not in after
    assert gallery.get_ranked_ids(query) == before


def test_routing_ranks_predicted_class_first_regardless_of_distance():
    method = METHODS["colour-lbp-svm"]
    gallery = get_labelled_gallery(method.name)

    order = gallery.get_ranked_ids(gallery.build_query(get_image_files()[0]))

    assert LABELS[order].tolist() == sorted(LABELS.tolist())


def test_occlusion_map_scores_matching_half_higher():
    method = METHODS["colour-lbp-svm"]
    result = SAMPLES[0].pixels.copy()
    result.paste(SAMPLES[1].pixels.crop((0, 0, 224, 448)))

    maps = saliency.compute_occlusion_maps(
        get_feature_cache(method.descriptor_key).extractor,
        get_labelled_gallery(method.name).fitted_model,
        build_full_crop(SAMPLES[1].pixels),
        build_full_crop(result),
        "whole",
    )

    assert maps[FUSION][:, :3].mean() > maps[FUSION][:, 5:].mean()
