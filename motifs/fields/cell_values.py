"""Parse single cell values: stock counts, URLs, years and booleans."""

import re
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from motifs.fields import prices
from motifs.fields.dates import EARLIEST_YEAR, LATEST_YEAR, parse_years
from motifs.fields.text import HyperlinkCell, is_url, normalize_text, strip_accents


def _build_word_set(text: str) -> set[str]:
    return set(text.split())


# A spreadsheet translates TRUE and FALSE when it saves a file.
TRUE_VALUES = _build_word_set("true yes y 1 si sí ja oui ya wahr vrai verdadero waar benar")
FALSE_VALUES = _build_word_set("false no n 0 nein non nee tidak falsch faux falso onwaar salah")

HIDDEN_WORDS = _build_word_set(
    "draft private archived hidden unlisted unpublished inactive disabled pending future trash deleted "
    "entwurf privat archiviert brouillon privé archivé borrador privado archivado concept draf diarsipkan"
)
STATUS_WORDS = HIDDEN_WORDS | _build_word_set(
    "active publish published public live visible enabled catalog search"
)
# WooCommerce writes -1 for a draft and 2 for a product that awaits review.
UNPUBLISHED_VALUES = HIDDEN_WORDS | FALSE_VALUES | {"-1", "2"}

# Goods that can be bought although none are in stock. Spaces, accents and punctuation are left out.
BACKORDER_WORDS = _build_word_set(
    "backorder onbackorder backordered availableonbackorder preorder presale madetoorder buildtoorder "
    "toorder onorder unlimited untracked nottracked vorbestellung aufbestellung surcommande precommande "
    "bajopedido opbestelling inden"
)
IN_STOCK_WORDS = BACKORDER_WORDS | _build_word_set(
    "instock available availablefororder lowstock limitedavailability forsale ready readystock vorratig "
    "auflager lieferbar enstock disponible opvoorraad tersedia"
)
SOLD_OUT_WORDS = _build_word_set(
    "soldout sold outofstock unavailable notavailable notinstock notstocked discontinued ausverkauft "
    "verkauft nichtvorratig nichtauflager epuise rupturedestock vendu agotado vendido uitverkocht verkocht "
    "nietopvoorraad habis terjual"
)
STOCK_COUNT_PATTERN = re.compile(
    r"(-?)(\d{1,3}(?:[,. ]\d{3}){1,2}|\d{1,9})(?:[.,]0{1,2})?\+?(?: ?(?:in stock|left|available|pcs))?"
)
INTEGER_PATTERN = re.compile(r"'?(?P<minus>[-−–(])?(?P<digits>\d+)(?:[.,]0{1,2})?(?P<end>[-)])?")


def strip_leading_apostrophe(text: str) -> str:
    """Remove the apostrophe from '007 or '-2. Shops add it so that spreadsheets keep the value as text."""
    return text[1:] if re.fullmatch(r"'-?\d+", text) else text


def normalize_cell(text: str) -> str:
    """Normalise case and integer notation, so that '-1, -1.0, (1) and 1- all become -1."""
    normalized = normalize_text(text)
    number = INTEGER_PATTERN.fullmatch(normalized)
    if not number:
        return normalized
    return ("-" if number["minus"] or number["end"] else "") + number["digits"]


def is_true_value(text: str) -> bool:
    return normalize_cell(text) in TRUE_VALUES


def is_false_value(text: str) -> bool:
    return normalize_cell(text) in FALSE_VALUES


def is_unpublished(text: str) -> bool:
    return normalize_cell(text) in UNPUBLISHED_VALUES


def _normalize_stock_word(text: str) -> str:
    # Some feeds write https://schema.org/InStock.
    return re.sub(r"^.*schema\.org|[\W_]", "", strip_accents(normalize_text(text)))


def is_stock_word(text: str) -> bool:
    return _normalize_stock_word(text) in IN_STOCK_WORDS | SOLD_OUT_WORDS


def is_backorder_word(text: str) -> bool:
    return _normalize_stock_word(text) in BACKORDER_WORDS


def parse_stock(text: str) -> str:
    if count := STOCK_COUNT_PATTERN.fullmatch(normalize_cell(text)):
        # Shops record what they have oversold as a negative count.
        return "0" if count[1] else str(int(re.sub(r"\D", "", count[2])))
    word = _normalize_stock_word(text)
    return (
        "1"
        if word in IN_STOCK_WORDS or word in TRUE_VALUES
        else "0"
        if word in SOLD_OUT_WORDS or word in FALSE_VALUES
        else ""
    )


def parse_link(text: str) -> str:
    if isinstance(text, HyperlinkCell) and not is_url(text) and is_url(text.target):
        text = text.target
    link = f"https://{text}" if text.startswith("www.") else text
    try:
        is_valid = is_url(link) and link.isprintable() and bool(urlsplit(link).hostname)
    except ValueError:
        return ""
    return link.replace(" ", "%20") if is_valid else ""


def parse_year(text: str, end: int) -> str:
    """Return the year in `text`, or "". For a range, `end` selects the first year (0) or the last (1)."""
    # A spreadsheet may show a year as 1,500 or 1500.0.
    if integer_match := re.fullmatch(
        r"([-+]?(?:\d{1,5}|\d\d?[,.' ]\d{3}))(?:[.,]0{1,2})?", normalize_text(text).replace("−", "-")
    ):
        year = int(re.sub(r"[,.' ]", "", integer_match[1]))
        return str(year) if EARLIEST_YEAR <= year <= LATEST_YEAR else ""
    years = parse_years(text)
    return str(years[end]) if years else ""


PRICE_KINDS = ("price", "sale_price", "former_price")
# Maps a field to its parser and a description of the expected value. A parser returns "" for invalid input.
FIELD_PARSERS: dict[str, tuple[Callable[[str], str], str]] = {
    "stock": (parse_stock, 'a whole number, "in stock" or "sold out"'),
    "link": (parse_link, "an http or https address"),
    "year_from": (partial(parse_year, end=0), "a year"),
    "year_to": (partial(parse_year, end=1), "a year"),
    "currency": (prices.parse_currency, "a currency code such as EUR"),
    **dict.fromkeys(PRICE_KINDS, (lambda text: text if prices.parse_price(text) else "", "a price")),
}
