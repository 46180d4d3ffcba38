import pytest

from motifs.models import SearchRound
from motifs.search.results import compute_api_score
from retrieval.query import Hit, Tier, sort_hits
from retrieval.serialization import deserialize
from tests.support.released_database import ReleasedDatabase

pytestmark = pytest.mark.no_workers


def test_stored_scores_are_split_and_keep_their_api_values_and_order():
    expected_by_score = {
        5.8333: (True, Tier.SAME_CLOTH),
        3.25: (True, Tier.SIMILAR),
        2.6667: (False, Tier.SAME_CLOTH),
        2.5: (False, Tier.LIKELY),
        2.3333: (False, Tier.CLOSEST),
        2.0: (False, Tier.CLOSEST),
        1.5: (False, Tier.SAME_PATTERN),
        0.0: (False, Tier.SIMILAR),
        -0.25: (False, Tier.BEYOND_SHORTLIST),
    }
    scores = [*expected_by_score, *(step / 10_000 for step in range(-10_000, 60_000, 7))]
    old = ReleasedDatabase("0026_standard_names")
    old.create_row(
        "SearchRound",
        session_id=old.create_row("SearchSession", page_size=20).pk,
        number=1,
        hits=[{"item": index, "image": index, "score": score} for index, score in enumerate(scores)],
        styles=[],
    )

    old.migrate_to_latest()

    hits = [deserialize(Hit, hit) for hit in SearchRound.objects.get().hits]
    assert [(hit.is_relevant, hit.tier) for hit in hits[:9]] == list(expected_by_score.values())
    assert [compute_api_score(hit, ()) for hit in hits] == scores
    assert [scores[hit.item] for hit in sort_hits(hits)] == sorted(scores, reverse=True)
