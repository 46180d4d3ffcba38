"""Rank items for an image query, in order: judged relevant, best match, same pattern, then similar items."""

from collections.abc import Mapping, Sequence

import numpy as np

from retrieval.config import RankingConfig
from retrieval.query import (
    Match,
    Query,
    Ranking,
    Tier,
    build_hits,
    get_judgments,
    select_likely_styles,
    sort_unique_matches,
)
from retrieval.ranking import feedback, text_ranking
from retrieval.ranking.classification import StyleClassifier, train_style_classifier
from retrieval.ranking.diffusion import Diffusion
from retrieval.ranking.spaces import DETAIL, STYLE, SUBJECT
from retrieval.store import (
    NO_LABEL,
    EmbeddingBatch,
    VectorStore,
    concatenate_rows,
    deduplicate_by_item,
    find_nearest_items,
    select_rows,
)
from retrieval.vectors import Float32Array, l2_normalize, sigmoid


def rank_by_image(
    query: Query,
    embedded: Sequence[Mapping[str, Float32Array]],
    store: VectorStore,
    limit: int,
    config: RankingConfig,
) -> Ranking:
    """Rank up to `limit` items. `embedded` holds each query image's vector in each space."""
    if not embedded:
        return text_ranking.rank_by_text(query, store, limit)
    space = DETAIL if query.is_region else STYLE
    query_vectors, subject_vectors = (
        np.array([embedding[name] for embedding in embedded]) for name in (space, SUBJECT)
    )
    matches = [match for match in sort_unique_matches(query.matches) if match.image not in query.irrelevant]
    pinned_rows = _fetch_pinned_rows(query, matches, store, space, query_vectors)
    # Matched images expand the query even if a filter excludes them, as in "this one, but in blue".
    expansion_vectors = store.without_filters().fetch_embeddings(space, get_expansion_images(query)).vectors
    all_query_vectors = np.vstack([query_vectors, expansion_vectors])
    centre = feedback.compute_rocchio_vector(
        all_query_vectors, pinned_rows.vectors, get_judgments(query, pinned_rows)
    )
    rows_per_item = config.region_rows_per_item if query.is_region else 1
    count = config.shortlist_size + len(query.irrelevant) + len(query.excluded_items)
    batches = [pinned_rows, find_nearest_items(store, space, centre, count, rows_per_item)]
    if query.text_vector is not None:
        batches.append(
            text_ranking.fetch_text_candidates(query.text_vector, store, space, config.text_candidate_count)
        )
    rows = deduplicate_by_item(concatenate_rows(batches), excluded_items=query.excluded_items)
    if not len(rows.items):
        return Ranking([], [], is_out_of_domain=False)
    judgments = get_judgments(query, rows)
    # A region query is always in domain, since a motif resembles no full image. So is a query with a match or
    # a relevant judgment.
    confirmed_images = [*query.relevant, *(match.image for match in matches)]
    is_in_domain = (
        query.is_region
        or np.isin(rows.images, confirmed_images).any()
        or _is_in_domain(subject_vectors, rows, store, config)
    )

    components, vectors = _compute_similarities(
        query_vectors, expansion_vectors, rows.vectors, config, diffuse=not query.is_region
    )
    classifier = (
        train_style_classifier(rows.vectors, rows.labels, config)
        if is_in_domain and not query.is_region
        else None
    )
    styles = []
    if (
        classifier
        and (probabilities := classifier.predict_probabilities(all_query_vectors).mean(axis=0)).any()
    ):
        label_count = int((rows.labels != NO_LABEL).sum())
        weight = (
            2 * float(probabilities.max()) ** 2 * label_count / (label_count + config.labels_for_half_weight)
        )
        components = _blend_component(
            components,
            "style",
            _compute_style_similarity(classifier, probabilities, rows),
            weight / (1 + weight),
        )
        styles = select_likely_styles(
            dict(zip(classifier.labels.tolist(), probabilities.tolist(), strict=True)),
            config.min_style_probability,
        )
    if query.text_vector is not None:
        components = _blend_component(
            components,
            "words",
            text_ranking.compute_text_scores(query.text_vector, store, rows),
            config.text_weight,
        )
    if judgments.any():
        components["marks"] = feedback.compute_score_correction(
            vectors, np.sum(list(components.values()), axis=0), judgments, config
        )

    scores = sigmoid(4 * np.sum(list(components.values()), axis=0) - 2)
    tiers = np.full(len(scores), Tier.SIMILAR)
    for match in matches:
        is_match = rows.images == match.image
        tiers[is_match], scores[is_match] = match.tier, match.strength
    hits = build_hits(rows, tiers, scores, judgments > 0, components)
    hits = [hit for hit in hits if hit.image not in query.irrelevant]
    if limit > max(config.shortlist_size, len(hits)):
        ranked_items = [*rows.items.tolist(), *query.excluded_items]
        remaining_rows = deduplicate_by_item(
            find_nearest_items(store, space, centre, limit + len(ranked_items), rows_per_item), ranked_items
        )
        hits += build_hits(
            remaining_rows, Tier.BEYOND_SHORTLIST, (remaining_rows.vectors @ centre - 1) * np.float32(0.5)
        )
    return Ranking(hits[:limit], styles, is_out_of_domain=not is_in_domain)


