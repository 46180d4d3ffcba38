"""Build a round's results for a page or an API response."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from django.utils.translation import gettext, gettext_lazy

from motifs import access
from motifs.access import Viewer
from motifs.browse import cards
from motifs.core.errors import NotFoundError
from motifs.indexing import backlog
from motifs.models import Image, QueryImage, SearchSession
from motifs.search.rounds import Judgments, ResultSet, load_matches
from retrieval import pipeline
from retrieval.query import Hit, Match, MatchKind, Tier

_MAX_LISTED_COLOURWAYS = 8
# The API has one number for a result. Each tier's scores map to an interval of it, given as (offset, scale).
_API_SCORE_INTERVALS = {
    Tier.BEYOND_SHORTLIST: (0, 1),
    Tier.SIMILAR: (0, 1),
    Tier.SAME_PATTERN: (1, 1),
    Tier.CLOSEST: (2, 1 / 3),
    Tier.LIKELY: (7 / 3, 1 / 3),
    Tier.SAME_CLOTH: (8 / 3, 1 / 3),
}

Outline = Sequence[Sequence[float]]
BADGES: dict[str, Any] = {
    MatchKind.SAME_CLOTH: gettext_lazy("Same cloth"),
    MatchKind.LIKELY: gettext_lazy("Likely match"),
    MatchKind.SAME_PATTERN: gettext_lazy("Same pattern"),
}


@dataclass(frozen=True)
class SearchResult:
    image: Image
    score: float = 0
    # A `MatchKind`, or "" for an item that is only similar.
    match: str = ""
    outline: Outline = ()
    is_relevant: bool | None = None
    # The query image that this result matched, or else the first query image.
    query_image: QueryImage | None = None
    # The colourways that share this result's card.
    colourways: Sequence[SearchResult] = ()
    # Includes the colourways beyond `_MAX_LISTED_COLOURWAYS`.
    colourway_count: int = 0

    @property
    def badge(self) -> str:
        return str(BADGES.get(self.match, ""))

    @property
    def colourways_badge(self) -> str:
        has_match = any(other.match == MatchKind.SAME_PATTERN for other in self.colourways)
        return (
            str(BADGES[MatchKind.SAME_PATTERN]) if has_match and self.match != MatchKind.SAME_PATTERN else ""
        )

    @property
    def svg_points(self) -> str:
        return " ".join(f"{x:.3f},{y:.3f}" for x, y in self.outline)


@dataclass(frozen=True)
class ResultPage:
    results: list[SearchResult]
    # Judged items that are not in `results`.
    other_judged_results: list[SearchResult]
    # The query images that the viewer may see.
    query_images: list[QueryImage]


def compute_api_score(hit: Hit, sold_out_items: Container[int]) -> float:
    """Return the documented `score`, which descends in result order."""
    offset, scale = _API_SCORE_INTERVALS[hit.tier]
    # The intervals span 3, so this puts a hit above or below all others.
    shift = 3 * (hit.is_relevant - pipeline.is_demoted(hit, sold_out_items))
    return round(offset + scale * hit.score + shift, 4)


def _convert_box_to_outline(box: Sequence[float] | None) -> Outline:
    if not box:
        return ()
    left, top, right, bottom = box
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _get_best_matches(query_images: Sequence[QueryImage]) -> dict[int, tuple[Match, QueryImage]]:
    """Map each image id to its best match and the query image that produced that match."""
    pairs = ((match, query_image) for query_image in query_images for match in load_matches([query_image]))
    return {
        match.image: (match, query_image)
        for match, query_image in sorted(pairs, key=lambda pair: (pair[0].tier, pair[0].strength))
    }


def get_judgment_image_ids(result_set: ResultSet, item_ids: Collection[int]) -> dict[int, int]:
    """Map each of `item_ids` to the image that this round shows for it, or else to its first image."""
    round_image_by_item = {hit.item: hit.image for hit in result_set.hits} | {
        judgment.item: judgment.image for judgment in result_set.image_judgments
    }
    image_by_item = {item: image for item, image in round_image_by_item.items() if item in item_ids}
    if missing_item_ids := [item for item in item_ids if item not in image_by_item and abs(item) < 2**63]:
        image_by_item |= dict(
            access.get_visible_images(result_set.viewer)
            .filter(item__in=missing_item_ids)
            .reverse()
            .values_list("item", "pk")
        )
    return image_by_item


def build_result_page(
    result_set: ResultSet, groups: Sequence[Sequence[Hit]], judgments: Judgments
) -> ResultPage:
    """Build one result per group: its first hit, with the remaining hits as its colourways."""
    judged_item_ids = {item for item, is_relevant in judgments.items() if is_relevant is not None}
    off_page_image_by_item = get_judgment_image_ids(
        result_set, judged_item_ids - {group[0].item for group in groups}
    )
    query_image_ids = [
        query_image.image_id for query_image in result_set.query_images if query_image.image_id
    ]
    truncated_groups = [group[: 1 + _MAX_LISTED_COLOURWAYS] for group in groups]
    hit_image_ids = [hit.image for group in truncated_groups for hit in group]
    images = cards.load_card_images(
        result_set.viewer, [*hit_image_ids, *off_page_image_by_item.values(), *query_image_ids]
    )
    query_images, matches = (
        _filter_visible_query_images(result_set.query_images, images),
        _get_best_matches(result_set.query_images),
    )

    def build_result(hit: Hit) -> SearchResult:
        first_query_image = next(iter(query_images), None)
        result = SearchResult(
            images[hit.image],
            compute_api_score(hit, result_set.sold_out_items),
            "",
            _convert_box_to_outline(hit.box),
            judgments.get(hit.item),
            first_query_image,
        )
        if hit.image not in matches:
            return result
        match, query_image = matches[hit.image]
        return replace(
            result,
            match=match.kind,
            outline=match.outline,
            query_image=query_image if query_image in query_images else first_query_image,
        )

    visible_groups = (
        [build_result(hit) for hit in group if hit.image in images] for group in truncated_groups
    )
    results = [
        replace(group_results[0], colourways=group_results[1:], colourway_count=len(group) - 1)
        for group_results, group in zip(visible_groups, groups, strict=True)
        if group_results
    ]
    other_judged_results = [
        SearchResult(images[image], is_relevant=judgments[item])
        for item, image in off_page_image_by_item.items()
        if image in images
    ]
    return ResultPage(results, other_judged_results, query_images)


def get_top_results(result_set: ResultSet, limit: int | None = None) -> list[SearchResult]:
    return build_result_page(
        result_set, [[hit] for hit in result_set.hits[:limit]], result_set.judgments
    ).results


def _filter_visible_query_images(
    query_images: Iterable[QueryImage], visible_images: Mapping[int, Image]
) -> list[QueryImage]:
    visible_query_images = []
    for query_image in query_images:
        query_image.image = visible_images.get(query_image.image_id or 0)
        if query_image.photo or query_image.image:
            visible_query_images.append(query_image)
    return visible_query_images


def get_result_remarks(result_set: ResultSet) -> dict[int, str]:
    """Map the round's item ids, in rank order, to a text with each item's badge and relevance judgment."""
    return {
        result.image.item_id: ", ".join(
            filter(None, [result.badge.lower(), gettext("marked right") if result.is_relevant else ""])
        )
        for result in get_top_results(result_set)
    }


def get_visible_query_images(result_set: ResultSet) -> list[QueryImage]:
    return build_result_page(result_set, [], {}).query_images


def get_query_image(viewer: Viewer, session: SearchSession, query_image_id: int | None) -> QueryImage:
    """Return a visible query image of `session`: the latest round's first if `query_image_id` is None."""
    latest_ids = session.rounds.filter(number=session.round_count).values_list("query_image_ids", flat=True)
    ids = [query_image_id] if query_image_id is not None else latest_ids.first() or []
    query_images = list(session.query_images.filter(pk__in=ids).defer("descriptor"))
    images = access.get_visible_images(viewer).select_related("file", "item")
    for query_image in _filter_visible_query_images(
        query_images, images.in_bulk([candidate.image_id for candidate in query_images if candidate.image_id])
    ):
        return query_image
    raise NotFoundError("The picture that this search started from is no longer available.")


