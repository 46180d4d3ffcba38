"""Instance matching: identify the query's cloth from texture, colour, geometry and SigLIP 2.

Each similarity is converted to a z-score over the shortlist, so that they can be averaged in any catalogue.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, zip_longest

import numpy as np
from numpy.typing import NDArray

from retrieval.config import CueConfig, RankingConfig
from retrieval.extraction.colour_histograms import HISTOGRAM_LENGTH
from retrieval.query import Match, MatchKind, SiglipProvider, sort_unique_matches
from retrieval.ranking.spaces import DETAIL, IDENTITY, STYLE, SUBJECT
from retrieval.store import SIGLIP_SPACE, EmbeddingBatch, VectorStore, select_rows
from retrieval.vectors import Float32Array, find_first_indices, sigmoid
from retrieval.verification.pattern_matching import PatternMatch


@dataclass
class Shortlist:
    """The candidates for one query. `rows` are in the identity space, and each array has shape (n,)."""

    config: RankingConfig
    store: VectorStore
    subject_vector: Float32Array
    rows: EmbeddingBatch
    textures: Float32Array
    z_scores: dict[str, Float32Array]
    # Most probable first.
    images_to_verify: list[int]
    # The results of verification, by image ID.
    patterns: Mapping[int, PatternMatch] = field(default_factory=dict)

    def compute_score_components(self) -> dict[str, Float32Array]:
        config = self.config
        cues = {"texture": config.texture_cue, "colour": config.colour_cue, "siglip": config.siglip_cue}
        total_weight = sum(cues[name].weight for name in self.z_scores)
        components = {
            name: scores * (cues[name].weight / total_weight) for name, scores in self.z_scores.items()
        }
        return components | {"geometry": self._geometry_scores}

    @cached_property
    def _geometry_scores(self) -> Float32Array:
        """Shape (n,). Zero for candidates that failed verification or have different colours."""
        scores = np.zeros(len(self.rows.images), np.float32)
        patterns = enumerate(map(self.get_pattern_match, range(len(scores))))
        aligned = {index: pattern for index, pattern in patterns if pattern and not pattern.has_other_colours}
        if aligned:
            indices = np.array(list(aligned))
            qualities, differences = np.array(
                [(pattern.quality, pattern.colour_difference) for pattern in aligned.values()]
            ).T
            best, colours = qualities.argmax(), self.z_scores["colour"][indices]
            # Geometric quality is noisy, so it must not exclude a colourway whose colours match better. Among
            # several images of one cloth, it is the most reliable cue.
            is_duplicate = self._find_same_colours(indices[best])[indices]
            has_better_colours = (differences < differences[best]) | (colours > colours[best])
            weights = np.select(
                [is_duplicate, has_better_colours],
                [self.config.duplicate_weight, self.config.colourway_weight],
                1,
            )
            qualities = qualities[best] - weights * (qualities[best] - qualities)
            scores[indices] = qualities - (differences - differences.min())
        return scores.clip(0)

    def compute_colour_similarities(self, index: int) -> Float32Array:
        colours = self.rows.vectors[:, -HISTOGRAM_LENGTH:]
        return colours @ colours[index]

    def _find_same_colours(self, index: int) -> NDArray[np.bool_]:
        """Return a mask (n,) of the candidates that have the colours of the one at `index`.

        The photometric comparison catches duplicates whose histograms differ because of compression.
        """
        reference, patterns = (
            self.get_pattern_match(index),
            map(self.get_pattern_match, range(len(self.rows.images))),
        )
        is_photometric_match = [
            bool(reference and candidate and reference.comparison.is_similar_to(candidate.comparison))
            for candidate in patterns
        ]
        return (
            self.compute_colour_similarities(index) >= self.config.same_colours_similarity
        ) | is_photometric_match

    def compute_scores(self) -> Float32Array:
        return np.sum(list(self.compute_score_components().values()), axis=0)

    def get_pattern_match(self, index: int) -> PatternMatch | None:
        return self.patterns.get(int(self.rows.images[index]))

    def get_top_candidates(self) -> tuple[list[int], float]:
        """Return the indices of the top image and its duplicates, and the score margin to the runner-up."""
        scores, vectors = self.compute_scores(), self.rows.vectors
        best = int(scores.argmax())
        is_same_cloth = [
            bool((pattern := self.get_pattern_match(index)) and pattern.is_same_cloth)
            for index in range(len(scores))
        ]
        is_duplicate = (vectors == vectors[best]).all(axis=1)
        if is_same_cloth[best]:
            is_duplicate |= is_same_cloth & self._find_same_colours(best)
        runner_up_scores = scores[~is_duplicate & (self.rows.items != self.rows.items[best])]
        return np.flatnonzero(is_duplicate).tolist(), float(
            scores[best] - (runner_up_scores.max() if len(runner_up_scores) else 0)
        )


def retrieve_shortlist(
    embedded: Mapping[str, Float32Array], store: VectorStore, config: RankingConfig
) -> Shortlist | None:
    """Return None if `store` is empty. `embedded` holds the query's vector in each space."""
    by_window = store.find_nearest_bounded(DETAIL, embedded[DETAIL], config.detail_row_count)
    by_style = store.find_nearest(STYLE, embedded[STYLE], config.style_row_count)
    rows = store.fetch_embeddings(IDENTITY, np.union1d(by_window.images, by_style.images).tolist())
    if not len(rows.images):
        return None
    texture, colour = (
        part.sum(axis=1) for part in np.hsplit(rows.vectors * embedded[IDENTITY], [-HISTOGRAM_LENGTH])
    )
    z_scores = {
        "texture": _compute_z_scores(texture, config.texture_cue),
        # The logarithm amplifies differences between similar histograms, which distinguish colourways.
        "colour": _compute_z_scores(-np.log(1.02 - colour.clip(max=1)), config.colour_cue),
    }
    by_score = select_rows(rows, np.argsort(-z_scores["texture"] - z_scores["colour"], kind="stable"))
    rankings = map(
        _take_distinct_images, (by_score, by_window, by_style), config.verification_counts, strict=False
    )
    candidate_ids = [
        image_id for image_id in dict.fromkeys(chain(*zip_longest(*rankings))) if image_id is not None
    ]
    return Shortlist(config, store, embedded[SUBJECT], rows, texture, z_scores, candidate_ids)