def get_expansion_images(query: Query) -> list[int]:
    """Return the IDs of the matched images that are used for query expansion."""
    # A region query searches for the motif regardless of its source cloth, so it is not expanded.
    confident = (
        match.image
        for match in sort_unique_matches(query.matches)
        if match.is_confident and not query.is_region
    )
    return [image for image in confident if image not in query.irrelevant][: len(query.descriptors)]


def _fetch_pinned_rows(
    query: Query, matches: Sequence[Match], store: VectorStore, space: str, query_vectors: Float32Array
) -> EmbeddingBatch:
    """Fetch the judged and matched images, one for each item: its judged image, or else its best match."""
    image_ids = [*sorted(query.irrelevant), *sorted(query.relevant), *(match.image for match in matches)]
    precedence = {image: rank for rank, image in enumerate(dict.fromkeys(image_ids))}
    rows = store.fetch_embeddings(space, image_ids)
    ranks = [precedence[image] for image in rows.images.tolist()]
    return deduplicate_by_item(
        select_rows(rows, np.lexsort((-rows.vectors @ query_vectors.sum(axis=0), ranks)))
    )


def _compute_similarities(
    query_vectors: Float32Array,
    expansion_vectors: Float32Array,
    vectors: Float32Array,
    config: RankingConfig,
    diffuse: bool,
) -> tuple[dict[str, Float32Array], Float32Array]:
    """Return the score components (n,), which sum to at most 1, and the unit vectors that they compare."""
    similarities = vectors @ np.vstack([query_vectors, expansion_vectors]).T
    # Diffusion favours typical images, and a small motif on an unrelated cloth is not typical.
    if diffuse:
        diffusion = Diffusion(vectors, config)
        similarities = (
            similarities
            + np.column_stack([diffusion.diffuse_similarities(column) for column in similarities.T])
        ) / 2
        vectors = l2_normalize(np.hstack([vectors, diffusion.profiles]))
    query_similarities, expansion_similarities = np.hsplit(similarities, [len(query_vectors)])
    # The maximum preserves an item that is very similar to only one query image.
    components = {"photo": (query_similarities.mean(axis=1) + query_similarities.max(axis=1)) / 2}
    if len(expansion_vectors):
        components = _blend_component(
            components, "found cloth", expansion_similarities.mean(axis=1), config.expansion_weight
        )
    return components, vectors


def _blend_component(
    components: Mapping[str, Float32Array], name: str, scores: Float32Array, weight: float
) -> dict[str, Float32Array]:
    """Add `scores` as the component `name` with `weight`, and scale the others by 1 - `weight`."""
    return {**{other: (1 - weight) * values for other, values in components.items()}, name: weight * scores}


def _compute_style_similarity(
    classifier: StyleClassifier, probabilities: Float32Array, rows: EmbeddingBatch
) -> Float32Array:
    """Return the cosine between the query's style `probabilities` and each row's, shape (n,).

    A predicted style has the same weight as a label, so unlabelled items are not penalised.
    """
    styles = (rows.labels[:, None] == classifier.labels).astype(np.float32)
    is_unlabelled = rows.labels == NO_LABEL
    styles[is_unlabelled] = classifier.predict_probabilities(rows.vectors[is_unlabelled])
    return l2_normalize(styles) @ l2_normalize(probabilities)


def _is_in_domain(
    subject_vectors: Float32Array, shortlist: EmbeddingBatch, store: VectorStore, config: RankingConfig
) -> bool:
    batches = (
        store.fetch_embeddings(SUBJECT, images.tolist())
        for images in np.split(shortlist.images, [config.domain_check_batch_size])
    )
    return any(
        (batch.vectors @ subject_vectors.T).max(initial=-1) >= config.min_in_domain_similarity
        for batch in batches
    )
