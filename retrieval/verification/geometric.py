"""Geometric verification: align two sets of keypoints despite rotation, perspective and folds."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from retrieval.config import RankingConfig
from retrieval.extraction.keypoints import Keypoints
from retrieval.vectors import Complex64Array, Float32Array, Int64Array, find_first_indices


@dataclass(frozen=True)
class Alignment:
    """`warp` maps query positions to candidate positions.

    The two index arrays list the inlier correspondences.
    """

    query: Keypoints
    candidate: Keypoints
    warp: Complex64Array
    query_indices: Int64Array
    candidate_indices: Int64Array
    # The inlier count, with each inlier weighted by its similarity above `config.chance_similarity`.
    support: float

    def warp_positions(self, positions: Complex64Array) -> Complex64Array:
        return _build_warp_terms(positions, self.query)[:, : len(self.warp)] @ self.warp

    def compute_inlier_ratio(self) -> float:
        """Return the number of inliers as a fraction of the possible correspondences in the overlap."""
        warped = self.warp_positions(self.query.positions)
        x, y = warped.real, warped.imag
        inside = (x > 0) & (y > 0) & (x < self.candidate.width) & (y < self.candidate.height)
        overlap = np.zeros((self.candidate.height + 1, self.candidate.width + 1), np.uint8)
        if inside.any():
            cv2.fillConvexPoly(overlap, cv2.convexHull(np.column_stack([x, y])[inside].astype(np.int32)), 1)
        candidate_count = overlap[
            self.candidate.positions.imag.astype(int), self.candidate.positions.real.astype(int)
        ].sum()
        inlier_count = len(self.query_indices)
        return inlier_count / max(min(inside.sum(), candidate_count), inlier_count)


def compute_screening_scores(
    pairs: Sequence[tuple[Keypoints, Keypoints]], config: RankingConfig
) -> NDArray[np.floating]:
    """Score each (query view, candidate) in `pairs` by Hough voting on rotation and scale.

    Returns shape (n,).

    Unlike `align_keypoints`, this is cheap enough to run on a whole shortlist.
    """
    stride = slice(None, None, config.screening_stride)

    def match_pairs(chunk: Sequence[tuple[Keypoints, Keypoints]]) -> list[tuple[Int64Array, Float32Array]]:
        return [
            _find_nearest_neighbours(query.descriptors[stride] @ candidate.descriptors.T)
            for query, candidate in chunk
        ]

    # Inference has finished at this point, so a second core is idle.
    with ThreadPoolExecutor(1) as executor:
        second_half = executor.submit(match_pairs, pairs[len(pairs) // 2 :])
        nearest = match_pairs(pairs[: len(pairs) // 2]) + second_half.result()
    relative_poses = np.array(
        [
            candidate.poses[nn_indices] / query.poses[stride]
            for (query, candidate), (nn_indices, _) in zip(pairs, nearest, strict=True)
        ]
    )
    weights = _compute_match_weights(np.array([similarities for _, similarities in nearest]), config)
    angles = (np.angle(relative_poses) * (9 / np.pi) + 18).astype(int) % 18
    scales = (np.log2(np.abs(relative_poses)) * 3 + 8).astype(int).clip(0, 15)
    cells = (np.arange(len(pairs))[:, None] * 18 + angles) * 16 + scales
    votes = np.bincount(cells.ravel(), weights.ravel(), len(pairs) * 18 * 16).reshape(-1, 18, 16)
    votes = votes + np.roll(votes, 1, axis=1)
    return (votes[..., 1:] + votes[..., :-1]).max(axis=(1, 2))


def align_keypoints(query: Keypoints, candidate: Keypoints, config: RankingConfig) -> Alignment | None:
    """Seed with consistent correspondences, then refit a warp's inliers at each of `config.search_radii`."""
    similarity_matrix = query.descriptors @ candidate.descriptors.T
    sources, targets = _find_seed_inliers(query, candidate, similarity_matrix, config)
    if len(sources) < 4:
        return None
    similar_sources, similar_targets = np.divmod(
        np.flatnonzero(similarity_matrix > config.chance_similarity), len(candidate)
    )
    mean_pose = np.mean(candidate.poses[targets] / query.poses[sources])
    relative_poses = candidate.poses[similar_targets] / query.poses[similar_sources]
    is_pose_consistent = np.abs(relative_poses / mean_pose - 1) < config.pose_tolerance
    similar_sources, similar_targets = (
        similar_sources[is_pose_consistent],
        similar_targets[is_pose_consistent],
    )
    order = np.argsort(-similarity_matrix[similar_sources, similar_targets])
    similar_sources, similar_targets = similar_sources[order], similar_targets[order]

    terms = _build_warp_terms(query.positions, query)
    extent = abs(mean_pose) * (query.width * query.height) ** 0.5
    for radius in config.search_radii:
        active_terms = terms[:, : 2 if len(sources) < 8 else 3 if len(sources) < 24 else 6]
        warp = np.linalg.lstsq(active_terms[sources], candidate.positions[targets], rcond=1e-3)[0]
        residuals = np.abs((active_terms @ warp)[similar_sources] - candidate.positions[similar_targets])
        inliers = np.flatnonzero(residuals < max(radius * extent, 2))
        inliers = inliers[find_first_indices(similar_sources[inliers])]
        inliers = inliers[find_first_indices(similar_targets[inliers])]
        sources, targets = similar_sources[inliers], similar_targets[inliers]
        if len(sources) < 4:
            return None
    if len(sources) < config.min_inliers:
        return None
    support = float(_compute_match_weights(similarity_matrix[sources, targets], config).sum())
    return Alignment(query, candidate, warp, sources, targets, support)


