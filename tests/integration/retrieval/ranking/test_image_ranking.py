import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from retrieval import pipeline
from retrieval.config import RankingConfig
from retrieval.evaluation.memory_store import InMemoryVectorStore
from retrieval.extraction.cropping import build_full_crop
from retrieval.query import SHORTLIST_SIZE, Match, MatchKind, Query, Tier
from retrieval.store import NO_LABEL

# The last design of each style is held out of the catalogue, for use as queries.
CATALOGUE_SIZE = 45
# Some of these ids are not in the store.
IMAGE_ID_SETS = st.sets(st.integers(0, 70), max_size=6)


def rank_query(query, fitted, store, limit=SHORTLIST_SIZE):
    return pipeline.rank_items(fitted, query, store, limit)


def get_image_ids(ranking):
    return [hit.image for hit in ranking.hits]


@pytest.fixture(scope="module")
def labelled_index(build_index, style_labels):
    return build_index(CATALOGUE_SIZE, style_labels)


@pytest.fixture(scope="module")
def two_images_per_item_index(build_index, style_labels):
    return build_index(labels=style_labels, items=np.arange(60) // 2)


@pytest.fixture(scope="module")
def large_embeddings(unlabelled_index, descriptors):
    """Embeddings of more than `SHORTLIST_SIZE` images."""
    rng = np.random.default_rng(0)
    blends = 0.8 * descriptors[rng.integers(60, size=600)] + 0.2 * descriptors[rng.integers(60, size=600)]
    return unlabelled_index[0].embed_descriptors(blends)


def extract_uncropped_descriptors(extractor, image):
    """Return the descriptor of the full `image`, including any background, in a list."""
    return [
        extractor.method.descriptor.pool_batch(extractor.build_batch(build_full_crop(image)))[0].descriptor
    ]


def test_colourways_rank_first_followed_by_same_style(unlabelled_index, descriptors, sample_cloths):
    pages = [
        get_image_ids(rank_query(Query([descriptors[n]], excluded_items=[n]), *unlabelled_index, 8))
        for n in range(60)
    ]
    assert (
        np.mean([sample_cloths[page[0]].design == sample_cloths[n].design for n, page in enumerate(pages)])
        > 0.85
    )
    assert (
        np.mean(
            [sample_cloths[i].style == sample_cloths[n].style for n, page in enumerate(pages) for i in page]
        )
        > 0.85
    )


@settings(max_examples=60)
@given(
    IMAGE_ID_SETS.filter(bool),
    IMAGE_ID_SETS,
    IMAGE_ID_SETS,
    IMAGE_ID_SETS,
    IMAGE_ID_SETS,
    st.booleans(),
    st.integers(1, 40),
)
def test_ranking_invariants_hold_for_any_query(
    two_images_per_item_index,
    descriptors,
    query_ids,
    matched_ids,
    relevant_ids,
    irrelevant_ids,
    excluded,
    is_region,
    limit,
):
    matches = [Match(image, list(MatchKind)[image % 4], 0.5) for image in matched_ids]
    query = Query(
        [descriptors[image % 60] for image in query_ids],
        matches,
        relevant_ids,
        irrelevant_ids,
        is_region,
        excluded,
    )
    hits = rank_query(query, *two_images_per_item_index).hits
    items, scores = [hit.item for hit in hits], [(hit.is_relevant, hit.tier, hit.score) for hit in hits]

    assert sorted(items) == sorted(set(range(30)) - excluded - {image // 2 for image in irrelevant_ids})
    assert np.isfinite(scores).all()
    assert scores == sorted(scores, reverse=True)
    relevant_items = {image // 2 for image in relevant_ids} & set(items)
    assert set(items[: len(relevant_items)]) == relevant_items
    assert rank_query(query, *two_images_per_item_index, limit).hits == hits[:limit]


def test_empty_store_or_query_returns_no_hits(unlabelled_index, descriptors):
    fitted, store = unlabelled_index
    empty = InMemoryVectorStore(fitted.embed_descriptors(descriptors[:0]), [])
    assert (
        rank_query(
            Query([descriptors[0]], [Match(1, MatchKind.SAME_CLOTH, 0.5)], [2], [3]), fitted, empty
        ).hits
        == []
    )
    assert rank_query(Query([]), fitted, store).hits == []


def test_single_image_store_returns_its_image(build_index, descriptors):
    assert get_image_ids(rank_query(Query([descriptors[9]]), *build_index(1))) == [0]


def test_limit_beyond_shortlist_preserves_top_hits(unlabelled_index, descriptors, large_embeddings):
    store, query = InMemoryVectorStore(large_embeddings, [b""] * 600), Query([descriptors[0]], irrelevant=[5])
    top_hits, all_hits = (
        rank_query(query, unlabelled_index[0], store, limit).hits for limit in (SHORTLIST_SIZE, 600)
    )
    assert len(top_hits) == SHORTLIST_SIZE
    assert all_hits[:SHORTLIST_SIZE] == top_hits
    assert sorted(hit.item for hit in all_hits) == [item for item in range(600) if item != 5]
    assert (np.diff([hit.score for hit in all_hits]) <= 0).all()


def test_item_with_many_images_does_not_shrink_shortlist(unlabelled_index, descriptors, large_embeddings):
    fitted = unlabelled_index[0]
    similarities = large_embeddings["style"][:, 0] @ fitted.embed_descriptors(descriptors[:1])["style"][0, 0]
    items = np.where(similarities > np.median(similarities), 1000, np.arange(600))
    assert (
        len(
            rank_query(
                Query([descriptors[0]]),
                fitted,
                InMemoryVectorStore(large_embeddings, [b""] * 600, items=items),
            ).hits
        )
        == SHORTLIST_SIZE
    )


def test_matches_rank_first_despite_different_predicted_style(labelled_index, descriptors):
    matches = [Match(1, MatchKind.SAME_PATTERN, 0.9), Match(2, MatchKind.SAME_CLOTH, 0.1)]
    assert get_image_ids(rank_query(Query([descriptors[45]], matches), *labelled_index, 2)) == [2, 1]


def test_predicted_styles_exclude_hidden_labels(labelled_index, descriptors, style_labels):
    fitted, store = labelled_index
    query = Query([descriptors[45 + 4]])
    label, probability = rank_query(query, fitted, store).styles[0]
    assert label == style_labels[4]
    assert 0.5 < probability <= 1

    visible = np.where(style_labels == label, NO_LABEL, style_labels)[:CATALOGUE_SIZE]
    filtered = InMemoryVectorStore(
        fitted.embed_descriptors(descriptors[:CATALOGUE_SIZE]), [b""] * CATALOGUE_SIZE, visible
    )
    assert label not in dict(rank_query(query, fitted, filtered).styles)


def test_unlabelled_item_is_not_penalised(build_index, descriptors, style_labels):
    labels = np.where(np.arange(60) == 9, NO_LABEL, style_labels)
    assert 9 in get_image_ids(
        rank_query(Query([descriptors[4]], excluded_items=[4]), *build_index(labels=labels), 2)
    )


def test_relevant_judgments_promote_colourways(unlabelled_index, descriptors):
    assert 12 not in get_image_ids(rank_query(Query([descriptors[0]]), *unlabelled_index, 12))
    assert 12 in get_image_ids(rank_query(Query([descriptors[0]], relevant=[2, 7]), *unlabelled_index, 6))


def test_irrelevant_judgments_demote_colourways(unlabelled_index, descriptors):
    assert 10 in get_image_ids(rank_query(Query([descriptors[0]]), *unlabelled_index, 3))
    assert 10 not in get_image_ids(
        rank_query(Query([descriptors[0]], irrelevant=[0, 5]), *unlabelled_index, 6)
    )


def test_multi_image_query_returns_neighbours_of_each_image(unlabelled_index, descriptors):
    page = get_image_ids(rank_query(Query(descriptors[[2, 4]], excluded_items=[2, 4]), *unlabelled_index, 8))
    assert {7, 12, 9, 14} <= set(page)


def test_region_query_returns_image_and_window_of_small_motif(
    extractor, unlabelled_index, descriptors, sample_cloths
):
    host, motif = sample_cloths[0].pixels.copy(), sample_cloths[3].pixels
    host.paste(motif.crop((0, 0, 170, 170)), (275, 0))
    others = [n for n in range(60) if sample_cloths[n].style != sample_cloths[3].style]
    catalogue = np.vstack([extract_uncropped_descriptors(extractor, host), descriptors[others]])
    store = InMemoryVectorStore(unlabelled_index[0].embed_descriptors(catalogue), [b""] * len(catalogue))
    query = Query(extract_uncropped_descriptors(extractor, motif.crop((250, 250, 420, 420))), is_region=True)
    [hit] = rank_query(query, unlabelled_index[0], store, 1).hits
    assert (hit.image, hit.box) == (0, (0.6, 0.0, 1.0, 0.4))


def test_non_textile_query_is_out_of_domain(extractor, labelled_index, descriptors):
    house = Image.new("RGB", (448, 336), "skyblue")
    draw = ImageDraw.Draw(house)
    draw.rectangle((0, 250, 448, 336), "green")
    draw.rectangle((140, 150, 300, 270), "white")
    draw.polygon([(120, 150), (220, 70), (320, 150)], "brown")
    ranking = rank_query(Query(extract_uncropped_descriptors(extractor, house)), *labelled_index)
    assert (ranking.is_out_of_domain, ranking.styles, len(ranking.hits)) == (True, [], CATALOGUE_SIZE)
    assert (
        np.mean(
            [
                rank_query(Query([descriptor]), *labelled_index).is_out_of_domain
                for descriptor in descriptors[CATALOGUE_SIZE:]
            ]
        )
        <= 0.2
    )


def test_confident_match_expands_query(unlabelled_index, descriptors):
    assert not {7, 12} & set(get_image_ids(rank_query(Query([descriptors[0]]), *unlabelled_index, 8)))
    query_with_match = Query([descriptors[0]], [Match(2, MatchKind.LIKELY, 0.5)])
    assert {2, 7, 12} <= set(get_image_ids(rank_query(query_with_match, *unlabelled_index, 4)))


def test_closest_match_ranks_first_without_query_expansion(unlabelled_index, descriptors):
    first, *rest = get_image_ids(
        rank_query(Query([descriptors[0]], [Match(2, MatchKind.CLOSEST, 0.5)]), *unlabelled_index, 8)
    )
    assert first == 2
    assert not {7, 12} & set(rest)


def test_match_judged_irrelevant_does_not_affect_ranking(unlabelled_index, descriptors):
    without_match = Query([descriptors[0]], irrelevant=[2])
    with_match = Query([descriptors[0]], [Match(2, MatchKind.SAME_CLOTH, 0.9)], irrelevant=[2])
    assert rank_query(with_match, *unlabelled_index) == rank_query(without_match, *unlabelled_index)


def test_score_component_sums_follow_rank_order(labelled_index, descriptors):
    query = Query([descriptors[47]], [Match(2, MatchKind.LIKELY, 0.5)], relevant=[7], irrelevant=[3])
    similar_hits = rank_query(query, *labelled_index).hits[2:]
    assert set(similar_hits[0].score_components) == {"photo", "found cloth", "style", "marks"}
    assert np.diff([sum(hit.score_components.values()) for hit in similar_hits]).max() < 0.03


def test_config_overrides_default_shortlist_size(unlabelled_index, descriptors):
    fitted, store = unlabelled_index
    config = RankingConfig(shortlist_size=10)

    hits = pipeline.rank_items(fitted, Query([descriptors[0]]), store, 15, config=config).hits

    assert [hit.tier for hit in hits] == [Tier.SIMILAR] * 10 + [Tier.BEYOND_SHORTLIST] * 5
