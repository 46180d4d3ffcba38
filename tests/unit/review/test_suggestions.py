from hypothesis import given
from hypothesis import strategies as st

from motifs.review import suggestions


@given(st.lists(st.sampled_from(["", "ikat", "Ikat", "batik"]), max_size=30))
def test_each_neighbour_votes_once(values):
    results = suggestions.count_votes(list(enumerate(values)))

    voters = [index for index, value in enumerate(values) if value][: suggestions.MAX_VOTERS]
    assert sorted(image for suggestion in results for image in suggestion.supporting_image_ids) == voters
    assert abs(sum(suggestion.vote_fraction for suggestion in results) - bool(voters)) < 1e-9
