"""Re-rank by diffusion on a k-nearest-neighbour graph: images that share neighbours score as similar."""

import numpy as np

from retrieval.config import RankingConfig
from retrieval.vectors import Float32Array, invert_positive_definite, l2_normalize


class Diffusion:
    """Built for each query from its shortlist `vectors` (n, dimensions), so hidden items have no effect."""

    def __init__(self, vectors: Float32Array, config: RankingConfig) -> None:
        self._seed_temperature = config.seed_temperature
        similarity = vectors @ vectors.T
        np.fill_diagonal(similarity, 0)
        thresholds = np.sort(similarity)[:, -min(config.diffusion_neighbour_count, len(vectors)), None]
        edges = np.where(similarity >= thresholds, similarity.clip(0), 0)
        edges *= edges * edges
        edges += edges.T
        normaliser = (edges.sum(axis=1) + 1e-6) ** -0.5
        edges *= config.continue_probability * np.outer(normaliser, normaliser)
        self._visits = invert_positive_definite(np.eye(len(vectors), dtype=np.float32) - edges)
        self.profiles = l2_normalize(self._visits)

    def diffuse_similarities(self, similarities: Float32Array) -> Float32Array:
        """Map `similarities` (n,) to [0, 1]: the overlap of random walks from a candidate and the query."""
        seeds = np.exp((similarities - similarities.max()) / self._seed_temperature)
        return self.profiles @ l2_normalize(seeds @ self._visits)
