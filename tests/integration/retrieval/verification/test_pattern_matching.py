import json
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from retrieval import pipeline
from retrieval.evaluation.memory_store import InMemoryVectorStore
from retrieval.extraction import keypoints
from retrieval.extraction.keypoints import Keypoints
from retrieval.features import Features
from retrieval.query import MatchKind
from retrieval.regions import FULL_IMAGE_BOX
from tests.support.helpers import place_on_backdrop, render_room_scene, simulate_phone_photo

IKAT, LATTICE, DOTS = 2, 3, 4


def detect_full_image_keypoints(image):
    return keypoints.detect_keypoints(image, FULL_IMAGE_BOX)


@pytest.fixture
def find_verified_matches(extractor, unlabelled_index):
    def match_image(image, store=None):
        """Return the matches that passed geometric verification."""
        fitted = unlabelled_index[0]
        results = pipeline.find_matches(
            fitted, extractor.extract_query_features(image, fitted.codebook), store or unlabelled_index[1]
        )
        return [match for match in results if match.outline]

    return match_image


@pytest.fixture
def build_store(unlabelled_index):
    def build_from_features(features):
        embedded = unlabelled_index[0].embed_descriptors(
            np.array([image_features.descriptor for image_features in features])
        )
        return InMemoryVectorStore(embedded, [image_features.keypoints for image_features in features])

    return build_from_features


@pytest.mark.parametrize(
    ("transform", "method_name"), [(ImageOps.mirror, "to_mirrored"), (ImageOps.invert, "to_inverted")]
)
def test_transformed_keypoints_match_redetected_keypoints(transform, method_name, sample_cloths):
    derived = getattr(
        Keypoints.from_bytes(detect_full_image_keypoints(sample_cloths[IKAT].pixels).to_bytes()), method_name
    )()
    detected = detect_full_image_keypoints(transform(sample_cloths[IKAT].pixels))
    similarity_matrix = derived.descriptors @ detected.descriptors.T
    nn_indices = similarity_matrix.argmax(axis=1)
    assert np.median(similarity_matrix.max(axis=1)) > 0.98
    assert np.median(abs(derived.positions - detected.positions[nn_indices])) < 1
    assert np.median(abs(derived.poses / detected.poses[nn_indices] - 1)) < 0.05


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("source", [IKAT, LATTICE, DOTS, 15 + IKAT, 30 + LATTICE])
def test_distorted_photo_matches_only_its_source_as_same_cloth(
    source, mirror, sample_cloths, find_verified_matches
):
    photo = simulate_phone_photo(sample_cloths[source].pixels, seed=source)
    first, *others = find_verified_matches(ImageOps.mirror(photo) if mirror else photo)
    assert first.image == source
    assert first.kind == MatchKind.SAME_CLOTH
    assert {other.kind for other in others} <= {MatchKind.SAME_PATTERN, MatchKind.CLOSEST}
    assert {sample_cloths[other.image].style for other in others} <= {sample_cloths[source].style}


@pytest.mark.parametrize("source", [IKAT, LATTICE, DOTS + 5])
def test_foreshortened_cloth_matches_as_same_cloth(source, sample_cloths, find_verified_matches):
    first = find_verified_matches(render_room_scene(sample_cloths[source].pixels))[0]
    assert first.image == source
    assert first.kind == MatchKind.SAME_CLOTH


@pytest.mark.parametrize("channel_order", [(1, 2, 0), (2, 0, 1), (2, 1, 0)])
@pytest.mark.parametrize("source", [IKAT, LATTICE, DOTS])
def test_unindexed_colourway_never_matches_as_same_cloth(
    source, channel_order, sample_cloths, find_verified_matches
):
    recoloured = Image.fromarray(np.asarray(sample_cloths[source].pixels)[..., channel_order])
    assert MatchKind.SAME_CLOTH not in {match.kind for match in find_verified_matches(recoloured)}


