import numpy as np
import pytest

from retrieval.methods.components import DenseLayer, LinearClassifier
from retrieval.methods.distances import compute_euclidean_distances, compute_manhattan_distances
from retrieval.methods.feedback import (
    JudgedResults,
    apply_nearest_neighbour_feedback,
    apply_rocchio_feedback,
    plan_initial_search,
)
from retrieval.methods.published import ROUTE_ALWAYS, ROUTE_WHEN_CONFIDENT, assign_classes, select_class
from retrieval.store import NO_LABEL

# Each of the labels 10, 20 and 30 lies along an axis of its own.
CLASSIFIER = LinearClassifier(np.array([10, 20, 30]), DenseLayer(3 * np.eye(3), np.zeros(3)))
QUERY = np.array([0.8, 0.5, 0.1])


def build_judged_results(*results):
    vectors, classes, judgments = zip(*results, strict=True)
    return JudgedResults(np.array(vectors, float), np.array(classes), np.array(judgments))


def test_assign_classes_predicts_only_missing_labels():
    labels = np.array([30, NO_LABEL, 99])
    assert assign_classes(CLASSIFIER, np.eye(3), labels).tolist() == [30, 20, 99]
    assert assign_classes(None, np.eye(3), labels).tolist() == [30, NO_LABEL, 99]


def test_routing_requires_min_confidence():
    low_confidence = {1: 0.3, 2: 0.4, 3: 0.3}
    assert select_class(low_confidence, ROUTE_ALWAYS) == 2
    assert select_class(low_confidence, ROUTE_WHEN_CONFIDENT) is None
    assert select_class({1: 0.9, 2: 0.1}, ROUTE_WHEN_CONFIDENT) == 1
    assert select_class({}, ROUTE_ALWAYS) is None


@pytest.mark.parametrize("rule", [apply_nearest_neighbour_feedback, apply_rocchio_feedback])
@pytest.mark.parametrize("classifier", [CLASSIFIER, None])
def test_round_without_judgments_leaves_search_unchanged(rule, classifier):
    before = plan_initial_search(QUERY, compute_manhattan_distances, classifier)
    after = rule(QUERY, compute_manhattan_distances, classifier, build_judged_results(([1, 0, 0], 10, 0)))
    assert after.class_probabilities == before.class_probabilities
    assert np.array_equal(after.compute_distances(np.eye(3)), before.compute_distances(np.eye(3)))


@pytest.mark.parametrize("judgment", [0, -1])
def test_unjudged_result_counts_as_irrelevant(judgment):
    plan = apply_nearest_neighbour_feedback(
        np.zeros(1), compute_manhattan_distances, None, build_judged_results(([-4], 1, 1), ([2], 1, judgment))
    )
    assert plan.compute_distances(np.array([[-4.0], [-5], [1], [2]])) == pytest.approx([0, 1 / 8, 1 / 2, 1])


def test_only_relevant_results_give_distance_to_nearest_example():
    plan = apply_nearest_neighbour_feedback(
        np.zeros(1), compute_manhattan_distances, None, build_judged_results(([10], 1, 1))
    )
    assert plan.compute_distances(np.array([[9.0], [2], [5]])).tolist() == [1, 2, 5]


def test_paper_one_does_not_route_to_class_without_relevant_results():
    plan = apply_nearest_neighbour_feedback(
        QUERY,
        compute_manhattan_distances,
        CLASSIFIER,
        build_judged_results(([1, 0, 0], 10, -1), ([1, 0, 0], 10, 0)),
    )
    assert select_class(plan.class_probabilities, ROUTE_WHEN_CONFIDENT) is None


def test_rocchio_moves_query_and_ignores_unjudged_results():
    results = build_judged_results(([2, 0], 1, 1), ([4, 0], 1, 1), ([0, 2], 1, -1), ([9, 9], 1, 0))
    plan = apply_rocchio_feedback(np.ones(2), compute_euclidean_distances, None, results)
    assert plan.query_vector == pytest.approx(np.array([1 + 0.75 * 3, 1 - 0.15 * 2]) / 1.6)


def test_fine_tuning_avoids_rejected_class_without_mutating_classifier():
    before = plan_initial_search(QUERY, compute_euclidean_distances, CLASSIFIER).class_probabilities
    after = apply_rocchio_feedback(
        QUERY, compute_euclidean_distances, CLASSIFIER, build_judged_results(([1, 0.3, 0.1], 10, -1))
    ).class_probabilities
    assert (select_class(before, ROUTE_ALWAYS), select_class(after, ROUTE_ALWAYS)) == (10, 20)
    assert plan_initial_search(QUERY, compute_euclidean_distances, CLASSIFIER).class_probabilities == before


def test_fine_tuning_routes_to_class_of_relevant_result():
    plan = apply_rocchio_feedback(
        QUERY, compute_euclidean_distances, CLASSIFIER, build_judged_results(([0.8, 0.4, 0.2], 30, 1))
    )
    assert select_class(plan.class_probabilities, ROUTE_ALWAYS) == 30


@pytest.mark.parametrize(
    "results",
    [
        build_judged_results(([1, 0, 0], 10, -1), ([0, 1, 0], 20, -1), ([0, 0, 1], 30, -1)),
        build_judged_results(([1, 0, 0], 10, 1), ([1, 0.1, 0], 10, -1)),
        build_judged_results(([1, 0, 0], 99, 1)),
    ],
    ids=["every class rejected", "mixed judgments in one class", "a label newer than the classifier"],
)
def test_uninformative_judgments_keep_routed_class(results):
    assert (
        select_class(
            apply_rocchio_feedback(
                QUERY, compute_euclidean_distances, CLASSIFIER, results
            ).class_probabilities,
            ROUTE_ALWAYS,
        )
        == 10
    )
