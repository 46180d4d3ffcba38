"""Relevance feedback. A judgment is 1 (relevant), -1 (irrelevant) or 0 (unjudged)."""

import numpy as np

from retrieval.config import RankingConfig
from retrieval.vectors import Float32Array, l2_normalize


def compute_rocchio_vector(
    query_vectors: Float32Array, vectors: Float32Array, judgments: Float32Array
) -> Float32Array:
    """Return the unit query vector, moved towards the relevant `vectors` and away from the irrelevant."""
    centre = l2_normalize(query_vectors.sum(axis=0))
    for weight, judged in ((2, vectors[judgments > 0]), (-0.5, vectors[judgments < 0])):
        centre = centre + weight * judged.sum(axis=0) / (len(judged) + 1)
    return l2_normalize(centre)


def compute_score_correction(
    vectors: Float32Array, scores: Float32Array, judgments: Float32Array, config: RankingConfig
) -> Float32Array:
    """Return the offsets (n,) to add to `scores`, by kernel regression on the judged rows' residuals."""
    judged = np.flatnonzero(judgments)
    # A few judgments must not outweigh the query, or one outlier would reorder the whole page.
    prior = scores * (0.25 + 2.5 / (2 + len(judged)))
    sharpness = config.kernel_sharpness
    kernel = 0.75 * (np.exp(sharpness * (vectors @ vectors[judged].T - 1)) - np.exp(-sharpness))
    residuals = (judgments[judged] > 0) - prior[judged]
    change = kernel @ np.linalg.solve(kernel[judged] + config.judgment_noise * np.eye(len(judged)), residuals)
    return (prior + change - scores).astype(np.float32)
