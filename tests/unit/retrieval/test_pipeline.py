from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import pipeline
from retrieval.colours import extract_palette
from retrieval.evaluation.memory_store import InMemoryVectorStore
from retrieval.methods import METHODS
from retrieval.query import Hit, Match, MatchKind, Query, Ranking, Tier, sort_hits

RED, BLUE = (
    extract_palette(np.full((64, 3), colour, np.uint8), np.ones(64, np.float32))
    for colour in ((200, 20, 20), (20, 20, 200))
)


def build_model(*rankings):
    """Return a model whose `rank_items` returns each list of hits in turn."""
    return Mock(rank_items=Mock(side_effect=[Ranking(hits, [], False) for hits in rankings]))


def get_items(hits):
    return [hit.item for hit in hits]


def test_tier_outranks_score_and_relevance_outranks_tier():
    hits = [
        Hit(0, 0, Tier.SIMILAR, 0.9),
        Hit(1, 1, Tier.SAME_CLOTH, 0.1),
        Hit(2, 2, Tier.SIMILAR, 0.2, is_relevant=True),
    ]

    assert get_items(sort_hits(hits)) == [2, 1, 0]


@given(st.lists(st.tuples(st.booleans(), st.sampled_from(Tier), st.integers(0, 99), st.booleans())))
def test_sold_out_items_rank_last_unless_best_match_or_relevant(rows):
    rows = sorted(rows, reverse=True)
    hits = [
        Hit(item, item, tier, score / 100, is_relevant=is_relevant)
        for item, (is_relevant, tier, score, _) in enumerate(rows)
    ]
    sold_out_ids = {item for item, (*_, is_sold_out) in enumerate(rows) if is_sold_out}

    ordered = pipeline.demote_sold_out_hits(hits, sold_out_ids)

    demoted_ids = [
        hit.item
        for hit in hits
        if hit.item in sold_out_ids and hit.tier < Tier.CLOSEST and not hit.is_relevant
    ]
    assert get_items(ordered) == [hit.item for hit in hits if hit.item not in demoted_ids] + demoted_ids


def test_identical_image_in_predicted_class_is_not_demoted():
    assert not pipeline.is_demoted(Hit(1, 1, Tier.PREDICTED_CLASS, 1.0), {1})


def test_text_filter_ranks_matches_then_items_with_text_then_others():
    match, similar, with_text = (
        Hit(0, 0, Tier.SAME_PATTERN, 0.1),
        Hit(1, 1, Tier.SIMILAR, 0.9),
        Hit(2, 2, Tier.SIMILAR, 0.2),
    )
    fitted = build_model([with_text], [match, similar])

    ranking = pipeline.rank_items(fitted, Query([]), Mock(), store_without_text=Mock())

    assert get_items(ranking.hits) == [0, 2, 1]


@pytest.mark.parametrize(("matches", "expected_items"), [([], [1]), ([Match(1, MatchKind.LIKELY, 0.5)], [0])])
def test_other_colours_exclude_palette_of_match_or_else_of_query(matches, expected_items):
    fitted = build_model([Hit(0, 0, Tier.SIMILAR, 0.9), Hit(1, 1, Tier.SIMILAR, 0.8)])
    store = InMemoryVectorStore({}, [b"", b""], palettes=[RED, BLUE])
    query = Query([np.zeros(1)], matches, requires_other_colours=True, palettes=[RED])

    assert get_items(pipeline.rank_items(fitted, query, store).hits) == expected_items


def test_method_without_instance_matching_has_no_matches():
    fitted = SimpleNamespace(method=METHODS["colour-lbp-svm"])

    assert pipeline.find_matches(fitted, Mock(), Mock()) == []
