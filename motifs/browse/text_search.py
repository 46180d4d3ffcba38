"""Build a viewer's full-text query, with spelling correction and synonym expansion."""

from django.contrib.postgres.search import SearchQuery
from django.db.models import QuerySet

from motifs import access
from motifs.browse import search_documents
from motifs.browse.text import spelling, tokenizer, tsvectors
from motifs.browse.text.synonyms import SynonymIndex
from motifs.browse.text.tokenizer import Token
from motifs.models import Item, SearchText

MAX_QUERY_TOKENS = 10

_MIN_PREFIX_LENGTH = 3
_MAX_LEXEMES_PER_WORD = 20
# Corrections are ranked by their number of matching items, capped at this value.
_MAX_MATCH_COUNT = 1000
# A token with only prefix matches is corrected if the correction matches this many times more items.
_MIN_CORRECTION_RATIO = 5


class _RawTsQuery(SearchQuery):
    """A literal `tsquery`. `to_tsquery` would tokenise it again, using the database locale."""

    template = "%(expressions)s::tsquery"


def _join_clauses(operator: str, clauses: list[str]) -> str:
    return f"({f' {operator} '.join(clauses)})" if clauses else ""


def _get_matching_item_ids(query: SearchQuery) -> QuerySet[SearchText, int]:
    return SearchText.objects.filter(stems=query).values_list("item", flat=True)


class TextSearch:
    """A query in which every token must match, exactly or as a prefix, in text that the viewer may see."""

    def __init__(self, viewer: access.Viewer, text_query: str) -> None:
        self._viewer = viewer
        self._prefixes = tsvectors.get_searchable_prefixes(viewer)
        self._synonyms = SynonymIndex(viewer)
        query_tokens = tokenizer.tokenize_text(text_query)[:MAX_QUERY_TOKENS]
        corrected_tokens = list(map(self._correct_token, query_tokens))
        # The query after spelling correction, or "" if nothing was corrected.
        self.corrected_query = (
            " ".join(token.word for token in corrected_tokens) if corrected_tokens != query_tokens else ""
        )
        clauses = [
            _join_clauses(
                "|", [_join_clauses("&", list(map(self._build_clause, phrase))) for phrase in phrases]
            )
            for phrases in self._synonyms.expand_query(corrected_tokens)
        ]
        # The ids of the items that match, visible or not.
        self.item_ids = _get_matching_item_ids(_RawTsQuery(_join_clauses("&", clauses)))
        # For "&", Postgres would rank by the distances between words, which are not stored.
        self.ranking_query = _RawTsQuery(_join_clauses("&", clauses).replace(" & ", " | "))

    def _build_clause(self, token: Token, exact: bool = False) -> str:
        # Numbers match exactly: "12" must not match 1200.
        allows_prefix = len(token.stem) >= _MIN_PREFIX_LENGTH and not (
            token.stem.isdecimal() or token.is_stop_word
        )
        suffix = ":*" if not exact and (allows_prefix or token.is_unspaced) else ""
        return _join_clauses(
            "&",
            [
                _join_clauses(
                    "|", [tsvectors.quote_lexeme(prefix + lexeme) + suffix for prefix in self._prefixes]
                )
                for lexeme in token.query_lexemes[:_MAX_LEXEMES_PER_WORD]
            ],
        )

    def _get_matching_items(self, token: Token, exact: bool = True) -> QuerySet[Item]:
        return access.get_visible_items(self._viewer).filter(
            pk__in=_get_matching_item_ids(_RawTsQuery(self._build_clause(token, exact)))
        )

    def _count_matches(self, token: Token, exact: bool = True) -> int:
        """Count the visible items that match `token`. A synonym counts as at least 1."""
        match_count = self._get_matching_items(token, exact)[:_MAX_MATCH_COUNT].count()
        return max(match_count, token.stem in self._synonyms.tokens_by_stem)

    def _correct_token(self, token: Token) -> Token:
        """Return the most frequent of the nearest stems in use, or `token` if it needs no correction."""
        if not spelling.is_correctable(token) or self._count_matches(token):
            return token
        for stems in spelling.find_similar_stems(token.stem):
            counts = {stem: self._count_matches(Token(stem, stem)) for stem in stems}
            best = max(stems, key=lambda stem: (counts[stem], stem[0] == token.stem[0]))
            if counts[best]:
                is_better = counts[best] > _MIN_CORRECTION_RATIO * self._count_matches(token, exact=False)
                return self._find_surface_form(best) if is_better else token
        return token

    def _find_surface_form(self, stem: str) -> Token:
        """Return a word for `stem` (such as "tapestri"), taken from text that the viewer may see."""
        fallback = self._synonyms.tokens_by_stem.get(stem, Token(stem, stem))
        item = self._get_matching_items(fallback).select_related("collection").first()
        if item is None:
            return fallback
        texts = [
            *search_documents.get_search_texts(item.pk),
            *access.get_visible_extra_fields(self._viewer, item).values(),
        ]
        tokens_by_text = tokenizer.tokenize_texts(texts)
        return next(
            (token for text in texts for token in tokens_by_text[text] if token.stem == stem), fallback
        )
