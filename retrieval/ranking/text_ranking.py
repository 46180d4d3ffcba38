"""Rank items for a text query, alone or fused with an image query."""

import numpy as np

from retrieval.query import Query, Ranking, Tier, build_hits, get_judgments
from retrieval.store import (
    SIGLIP_SPACE,
    EmbeddingBatch,
    VectorStore,
    deduplicate_by_item,
    find_nearest_items,
    select_rows,
)
from retrieval.vectors import Float32Array, sigmoid


def rank_by_text(query: Query, store: VectorStore, limit: int) -> Ranking:
    if (text_vector := query.text_vector) is None:
        return Ranking([], [], is_out_of_domain=False)
    nearest_rows = find_nearest_items(store, SIGLIP_SPACE, text_vector, limit + len(query.irrelevant))
    irrelevant_items = store.fetch_embeddings(SIGLIP_SPACE, query.irrelevant).items
    rows = deduplicate_by_item(
        select_rows(nearest_rows, np.flatnonzero(get_judgments(query, nearest_rows) >= 0)),
        excluded_items=irrelevant_items.tolist(),
    )
    return Ranking(
        build_hits(rows, Tier.SIMILAR, rows.vectors @ text_vector)[:limit], [], is_out_of_domain=False
    )


def fetch_text_candidates(
    text_vector: Float32Array, store: VectorStore, space: str, count: int
) -> EmbeddingBatch:
    """Return the images nearest to `text_vector`, as rows of the image query's `space`."""
    return store.fetch_embeddings(
        space, find_nearest_items(store, SIGLIP_SPACE, text_vector, count).images.tolist()
    )


def compute_text_scores(text_vector: Float32Array, store: VectorStore, rows: EmbeddingBatch) -> Float32Array:
    """Return a score in [0, 1] for each row.

    Text cosines are standardised, since only their relative values matter.
    """
    siglip_rows = store.fetch_embeddings(SIGLIP_SPACE, rows.images.tolist())
    cosines = siglip_rows.vectors @ text_vector
    if len(cosines):
        cosines = (cosines - cosines.mean()) / (cosines.std() + 1e-6)
    z_scores = dict(zip(siglip_rows.images.tolist(), cosines.tolist(), strict=True))
    return sigmoid(np.array([z_scores.get(image, 0) for image in rows.images.tolist()], np.float32))
