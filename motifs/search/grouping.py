"""Group and sort a round's hits into the cards of a results page. API results stay one per item."""

import math
from collections.abc import Hashable

from motifs.browse import item_lists
from motifs.browse.filtering import OTHER_COLOURS, SORT_PARAM
from motifs.search.rounds import ResultSet, load_matches
from motifs.search.search_context import SearchContext
from retrieval.methods.base import get_primary_space
from retrieval.query import SHORTLIST_SIZE, Hit, MatchKind
from retrieval.ranking.colourways import group_colourways

# Only the top-ranked cards are sorted. Otherwise a sort by price would put dissimilar items first.
MAX_SORTED_CARDS = 20


def find_colourway_groups(context: SearchContext, result_set: ResultSet) -> list[list[int]]:
    """Return groups of the hits' image ids that share a design, each in rank order."""
    query_images = result_set.query_images
    has_query_image = query_images or any(judgment.is_relevant for judgment in result_set.image_judgments)
    # A motif search compares windows, not full images.
    is_motif_search = any(query_image.box for query_image in query_images)
    if not has_query_image or is_motif_search or not context.method.is_colour_invariant:
        return []
    price_by_image = {
        hit.image: result_set.item_rows[hit.image].item__price or math.nan
        for hit in result_set.hits[:SHORTLIST_SIZE]
    }
    rows = context.store.fetch_embeddings(get_primary_space(context.fitted), list(price_by_image))
    matches = load_matches(query_images) if len(query_images) == 1 else []
    return group_colourways(rows, price_by_image, [match.image for match in matches if match.outline])


def group_hits_into_cards(result_set: ResultSet, separate_colourways: bool) -> list[list[Hit]]:
    """Return the hits of each card. A card displays its first hit."""
    matched_image_ids = {
        match.image
        for match in load_matches(result_set.query_images)
        if match.kind in (MatchKind.SAME_CLOTH, MatchKind.LIKELY)
    }
    pinned_image_ids = {
        hit.image for hit in result_set.hits if hit.image in matched_image_ids or hit.is_relevant
    }
    if separate_colourways or OTHER_COLOURS in result_set.filters.params:
        groups = [[hit] for hit in result_set.hits]
    else:
        groups = _group_by_colourway(result_set, pinned_image_ids)
    return (
        _sort_groups(result_set, groups[:MAX_SORTED_CARDS], pinned_image_ids)
        if result_set.filters.get_value(SORT_PARAM)
        else groups
    )


def _sort_groups(
    result_set: ResultSet, groups: list[list[Hit]], pinned_image_ids: set[int]
) -> list[list[Hit]]:
    """Sort `groups` by the requested sort order, keeping those of `pinned_image_ids` first."""
    unpinned_groups = {group[0].item: group for group in groups if group[0].image not in pinned_image_ids}
    pinned_groups = [group for group in groups if group[0].image in pinned_image_ids]
    return pinned_groups + [
        unpinned_groups[item] for item in item_lists.sort_item_ids(result_set.filters, list(unpinned_groups))
    ]


def _group_by_colourway(result_set: ResultSet, pinned_image_ids: set[int]) -> list[list[Hit]]:
    """Group the hits by product group and colourway group.

    An image in `pinned_image_ids` always starts its own card, so that a swatch never hides its badge or
    judgment.
    """
    colourway_index_by_image = {
        image: index
        for index, image_ids in enumerate(result_set.round.colourway_groups)
        for image in image_ids
    }
    groups: list[list[Hit]] = []
    group_by_key: dict[Hashable, list[Hit]] = {}
    for hit in result_set.hits:
        row = result_set.item_rows[hit.image]
        keys: list[Hashable] = [(row.item__collection, row.item__group)] if row.item__group else []
        keys += [colourway_index_by_image[hit.image]] if hit.image in colourway_index_by_image else []
        group = next((group_by_key[key] for key in keys if key in group_by_key), None)
        if group is None or hit.image in pinned_image_ids:
            groups.append(group := [])
        group.append(hit)
        for key in keys:
            group_by_key.setdefault(key, group)
    return groups
