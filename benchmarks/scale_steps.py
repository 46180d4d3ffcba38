"""The steps of `benchmarks.scale` that run inside an installation. Each prints its results as JSON."""

import json
import resource
import statistics
import time
from pathlib import Path

import numpy as np
from django.db import connection
from pgvector import HalfVector

from benchmarks import synthetic
from benchmarks.timing import list_photos
from motifs.access import Viewer
from motifs.browse.filtering import FilterSet
from motifs.core import raw_sql
from motifs.indexing import builds, embeddings, indexes, inference
from motifs.models import Embedding, Image, Index, Item
from motifs.search.search_context import SearchContext
from motifs.search.vector_store import build_filtered_images_sql
from retrieval.config import DEFAULT_CONFIG
from retrieval.decoding import decode
from retrieval.methods import DEFAULT_METHOD
from retrieval.query import SHORTLIST_SIZE
from retrieval.ranking.spaces import DETAIL, STYLE
from retrieval.vectors import Float32Array

_RECALL_CUTOFF = 20
# An exact search of ten million regions takes seconds.
_REGION_QUERY_COUNT = 12


def build_catalogue(size: int) -> None:
    synthetic.grow_catalogue(size)
    start = time.perf_counter()
    synthetic.refit_index()
    seconds = time.perf_counter() - start
    for retired in Index.objects.filter(state=Index.State.RETIRED):
        builds.delete_index(retired)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
        cursor.execute(
            "SELECT pg_database_size(current_database()) - pg_total_relation_size('motifs_descriptor')"
        )
        disk = cursor.fetchone()[0] / size
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"refit_s": seconds, "refit_mb": peak, "disk_kb": disk / 1000}))


def print_search_table_files() -> None:
    tables = [model._meta.db_table for model in (Embedding, Image, Item)]
    rows = raw_sql.fetch_rows(
        "SELECT pg_relation_filepath(pg_class.oid) FROM pg_class "
        "LEFT JOIN pg_index ON indexrelid = pg_class.oid "
        "WHERE coalesce(indrelid, pg_class.oid)::regclass::text = ANY(%s)",
        tables,
    )
    print(json.dumps([path for (path,) in rows]))


def _search_exactly(filter_set: FilterSet, space: str, query_vector: Float32Array) -> set[tuple[int, int]]:
    row_condition = embeddings.build_space_condition(indexes.get_active_index(), space)
    filtered_images = build_filtered_images_sql(filter_set)
    statement = (
        f"SELECT image, region FROM {filtered_images} JOIN {embeddings.TABLE} ON image_id = "
        f"image WHERE {row_condition}"
    )
    order = f"ORDER BY (vector <#> %s::halfvec) + 0 LIMIT {_RECALL_CUTOFF}"
    return set(raw_sql.fetch_rows(f"{statement} {order}", HalfVector(query_vector).to_text()))


def measure_shortlists(photos_directory: str) -> None:
    """Measure shortlist latency and recall, for query photos that are not in the catalogue."""
    fitted_model = indexes.get_fitted_model(indexes.get_active_index())
    query_images = [decode(path).pixels for path in list_photos(Path(photos_directory))]
    query_embeddings = fitted_model.embed_descriptors(
        np.array(
            [
                image_features.descriptor
                for image_features in inference.get_extractor(DEFAULT_METHOD).extract_features(
                    query_images, with_keypoints=False
                )
            ]
        )
    )
    cases = {
        "all": (STYLE, SHORTLIST_SIZE, False, len(query_images)),
        "filtered": (STYLE, SHORTLIST_SIZE, True, len(query_images)),
        "regions": (DETAIL, SHORTLIST_SIZE * DEFAULT_CONFIG.region_rows_per_item, False, _REGION_QUERY_COUNT),
    }
    results: dict[str, float] = {}
    for name, (space, limit, is_filtered, count) in cases.items():
        times = []
        top_results = []
        queries = list(zip(query_embeddings[space][:count, 0], synthetic.REGIONS, strict=False))
        for query_vector, region in queries:
            store = SearchContext(Viewer(), [("region", region)] * is_filtered).store
            start = time.perf_counter()
            rows = store.find_nearest(space, query_vector, limit)
            times.append(1000 * (time.perf_counter() - start))
            top_results.append(
                set(zip(rows.images[:_RECALL_CUTOFF].tolist(), rows.regions.tolist(), strict=False))
            )
        hit_count = sum(
            len(
                top_result
                & _search_exactly(
                    FilterSet(Viewer(), [("region", region)] * is_filtered), space, query_vector
                )
            )
            for top_result, (query_vector, region) in zip(top_results, queries, strict=True)
        )
        results |= {
            f"{name}_ms": statistics.median(times),
            f"{name}_recall": hit_count / _RECALL_CUTOFF / len(top_results),
        }
    print(json.dumps(results))
