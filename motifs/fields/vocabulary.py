"""Split field text into terms, and normalise term names."""

import re
from collections.abc import Iterable
from itertools import chain, cycle, pairwise

# Kinds stored as free text, such as "Cotton, camelid hair", which `split_terms` splits into terms.
TEXT_KINDS = ("object_type", "technique", "material", "region", "culture")
MAX_NAME_LENGTH = 300

_TERM_PATTERN = re.compile(r"(?:[^;,|\n(]|\([^)]*\)?)+")
# As in "cotton, wool, and dye" and "Bolivia, Chile, or Peru".
_CONJUNCTION = re.compile(r"^(?:and/or|and|or)\s+", re.IGNORECASE)
_LAST_SEPARATOR = re.compile(r"[;,|\n]\s*(?:(?:and/or|and|or)\s+)?\Z", re.IGNORECASE)
# A longer segment is treated as prose, not as a term.
_MAX_TERM_LENGTH = 60
_MAX_TERMS_PER_FIELD = 20


def get_field_name(kind: str) -> str:
    return "motifs" if kind == "motif" else kind


def normalize_whitespace(name: str) -> str:
    return " ".join(name.split())


def normalize_term(name: str) -> str:
    """Return a comparison key that ignores letter case and whitespace."""
    return normalize_whitespace(name).lower()


def exclude_terms(names: Iterable[str], excluded_names: Iterable[str]) -> list[str]:
    excluded_keys = set(map(normalize_term, excluded_names))
    return [name for name in names if normalize_term(name) not in excluded_keys]


def _find_term_spans(text: str) -> list[tuple[int, int]]:
    spans = []
    for match in _TERM_PATTERN.finditer(text):
        term = _CONJUNCTION.sub("", match[0].strip())
        end = match.start() + len(match[0].rstrip())
        if 0 < len(term) <= _MAX_TERM_LENGTH:
            spans.append((end - len(term), end))
    return spans[:_MAX_TERMS_PER_FIELD]


def split_terms(text: str) -> list[str]:
    return [normalize_whitespace(text[start:end]) for start, end in _find_term_spans(text)]


def split_segments(text: str) -> list[tuple[str, bool]]:
    """Split all of `text` into (segment, is_term) pairs."""
    boundaries = [0, *chain.from_iterable(_find_term_spans(text)), len(text)]
    parts = (text[start:end] for start, end in pairwise(boundaries))
    return [(part, is_term) for part, is_term in zip(parts, cycle([False, True])) if part]


def replace_term(text: str, old: str, new: str) -> str:
    """Replace the term `old` with `new`, which appears once even if `text` already contained it."""
    result, has_new = "", False
    for part, is_term in split_segments(text):
        if not is_term or normalize_term(part) not in (normalize_term(old), normalize_term(new)):
            result += part
        elif has_new:
            result = _LAST_SEPARATOR.sub("", result)
        else:
            result, has_new = result + (new if normalize_term(part) == normalize_term(old) else part), True
    return result
