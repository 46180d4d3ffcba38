"""Suggest field values for an item by a weighted vote of its nearest neighbours. Nothing is stored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from motifs.browse import cards
from motifs.models import Image, Item
from motifs.search.search_context import SearchContext
from retrieval.methods.base import get_primary_space
from retrieval.store import deduplicate_by_item, find_nearest_items

SUGGESTED_FIELDS = {"style": "style__name", "technique": "technique", "region": "region"}
MAX_VOTERS = 10

# Large enough to reach labelled items beyond a batch of similar, unlabelled ones.
_NEIGHBOUR_COUNT = 100
_MAX_SUGGESTIONS, _MAX_EXAMPLE_IMAGES = 3, 4
_MIN_VOTE_FRACTION = 0.15
# A value from another collection requires the item to be among this many neighbours of its top voter.
_MUTUAL_NEIGHBOUR_COUNT = 3


@dataclass(frozen=True)
class Suggestion:
    value: str
    # The fraction of the total vote weight. Nearer neighbours have larger weights.
    vote_fraction: float
    supporting_image_ids: list[int]
    voter_count: int
    # True if `vote_fraction` > 0.5 and a supporting image is among the `MAX_VOTERS` nearest neighbours.
    is_strong: bool
    # Loaded only by `suggest_field_values`.
    example_images: Sequence[Image] = ()


def count_votes(neighbours: Sequence[tuple[int, str]]) -> list[Suggestion]:
    """Return suggestions by descending weight. `neighbours` holds (image id, value) pairs, nearest first."""
    voters = [(image, value) for image, value in neighbours if value][:MAX_VOTERS]
    weights = [1 / (rank + 2) for rank in range(len(voters))]
    ranks = defaultdict(list)
    for rank, (_, value) in enumerate(voters):
        ranks[value.lower()].append(rank)
    nearest_image_ids = {image for image, _ in neighbours[:MAX_VOTERS]}
    suggestions = []
    for value_ranks in ranks.values():
        vote_fraction = sum(weights[rank] for rank in value_ranks) / sum(weights)
        supporting_image_ids = [voters[rank][0] for rank in value_ranks]
        suggestions.append(
            Suggestion(
                voters[value_ranks[0]][1],
                vote_fraction,
                supporting_image_ids,
                len(voters),
                vote_fraction > 0.5 and supporting_image_ids[0] in nearest_image_ids,
            )
        )
    return sorted(suggestions, key=lambda suggestion: -suggestion.vote_fraction)


def _find_neighbours(
    context: SearchContext, image_id: int, item_id: int, count: int
) -> list[tuple[int, int]]:
    """Return (nearest image id, item id) for the `count` nearest other items."""
    space = get_primary_space(context.fitted)
    query_embeddings = context.store.fetch_embeddings(space, [image_id])
    if not len(query_embeddings.vectors):
        return []
    neighbours = deduplicate_by_item(
        find_nearest_items(context.store, space, query_embeddings.vectors[0], count + 1),
        excluded_items=[item_id],
    )
    return list(zip(neighbours.images.tolist(), neighbours.items.tolist(), strict=True))


def compute_field_votes(context: SearchContext, image: Image) -> dict[str, list[Suggestion]]:
    neighbours = _find_neighbours(context, image.pk, image.item_id, _NEIGHBOUR_COUNT)
    rows = Item.objects.filter(pk__in=[item for _, item in neighbours]).values_list(
        "pk", *SUGGESTED_FIELDS.values()
    )
    values = {pk: dict(zip(SUGGESTED_FIELDS, field_values, strict=True)) for pk, *field_values in rows}
    return {
        name: count_votes([(pk, values[item][name]) for pk, item in neighbours if item in values])
        for name in SUGGESTED_FIELDS
    }


def _has_enough_support(context: SearchContext, image: Image, suggestion: Suggestion) -> bool:
    """Return whether to display `suggestion`.

    Even an unrelated image has nearest neighbours, so votes from other collections need stronger support.
    """
    if not suggestion.is_strong and (
        suggestion.vote_fraction < _MIN_VOTE_FRACTION or len(suggestion.supporting_image_ids) < 2
    ):
        return False
    supporting_images = Image.objects.filter(pk__in=suggestion.supporting_image_ids)
    if supporting_images.filter(item__collection=image.item.collection_id).exists():
        return True
    return suggestion.is_strong and any(
        item == image.item_id
        for nearest in supporting_images.filter(pk=suggestion.supporting_image_ids[0])
        for _, item in _find_neighbours(context, nearest.pk, nearest.item_id, _MUTUAL_NEIGHBOUR_COUNT)
    )


def suggest_field_values(context: SearchContext, image: Image) -> dict[str, list[Suggestion]]:
    accepted = {
        name: [
            suggestion
            for suggestion in candidates[:_MAX_SUGGESTIONS]
            if _has_enough_support(context, image, suggestion)
        ]
        for name, candidates in compute_field_votes(context, image).items()
    }
    example_ids = [
        pk
        for candidates in accepted.values()
        for suggestion in candidates
        for pk in suggestion.supporting_image_ids[:_MAX_EXAMPLE_IMAGES]
    ]
    images = cards.load_card_images(context.viewer, example_ids)
    return {
        name: [
            replace(
                suggestion,
                example_images=[
                    images[pk] for pk in suggestion.supporting_image_ids[:_MAX_EXAMPLE_IMAGES] if pk in images
                ],
            )
            for suggestion in candidates
        ]
        for name, candidates in accepted.items()
    }
