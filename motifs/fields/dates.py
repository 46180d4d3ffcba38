"""Parse a free-text date into a range of years. Years before 1 CE are negative."""

import re
from dataclasses import dataclass
from itertools import pairwise

from motifs.fields.date_normalization import (
    APPROXIMATION,
    RANGE_WORD,
    TWELFTHS,
    normalize_characters,
    normalize_date_text,
)

LATEST_YEAR = 2200
EARLIEST_YEAR = -50_000
# The length of open-ended ranges such as "before 1600" and "after 1600".
OPEN_END_YEARS = 100
# Longer text is treated as prose, whose numbers may not be years.
MAX_DATE_LENGTH = 300

BEFORE_ERA = r"b\.?[ ]?c(?:\.?[ ]?e)?|a\.?[ ]?c|av(?:\.|ant)?[ ]j\.?-?c|v(?:\.|or|oor)?[ ]?chr\w*|sm"
COMMON_ERA = r"c\.?e|a\.?[ ]?d|d\.?[ ]?c|apr?(?:\.|es)?[ ]j\.?-?c|n(?:\.|ach|a)?[ ]?chr\w*|masehi"
PART_LINK = rf"(?:[ ./-]|\b(?:{RANGE_WORD}|of|the|d[eu]|de[lrs]|del+[ao]|van|las?|los)\b)*"
DATE_TOKEN = re.compile(
    rf"""
    (?P<parts>(?:\{{[a-m]{{2}}\}}{PART_LINK})*)
    (?:\b(?P<era_first>a\.?[ ]?d)\.?[ ]?)?
    (?P<number>\d+)(?P<suffix>st|nd|rd|th|decade|'?s\b)?
    (?:[ .-]*(?P<unit>century|millennium))?
    (?:[ ,.?]*(?:(?P<before_era>{BEFORE_ERA})|(?P<common_era>{COMMON_ERA}))\b)?
    """,
    re.VERBOSE,
)
# The separator between the two ends of a range.
RANGE_SEPARATOR = re.compile(
    rf"[ .?~%\]]*(?:[-/]+|\b{RANGE_WORD}\b|\.\.)(?:[ .\['-]|\b(?:{APPROXIMATION}|the|d[eu]|de[ls])\b)*"
)
FOLLOWS_A_WORD = re.compile(rf"\b(?!(?:{APPROXIMATION}|before|after|by|in|year)\b)[a-z]+ ?$")
BEFORE = re.compile(
    r"(?:\b(?:before|pre|prior to|not after|antes del?|vor|avant|voor|sebelum)|^\[?\.\./?)\W*$"
)
AFTER = re.compile(r"\b(?:after|post|not before|despues del?|nach|apres|na|setelah|sesudah)\W*$")
FILLER = re.compile(rf"\b(?:{APPROXIMATION}|the|le|dem|tahun)\b")


@dataclass
class _DateToken:
    """A year, decade, century or millennium, or a number that may be none of these."""

    digits: str
    # 1 for a year, 10 for "1920s", 100 for "1800s" or a century, 1000 for a millennium.
    duration_years: int
    is_ordinal: bool
    # -1 for BCE, 1 for CE, 0 if unspecified.
    era: int
    # The start and end of the specified part of the period, in twelfths.
    twelfths: tuple[int, int]
    text_before: str

    def get_year_range(self) -> tuple[int, int]:
        number = int(self.digits)
        if self.era < 0:
            first = -number * self.duration_years if self.is_ordinal else -(number + self.duration_years - 1)
        else:
            first = (number - 1) * self.duration_years if self.is_ordinal else number
        start, end = (first + round(self.duration_years * twelfth / 12) for twelfth in self.twelfths)
        return (start or 1, (end - 1) or 1) if self.duration_years > 1 else (first, first)

    @property
    def is_unambiguous_date(self) -> bool:
        if self.is_ordinal:
            return self.duration_years > 1
        return bool(self.era) or len(self.digits) >= 4 or (self.duration_years > 1 and len(self.digits) == 3)


def parse_years(text: str) -> tuple[int, int] | None:
    if len(text) > MAX_DATE_LENGTH:
        return None
    normalized_text = normalize_characters(text)
    if signed := re.fullmatch(r"(-\d{1,5})(?:(?: ?/ ?| to | - )(-?\d{1,4}))?", normalized_text):
        return _validate_year_range(int(signed[1]), int(signed[2] or signed[1]))
    # Remarks in brackets may hold other numbers, as in "(radiocarbon date, 95% probability)".
    for candidate in (re.sub(r"\(.*?\)", " ", normalized_text), *re.findall(r"\((.*?)\)", normalized_text)):
        if years := _parse_normalized_date(normalize_date_text(candidate.strip())):
            return years
    return None


def derive_year_fields(date: str) -> dict[str, str]:
    years = parse_years(date) if date else None
    return {"year_from": str(years[0]), "year_to": str(years[1])} if years else {}


