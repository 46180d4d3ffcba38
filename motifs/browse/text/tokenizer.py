"""Tokenise text for full-text search.

Postgres's parser and trigrams depend on the database locale, so they are not used here. Only its English
stemmer and its `unaccent` table are, which are the same in every database.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from django.db import connection

_MAX_CHARACTERS = 50_000
_MAX_WORD_LENGTH = 100
# Thai, Lao, Burmese, Khmer, Tai Tham, Balinese, Javanese, Chinese, Japanese and Korean.
_UNSPACED_SCRIPTS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"
    "\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af\uac00-\ud7af"
)
_UNSPACED_RUN = re.compile(f"[{_UNSPACED_SCRIPTS}]+")
_WORD = re.compile(f"[{_UNSPACED_SCRIPTS}]+|[^ {_UNSPACED_SCRIPTS}]{{1,{_MAX_WORD_LENGTH}}}")
# Scripts without spaces are indexed as the n-gram that starts at each position.
_NGRAM_LENGTH = 4
# Writers often leave these out: accents, Hebrew and Arabic vowels, the tatweel and the nukta.
_OPTIONAL_MARKS = re.compile(
    "[\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed\u093c\u09bc\ufe00-\ufe0f]"
)
# Letters that are typed for one another: forms of alef, yeh, teh marbuta and kaf, and the candrabindu.
_EQUIVALENT_LETTERS = str.maketrans(
    "\u0671\u0649\u06cc\u0629\u06a9\u0901", "\u0627\u064a\u064a\u0647\u0643\u0902"
)
_ARABIC_ARTICLE = re.compile("^[\u0648\u0628]?\u0627\u0644(?=...)")


class Token(NamedTuple):
    # The surface form, case-folded.
    word: str
    stem: str
    # A common English word, such as "of".
    is_stop_word: bool = False

    @property
    def is_unspaced(self) -> bool:
        return _UNSPACED_RUN.match(self.stem) is not None

    @property
    def index_lexemes(self) -> list[str]:
        """The lexemes that are stored for this token."""
        if self.is_unspaced:
            return [self.stem[start : start + _NGRAM_LENGTH] for start in range(len(self.stem))]
        return [self.stem, self.word] if self.is_stop_word else [self.stem]

    @property
    def query_lexemes(self) -> list[str]:
        """The lexemes that a query for this token must match."""
        if self.is_unspaced:
            return self.index_lexemes[: max(1, len(self.stem) - _NGRAM_LENGTH + 1)]
        # A stop word is matched by surface form, so that "Nō" does not match "no".
        return [self.word if self.is_stop_word else self.stem]


class _CharacterMap(dict[int, str]):
    """Maps punctuation to spaces, digits to ASCII, and invisible joiners to nothing."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category == "Nd":
            character = str(unicodedata.decimal(character))
        elif category[0] not in "LMN":
            character = "" if category == "Cf" else " "
        self[code] = character
        return character


_CHARACTER_MAP = _CharacterMap({ord("\u200b"): " "})


def _split_words(text: str) -> list[str]:
    return _WORD.findall(
        unicodedata.normalize("NFKC", text[:_MAX_CHARACTERS]).casefold().translate(_CHARACTER_MAP)
    )


def _normalize_word(word: str) -> str:
    without_marks = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word))
    return _ARABIC_ARTICLE.sub("", unicodedata.normalize("NFC", without_marks).translate(_EQUIVALENT_LETTERS))


def _stem_words(words: Iterable[str]) -> dict[str, Token]:
    distinct_words = set(words)
    unspaced_tokens = {word: Token(word, word) for word in distinct_words if _UNSPACED_RUN.match(word)}
    spaced_words = list(distinct_words - unspaced_tokens.keys())
    with connection.cursor() as cursor:
        cursor.execute(
            """
            SELECT word, unaccented,
                CASE WHEN unaccented COLLATE "C" ~ '^[a-z]+$' THEN ts_lexize('english_stem', unaccented) END
            FROM unnest(%s::text[], %s::text[]) words (word, normalized), unaccent(normalized) unaccented
            WHERE unaccented <> ''
            """,
            [spaced_words, list(map(_normalize_word, spaced_words))],
        )
        # The stemmer returns an empty list for a stop word.
        return unspaced_tokens | {
            word: Token(word, stems[0] if stems else unaccented, stems == [])
            for word, unaccented, stems in cursor
        }


def tokenize_texts(texts: Iterable[str]) -> dict[str, list[Token]]:
    """Map each of `texts` to its tokens, in order, with one database query."""
    words_by_text = {text: _split_words(text) for text in set(texts)}
    token_by_word = _stem_words(word for text_words in words_by_text.values() for word in text_words)
    return {
        text: [token_by_word[word] for word in text_words if word in token_by_word]
        for text, text_words in words_by_text.items()
    }


def tokenize_text(text: str) -> list[Token]:
    return tokenize_texts([text])[text]


def remove_stop_words(tokens: Sequence[Token]) -> list[Token]:
    """Remove stop words, except accented or final ones, as in "Nō robe" and "Store A"."""
    retained = (token for token in tokens[:-1] if not (token.is_stop_word and token.word == token.stem))
    return [*retained, *tokens[-1:]]
