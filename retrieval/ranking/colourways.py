"""Group or select colourways: one design in several colours."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from retrieval import colours
from retrieval.config import DEFAULT_CONFIG, RankingConfig
from retrieval.query import Hit, MatchKind, Query, sort_unique_matches
from retrieval.ranking.image_ranking import get_expansion_images
from retrieval.store import EmbeddingBatch, VectorStore


def filter_to_other_colours(hits: Sequence[Hit], query: Query, store: VectorStore) -> list[Hit]:
    """Drop the `hits` whose palette matches that of the queried item.

    No re-ranking is needed, because colour has little weight in the ranking of similar items.
    """
    expansion_images = get_expansion_images(query)
    palettes = store.fetch_palettes([*expansion_images, *(hit.image for hit in hits)])
    # A catalogue image has more accurate colours than a query photo.
    references = [palettes[image] for image in expansion_images if image in palettes] or query.palettes
    kinds = {match.image: match.kind for match in sort_unique_matches(query.matches)}

    def has_other_colours(image: int) -> bool:
        if kinds.get(image) in (MatchKind.SAME_PATTERN, MatchKind.SAME_CLOTH):
            return kinds[image] == MatchKind.SAME_PATTERN
        distances = (colours.compute_palette_distance(reference, palettes[image]) for reference in references)
        return all(distance > colours.COLOURWAY_DISTANCE for distance in distances)

    return [hit for hit in hits if hit.image in palettes and has_other_colours(hit.image)]


def group_colourways(
    rows: EmbeddingBatch,
    price_by_image: Mapping[int, float],
    verified_images: Collection[int],
    config: RankingConfig = DEFAULT_CONFIG,
) -> list[list[int]]:
    """Return groups of the image IDs of `rows` that share a design.

    `price_by_image` is in rank order, which each group keeps, and holds NaN for an unknown price.
    `verified_images` passed geometric verification against one query image, so they share a design.
    """
    index_by_image = {image: index for index, image in enumerate(rows.images.tolist())}
    prices = np.array([price_by_image[image] for image in index_by_image], float)
    thresholds = np.where(
        prices[:, None] == prices, config.equal_price_colourway_threshold, config.colourway_threshold
    )
    is_verified = np.isin(rows.images, list(verified_images))
    is_similar = (rows.vectors @ rows.vectors.T > thresholds) | np.outer(is_verified, is_verified)
    # Each image is compared only with a group's first member, so that similarity is not chained transitively.
    order = np.array([index_by_image[image] for image in price_by_image if image in index_by_image], int)
    is_similar, groups, is_unassigned = is_similar[np.ix_(order, order)], [], np.ones(len(order), bool)
    for index in np.flatnonzero(is_similar.sum(axis=1) > 1):
        if is_unassigned[index] and (members := is_similar[index] & is_unassigned).sum() > 1:
            groups.append(rows.images[order[members]].tolist())
            is_unassigned &= ~members
    return groups
