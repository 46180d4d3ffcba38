"""Read vectors from pgvector for ranking, limited to the images that pass a viewer's access and filters."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import batched

import numpy as np
from django.db import connection, transaction

from motifs import access
from motifs.browse.filtering import FilterSet
from motifs.core import raw_sql
from motifs.indexing import embeddings, keypoints, vector_indexes
from motifs.models import Embedding, Image, Index
from retrieval.colours import Palette
from retrieval.extraction import siglip
from retrieval.methods.base import FittedModel
from retrieval.methods.distances import DISTANCES
from retrieval.query import SHORTLIST_SIZE
from retrieval.ranking.spaces import STYLE
from retrieval.store import (
    INNER_PRODUCT,
    NO_LABEL,
    SIGLIP_SPACE,
    EmbeddingBatch,
    concatenate_rows,
    select_rows,
)
from retrieval.vectors import Float32Array

_SCAN_CHUNK_SIZE = 1000
# Use an exact scan if a filter leaves fewer than sqrt(this * images) items. Above that the index is faster.
_INDEX_TO_SCAN_COST = 400
# `find_nearest_bounded` reads at most this many rows of the vector index for each result.
_ROWS_READ_PER_RESULT = 5
_ID_COLUMNS = ("image", "item", "label", "region")


def build_filtered_images_sql(filters: FilterSet) -> str:
    """Return SQL for a table of the images that the viewer may see and that match `filters`."""
    images = Image.objects.filter(filters.build_condition("item__")).order_by()
    return (
        f"({raw_sql.compile_queryset(images.values_list('pk', 'item', 'item__style'))}) filtered "
        f"(image, item, style)"
    )


class PgvectorStore:
    def __init__(self, index: Index, fitted: FittedModel, filters: FilterSet) -> None:
        self._index, self._fitted, self._filters = index, fitted, filters
        self._column = embeddings.get_column(fitted)
        self._dimensions = {**fitted.spaces, SIGLIP_SPACE: siglip.DIMENSIONS}
        self._visible_images_sql = build_filtered_images_sql(filters)
        self._query_cache: dict[tuple[str, bytes, int | None], tuple[int, EmbeddingBatch]] = {}

    def find_nearest(
        self, space: str, vector: Float32Array, limit: int, within: int | None = None
    ) -> EmbeddingBatch:
        """Return the nearest rows. They are cached, since matching and ranking send the same style query."""
        key = space, vector.astype(np.float16).tobytes(), within
        if key not in self._query_cache or self._query_cache[key][0] < limit:
            fetch_limit = max(limit, SHORTLIST_SIZE) if space == STYLE else limit
            self._query_cache[key] = fetch_limit, self._query_nearest(space, vector, fetch_limit, within)
        rows = self._query_cache[key][1]
        return select_rows(rows, np.arange(min(limit, len(rows.images))))

    def find_nearest_bounded(self, space: str, vector: Float32Array, limit: int) -> EmbeddingBatch:
        image_count = (
            self._filtered_image_ids.count(",") if self._filtered_image_ids else self._index.image_count
        )
        if image_count <= vector_indexes.MAX_EXACT_SCAN_IMAGES:
            return self.find_nearest(space, vector, limit)
        return self._search_index(space, vector, limit, max_scanned_rows=_ROWS_READ_PER_RESULT * limit)

    def fetch_embeddings(self, space: str, images: Collection[int]) -> EmbeddingBatch:
        if not len(images):
            return self._unpack_rows(space, None)
        # A photo's matches are usually in the shortlist that has just been read.
        for (cached_space, *_), (_, rows) in self._query_cache.items():
            if cached_space == space == STYLE:
                indices = np.flatnonzero(np.isin(rows.images, list(images)))
                if len(indices) == len(set(images)):
                    return select_rows(rows, indices[np.argsort(rows.images[indices])])
        embeddings_sql = (
            f"{self._build_embeddings_sql(space)} AND image_id = ANY(%s::bigint[]) ORDER BY image_id, region"
        )
        return self._read_rows(space, self._build_visible_rows_sql(embeddings_sql), list(images))

    def fetch_keypoints(self, images: Collection[int]) -> Mapping[int, bytes]:
        filtered_images = Image.objects.filter(self._filters.build_condition("item__"), pk__in=images)
        hashes = dict(filtered_images.order_by().values_list("pk", "file__sha256"))
        keypoints_by_hash = keypoints.get_or_detect_keypoints(self._index.descriptor_key, hashes.values())
        return {
            image: keypoints_by_hash[sha256]
            for image, sha256 in hashes.items()
            if sha256 in keypoints_by_hash
        }

    def fetch_palettes(self, images: Collection[int]) -> Mapping[int, Palette]:
        visible_images = access.get_visible_images(self._filters.viewer).filter(pk__in=images)
        return dict(visible_images.order_by().values_list("pk", "file__palette"))

    def without_filters(self) -> PgvectorStore:
        return self._unfiltered_store if self._filters.build_filter_condition() else self

    @cached_property
    def _unfiltered_store(self) -> PgvectorStore:
        return PgvectorStore(self._index, self._fitted, FilterSet(self._filters.viewer))

    def prefetch_filtered_images(self) -> None:
        """Run the queries that do not depend on the photo, while the worker extracts its features."""
        _ = self._filtered_image_ids

    @cached_property
    def _max_items_to_scan(self) -> int:
        return math.isqrt(
            _INDEX_TO_SCAN_COST * max(self._index.image_count, vector_indexes.MAX_EXACT_SCAN_IMAGES)
        )

    @cached_property
    def _filtered_image_ids(self) -> str | None:
        """The ids of the images that match a selective filter, as an SQL array literal.

        None if there is no filter, or if more than `_max_items_to_scan` items match.
        """
        if not self._filters.build_filter_condition():
            return None
        max_items = self._max_items_to_scan
        items_sql = raw_sql.compile_queryset(
            self._filters.get_items().order_by().values("pk")[: max_items + 1]
        )
        rows = raw_sql.fetch_rows(
            "SELECT ARRAY(SELECT id FROM motifs_image WHERE item_id = ANY(items))::text "
            f"FROM (SELECT ARRAY({items_sql}) AS items OFFSET 0) listed WHERE cardinality(items) <= "
            f"{max_items}"
        )
        return rows[0][0] if rows else None

    def _build_distance_sql(self, space: str, vector: Float32Array) -> tuple[str, str]:
        """Return SQL for the distance to `vector`, and the encoded vector as its parameter."""
        dimensions, operator = self._dimensions[space], embeddings.METRICS[self._fitted.distance].operator
        operands = (self._column.build_cast_sql(operand, dimensions) for operand in (self._column.name, "%s"))
        return f"({f' {operator} '.join(operands)})", self._column.encode_vector(vector).to_text()

    def _query_nearest(
        self, space: str, vector: Float32Array, limit: int, within: int | None
    ) -> EmbeddingBatch:
        if self._fitted.distance not in embeddings.METRICS:
            return self._scan_in_chunks(space, vector, limit, within)
        distance, query_vector = self._build_distance_sql(space, vector)
        # Adding zero stops Postgres from using the vector index.
        exact_order_sql = f"ORDER BY {distance} + 0, image_id, region LIMIT"

        def read_visible_rows(embeddings_sql: str, *parameters: object) -> EmbeddingBatch:
            return self._read_rows(
                space,
                f"{self._build_visible_rows_sql(embeddings_sql)} LIMIT {limit}",
                *parameters,
                query_vector,
            )

        # One class is found through the inverted index, and scanned exactly.
        if within is None:
            if filtered_image_ids := self._filtered_image_ids:
                return read_visible_rows(
                    f"{self._build_embeddings_sql(space)} AND image_id = ANY(%s::bigint[]) "
                    f"{exact_order_sql} {limit}",
                    filtered_image_ids,
                )
            if self._index.image_count > vector_indexes.MAX_EXACT_SCAN_IMAGES:
                rows = self._search_index(
                    space, vector, limit, max_scanned_rows=2 * limit + self._max_items_to_scan
                )
            else:
                rows = read_visible_rows(f"{self._build_embeddings_sql(space)} {exact_order_sql} {2 * limit}")
            # Too few rows: many of the nearest are hidden or filtered out, or the catalogue is small.
            if len(rows.images) == limit:
                return rows
        class_condition = "" if within is None else f"AND class_label = {within:d}"
        from_clause = f"FROM {self._visible_images_sql} JOIN {embeddings.TABLE} ON image_id = image"
        return self._read_rows(
            space,
            f"SELECT * {from_clause} WHERE {embeddings.build_space_condition(self._index, space)} "
            f"{class_condition} {exact_order_sql} {limit}",
            query_vector,
        )

    def _search_index(
        self, space: str, vector: Float32Array, limit: int, max_scanned_rows: int
    ) -> EmbeddingBatch:
        """Return up to `limit` visible rows among the `max_scanned_rows` nearest."""
        distance, query_vector = self._build_distance_sql(space, vector)
        nearest_sql = self._build_visible_rows_sql(
            f"{self._build_embeddings_sql(space)} ORDER BY {distance} LIMIT {max_scanned_rows}"
        )
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(vector_indexes.build_search_settings_sql(self._index, space, limit))
            rows = self._read_rows(space, f"{nearest_sql} LIMIT {limit}", query_vector)
        if self._fitted.distance != INNER_PRODUCT:
            return rows
        return select_rows(rows, np.argsort(-(rows.vectors @ vector), kind="stable"))

    def _scan_in_chunks(
        self, space: str, vector: Float32Array, limit: int, within: int | None
    ) -> EmbeddingBatch:
        """Scan with a distance that pgvector lacks, holding one chunk and the best `limit` rows."""
        distance, query_vector = (
            DISTANCES[self._fitted.distance],
            vector.astype(np.float16).astype(np.float32),
        )
        stored_embeddings = Embedding.objects.filter(index=self._index, space=space)
        image_ids = (
            stored_embeddings if within is None else stored_embeddings.filter(class_label=within)
        ).values_list("image", flat=True)
        best = self._unpack_rows(space, None)
        for chunk in batched(image_ids.order_by("image_id").iterator(), _SCAN_CHUNK_SIZE):
            rows = concatenate_rows([best, self.fetch_embeddings(space, chunk)])
            if len(rows.images):
                best = select_rows(
                    rows, np.argsort(distance(query_vector, rows.vectors), kind="stable")[:limit]
                )
        return best

    def _build_embeddings_sql(self, space: str) -> str:
        columns = f"image_id, region, class_label, {self._column.name}"
        return (
            f"SELECT {columns} FROM {embeddings.TABLE} WHERE "
            f"{embeddings.build_space_condition(self._index, space)}"
        )

    def _build_visible_rows_sql(self, embeddings_sql: str) -> str:
        """Filter `embeddings_sql` by visibility in row order, so that Postgres can stop at a LIMIT."""
        check = f"SELECT * FROM {self._visible_images_sql} WHERE image = image_id OFFSET 0"
        return f"SELECT * FROM ({embeddings_sql}) stored, LATERAL ({check}) checked"

    def _read_rows(self, space: str, rows_sql: str, *parameters: object) -> EmbeddingBatch:
        """Run `rows_sql`. Postgres packs all rows into one byte string, which NumPy parses without a loop."""
        id_expressions = ("image", "item", f"coalesce(class_label, style, {NO_LABEL})", "region")
        packed_sql = " || ".join(
            [
                *(f"int8send({expression})" for expression in id_expressions),
                f"{self._column.send_function}({self._column.name})",
            ]
        )
        [(data,)] = raw_sql.fetch_rows(
            f"SELECT string_agg({packed_sql}, '') FROM ({rows_sql}) selected", *parameters
        )
        return self._unpack_rows(space, data)

    def _unpack_rows(self, space: str, data: bytes | None) -> EmbeddingBatch:
        dimensions = self._dimensions[space]
        records = np.frombuffer(
            data or b"",
            [*((name, ">i8") for name in _ID_COLUMNS), *self._column.get_record_dtype(dimensions)],
        )
        images, items, labels, regions = (records[name].astype(np.int64) for name in _ID_COLUMNS)
        return EmbeddingBatch(
            images, items, labels, regions, self._column.unpack_vectors(records["body"], dimensions)
        )
