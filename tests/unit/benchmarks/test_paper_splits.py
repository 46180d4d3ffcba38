import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.paper_splits import (
    split_holdout,
    split_leave_one_out,
    split_partially_labelled,
    split_with_gallery_queries,
)
from retrieval.store import NO_LABEL

LABELS = np.arange(1000) % 10


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(labels=st.lists(st.integers(0, 4), min_size=1, max_size=60), seed=st.integers(0, 9))
def test_gallery_excludes_queries_and_includes_every_class(labels, seed):
    labels = np.array(labels)
    for split in (
        split_holdout(labels, 0.3, seed),
        split_partially_labelled(labels, seed, per_class=2, query_count=5),
    ):
        assert sorted([*split.query_indices, *split.gallery_indices]) == list(range(len(labels)))
        is_labelled = split.known_labels != NO_LABEL
        assert np.array_equal(split.known_labels[is_labelled], labels[split.gallery_indices][is_labelled])
        assert set(split.known_labels[is_labelled]) == set(labels)


def test_holdout_is_stratified_and_seeded():
    first, repeated, other = (split_holdout(LABELS, 0.3, seed).query_indices for seed in (0, 0, 1))
    assert np.bincount(LABELS[first]).tolist() == [30] * 10
    assert first.tolist() == repeated.tolist() != other.tolist()


def test_paper_four_split_has_30_labels_per_class_and_300_queries():
    split = split_partially_labelled(LABELS, seed=0)
    assert len(split.query_indices) == 300
    assert np.bincount(split.known_labels[split.known_labels != NO_LABEL]).tolist() == [30] * 10


def test_paper_one_split_queries_every_image_without_labels():
    split = split_leave_one_out(LABELS)
    assert split.query_indices.tolist() == split.gallery_indices.tolist() == list(range(1000))
    assert set(split.known_labels) == {NO_LABEL}


def test_gallery_queries_are_sampled_independently_of_labels():
    split = split_with_gallery_queries(LABELS, seed=0)
    assert len(split.gallery_indices) == len(LABELS)
    assert np.mean(split.known_labels[split.query_indices] != NO_LABEL) == pytest.approx(0.3, abs=0.07)
