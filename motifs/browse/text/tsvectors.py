"""Store each item's tokens as a `tsvector`.

An extra field's lexemes are stored twice: with the staff prefix, and with a prefix for that collection and
field. A visitor's query uses only the prefixes of fields that are currently public, so making a field
staff-only takes effect immediately, without reindexing.
"""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from django.db import connection

from motifs import access
from motifs.browse.text import spelling, tokenizer
from motifs.browse.text.tokenizer import Token

_STAFF_PREFIX = "#:"
# A tsvector holds 1 MB, including a few bytes for each lexeme's position.
_MAX_BYTES, _BYTES_PER_POSITION = 1_000_000, 6


class ItemText(NamedTuple):
    collection_id: int
    # A match in the headline ranks higher.
    headline: str
    body: str
    extra: Mapping[str, str]


def _build_field_prefix(collection_id: int, name: str) -> str:
    return f"#{collection_id}.{hashlib.sha256(name.encode()).hexdigest()[:10]}:"


def get_searchable_prefixes(viewer: access.Viewer) -> list[str]:
    """Return the lexeme prefixes that `viewer` may search."""
    if viewer.is_staff:
        return ["", _STAFF_PREFIX]
    public_fields = access.get_visible_collections(viewer).values_list("pk", "public_extra_fields")
    return ["", *(_build_field_prefix(pk, name) for pk, names in public_fields for name in names)]


def quote_lexeme(lexeme: str) -> str:
    return "'" + lexeme.replace("\\", "\\\\").replace("'", "''") + "'"


def _build_tsvector(text: ItemText, tokens_by_text: Mapping[str, list[Token]]) -> str:
    parts = [(text.headline, "", "1A"), (text.body, "", "2")]
    for name, value in text.extra.items():
        parts += [(value, _build_field_prefix(text.collection_id, name), "2"), (value, _STAFF_PREFIX, "2")]
    entries = dict.fromkeys(
        (prefix + lexeme, position)
        for value, prefix, position in parts
        for token in tokens_by_text[value]
        for lexeme in token.index_lexemes
    )
    literals, byte_count = [], 0
    for lexeme, position in entries:
        byte_count += len(lexeme.encode()) + _BYTES_PER_POSITION
        if byte_count > _MAX_BYTES:
            break
        literals.append(f"{quote_lexeme(lexeme)}:{position}")
    return " ".join(literals)


def save_tsvectors(texts: Mapping[int, ItemText]) -> None:
    tokens_by_text = tokenizer.tokenize_texts(
        value for text in texts.values() for value in (text.headline, text.body, *text.extra.values())
    )
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO motifs_searchtext (item_id, stems, is_stale) "
            "SELECT item, stems::tsvector, false FROM unnest(%s::bigint[], %s::text[]) input (item, stems) "
            "ON CONFLICT (item_id) DO UPDATE SET stems = excluded.stems, is_stale = false",
            [list(texts), [_build_tsvector(text, tokens_by_text) for text in texts.values()]],
        )
    spelling.add_to_dictionary({token for text_tokens in tokens_by_text.values() for token in text_tokens})
