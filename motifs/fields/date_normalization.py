"""Normalise a date string in any supported language to one canonical form.

"2. Hälfte 19. Jh." becomes "{gm} 19th century". The letters in braces delimit part of a period in twelfths,
from a (its start) to m (its end).
"""

import re
from collections.abc import Callable

from motifs.fields.text import normalize_text, strip_accents

TWELFTHS = "abcdefghijklm"

_ENGLISH_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth twenty-first"
)
_ROMAN_NUMERALS = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx xxi"
_NUMBERS = {
    word: n for words in (_ENGLISH_ORDINALS, _ROMAN_NUMERALS) for n, word in enumerate(words.split(), 1)
}
_ENGLISH = "|".join(reversed(_ENGLISH_ORDINALS.split()))
_ROMAN = "|".join(_ROMAN_NUMERALS.split())
_ORDINAL_SUFFIX = r"(?:st|nd|rd|th|ste|de|te[sr]?|ere?|re|eme|e|o|a|°)?"

# The words below are English, German, French, Spanish, Italian, Dutch and Indonesian, without accents.
RANGE_WORD = r"(?:to|or|and|until|bis|oder|und|au?|al|ou|et|y|o|e|tot|en|hingga|sampai|atau|dan)"
APPROXIMATION = r"(?:c|ca|circa|about|around|approx|probably|possibly|um|vers|hacia|rond|omstreeks|sekitar)"
_RANGE_SEPARATOR = rf"\.?[ ]*(?:[-/]|\b{RANGE_WORD}\b)[ ]*(?:the |du |des |del )?"
_ORDINAL_WORDS = (
    r"first|erste[nmrs]?|premiere?|primer[ao]?|prim[ao]|eerste|pertama",
    r"second[eao]?|zweite[nmrs]?|deuxieme|segund[ao]|tweede|kedua",
    r"third|dritte[nmrs]?|troisieme|tercer[ao]?|terz[ao]|derde|ketiga",
    r"fourth|vierte[nmrs]?|quatrieme|cuart[ao]|quart[ao]|vierde|keempat",
    r"last|latter|final|letzte[nmrs]?|derniere?|ultim[ao]|laatste|terakhir",
)
_FRACTIONS = {
    2: r"half|halfte|haelfte|h(?=\.)|moitie|mitad|meta|metade|helft|paruh",
    3: r"third|drittel|tiers|tercio|terzo|derde|sepertiga",
    4: r"quarter|viertel|v(?=\.(?! ?chr))|quart|cuarto|quarto|kwart|perempat|seperempat",
}
_ORDINAL = rf"(?:{'|'.join(_ORDINAL_WORDS)}|[1-4]{_ORDINAL_SUFFIX})"
_FRACTION = rf"(?:{'|'.join(_FRACTIONS.values())})"
_THIRDS = {
    "{ae}": r"early|beginning|start|anfang|fruhe?[mnrs]?|debut|principios?|comienzos?|inicios?|inizio|begin|"
    r"vroege?|awal",
    "{ei}": r"mid|middle|mitte|milieu|mediados|meta|midden|pertengahan",
    "{im}": r"late|end|ende|spate?[mnrs]?|fin|finales|fines|fine|eind|einde|laat|akhir",
}
_CENTURY_AFTER = (
    r"centur(?:y|ies)|cent|jahrhunderts?|jhd?t?s?|siecles?|eeuw(?:se?)?|secolo|seculo|"
    r"(?<![a-z])c(?!\.? ?(?:e\b|\d))|s(?=\.)"
)
_CENTURY_BEFORE = r"siglos?|seculos?|secol[oi]|secc?\.|ss?\.|abad"
_MILLENNIUM = r"millenni(?:um|a)|jahrtausends?|millenaire|milenio"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NUMBER_LABEL = r"no|nr|n°|num|number|inv|lot|cat|fig|pl|plate|pp?|page|vol|box|ref|room|pattern|model"
_MEASURE = r"cm|mm|in(?=\.)|inches|kg|years?|jahre?|ans|knots|copies|pieces|pcs"

