"""The input and output types of every method's ranking."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from retrieval.colours import Palette
from retrieval.regions import WINDOWS, Box
from retrieval.serialization import StoredKey
from retrieval.store import NO_LABEL, EmbeddingBatch
from retrieval.vectors import Float16Array, Float32Array, Int64Array

SHORTLIST_SIZE = 200

# Returns the query's SigLIP 2 embedding, or None if it is unavailable. It is slow, so it is called lazily.
SiglipProvider = Callable[[], Float32Array | None]


class Tier(IntEnum):
    """The class of a hit. A higher tier ranks first, whatever the scores. Rounds store these values."""

    # Ordered by distance alone, without re-ranking.
    BEYOND_SHORTLIST = -1
    SIMILAR = 0
    # A published method has no matches, and uses this tier for the class that it searches first.
    SAME_PATTERN = PREDICTED_CLASS = 1
    CLOSEST = 2
    LIKELY = 3
    SAME_CLOTH = 4


class MatchKind(StrEnum):
    """The confidence class of a match, in display order."""

    # Geometrically verified, with matching colours.
    SAME_CLOTH = "same cloth"
    # Not verified, but with a large score margin over the runner-up.
    LIKELY = "likely"
    # The top score, with a small margin.
    CLOSEST = "closest"
    # Geometrically verified, with different colours.
    SAME_PATTERN = "same pattern"


@dataclass(frozen=True)
class Match:
    """A result of instance matching: a catalogue image that may show the query's cloth."""

    image: Annotated[int, StoredKey("image")]
    kind: Annotated[MatchKind, StoredKey("kind")]
    # In [0, 1]. Orders matches of the same `kind`.
    strength: Annotated[float, StoredKey("strength")]
    # Polygon around the verified region, in normalised coordinates of the catalogue image.
    outline: Annotated[Sequence[Sequence[float]], StoredKey("outline")] = ()
    # Any of "mirrored", "turned" and "cropped".
    differences: Annotated[Sequence[str], StoredKey("differences")] = ()
    # The contributions of "texture", "colour", "siglip" and "geometry" to the score.
    score_components: Annotated[Mapping[str, float], StoredKey("evidence")] = field(default_factory=dict)

    @property
    def is_confident(self) -> bool:
        """Whether the image has the query's pattern, regardless of colour."""
        return self.kind != MatchKind.CLOSEST or bool(self.outline)

    @property
    def tier(self) -> Tier:
        return Tier[MatchKind(self.kind).name]


def sort_unique_matches(matches: Collection[Match]) -> list[Match]:
    """Return the best match of each image, best first."""
    ordered = sorted(matches, key=lambda match: (-match.tier, -match.strength, match.image))
    best = {match.image: match for match in reversed(ordered)}
    return [match for match in ordered if best[match.image] is match]


@dataclass(frozen=True)
class Query:
    descriptors: Sequence[Float16Array]
    matches: Sequence[Match] = ()
    relevant: Collection[int] = ()
    irrelevant: Collection[int] = ()
    is_region: bool = False
    excluded_items: Collection[int] = ()
    # IDs of the images on the judged page, for feedback rules that also use unjudged images.
    shown_ids: Collection[int] = ()
    # The SigLIP 2 embedding of the text query.
    text_vector: Float32Array | None = None
    # If set, hits in the colours of the matched images, or else of the query images' `palettes`, are dropped.
    requires_other_colours: bool = False
    palettes: Sequence[Palette] = ()


@dataclass(frozen=True)
class Hit:
    item: Annotated[int, StoredKey("item")]
    image: Annotated[int, StoredKey("image")]
    tier: Annotated[Tier, StoredKey("tier")]
    # At most 1. Orders the hits of one tier.
    score: Annotated[float, StoredKey("score")]
    # The window that a region search matched, in normalised coordinates of the image's ROI.
    box: Annotated[Box | None, StoredKey("box")] = None
    # The contributions of "photo", "found cloth", "style", "words" and "marks" to a similar item's score.
    score_components: Annotated[Mapping[str, float], StoredKey("reasons")] = field(default_factory=dict)
    # Hits that were judged relevant precede all others.
    is_relevant: Annotated[bool, StoredKey("relevant")] = False

    @property
    def is_identical(self) -> bool:
        """Whether the image is at distance 0 from the query, which only a published method reports."""
        return self.score >= 1


def sort_hits(hits: Iterable[Hit]) -> list[Hit]:
    """Return `hits` best first. Ties keep their order."""
    return sorted(hits, key=lambda hit: (hit.is_relevant, hit.tier, hit.score), reverse=True)


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]
    styles: list[tuple[int, float]]
    is_out_of_domain: bool


def get_judgments(query: Query, rows: EmbeddingBatch) -> Float32Array:
    """Return the relevance judgment of each row, shape (n,): 1 relevant, -1 irrelevant, 0 unjudged."""
    is_relevant, is_irrelevant = (
        np.isin(rows.images, list(image_ids)) for image_ids in (query.relevant, query.irrelevant)
    )
    return np.where(is_irrelevant, -1, is_relevant).astype(np.float32)


def select_likely_styles(
    probabilities: Mapping[int, float], min_probability: float
) -> list[tuple[int, float]]:
    """Return the (label, probability) pairs that reach `min_probability`, most probable first."""
    candidates = (
        pair for pair in probabilities.items() if pair[0] != NO_LABEL and pair[1] >= min_probability
    )
    return sorted(candidates, key=lambda pair: -pair[1])


def build_hits(
    rows: EmbeddingBatch,
    tiers: Int64Array | Tier,
    scores: NDArray[np.floating],
    is_relevant: NDArray[np.bool_] | bool = False,
    score_components: Mapping[str, Float32Array] | None = None,
) -> list[Hit]:
    """Convert `rows` to hits, best first and then by item ID. Each array has shape (n,)."""
    arrays = np.broadcast_arrays(rows.items, rows.images, tiers, scores, rows.regions, is_relevant)
    components = {
        name: values.astype(float).round(2).tolist() for name, values in (score_components or {}).items()
    }
    hits = [
        Hit(
            item,
            image,
            Tier(tier),
            score,
            WINDOWS[window] if window else None,
            {name: values[index] for name, values in components.items()},
            is_row_relevant,
        )
        for index, (item, image, tier, score, window, is_row_relevant) in enumerate(
            zip(*(array.tolist() for array in arrays), strict=True)
        )
    ]
    return sort_hits(sorted(hits, key=lambda hit: hit.item))
