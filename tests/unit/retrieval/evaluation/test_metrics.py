import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, average_precision_score, f1_score

from retrieval.evaluation import metrics

HITS = st.lists(st.booleans(), min_size=1, max_size=30).filter(any).map(np.array)


@given(HITS)
def test_average_precision_agrees_with_scikit_learn(hits):
    expected = average_precision_score(hits, -np.arange(len(hits)))
    assert metrics.compute_average_precision(hits, hits.sum()) == pytest.approx(expected)


def test_unretrieved_relevant_items_count_as_misses():
    hits = np.array([True, False, True])
    assert metrics.compute_precision_at_k(hits, 4) == 0.5
    assert metrics.compute_average_precision(hits, 4) == pytest.approx((1 + 2 / 3) / 4)
    assert metrics.compute_interpolated_precision(hits, 4) == pytest.approx([1] * 3 + [2 / 3] * 3 + [0] * 5)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1, max_size=30))
def test_classification_agrees_with_scikit_learn(pairs):
    y_true, y_pred = np.array(pairs).T
    results = metrics.compute_classification_metrics(y_true, y_pred, np.ones(len(pairs)), class_count=3)
    assert results["accuracy"] == pytest.approx(accuracy_score(y_true, y_pred))
    expected = f1_score(y_true, y_pred, labels=range(3), average="macro", zero_division=0)
    assert results["f1"] == pytest.approx(expected)


def test_calibration_error_is_the_gap_within_each_bin():
    confidences, is_correct = np.array([0.5, 0.5, 1.0, 1.0]), np.array([True, False, True, False])
    assert metrics.compute_calibration_error(confidences, is_correct) == pytest.approx(0.25)
