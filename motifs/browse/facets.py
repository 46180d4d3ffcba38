"""Integer facet ids. A term's facet id is its primary key, and all other facet ids are negative."""

import zlib

from motifs.fields.dates import LATEST_YEAR
from motifs.fields.prices import AMBIGUOUS_SYMBOLS, CURRENCY_CODES
from retrieval import colours

# These ids are stored with every item, so they must never be reassigned.
FLAGS = {"in-stock": -1, "no-style": -2, "no-image": -3, "draft": -4}
COLOURS = {name: -20 - index for index, name in enumerate(colours.SWATCHES)}
# Keyed by start year. Older items have no century facet, but the year filter matches them.
CENTURIES = {start: -200 - start // 100 for start in range(-5000, LATEST_YEAR, 100)}
_COLLECTION_OFFSET = -1000
_CURRENCY_OFFSET = -(2**23)


def get_collection_facet(collection_id: int) -> int:
    return _COLLECTION_OFFSET - collection_id


def get_currency_facet(currency: str) -> int:
    """Return the facet id of priced items in `currency`, which may be ""."""
    return _CURRENCY_OFFSET - zlib.crc32(currency.upper().encode()) % 2**22


def get_used_currencies(counts: dict[int, int]) -> list[str]:
    """Return the currencies in the facet `counts`, most frequent first."""
    currency_counts = {
        name: counts.get(get_currency_facet(name), 0)
        for name in sorted({"", *CURRENCY_CODES, *AMBIGUOUS_SYMBOLS})
    }
    return sorted(filter(currency_counts.get, currency_counts), key=lambda name: -currency_counts[name])


def get_century_facets(first_year: int, last_year: int) -> list[int]:
    return [
        CENTURIES[start] for start in range(first_year // 100 * 100, last_year + 1, 100) if start in CENTURIES
    ]
