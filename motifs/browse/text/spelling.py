"""Find indexed stems within a small edit distance of a query stem."""

from collections.abc import Iterable
from itertools import groupby
from string import ascii_lowercase

from django.db import connection, transaction
from rapidfuzz.distance import OSA

from motifs.browse.text.tokenizer import Token

_MIN_CORRECTED_LENGTH, _MAX_CORRECTED_LENGTH = 4, 40
_LETTERS_PER_EDIT, _MAX_EDITS = 3, 3
# Trigrams only select candidates, so the threshold is low.
_MIN_TRIGRAM_SIMILARITY = 0.18


def _is_dictionary_word(token: Token) -> bool:
    return not (
        token.is_unspaced or len(token.stem) > _MAX_CORRECTED_LENGTH or any(map(str.isdigit, token.stem))
    )


def is_correctable(token: Token) -> bool:
    return _is_dictionary_word(token) and len(token.stem) >= _MIN_CORRECTED_LENGTH and not token.is_stop_word


def _map_to_ascii(stem: str) -> str:
    """Map `stem` to ASCII, because pg_trgm ignores other letters in some locales.

    Collisions only add candidates.
    """
    return "".join(
        character if character.isascii() else ascii_lowercase[ord(character) % 26] for character in stem
    )


def add_to_dictionary(tokens: Iterable[Token]) -> None:
    stems = list(
        {
            token.stem
            for token in tokens
            if len(token.stem) >= _MIN_CORRECTED_LENGTH - 1 and _is_dictionary_word(token)
        }
    )
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO motifs_spellingstem (stem, ascii_stem) "
            "SELECT * FROM unnest(%s::text[], %s::text[]) incoming (stem, ascii_stem) "
            "WHERE NOT EXISTS (SELECT FROM motifs_spellingstem existing WHERE existing.stem = incoming.stem)",
            [stems, list(map(_map_to_ascii, stems))],
        )


def find_similar_stems(stem: str) -> list[list[str]]:
    """Return the stems similar to `stem`, grouped by ascending edit distance. A transposition is one edit.

    The result is not truncated, or stems of hidden items could displace visible ones.
    """
    max_edits = min(len(stem) // _LETTERS_PER_EDIT, _MAX_EDITS)
    # A transposition changes most trigrams of a short word, so look these up by equality.
    transpositions = [stem[:i] + stem[i + 1] + stem[i] + stem[i + 2 :] for i in range(len(stem) - 1)]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL pg_trgm.similarity_threshold = %s", [_MIN_TRIGRAM_SIMILARITY])
        cursor.execute(
            "SELECT stem FROM motifs_spellingstem WHERE ascii_stem %% %s AND abs(length(stem) - %s) <= %s "
            "UNION SELECT stem FROM motifs_spellingstem WHERE stem = ANY(%s)",
            [_map_to_ascii(stem), len(stem), max_edits, transpositions],
        )
        distances = sorted((OSA.distance(stem, candidate), candidate) for (candidate,) in cursor)
    groups = groupby(distances, key=lambda pair: pair[0])
    return [[candidate for _, candidate in group] for edits, group in groups if 0 < edits <= max_edits]