def _decimal_to_float(amount: Decimal | None) -> float | None:
    return None if amount is None else float(amount)


def serialize_result_set(result_set: ResultSet) -> dict[str, Any]:
    """Return the JSON response of the API and of `motifs search`."""
    search_round = result_set.round
    return {
        "session": str(search_round.session_id),
        "round": search_round.number,
        "styles": result_set.styles,
        "nothing_close": result_set.is_out_of_domain,
        "cloth_boxes": [query_image.roi for query_image in result_set.query_images if query_image.roi],
        "by_description": search_round.uses_text_embedding,
        "percent_searchable": backlog.get_coverage_percent(),
        "results": [
            {
                "item": result.image.item_id,
                "image": result.image.pk,
                "title": str(result.image.item),
                "file": result.image.name,
                "score": result.score,
                "same_cloth": result.match == MatchKind.SAME_CLOTH,
                "likely_match": result.match == MatchKind.LIKELY,
                "same_pattern": result.match == MatchKind.SAME_PATTERN,
                "outline": result.outline,
                "sold_out": result.image.item.stock == 0,
                "price": _decimal_to_float(result.image.item.price),
                "former_price": _decimal_to_float(result.image.item.former_price),
                "currency": result.image.item.currency,
                "link": result.image.item.link_url,
                "notice": result.image.item.notice,
                "notice_link": result.image.item.notice_url,
                "thumbnail": result.image.thumbnail_url,
                "url": result.image.item.get_absolute_url(),
            }
            for result in get_top_results(result_set, search_round.session.page_size)
        ],
    }