def test_outline_uses_full_image_coordinates(extractor, sample_cloths, find_verified_matches, build_store):
    catalogue_image = place_on_backdrop(sample_cloths[IKAT].pixels)
    [match] = find_verified_matches(
        catalogue_image, build_store(extractor.extract_features([catalogue_image]))
    )
    edges = [*np.min(match.outline, axis=0), *np.max(match.outline, axis=0)]
    np.testing.assert_allclose(edges, np.divide((130, 60, 330, 400), 448), atol=0.07)


def test_other_colourways_match_as_same_pattern(sample_cloths, features, find_verified_matches, build_store):
    store = build_store(features[:15])
    results = {
        match.image: match.kind for match in find_verified_matches(sample_cloths[LATTICE].pixels, store)
    }
    assert results == {LATTICE: MatchKind.SAME_CLOTH} | dict.fromkeys(
        (LATTICE + 5, LATTICE + 10), MatchKind.SAME_PATTERN
    )


def test_inverted_image_matches_as_same_pattern(sample_cloths, features, find_verified_matches, build_store):
    [match] = find_verified_matches(ImageOps.invert(sample_cloths[IKAT].pixels), build_store(features[:5]))
    assert (match.image, match.kind) == (IKAT, MatchKind.SAME_PATTERN)


def test_outline_bounds_the_queried_region(extractor, find_verified_matches, build_store):
    noise = np.random.default_rng(0).integers(256, size=(28, 40, 3), dtype=np.uint8)
    cloth = Image.fromarray(noise).resize((440, 308), Image.Resampling.BICUBIC)
    [match] = find_verified_matches(
        cloth.crop((220, 0, 440, 154)).rotate(90, expand=True),
        build_store(extractor.extract_features([cloth])),
    )
    outline = np.array(json.loads(json.dumps(asdict(match)))["outline"])
    np.testing.assert_allclose([*outline.min(axis=0), *outline.max(axis=0)], [0.5, 0, 1, 0.5], atol=0.08)


def test_all_duplicate_images_match_as_same_cloth(
    sample_cloths, features, find_verified_matches, build_store
):
    results = find_verified_matches(
        simulate_phone_photo(sample_cloths[IKAT].pixels), build_store([features[IKAT]] * 25 + features[3:6])
    )
    assert [match.image for match in results if match.kind == MatchKind.SAME_CLOTH] == list(range(25))


def test_shared_logo_does_not_match(extractor, sample_cloths, find_verified_matches, build_store):
    def add_shop_logo(image):
        catalogue_image = Image.new("RGB", (448, 448), "white")
        catalogue_image.paste(image.resize((300, 300)), (74, 130))
        ImageDraw.Draw(catalogue_image).text((20, 20), "Loom & Dye Works", fill="black", font_size=36)
        return catalogue_image

    store = build_store(extractor.extract_features([add_shop_logo(sample_cloths[IKAT].pixels)]))
    assert find_verified_matches(add_shop_logo(sample_cloths[DOTS].pixels), store) == []
    assert (
        find_verified_matches(add_shop_logo(sample_cloths[IKAT].pixels), store)[0].kind
        == MatchKind.SAME_CLOTH
    )


def test_unindexed_design_and_blank_photo_have_no_matches(
    sample_cloths, features, find_verified_matches, build_store
):
    assert (
        find_verified_matches(
            simulate_phone_photo(sample_cloths[45 + IKAT].pixels), build_store(features[:45])
        )
        == []
    )
    assert find_verified_matches(Image.new("RGB", (300, 200), "grey")) == []


@pytest.mark.parametrize("end_offset", [0, 3, 1000, -100])
def test_truncated_keypoints_are_skipped(
    end_offset, sample_cloths, features, find_verified_matches, build_store
):
    truncated = Features(features[IKAT].descriptor, features[IKAT].keypoints[:end_offset])
    assert [
        match.image
        for match in find_verified_matches(
            sample_cloths[IKAT].pixels, build_store([truncated, features[IKAT]])
        )
    ] == [1]