def select_best_matches(shortlist: Shortlist, siglip: SiglipProvider | None) -> list[Match]:
    """Return the best match and the other colourways of its pattern, or no matches if none is plausible."""
    config = shortlist.config
    top_candidates, margin = shortlist.get_top_candidates()
    siglip_cosine = 0.0
    if (
        siglip
        and margin < config.early_exit_margin
        and _classify_top_match(shortlist, top_candidates[0], margin) != MatchKind.SAME_CLOTH
    ):
        siglip_cosine = _add_siglip_scores(shortlist, siglip)
        top_candidates, margin = shortlist.get_top_candidates()

    kinds = {}
    if shortlist.patterns or _is_plausible_match(shortlist, top_candidates[0], siglip_cosine):
        kinds = dict.fromkeys(top_candidates, _classify_top_match(shortlist, top_candidates[0], margin))
    has_verified_match = MatchKind.SAME_CLOTH in kinds.values()
    for index, colour_similarity in enumerate(shortlist.compute_colour_similarities(top_candidates[0])):
        if index not in kinds and (pattern := shortlist.get_pattern_match(index)):
            is_rejected = (
                has_verified_match
                and not pattern.is_same_cloth
                and colour_similarity < config.different_colours_similarity
            )
            # A candidate with ambiguous colours may be the same cloth, so it is not labelled as a colourway.
            if not (pattern.has_other_colours or is_rejected):
                kinds[index] = MatchKind.CLOSEST
            elif pattern.is_verified:
                kinds[index] = MatchKind.SAME_PATTERN
    return _build_matches(shortlist, kinds)


