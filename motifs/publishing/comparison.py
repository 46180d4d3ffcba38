"""Build the panes of a side-by-side comparison, with outlines of their matching regions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from motifs import access
from motifs.access import Viewer
from motifs.core.errors import NotFoundError
from motifs.models import Image, Item, QueryImage
from motifs.publishing import permalinks
from motifs.publishing.capped_images import CappedImage, get_capped_image
from motifs.search.results import Outline
from motifs.search.rounds import load_matches
from motifs.search.search_context import SearchContext
from retrieval.features import Features
from retrieval.verification.pattern_matching import match_patterns

MAX_PANES = 4


@dataclass
class Pane:
    item: Item
    capped_image: CappedImage | None
    outlines: list[Outline] = field(default_factory=list)
    # The 1-based numbers of the panes that pass geometric verification against this one.
    matches: list[int] = field(default_factory=list)

    @property
    def outlines_json(self) -> str:
        return json.dumps([np.round(np.asarray(outline, float), 4).tolist() for outline in self.outlines])


def build_panes(viewer: Viewer, item_ids: Sequence[int], image_ids: Sequence[int]) -> list[Pane]:
    """Return panes for `image_ids`, then for the main image of each of `item_ids`.

    Items and images that `viewer` may not see are omitted.
    """
    images = (
        access.get_visible_images(viewer)
        .select_related("file", "item__collection", "item__style")
        .in_bulk(image_ids)
    )
    panes = [_build_pane(viewer, images[pk]) for pk in dict.fromkeys(image_ids) if pk in images]
    item_ids = list(dict.fromkeys(map(permalinks.resolve_item_id, item_ids)))
    items = access.get_visible_items(viewer).select_related("collection", "style").in_bulk(item_ids)
    for item in (items[pk] for pk in item_ids if pk in items):
        if not item.image_list:
            panes.append(Pane(item, None))
        elif item.image_list[0].pk not in images:
            panes.append(_build_pane(viewer, item.image_list[0]))
    if (item_ids or image_ids) and not panes:
        raise NotFoundError("There is no such item.")
    return panes


def _build_pane(viewer: Viewer, image: Image) -> Pane:
    return Pane(image.item, get_capped_image(viewer, image))


def add_match_outlines(viewer: Viewer, panes: Sequence[Pane]) -> None:
    pane_number_by_image = {
        pane.capped_image.image.pk: number for number, pane in enumerate(panes, 1) if pane.capped_image
    }
    keypoints = (
        SearchContext(viewer).store.fetch_keypoints(pane_number_by_image)
        if len(pane_number_by_image) > 1
        else {}
    )

    def verify_and_outline(source: int, targets: Sequence[int]) -> list[int]:
        # Geometric verification uses only the keypoints.
        source_features = Features(np.empty(0, np.float16), keypoints[source])
        matches = match_patterns(source_features, {target: keypoints[target] for target in targets})
        verified_ids = [target for target in targets if target in matches and matches[target].is_verified]
        for target in verified_ids:
            panes[pane_number_by_image[target] - 1].outlines.append(matches[target].outline)
        return verified_ids

    image_ids = [image for image in pane_number_by_image if image in keypoints]
    for next_index, image_id in enumerate(image_ids[:-1], 1):
        for other_image_id in verify_and_outline(image_id, image_ids[next_index:]):
            verify_and_outline(other_image_id, [image_id])
            panes[pane_number_by_image[image_id] - 1].matches.append(pane_number_by_image[other_image_id])
            panes[pane_number_by_image[other_image_id] - 1].matches.append(pane_number_by_image[image_id])


def build_result_pane(viewer: Viewer, query_image: QueryImage, image: Image) -> Pane:
    """Return the pane of a result, outlining the region that matched `query_image`."""
    pane = _build_pane(viewer, image)
    pane.outlines = [
        match.outline for match in load_matches([query_image]) if match.image == image.pk and match.outline
    ]
    pane.matches = [1] if pane.outlines else []
    return pane
