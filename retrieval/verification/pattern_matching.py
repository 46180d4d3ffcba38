"""Find the candidates whose pattern passes geometric and photometric verification against a query."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from retrieval.config import DEFAULT_CONFIG, RankingConfig
from retrieval.extraction.keypoints import Keypoints, is_complete
from retrieval.features import Features
from retrieval.regions import map_point_to_image
from retrieval.vectors import Float32Array, Int64Array
from retrieval.verification.geometric import align_keypoints, compute_screening_scores, list_transformations
from retrieval.verification.photometric import PhotometricComparison, compare_aligned_images


@dataclass(frozen=True)
class PatternMatch:
    comparison: PhotometricComparison
    # The alignment's support, as a multiple of the minimum.
    relative_support: float
    is_verified: bool
    is_inverted: bool
    # Convex hull of the inliers, in normalised coordinates of the catalogue image.
    outline: list[list[float]]
    differences: list[str]

    @property
    def is_same_cloth(self) -> bool:
        return self.is_verified and self.comparison.has_same_colours and not self.is_inverted

    @property
    def has_other_colours(self) -> bool:
        return self.comparison.has_different_colours or self.is_inverted

    @property
    def quality(self) -> float:
        """A score that orders images of the same pattern, typically from 2 to 6."""
        comparison = self.comparison
        agreement = 12 * (comparison.correlation - 0.7) + 4 * (comparison.coverage - 0.8)
        return 1.3 + agreement + 0.8 * float(np.log(self.relative_support))

    @property
    def colour_difference(self) -> float:
        """The colour mismatch, on the same scale as `quality`."""
        comparison = self.comparison
        return (
            2.5 * comparison.hue_change
            + comparison.dye_change
            + 2 * comparison.colour_cast
            + abs(comparison.contrast_change) / 2
        )


def match_patterns(
    query: Features, candidates: Mapping[int, bytes], config: RankingConfig = DEFAULT_CONFIG
) -> dict[int, PatternMatch]:
    """Verify `candidates`, which maps image IDs to serialised keypoints, most probable first."""
    image_ids_by_keypoints = defaultdict(list)
    for image_id, serialised in candidates.items():
        if is_complete(serialised):
            image_ids_by_keypoints[serialised].append(image_id)
    best_matches: dict[bytes, PatternMatch] = {}
    failure_count = 0
    for serialised, view, candidate in _screen_candidates(query, list(image_ids_by_keypoints), config):
        if serialised in best_matches and best_matches[serialised].is_verified:
            continue
        if match := _verify_candidate(view, candidate, config):
            best_matches[serialised] = max(
                match, best_matches.get(serialised, match), key=lambda option: option.quality
            )
        elif (failure_count := failure_count + 1) == config.max_failures:
            break
    return {
        image_id: match
        for serialised, match in best_matches.items()
        for image_id in image_ids_by_keypoints[serialised]
    }


def _screen_candidates(
    query: Features, candidates: Sequence[bytes], config: RankingConfig
) -> Iterator[tuple[bytes, Keypoints, Keypoints]]:
    """Yield (serialised candidate, query view, candidate) in descending order of screening score."""
    parsed = [
        (serialised, points) for serialised in candidates if (points := _parse_keypoints(serialised, config))
    ]
    groups = []
    if query_keypoints := _parse_keypoints(query.keypoints, config):
        views = [query_keypoints, query_keypoints.to_mirrored(), query_keypoints.to_inverted()]
        groups.append(
            [
                (serialised, view, points)
                for rank, (serialised, points) in enumerate(parsed)
                for view in (views if rank < config.max_inverted_candidates else views[:2])
            ]
        )
    if rectified := _parse_keypoints(query.rectified_keypoints, config):
        groups.append([(serialised, rectified, points) for serialised, points in parsed])
    scored = [
        pair
        for group in filter(None, groups)
        for pair in zip(compute_screening_scores([entry[1:] for entry in group], config), group, strict=True)
    ]
    yield from (
        entry
        for score, entry in sorted(scored, key=lambda pair: -pair[0])
        if score >= config.min_screening_score
    )


def _parse_keypoints(serialised: bytes, config: RankingConfig) -> Keypoints | None:
    """Return None if `serialised` is truncated or has fewer than `config.min_inliers` keypoints."""
    return (
        points
        if is_complete(serialised) and len(points := Keypoints.from_bytes(serialised)) >= config.min_inliers
        else None
    )


def _verify_candidate(query: Keypoints, candidate: Keypoints, config: RankingConfig) -> PatternMatch | None:
    alignment = align_keypoints(query, candidate, config)
    if alignment is None or alignment.support < config.min_support:
        return None
    outline = _compute_convex_hull(candidate, alignment.candidate_indices)
    if (
        max(map(cv2.contourArea, (outline, _compute_convex_hull(query, alignment.query_indices))))
        < config.min_area
    ):
        return None
    comparison = compare_aligned_images(alignment, config)
    if (
        comparison is None
        or (confidence := comparison.correlation + alignment.compute_inlier_ratio() / 2)
        < config.min_confidence
    ):
        return None
    return PatternMatch(
        comparison,
        alignment.support / config.min_support,
        is_verified=confidence >= config.verified_confidence,
        is_inverted=query.is_inverted,
        outline=[map_point_to_image(x, y, candidate.box) for x, y in outline],
        differences=list_transformations(alignment, config),
    )


def _compute_convex_hull(keypoints: Keypoints, indices: Int64Array) -> Float32Array:
    points = keypoints.positions[indices]
    corners = np.column_stack([points.real / keypoints.width, points.imag / keypoints.height])
    return np.asarray(cv2.convexHull(corners), np.float32).reshape(-1, 2)