def select_verified_matches(shortlist: Shortlist) -> list[Match]:
    """Return every verified candidate. Lighting is assumed good, so each is the same cloth or a colourway."""
    kinds = {
        index: MatchKind.SAME_CLOTH if pattern.is_same_cloth else MatchKind.SAME_PATTERN
        for index in range(len(shortlist.rows.images))
        if (pattern := shortlist.get_pattern_match(index)) and pattern.is_verified
    }
    return _build_matches(shortlist, kinds)


def _take_distinct_images(rows: EmbeddingBatch, count: int) -> list[int]:
    """Return the IDs of the first `count` distinct images, plus those of their duplicates."""
    first_indices = find_first_indices(rows.images)
    is_new = np.diff(rows.vectors[first_indices], axis=0, prepend=np.inf).any(axis=1)
    return rows.images[first_indices][is_new.cumsum() <= count].tolist()


def _compute_z_scores(similarities: Float32Array, cue: CueConfig) -> Float32Array:
    return (similarities - similarities.mean()) / (similarities.std() + cue.min_deviation)


def _add_siglip_scores(shortlist: Shortlist, siglip: SiglipProvider) -> float:
    """Add SigLIP 2 z-scores to `shortlist`. Return the highest cosine, or 0 if SigLIP 2 was not used."""
    config = shortlist.config
    stored = shortlist.store.fetch_embeddings(SIGLIP_SPACE, shortlist.rows.images.tolist())
    has_vector = np.isin(shortlist.rows.images, stored.images)
    if (
        not has_vector[np.argsort(-shortlist.compute_scores())[: config.siglip_required_top_k]].all()
        or (vector := siglip()) is None
    ):
        return 0
    cosines = (stored.vectors @ vector)[np.isin(stored.images, shortlist.rows.images)]
    shortlist.z_scores["siglip"] = np.zeros(len(has_vector), np.float32)
    shortlist.z_scores["siglip"][has_vector] = _compute_z_scores(cosines, config.siglip_cue)
    return float(cosines.max())


def _is_plausible_match(shortlist: Shortlist, top_index: int, siglip_cosine: float) -> bool:
    """Return whether the candidate at `top_index` should rank first although none passed verification."""
    config = shortlist.config
    subjects = shortlist.store.fetch_embeddings(SUBJECT, shortlist.rows.images.tolist())
    subject_similarity = (subjects.vectors @ shortlist.subject_vector).max(initial=-1)
    if subject_similarity >= config.catalogue_like_similarity:
        return bool(shortlist.textures.max() - shortlist.textures[top_index] <= config.max_texture_gap)
    if siglip_cosine >= config.siglip_in_domain_similarity:
        return bool(subject_similarity >= config.min_subject_with_siglip)
    return bool(subject_similarity >= config.min_in_domain_similarity)


def _classify_top_match(shortlist: Shortlist, index: int, margin: float) -> MatchKind:
    pattern, config = shortlist.get_pattern_match(index), shortlist.config
    if pattern and pattern.has_other_colours:
        return MatchKind.SAME_PATTERN if pattern.is_verified else MatchKind.CLOSEST
    if pattern and pattern.is_same_cloth and margin >= config.same_cloth_margin:
        return MatchKind.SAME_CLOTH
    is_likely = margin >= (config.likely_margin_with_pattern if pattern else config.likely_margin)
    return MatchKind.LIKELY if is_likely else MatchKind.CLOSEST


def _build_matches(shortlist: Shortlist, kinds: Mapping[int, MatchKind]) -> list[Match]:
    components, strengths = (
        shortlist.compute_score_components(),
        sigmoid(shortlist.compute_scores() / np.float32(4)).clip(0.01, 0.99),
    )

    def build_match(index: int) -> Match:
        pattern = shortlist.get_pattern_match(index)
        return Match(
            int(shortlist.rows.images[index]),
            kinds[index],
            round(float(strengths[index]), 4),
            pattern.outline if pattern else [],
            pattern.differences if pattern else [],
            {name: round(float(values[index]), 2) for name, values in components.items()},
        )

    return sort_unique_matches([build_match(index) for index in kinds])