def _compute_match_weights(similarities: Float32Array, config: RankingConfig) -> Float32Array:
    return (np.maximum(similarities - config.chance_similarity, 0) / (1 - config.chance_similarity)) ** 3


def _find_nearest_neighbours(similarity_matrix: Float32Array) -> tuple[Int64Array, Float32Array]:
    """Return each row's best column index and similarity. There is no ratio test, because motifs repeat."""
    nn_indices = similarity_matrix.argmax(axis=1)
    return nn_indices, similarity_matrix[np.arange(len(similarity_matrix)), nn_indices]


def _find_seed_inliers(
    query: Keypoints, candidate: Keypoints, similarity_matrix: Float32Array, config: RankingConfig
) -> tuple[Int64Array, Int64Array]:
    """Return the inliers of the best hypothesis.

    Each of the top `config.seed_count` matches defines a similarity transform.
    """
    nn_indices, similarities = _find_nearest_neighbours(similarity_matrix)
    sources, targets = query.positions, candidate.positions[nn_indices]
    relative_poses = candidate.poses[nn_indices] / query.poses
    seeds = np.argsort(-similarities)[: config.seed_count, None]
    offsets = relative_poses[seeds] * (sources - sources[seeds])
    is_inlier = np.abs(targets - targets[seeds] - offsets) < 3 + 0.15 * np.abs(offsets).clip(max=100)
    is_inlier &= np.abs(relative_poses - relative_poses[seeds]) < config.pose_tolerance * np.abs(
        relative_poses[seeds]
    )
    is_inlier &= similarities > config.chance_similarity
    group = np.flatnonzero(is_inlier[(is_inlier @ _compute_match_weights(similarities, config)).argmax()])
    return group, nn_indices[group]


def _build_warp_terms(positions: Complex64Array, query: Keypoints) -> Complex64Array:
    """Return the polynomial terms of `positions`, shape (n, 6).

    The first two give a similarity transform, three an affine one, and all six model perspective and drape.
    """
    z = (positions - complex(query.width, query.height) / 2) / (query.width * query.height) ** 0.5
    return np.column_stack([np.ones_like(z), z, z.conj(), z * z, z * z.conj(), z.conj() ** 2])


def list_transformations(alignment: Alignment, config: RankingConfig) -> list[str]:
    pose = alignment.warp[1]
    area = abs(pose) ** 2 / (alignment.candidate.width * alignment.candidate.height)
    flags = {
        "mirrored": alignment.query.is_mirrored,
        "turned": abs(np.angle(pose, deg=True)) > config.min_rotation_degrees,
        "cropped": min(area, 1 / area) < config.max_shared_area,
    }
    return [name for name, is_present in flags.items() if is_present]
