"""pgvector's approximate nearest-neighbour indexes, IVFFlat and HNSW, for searching a large catalogue."""

import math
from typing import NamedTuple

from django.db import connection

from motifs.indexing import embeddings, indexes
from motifs.models import Index
from retrieval.extraction import siglip
from retrieval.methods.base import FittedModel
from retrieval.ranking.spaces import DETAIL, IDENTITY, STYLE, SUBJECT
from retrieval.regions import WINDOWS
from retrieval.store import INNER_PRODUCT, SIGLIP_SPACE

# Up to this image count, an exact scan is as fast as a vector index, and has full recall.
MAX_EXACT_SCAN_IMAGES = 1000

# Build time is proportional to the list count.
_MAX_LISTS = 1500
_EF_SEARCH_RANGE = (200, 1000)
# Existing databases name their vector indexes with this prefix.
_INDEX_NAME_PREFIX = "embedding_graph_"
# A covering B-tree index of the style vectors by image, so that a filtered exact scan is index-only.
_STYLE_BY_IMAGE = "style_by_image"


class _IvfflatConfig(NamedTuple):
    """The parameters that determine a space's IVFFlat list count and probe count."""

    rows_per_image: int
    rows_read_per_result: int
    min_probes: int


# The other spaces use HNSW, which is slow to build, must fit in memory during the build, and at a million
# images often converges on the wrong cluster of a catalogue that has many near duplicates.
_IVFFLAT_CONFIGS = {STYLE: _IvfflatConfig(1, 25, 12), DETAIL: _IvfflatConfig(len(WINDOWS), 120, 2)}


def _get_index_name(index: Index, space: str) -> str:
    return _INDEX_NAME_PREFIX + (space if space == SIGLIP_SPACE else f"{index.pk}_{space}")


def list_indexed_spaces(index: Index, fitted: FittedModel) -> list[str]:
    """The subject and identity spaces need no index, because they are only fetched for a shortlist."""
    needs_index = index.image_count > MAX_EXACT_SCAN_IMAGES and fitted.distance in embeddings.METRICS
    return [space for space in fitted.spaces if needs_index and space not in (SUBJECT, IDENTITY)]


def _compute_list_count(index: Index, space: str) -> int:
    rows = index.image_count * _IVFFLAT_CONFIGS[space].rows_per_image
    return max(1, min(2 * math.isqrt(rows), rows // 50, _MAX_LISTS))


def build_search_settings_sql(index: Index, space: str, limit: int) -> str:
    # The planner cannot tell that few rows will be fetched, and would sort all of them.
    values: dict[str, object] = {"enable_sort": "off"}
    if ivfflat := _IVFFLAT_CONFIGS.get(space):
        list_count = _compute_list_count(index, space)
        rows_per_list = index.image_count * ivfflat.rows_per_image / list_count or 1
        probes = max(ivfflat.min_probes, round(ivfflat.rows_read_per_result * limit / rows_per_list))
        values |= {"ivfflat.probes": min(probes, list_count), "ivfflat.iterative_scan": "relaxed_order"}
    else:
        min_ef_search, max_ef_search = _EF_SEARCH_RANGE
        values |= {
            "hnsw.ef_search": min(max(min_ef_search, 2 * limit), max_ef_search),
            "hnsw.iterative_scan": "relaxed_order",
        }
    return "; ".join(f"SET LOCAL {name} = {value}" for name, value in values.items())


def _get_existing_indexes(prefix: str) -> dict[str, bool]:
    """Map the name of each database index that starts with `prefix` to whether it is valid."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT relname, indisvalid FROM pg_index JOIN pg_class ON oid = indexrelid "
            "WHERE starts_with(relname, %s) AND pg_table_is_visible(oid)",
            [prefix],
        )
        return dict(cursor.fetchall())


def are_indexes_valid(index: Index, fitted: FittedModel) -> bool:
    existing = _get_existing_indexes(_INDEX_NAME_PREFIX)
    spaces = list_indexed_spaces(index, fitted)
    expected = [*spaces, SIGLIP_SPACE, *([_STYLE_BY_IMAGE] if STYLE in spaces else [])]
    return all(existing.get(_get_index_name(index, suffix)) for suffix in expected)


def build_memory_limit_sql(list_count: int = _MAX_LISTS, dimensions: int = 2000) -> str:
    """Return SQL that raises `maintenance_work_mem`, if needed, to what an IVFFlat build takes.

    pgvector's k-means holds a sample of the vectors, and the distance from each to each list's centroid.
    """
    sample_size = max(10_000, 50 * list_count)
    megabytes = (sample_size + 4 * list_count) * (2 * dimensions + 4 * list_count + 32) // 2**20 + 8
    return (
        f"SELECT set_config('maintenance_work_mem', '{megabytes}MB', false), "
        # A parallel build allocates that amount as shared memory, which the server may not have.
        "set_config('max_parallel_maintenance_workers', '0', false) "
        f"WHERE pg_size_bytes(current_setting('maintenance_work_mem')) < {megabytes * 2**20}"
    )


def _create_space_index(
    index: Index, space: str, column: embeddings.EmbeddingColumn, dimensions: int, distance: str
) -> None:
    key = f"({column.build_cast_sql(column.name, dimensions)}) {embeddings.METRICS[distance].operator_class}"
    index_definition = f"hnsw ({key})"
    with connection.cursor() as cursor:
        if space in _IVFFLAT_CONFIGS:
            list_count = _compute_list_count(index, space)
            index_definition = f"ivfflat ({key}) WITH (lists = {list_count})"
            cursor.execute(build_memory_limit_sql(list_count, dimensions))
        definitions = {space: index_definition}
        if space == STYLE:
            definitions[_STYLE_BY_IMAGE] = f"btree (image_id) INCLUDE (region, class_label, {column.name})"
        for name, definition in definitions.items():
            # CONCURRENTLY does not block imports.
            cursor.execute(
                f"CREATE INDEX CONCURRENTLY {_get_index_name(index, name)} ON {embeddings.TABLE} USING "
                f"{definition} "
                f"WHERE {embeddings.build_space_condition(index, space)}"
            )


def create_vector_indexes(index: Index, fitted: FittedModel) -> None:
    for space in list_indexed_spaces(index, fitted):
        _create_space_index(
            index, space, embeddings.get_column(fitted), fitted.spaces[space], fitted.distance
        )


def _drop_by_prefix(prefix: str) -> None:
    for name in _get_existing_indexes(prefix):
        with connection.cursor() as cursor:
            cursor.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {name}")


def drop_vector_indexes(index: Index) -> None:
    _drop_by_prefix(_get_index_name(index, ""))


def rebuild_vector_indexes(index: Index) -> None:
    """Rebuild the vector indexes of `index`, and the SigLIP 2 index."""
    drop_vector_indexes(index)
    create_vector_indexes(index, indexes.get_fitted_model(index))
    _drop_by_prefix(_get_index_name(index, SIGLIP_SPACE))
    _create_space_index(index, SIGLIP_SPACE, embeddings.VECTOR_COLUMN, siglip.DIMENSIONS, INNER_PRODUCT)
