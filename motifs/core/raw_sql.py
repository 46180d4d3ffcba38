"""Run SQL with binary results, which Django's cursors lack. Only vectors, fits and facet counts need it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from django.db import connection
from django.db.models import QuerySet

# Rows for each statement of a bulk operation. It bounds memory and the length of `IN` lists.
BATCH_SIZE = 1000


def compile_queryset(queryset: QuerySet[Any, Any]) -> str:
    """Return the SQL of `queryset` with its parameters interpolated, for use as a subquery."""
    return connection.ops.compose_sql(*queryset.query.sql_with_params()).replace("%", "%%")  # type: ignore[attr-defined]


@contextmanager
def _open_cursor() -> Iterator[psycopg.Cursor]:
    connection.close_if_health_check_failed()
    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        yield cursor


def fetch_rows(statement: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """Return all rows of `statement`, which psycopg prepares if the connection has run it before."""
    with _open_cursor() as cursor:
        return cursor.execute(statement.encode(), parameters, binary=True).fetchall()


def stream_rows(statement: str, *parameters: Any) -> Iterator[tuple[Any, ...]]:
    """Yield the rows of `statement` one at a time. The connection is blocked until the last row is read."""
    with _open_cursor() as cursor:
        yield from cursor.stream(statement.encode(), parameters, binary=True)
