"""Parse prices in shop formats: "1.250,50 €", "Rs. 1,25,000/-", "USD 40"."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from babel.core import get_global
from babel.numbers import get_territory_currencies

from motifs.fields.text import NumericCell, normalize_text

# Babel's symbols are per locale, and its English ones fail test_local_symbol_gives_currency.
CURRENCY_BY_SYMBOL = {
    "€": "EUR",
    "£": "GBP",
    "₹": "INR",
    "₩": "KRW",
    "₺": "TRY",
    "₦": "NGN",
    "₱": "PHP",
    "฿": "THB",
    "₫": "VND",
    "rp": "IDR",
    "rm": "MYR",
    "s/": "PEN",
    "r$": "BRL",
    "us$": "USD",
    "a$": "AUD",
    "c$": "CAD",
    "s$": "SGD",
    "euro": "EUR",
    "rmb": "CNY",
}
# Codes in use since 2023, because older ones such as ESP and SIT also occur as words in column names.
# ISO 4217 still lists SVC, which CLDR ends in 2001.
CURRENCY_CODES = frozenset({"SVC"}).union(
    *(
        get_territory_currencies(territory, date(2023, 1, 1), date.max)
        for territory in get_global("territory_currencies")
    )
)
# Symbols that several currencies use.
AMBIGUOUS_SYMBOLS = {"$", "¥", "rs", "kr"}
# Babel gives IQD no decimals, which fails test_three_decimal_currency_is_ambiguous.
THREE_DECIMAL_CURRENCIES = {"BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"}
PRICE = re.compile(
    r"(?P<before>\D*?)\s*(?P<number>(?:(?<![a-z])[.,])?\d(?:[\d.,'’\s]*\d)?)(?:[.,/]-)?\s*(?P<after>\D*)",
    re.I,
)
# The number pattern for each decimal separator. Groups of two digits are Indian: 1,25,000.
NUMBER_PATTERNS = {
    separator: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group}'’\s]\d{{2,3}})*[{group}'’\s]\d{{3}})(?:[{separator}](?P<fraction>\d+))?"
    )
    for separator, group in ((".", ","), (",", "."))
}
CURRENCY_IN_NAME = re.compile(r"[(\[]([A-Za-z]{3}|.{1,2})[)\]]$|[ _]([A-Za-z]{3}|[^\w\s])$|[a-z]([A-Z]{3})$")
EXPONENT_FORM = re.compile(r"\d+(\.\d+)?[eE][-+]?\d\d?")
MAX_DIGITS = 12
MAX_PRICE_LENGTH = 100


class AmbiguousPriceError(ValueError):
    pass


class Price(NamedTuple):
    # The amount for each decimal separator with which the text parses.
    amount_by_separator: dict[str, str]
    # An ISO 4217 code, one of `AMBIGUOUS_SYMBOLS`, or "".
    currency: str

    def resolve_amount(self, decimal_separator: str) -> str:
        amounts = set(self.amount_by_separator.values())
        if len(amounts) == 1:
            return amounts.pop()
        if decimal_separator:
            return self.amount_by_separator[decimal_separator]
        if self.currency and self.currency not in THREE_DECIMAL_CURRENCIES:
            return max(amounts, key=Decimal)
        raise AmbiguousPriceError(" or ".join(sorted(amounts, key=Decimal)))


# `typed`, because a `NumericCell` and a `str` with the same digits can parse differently.
@lru_cache(maxsize=4096, typed=True)
def parse_price(text: str) -> Price | None:
    if len(text) > MAX_PRICE_LENGTH:
        return None
    if EXPONENT_FORM.fullmatch(text):
        text = NumericCell(format(Decimal(text), "f"))
    match = PRICE.fullmatch(unicodedata.normalize("NFKC", text))
    if not match:
        return None
    symbols = [symbol for symbol in (match["before"], match["after"]) if symbol]
    currencies = [_parse_known_currency(symbol) for symbol in symbols]
    separators = "." if isinstance(text, NumericCell) else ".,"
    amount_by_separator = {
        separator: amount for separator in separators if (amount := _parse_amount(match["number"], separator))
    }
    if not amount_by_separator or not all(currencies):
        return None
    return Price(amount_by_separator, max(currencies, key=len, default=""))


def parse_currency(text: str) -> str:
    symbol = normalize_text(text).rstrip(".")
    if symbol in AMBIGUOUS_SYMBOLS:
        return symbol
    return CURRENCY_BY_SYMBOL.get(symbol) or (symbol.upper() if re.fullmatch("[a-z]{3}", symbol) else "")


def _parse_known_currency(text: str) -> str:
    """Accept only known codes and symbols: three letters may be a word, as in "was 40" or "price_old"."""
    currency = parse_currency(text)
    return currency if currency in CURRENCY_CODES or currency in AMBIGUOUS_SYMBOLS else ""


def parse_column_currency(name: str) -> str:
    """Return the currency in a column name such as "Price (€)", "Sale price EUR" or "price_inr"."""
    match = CURRENCY_IN_NAME.search(unicodedata.normalize("NFKC", name))
    return _parse_known_currency(match[match.lastindex or 0]) if match else ""


def detect_decimal_separator(texts: Iterable[str]) -> str:
    """Return the decimal separator that all unambiguous prices in `texts` use, or ""."""
    prices = (parse_price(text) for text in texts if not isinstance(text, NumericCell))
    separators = {
        separator
        for price in prices
        if price and len(price.amount_by_separator) == 1
        for separator in price.amount_by_separator
    }
    return separators.pop() if len(separators) == 1 else ""


def _parse_amount(number: str, separator: str) -> str:
    match = NUMBER_PATTERNS[separator].fullmatch(number)
    integer_digits = re.sub(r"\D", "", match[1]) if match else ""
    if not match or len(integer_digits) > MAX_DIGITS:
        return ""
    return f"{int(integer_digits or 0)}.{(match['fraction'] or '').rstrip('0'):0<2}"
