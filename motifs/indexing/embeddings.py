"""The storage format of embeddings in pgvector, and their bulk insertion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db import connection
from numpy.typing import NDArray
from pgvector import Bit, HalfVector

from motifs.models import Embedding, Image, Index, Item, PendingStage, SearchText
from retrieval.methods.base import FittedModel
from retrieval.store import INNER_PRODUCT, NO_LABEL, SIGLIP_SPACE

TABLE = Embedding._meta.db_table


@dataclass(frozen=True)
class EmbeddingColumn:
    """The column that stores one type of embedding, and its binary format."""

    name: str
    type: str
    send_function: str

    def encode_vector(self, vector: NDArray[Any]) -> Any:
        return Bit(vector.astype(bool)) if self is BINARY_CODE_COLUMN else HalfVector(vector)

    def get_record_dtype(self, dimensions: int) -> list[Any]:
        """Return the binary format, which starts with the length, as fields of a NumPy structured dtype."""
        if self is BINARY_CODE_COLUMN:
            return [("length", ">i4"), ("body", "u1", (-(-dimensions // 8),))]
        return [("length", ">i2"), ("unused", ">i2"), ("body", ">f2", (dimensions,))]

    def pack_vectors(self, vectors: NDArray[Any]) -> list[bytes]:
        packed = np.zeros(len(vectors), self.get_record_dtype(vectors.shape[1]))
        packed["length"] = vectors.shape[1]
        packed["body"] = np.packbits(vectors.astype(bool), axis=1) if self is BINARY_CODE_COLUMN else vectors
        return packed.view(f"V{packed.itemsize}").tolist()

    def unpack_vectors(self, bodies: NDArray[Any], dimensions: int) -> NDArray[np.float32]:
        return (
            np.unpackbits(bodies, axis=1, count=dimensions) if self is BINARY_CODE_COLUMN else bodies
        ).astype(np.float32)

    def build_cast_sql(self, value: str, dimensions: int) -> str:
        """A query must use the same cast as the expression of its vector index."""
        return f"{value}::{self.type}({dimensions})"


VECTOR_COLUMN = EmbeddingColumn("vector", "halfvec", "halfvec_send")
BINARY_CODE_COLUMN = EmbeddingColumn("code", "bit", "varbit_send")


@dataclass(frozen=True)
class Metric:
    operator: str
    operator_class: str


# pgvector does not support the other metrics, so those use an exact scan and have no vector index.
METRICS = {
    INNER_PRODUCT: Metric("<#>", "halfvec_ip_ops"),
    "manhattan": Metric("<+>", "halfvec_l1_ops"),
    "euclidean": Metric("<->", "halfvec_l2_ops"),
    "hamming": Metric("<~>", "bit_hamming_ops"),
}


def get_column(fitted: FittedModel) -> EmbeddingColumn:
    return BINARY_CODE_COLUMN if fitted.distance == "hamming" else VECTOR_COLUMN


def build_space_condition(index: Index, space: str) -> str:
    """Return the SQL condition for `space`, with literals so that the planner can use a partial index."""
    return f"index_id {'IS NULL' if space == SIGLIP_SPACE else f'= {index.pk:d}'} AND space = '{space}'"


def insert_embeddings(
    index: Index | None,
    column: EmbeddingColumn,
    image_ids: Sequence[int],
    spaces: Mapping[str, NDArray[Any]],
    classes: Sequence[int] | None = None,
) -> None:
    """Insert `spaces`, which maps each space to vectors (len(image_ids), regions, dimensions)."""
    labels = [None if label == NO_LABEL else label for label in classes or [NO_LABEL] * len(image_ids)]
    columns = f"index_id, image_id, class_label, space, region, {column.name}"
    statement = f"COPY {TABLE} ({columns}) FROM STDIN (FORMAT BINARY)"
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(statement) as copy:
        # Binary COPY carries no type information, so a packed vector can be sent as bytea.
        copy.set_types(["int8", "int8", "int8", "text", "int2", "bytea"])
        for space, vectors in spaces.items():
            packed = iter(column.pack_vectors(vectors.reshape(-1, vectors.shape[-1])))
            for image_id, label in zip(image_ids, labels, strict=True):
                for region in range(vectors.shape[1]):
                    copy.write_row((index and index.pk, image_id, label, space, region, next(packed)))


def update_table_statistics() -> None:
    """Run ANALYZE for the query planner, and VACUUM, which index-only scans need."""
    with connection.cursor() as cursor:
        cursor.execute(f"ANALYZE {TABLE}")
        command = "ANALYZE" if connection.in_atomic_block else "VACUUM (ANALYZE, SKIP_LOCKED)"
        for model in (Image, Item, SearchText, PendingStage):
            cursor.execute(f"{command} {model._meta.db_table}")