def _parse_normalized_date(normalized_text: str) -> tuple[int, int] | None:
    ranges = [
        tokens for token_range in _split_ranges(normalized_text) if (tokens := _resolve_range(token_range))
    ]
    tokens = [token for token_range in ranges for token in token_range]
    if not tokens or any(len(token.digits) > 5 for token in tokens):
        return None
    if any(
        previous.get_year_range()[0] > following.get_year_range()[1]
        for token_range in ranges
        for previous, following in pairwise(token_range)
    ):
        return None
    if any(_is_ambiguous_number(token_range, is_only_range=len(ranges) == 1) for token_range in ranges):
        return None
    start, end = (
        min(token.get_year_range()[0] for token in tokens),
        max(token.get_year_range()[1] for token in tokens),
    )
    if len(tokens) == 1:
        prefix = FILLER.sub("", tokens[0].text_before)
        qualifier = min(
            filter(None, (BEFORE.search(prefix), AFTER.search(prefix))), key=re.Match.start, default=None
        )
        # "Not before 1900" includes 1900.
        gap = 0 if qualifier and qualifier[0].startswith(("not", ".", "[")) else 1
        if qualifier and qualifier.re is BEFORE:
            start, end = start - OPEN_END_YEARS, start - 1 if gap else end
        elif qualifier:
            start, end = end + 1 if gap else start, min(end + OPEN_END_YEARS, LATEST_YEAR)
    return _validate_year_range(start, end)


def _split_ranges(normalized_text: str) -> list[list[_DateToken]]:
    """Group the numbers that a dash or a word such as "to" joins."""
    ranges: list[list[_DateToken]] = []
    end = 0
    for match in DATE_TOKEN.finditer(normalized_text):
        token = _parse_token(match, normalized_text[end : match.start()])
        if ranges and RANGE_SEPARATOR.fullmatch(token.text_before):
            ranges[-1].append(token)
        else:
            ranges.append([token])
        end = match.end()
    return ranges


def _parse_token(match: re.Match[str], text_before: str) -> _DateToken:
    digits, suffix = match["number"], match["suffix"] or ""
    is_ordinal = bool(match["unit"]) or suffix in ("st", "nd", "rd", "th")
    duration_years = {"century": 100, "millennium": 1000}.get(match["unit"], 1)
    if suffix and not is_ordinal and digits.endswith("0"):
        duration_years = 100 if digits.endswith("00") and digits != "2000" and suffix != "decade" else 10
    parts = [TWELFTHS.index(letter) for part in re.findall(r"\{(..)\}", match["parts"]) for letter in part]
    era = -1 if match["before_era"] else 1 if match["common_era"] or match["era_first"] else 0
    return _DateToken(
        digits, duration_years, is_ordinal, era, (min(parts, default=0), max(parts, default=12)), text_before
    )


def _resolve_range(tokens: list[_DateToken]) -> list[_DateToken]:
    """Return the range's date tokens, propagating the era in "300–100 BCE" and the century in "1850–75"."""
    for following, token in pairwise(reversed(tokens)):
        token.era = token.era or following.era
    unit = next(
        (token.duration_years for token in tokens if token.is_ordinal and token.duration_years > 1), 1
    )
    for token in tokens:
        if unit > 1 and token.duration_years == 1 and len(token.digits) <= 2 and int(token.digits) <= 21:
            token.duration_years, token.is_ordinal = unit, True
    # Drop ordinals that are not periods, such as "18th dynasty".
    tokens = [
        token for token in tokens if not token.is_ordinal or (token.duration_years > 1 and int(token.digits))
    ]
    for previous, token in pairwise(tokens):
        is_shortened = len(token.digits) <= 2 and len(previous.digits) >= 3 and not token.is_ordinal
        if is_shortened and previous.era >= 0 and token.era >= 0:
            token.digits = _expand_short_year(token.digits, previous.digits)
    has_three_digit_years = max((len(token.digits) for token in tokens), default=0) == 3
    return [
        token
        for token in tokens
        if token.is_unambiguous_date or len(token.digits) == 3 or has_three_digit_years
    ]


def _expand_short_year(short_year: str, previous_year: str) -> str:
    year = int(previous_year[: -len(short_year)] + short_year)
    if year >= int(previous_year):
        return str(year)
    # "1895–05" crosses a century, but "2019-03" is a month.
    return str(year + 100) if len(short_year) == 2 and int(previous_year) % 100 > 80 else previous_year


def _is_ambiguous_number(tokens: list[_DateToken], is_only_range: bool) -> bool:
    """Return whether a lone three-digit number may be something other than a year, such as a room number."""
    first, *others = tokens
    if others or first.is_unambiguous_date or re.search(rf"\b{APPROXIMATION}\W*$", first.text_before):
        return False
    return not is_only_range or bool(FOLLOWS_A_WORD.search(first.text_before))


def _validate_year_range(start: int, end: int) -> tuple[int, int] | None:
    return (start, end) if EARLIEST_YEAR <= start <= end <= LATEST_YEAR else None
