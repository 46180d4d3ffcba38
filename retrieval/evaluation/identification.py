"""Measure instance retrieval: how often a photo of a gallery item retrieves that item."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from retrieval.evaluation.datasets import IdentificationDataset
from retrieval.evaluation.feature_cache import FeatureCache, HashedFile, create_progress_bar, hash_files
from retrieval.evaluation.gallery import Gallery
from retrieval.query import MatchKind
from retrieval.vectors import Int64Array


def evaluate_identification(
    cache: FeatureCache,
    dataset: IdentificationDataset,
    labels: Int64Array | None = None,
    average_by_item: bool = True,
) -> dict[str, Any]:
    """Return mean metrics over `dataset`.

    With `average_by_item`, items weigh equally regardless of photo count.
    """
    gallery = Gallery(cache, hash_files(dataset.gallery_paths), labels)
    groups = defaultdict(list)
    pairs = zip(hash_files(dataset.query_paths), dataset.source_indices, strict=True)
    for photo, source_index in create_progress_bar("Searching", len(dataset.query_paths), pairs):
        groups[source_index if average_by_item else 0].append(evaluate_query(gallery, photo, source_index))
    metric_names = next(iter(groups.values()))[0]
    rates = {
        name: fmean(fmean(result[name] for result in group) for group in groups.values())
        for name in metric_names
    }
    return {"count": len(dataset.query_paths), **rates}


def evaluate_query(gallery: Gallery, photo: HashedFile, source_index: int) -> dict[str, bool]:
    query = gallery.build_query(photo)
    ranking = gallery.rank_images(query, 10)
    order = [hit.image for hit in ranking.hits]
    same_cloth, likely, same_pattern = (
        {match.image for match in query.matches if match.kind == kind}
        for kind in (MatchKind.SAME_CLOTH, MatchKind.LIKELY, MatchKind.SAME_PATTERN)
    )
    return {
        "top_1": order[0] == source_index,
        "top_10": source_index in order,
        "badged": source_index in same_cloth,
        "wrong_badge": bool(same_cloth - {source_index}),
        "likely": source_index in likely,
        "wrong_likely": bool(likely - {source_index}),
        "called_same_pattern": source_index in same_pattern,
        "nothing_close": ranking.is_out_of_domain,
    }
