"""Load and format the data that result cards display."""

from collections.abc import Collection
from decimal import Decimal

from babel import Locale, numbers
from django.utils.translation import get_language

from motifs import access
from motifs.access import Viewer
from motifs.models import Image

# Large columns that no card shows.
_DEFERRED_FIELDS = (
    "item__description",
    "item__extra",
    "item__imported_values",
    "item__facets",
    "file__palette",
)
# Currencies with their own English digit grouping: 125000 INR is 1,25,000.
_ENGLISH_LOCALES = {"INR": "en_IN"}


def load_card_images(viewer: Viewer, ids: Collection[int]) -> dict[int, Image]:
    visible = access.get_visible_images(viewer).select_related("file", "item__collection", "item__style")
    return visible.defer(*_DEFERRED_FIELDS).order_by().in_bulk(ids)


def format_price(amount: Decimal, currency: str) -> str:
    """Format `amount` without rounding, and without decimals if it is an integer.

    `currency` may be any string.
    """
    language = (get_language() or "en").partition("-")[0]
    locale = _ENGLISH_LOCALES.get(currency, language) if language == "en" else language
    pattern = numbers.parse_pattern(Locale.parse(locale).currency_formats["standard"].pattern)
    if amount == int(amount):
        pattern.frac_prec = 0, 0
    formatted = pattern.apply(
        amount, locale, currency=currency or " ", currency_digits=False, decimal_quantization=False
    )
    # Separate an alphabetic symbol, such as "IDR", from the digits.
    symbol = numbers.get_currency_symbol(currency, locale)
    if symbol[-1:].isalpha() and len(symbol) > 2 and formatted.startswith(symbol):
        return f"{symbol}\N{NO-BREAK SPACE}{formatted.removeprefix(symbol)}"
    return str(formatted).strip()