# Group 1 of each pattern captures the year of a calendar date, in either day and month order.
_CALENDAR_DATES = [
    re.compile(pattern)
    for pattern in (
        r"\b(\d{4})([-/.])\d\d?\2\d\d?(?:[t ]\d\d?:[\d:.]+(?:z|[+-]\d\d:?\d\d)?)?(?!\d)",
        r"\b\d\d?[-/.] ?\d\d?[-/.] ?(\d{4})(?: \d\d?:[\d:]+)?\b",
        rf"\b(?:\d\d?(?:st|nd|rd|th)?[ -](?:of )?)?{_MONTH}[ -](?:\d\d?(?:st|nd|rd|th)?,? )?(\d{{4}})\b",
        r"^(?:0?[1-9]|1[0-2])[/.](\d{4})$",
        r"^(1[5-9]\d\d|20\d\d)(?:0[1-9]|1[0-2])[0-3]\d$",
    )
]
# Years of two digits, other calendars, and "the turn of the century", which may be its start or its end.
_UNPARSEABLE = re.compile(
    rf"""
    \b\d\d?[-/.]\d\d?[-/.]\d\d\b | \b{_MONTH}[ -]\d\d?\b(?![a-z])
    | (?<![a-z])(a\.?[ ]?h|b\.?p|hijri\w*|ago|samvat|saka|reiwa|heisei|showa|meiji[ ]year|turn[ ]of)\b
    | \b1[0-4]\d\d[ ]?h\b
    """,
    re.VERBOSE,
)


