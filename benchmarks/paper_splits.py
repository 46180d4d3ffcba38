"""Each paper's split of a labelled dataset into queries and gallery."""

from dataclasses import dataclass

import numpy as np

from retrieval.methods.bandelet import draw_class_ranks
from retrieval.store import NO_LABEL
from retrieval.vectors import Int64Array


@dataclass(frozen=True)
class Split:
    """Dataset indices of the queries and the gallery, and the gallery labels that a method may use."""

    query_indices: Int64Array
    gallery_indices: Int64Array
    known_labels: Int64Array


def split_leave_one_out(labels: Int64Array) -> Split:
    """Paper 1's split. The caller excludes each query from its own results, and fits nothing."""
    all_indices = np.arange(len(labels))
    return Split(all_indices, all_indices, np.full(len(labels), NO_LABEL))


def split_holdout(labels: Int64Array, query_fraction: float, seed: int) -> Split:
    """Hold out `query_fraction` of each class as queries: 0.3 in paper 2, and 0.2 in paper 3."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    is_query = draw_class_ranks(labels, seed) < np.round(query_fraction * sizes[classes])
    return Split(np.flatnonzero(is_query), np.flatnonzero(~is_query), labels[~is_query])


def split_partially_labelled(
    labels: Int64Array, seed: int, per_class: int = 30, query_count: int = 300
) -> Split:
    """Paper 4's split, which it averages over five seeds. Queries are sampled from the unlabelled images."""
    known_labels = np.where(draw_class_ranks(labels, seed) < per_class, labels, NO_LABEL)
    query_indices = np.random.default_rng(seed).permutation(np.flatnonzero(known_labels == NO_LABEL))[
        :query_count
    ]
    gallery_indices = np.setdiff1d(np.arange(len(labels)), query_indices)
    return Split(np.sort(query_indices), gallery_indices, known_labels[gallery_indices])


def split_with_gallery_queries(
    labels: Int64Array, seed: int, per_class: int = 30, query_count: int = 300
) -> Split:
    """Paper 4's literal split: queries are sampled from the whole gallery, including the training images."""
    known_labels = np.where(draw_class_ranks(labels, seed) < per_class, labels, NO_LABEL)
    # A separate random stream, or the queries would correlate with the choice of labelled images.
    query_indices = np.random.default_rng([seed, 1]).permutation(len(labels))[:query_count]
    return Split(np.sort(query_indices), np.arange(len(labels)), known_labels)
