import pytest
from hypothesis import given
from hypothesis import strategies as st

from motifs.fields import vocabulary


@given(st.text("ab ,;()\n", max_size=30))
def test_splitting_and_replacing_terms_preserve_other_text(text):
    assert "".join(part for part, _ in vocabulary.split_segments(text)) == text
    assert vocabulary.replace_term(text, "c", "d") == text
    other_terms = [term for term in vocabulary.split_terms(text) if term not in ("a", "b")]
    merged = vocabulary.split_terms(vocabulary.replace_term(text, "a", "b"))
    assert [term for term in merged if term != "b"] == other_terms
    assert merged.count("b") == (other_terms != vocabulary.split_terms(text))


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Central  Java", ["Central Java"]),
        ("Argentina, Bolivia, or Peru", ["Argentina", "Bolivia", "Peru"]),
        ("Peru or Argentina", ["Peru or Argentina"]),
        ("cotton, organza, and/or silk; And wool", ["cotton", "organza", "silk", "wool"]),
    ],
)
def test_text_is_split_into_terms(text, terms):
    assert vocabulary.split_terms(text) == terms


@pytest.mark.parametrize(
    ("text", "merged"),
    [
        ("Cotton, camelid hair", "Cotton"),
        ("camelid hair, dye, and cotton", "cotton, dye"),
        ("silk; Camelid  hair; dye", "silk; cotton; dye"),
    ],
)
def test_replace_term_deduplicates_merged_term(text, merged):
    assert vocabulary.replace_term(text, "camelid hair", "cotton") == merged