def _encode_period_fraction(match: re.Match[str]) -> str:
    """Convert a match such as "first half", "second or third quarter" or "paruh kedua" to brace notation."""
    denominator = next(
        n for n, words in _FRACTIONS.items() if re.match(rf"(?:{words})\b", match["fraction"] + ".")
    )
    ordinals = [min(denominator, _parse_ordinal(word)) for word in (match["place"], match["other"]) if word]
    return (
        "{"
        + TWELFTHS[12 * (min(ordinals) - 1) // denominator]
        + TWELFTHS[12 * max(ordinals) // denominator]
        + "} "
    )


def _parse_ordinal(word: str) -> int:
    if word[0].isdigit():
        return int(word[0])
    return next(n for n, words in enumerate(_ORDINAL_WORDS, 1) if re.fullmatch(words, word))


def _format_ordinal(word: str) -> str:
    return f"{_NUMBERS.get(word) or word}th"


def _replace_roman_numeral(match: re.Match[str]) -> str:
    """Convert a Roman numeral to an ordinal, unless it follows a name, as in "Louis XIV - 17th century"."""
    before = match["before"] or ""
    is_name = before and not re.fullmatch(
        rf"{RANGE_WORD}|{APPROXIMATION}|{_CENTURY_BEFORE}|d[eu]l?|ke", before.strip()
    )
    is_ordinal = (
        not is_name or match["end"] or re.match(r" (?:secol|secul|siecle|cent)", match.string[match.end() :])
    )
    return before + _format_ordinal(match["numeral"]) if is_ordinal else match[0]


_Rewrite = tuple[str, str | Callable[[re.Match[str]], str]]
_REWRITES: list[_Rewrite] = [
    # A year that a spreadsheet wrote as a number: 1900.0, 1,925.
    (r"^(?:([12])[,.' ](\d{3})|(\d{3,4}))(?:[.,]0{1,2})?$", r"\1\2\3"),
    (r"\b(\d\d?)[. ](\d00)(?= (?:b\.?c|v\.? ?chr|a\.? ?c|av))", r"\1\2"),
    (r"(?<=\d)(st|nd|rd|th)c\b", r"\1 c"),
    # "Of" is Dutch for "or".
    (r"(?<=\d)(e|de|ste) of (?=\d)", r"\1-"),
    # Numbers that count or measure something else.
    (rf"(?:\b(?:{_NUMBER_LABEL})\b\.?|#) ?\d+(?:[-/.]\d+)*", ","),
    (r"\b(?:dynasty|dynastie|dinastia|phase|period|horizon|type|style) \d\d?\b(?:-\d\d?\b)?(?![a-z.])", ","),
    (rf"\b(?:[\d.,]+ ?[x×] ?)*[\d.,]+ ?(?:(?:{_MEASURE})\b|%)", ","),
    (r"\b\d+(?:\.\d+)+", ","),
    (r"\b(\d\d?),(\d00)\b", r"\1\2"),
    # Unknown digits, as libraries and EDTF write them: 19--, 18uu, 192X, 192?.
    (r"\b([12])[xu]{3}\b", lambda match: f"{int(match[1]) + 1}th millennium"),
    (r"\b(\d\d)(?:[xu]{2}\b|\?\?|--(?!\d)|__|\.\.(?!\d))", lambda match: f"{int(match[1]) + 1}th century"),
    (r"\b(\d{3})[xu]\b", r"\g<1>0decade"),
    (r"\b(1[4-9]\d|20[0-2])(?:-(?! *[\w\[{])|[?_](?! *(?:[a-z]|-\d{3}\b(?![?_]))))", r"\g<1>0decade"),
    # Decades.
    (r"\b(\d{3}0)[- ]?er(?:[- ]?jahren?)?\b|\b(\d{3}0)(?:年代|-[ех])", r"\1\2decade"),
    (r"\b(\d{3}0)[- ]?(?:an|talet|tallet|erne|ies)\b", r"\1s"),
    (
        rf"\b(?:annees|anos|anni|jaren|decada(?: "
        rf"del?)?|dekade|decade of) \d{{3}}0\b(?:{_RANGE_SEPARATOR}\d{{3}}0\b)?",
        lambda match: "-".join(f"{year}decade" for year in re.findall(r"\d+", match[0])),
    ),
    # Parts of a period.
    (
        rf"\b(?P<place>{_ORDINAL})(?:{_RANGE_SEPARATOR}(?P<other>{_ORDINAL}))?\.?[ "
        rf"-]*(?P<fraction>{_FRACTION})\b\.?",
        _encode_period_fraction,
    ),
    (
        rf"\b(?P<fraction>paruh|sepertiga|(?:se)?perempat) (?P<place>{_ORDINAL})\b(?P<other>)",
        _encode_period_fraction,
    ),
    *((rf"\b(?:{words})\b\.?", f"{part} ") for part, words in _THIRDS.items()),
    (r"\bc(1\d|20)(?:th)?\b", r"\1th century"),
    (r"(\d\d?)世[紀纪]", r"\1th century"),
    (rf"\b(?:{_MILLENNIUM})\b", "millennium"),
]
_ORDINAL_REWRITES: list[_Rewrite] = [
    (rf"\b({_ENGLISH})\b", lambda match: _format_ordinal(match[1])),
    (
        rf"(?P<before>\b[a-z]+ )?\b(?P<numeral>{_ROMAN})(?P<end>eme|e|er|th|°)?\b(?!\.? ?chr)",
        _replace_roman_numeral,
    ),
    (rf"\b(\d\d?)(?:th|{_ORDINAL_SUFFIX})\.?[ -]*(?:{_CENTURY_AFTER})\b\.?", r"\1th century"),
    (rf"\b(?:{_CENTURY_BEFORE})(?: ke)?[ -]*(\d\d?)(?:th)?\b", r"\1th century"),
    (r"\b(?:ke-?(\d\d?)|(\d\d?)(?:ste|de|eme|e))\b", r"\1\2th"),
    # "20th century, second half".
    (r"^(\d\d?th century)[ ,]*(\{..\}) *$", r"\2 \1"),
]
_MENTIONS_CENTURY = re.compile(rf"(?<![a-z])(?:{_CENTURY_AFTER}|millennium)\b|\b(?:{_CENTURY_BEFORE})")


def _compile_rewrites(
    rewrites: list[_Rewrite],
) -> list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]]:
    return [(re.compile(pattern), replacement) for pattern, replacement in rewrites]


_COMPILED_REWRITES, _COMPILED_ORDINAL_REWRITES = (
    _compile_rewrites(_REWRITES),
    _compile_rewrites(_ORDINAL_REWRITES),
)


def normalize_characters(text: str) -> str:
    return " ".join(re.sub("[‐-―−]", "-", strip_accents(normalize_text(text))).replace("’", "'").split())


def normalize_date_text(text: str) -> str:
    """Normalise `text`, a result of `normalize_characters`. Return "" if its years cannot be determined."""
    for calendar_date in _CALENDAR_DATES:
        text = calendar_date.sub(r"\1", text)
    if _UNPARSEABLE.search(text):
        return ""
    for pattern, replacement in _COMPILED_REWRITES:
        text = pattern.sub(replacement, text)
    for pattern, replacement in _COMPILED_ORDINAL_REWRITES if _MENTIONS_CENTURY.search(text) else ():
        text = pattern.sub(replacement, text)
    return text
