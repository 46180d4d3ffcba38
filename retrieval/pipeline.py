"""One search from end to end: extract, retrieve, verify, rerank.

`search_photo` runs every stage in one process. The site calls the same stages separately: it extracts in a
worker, matches each query image once, ranks each round, and demotes sold-out items when it shows a round.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from retrieval.config import DEFAULT_CONFIG, RankingConfig
from retrieval.extraction.cropping import crop_image
from retrieval.features import Features
from retrieval.methods.base import FittedModel
from retrieval.query import SHORTLIST_SIZE, Hit, Match, Query, Ranking, SiglipProvider, Tier, sort_hits
from retrieval.ranking import colourways, instance_scoring
from retrieval.store import VectorStore
from retrieval.vectors import Float32Array, sigmoid
from retrieval.verification.pattern_matching import match_patterns

if TYPE_CHECKING:
    from retrieval.extraction.extractor import FeatureExtractor


def search_photo(
    extractor: FeatureExtractor,
    fitted: FittedModel,
    photo: Image.Image,
    store: VectorStore,
    siglip_encoder: Callable[[Sequence[Image.Image]], Float32Array] | None = None,
    config: RankingConfig = DEFAULT_CONFIG,
) -> Ranking:
    features = extractor.extract_query_features(photo, fitted.codebook)
    siglip = (lambda: siglip_encoder([crop_image(photo, features.roi)])[0]) if siglip_encoder else None
    matches = find_matches(fitted, features, store, siglip, config)
    return rank_items(fitted, Query([features.descriptor], matches), store, config=config)


def find_matches(
    fitted: FittedModel,
    photo: Features,
    store: VectorStore,
    siglip: SiglipProvider | None = None,
    config: RankingConfig = DEFAULT_CONFIG,
) -> list[Match]:
    """Return the images that may show the same cloth as `photo`, and its colourways, best first."""
    shortlist = _retrieve_and_verify(fitted, photo, store, config)
    return instance_scoring.select_best_matches(shortlist, siglip) if shortlist else []


def find_verified_matches(
    fitted: FittedModel, image: Features, store: VectorStore, config: RankingConfig = DEFAULT_CONFIG
) -> list[Match]:
    """Return every image that passes verification against a catalogue `image` or a motif."""
    shortlist = _retrieve_and_verify(fitted, image, store, config)
    return instance_scoring.select_verified_matches(shortlist) if shortlist else []


def _retrieve_and_verify(
    fitted: FittedModel, query: Features, store: VectorStore, config: RankingConfig
) -> instance_scoring.Shortlist | None:
    if not fitted.method.matches_instances:
        return None
    # Matching ignores the filters, or the runner-up could be reported as the match.
    store = store.without_filters()
    shortlist = instance_scoring.retrieve_shortlist(fitted.embed_query(query.descriptor), store, config)
    if shortlist:
        keypoints = store.fetch_keypoints(shortlist.images_to_verify)
        candidates = {image: keypoints[image] for image in shortlist.images_to_verify if image in keypoints}
        shortlist.patterns = match_patterns(query, candidates, config)
    return shortlist


def rank_items(
    fitted: FittedModel,
    query: Query,
    store: VectorStore,
    limit: int = SHORTLIST_SIZE,
    store_without_text: VectorStore | None = None,
    config: RankingConfig = DEFAULT_CONFIG,
) -> Ranking:
    """Retrieve and re-rank up to `limit` items.

    If `store` filters on a text query that could not be embedded, pass `store_without_text` too, because the
    filter may exclude the matching item.
    """
    ranking = fitted.rank_items(query, store, limit, config)
    if store_without_text:
        text_hits, ranking = ranking.hits, fitted.rank_items(query, store_without_text, limit, config)
        ranking = replace(ranking, hits=_merge_text_hits(ranking.hits, text_hits)[:limit])
    if query.requires_other_colours:
        ranking = replace(ranking, hits=colourways.filter_to_other_colours(ranking.hits, query, store))
    return ranking


def _merge_text_hits(hits: Iterable[Hit], text_hits: Iterable[Hit]) -> list[Hit]:
    """Return matches, then the similar items among `text_hits`, then the other similar items."""
    text_hit_by_item = {hit.item: hit for hit in text_hits}

    def rescore_hit(hit: Hit) -> Hit:
        if hit.is_relevant or hit.tier > Tier.SIMILAR or hit.is_identical:
            return hit
        contains_text = hit.item in text_hit_by_item
        return replace(
            hit,
            tier=Tier.SIMILAR,
            score=float(contains_text + sigmoid(np.array(hit.score, np.float32))) / 2,
            score_components={**hit.score_components, "words": contains_text / 2},
        )

    return sort_hits(map(rescore_hit, (text_hit_by_item | {hit.item: hit for hit in hits}).values()))


def is_demoted(hit: Hit, sold_out_items: Container[int]) -> bool:
    """Return whether `hit` is sold out, and is neither the best match nor judged relevant."""
    is_best_match = hit.tier >= Tier.CLOSEST or (hit.tier == Tier.PREDICTED_CLASS and hit.is_identical)
    return hit.item in sold_out_items and not (is_best_match or hit.is_relevant)


def demote_sold_out_hits(hits: Iterable[Hit], sold_out_items: Container[int]) -> list[Hit]:
    return sorted(sort_hits(hits), key=lambda hit: is_demoted(hit, sold_out_items))
