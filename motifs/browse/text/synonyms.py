"""Expand queries with synonyms: a term's other names, and colour names in the active language."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from motifs import access
from motifs.browse import facet_counts, facet_labels
from motifs.browse.text import tokenizer
from motifs.browse.text.tokenizer import Token
from motifs.models import Term

Phrase = list[Token]


def split_synonyms(text: str) -> list[str]:
    return [name for name in map(str.strip, text.split(";")) if name]


def _load_synonym_groups(viewer: access.Viewer) -> list[list[str]]:
    """Return groups of equivalent names. Terms used only by items hidden from `viewer` are excluded."""
    terms_with_synonyms = Term.objects.exclude(synonyms="")
    in_use = facet_counts.get_stored_counts(
        access.build_visibility_filter(viewer), terms_with_synonyms.values("pk")
    )
    return [
        *([term.name, *split_synonyms(term.synonyms)] for term in terms_with_synonyms.filter(pk__in=in_use)),
        *([name, str(label)] for name, label in facet_labels.COLOURS.items()),
        ["grey", "gray"],
    ]


def _build_phrase_key(phrase: Iterable[Token]) -> tuple[str, ...]:
    return tuple(lexeme for token in phrase for lexeme in token.query_lexemes)


class SynonymIndex:
    def __init__(self, viewer: access.Viewer) -> None:
        groups = _load_synonym_groups(viewer)
        tokens_by_text = tokenizer.tokenize_texts(name for group in groups for name in group)
        self._phrases_by_key: dict[tuple[str, ...], dict[tuple[str, ...], Phrase]] = defaultdict(dict)
        for group in groups:
            phrases = {
                _build_phrase_key(phrase): phrase for text in group if (phrase := tokens_by_text[text])
            }
            if len(phrases) > 1:
                for key in phrases:
                    self._phrases_by_key[key] |= phrases
        # The tokens of every phrase that has a synonym.
        self.tokens_by_stem = {
            token.stem: token
            for phrases in self._phrases_by_key.values()
            for phrase in phrases.values()
            for token in phrase
        }

    def expand_query(self, query_tokens: Sequence[Token]) -> Iterator[list[Phrase]]:
        """Yield the alternative phrases for each segment of `query_tokens`, longest known phrase first."""
        significant_tokens, start = tokenizer.remove_stop_words(query_tokens), 0
        while start < len(query_tokens):
            for end in range(len(query_tokens), start, -1):
                if phrases := self._phrases_by_key.get(_build_phrase_key(query_tokens[start:end])):
                    yield [tokenizer.remove_stop_words(phrase) for phrase in phrases.values()]
                    break
            else:
                if query_tokens[start] in significant_tokens:
                    yield [[query_tokens[start]]]
            start = end
