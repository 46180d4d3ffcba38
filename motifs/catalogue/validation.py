"""Validate field values from forms and the API, with the same rules as imports."""

import re
from collections.abc import Mapping

from motifs.core.errors import MotifsError
from motifs.fields import prices, vocabulary
from motifs.fields.cell_values import FIELD_PARSERS
from motifs.fields.dates import derive_year_fields
from motifs.fields.definitions import EXTRA_PREFIX, FIELDS, PRICE_FIELDS, get_field_label
from motifs.fields.text import UNSTORABLE_CHARACTERS, clean_text
from motifs.history import item_values
from motifs.history.item_values import YEAR_FIELDS, ItemValues

MAX_CHARACTERS = 50_000
MAX_MOTIFS = 100
_MAX_EXTRA_NAME_LENGTH = 1000


def _parse_valid_price(text: str) -> prices.Price:
    price = prices.parse_price(text)
    assert price is not None
    return price


def _validate_field_name(name: str) -> None:
    if name in FIELDS:
        return
    if not name.startswith(EXTRA_PREFIX):
        raise MotifsError(f"A record has no field named “{clean_text(name)}”.")
    if (
        UNSTORABLE_CHARACTERS.search(name)
        or not 0 < len(name.removeprefix(EXTRA_PREFIX).strip()) <= _MAX_EXTRA_NAME_LENGTH
    ):
        raise MotifsError(f"An extra field needs a name of 1 to {_MAX_EXTRA_NAME_LENGTH:,} valid characters.")


def parse_field_value(name: str, text: str) -> str:
    """Validate `text` for the field `name`, and return it normalised."""
    _validate_field_name(name)
    value, label = clean_text(text), get_field_label(name)
    if len(value) > (limit := vocabulary.MAX_NAME_LENGTH if name == "style" else MAX_CHARACTERS):
        raise MotifsError(f"{label} can hold {limit:,} characters.")
    if name == "motifs":
        names = list(filter(None, map(str.strip, re.split(r"[;\n]", value))))
        if len(names) > MAX_MOTIFS:
            raise MotifsError(f"An item can have {MAX_MOTIFS} motifs.")
        return item_values.join_motifs(names)
    if not value or name not in FIELD_PARSERS:
        return value
    reader, expected = FIELD_PARSERS[name]
    if not (normalized := reader(value)) or (name == "currency" and normalized in prices.AMBIGUOUS_SYMBOLS):
        raise MotifsError(f"{label} must be {expected}, and “{value}” is not.")
    if name not in PRICE_FIELDS:
        return normalized
    if _parse_valid_price(normalized).currency:
        raise MotifsError("Give the price as a number, and its currency in the field for that.")
    try:
        return _parse_valid_price(normalized).resolve_amount("")
    except prices.AmbiguousPriceError as amounts:
        raise MotifsError(
            f"The price “{value}” could be {amounts}: write the one that you mean."
        ) from amounts


def add_derived_years(current: Mapping[str, str], edits: ItemValues) -> ItemValues:
    """Return `edits` with the years derived from a new date, unless `edits` sets a year.

    If only one of `year_from` and `year_to` has a value, both get it.
    """
    if "date" in edits and not edits.keys() & YEAR_FIELDS:
        old_years, new_years = derive_year_fields(current.get("date", "")), derive_year_fields(edits["date"])
        # Years not derived from the old date were entered manually. Retain them unless the new date has
        # years.
        has_manual_years = any(old_years.get(name, "") != current.get(name, "") for name in YEAR_FIELDS)
        if new_years or not has_manual_years:
            edits = edits | dict.fromkeys(YEAR_FIELDS, "") | new_years
    if not edits.keys() & YEAR_FIELDS:
        return edits
    first, last = (edits.get(name, current.get(name, "")) for name in YEAR_FIELDS)
    if first and last and int(first) > int(last):
        raise MotifsError(f"The years run backwards, from {first} to {last}.")
    return edits | {"year_from": first or last, "year_to": last or first}
