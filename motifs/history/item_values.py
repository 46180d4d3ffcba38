"""Convert between an `Item` and a flat mapping of field names to strings.

Imports and edits compare and merge items in this form.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from django.db.models import Field, Prefetch, QuerySet

from motifs.fields import vocabulary
from motifs.fields.definitions import EXTRA_PREFIX, FIELDS
from motifs.models import Image, Item, ItemMotif

ItemValues = dict[str, str]

# Its value is the item's `hidden_reason`.
HIDDEN_FIELD = "withheld"
YEAR_FIELDS = ("year_from", "year_to")
# The fields of each group are only valid together.
ATOMIC_FIELD_GROUPS = (
    ("date", *YEAR_FIELDS),
    ("price", "former_price", "currency"),
    ("notice", "notice_link"),
)
_NUMERIC_FIELDS = {"year_from": int, "year_to": int, "stock": int, "price": Decimal, "former_price": Decimal}
STYLE_FIELDS = ("style", "confirmed_style")
_TERM_FIELDS = (*STYLE_FIELDS, "motifs")
_TEXT_FIELDS = (
    "group",
    HIDDEN_FIELD,
    *(name for name in FIELDS if name not in (*_NUMERIC_FIELDS, *_TERM_FIELDS)),
)
# The model field for each key. The keys are stored in `Revision`, `Item.imported_values` and pending imports.
MODEL_FIELDS: dict[str, Field[Any, Any]] = {
    "group": Item.group.field,
    "identifier": Item.identifier.field,
    "title": Item.title.field,
    "description": Item.description.field,
    "style": Item.style.field,
    "confirmed_style": Item.confirmed_style.field,
    "object_type": Item.object_type.field,
    "technique": Item.technique.field,
    "material": Item.material.field,
    "region": Item.region.field,
    "culture": Item.culture.field,
    "maker": Item.maker.field,
    "date": Item.date.field,
    "year_from": Item.year_from.field,
    "year_to": Item.year_to.field,
    "dimensions": Item.dimensions.field,
    "credit": Item.credit.field,
    "rights": Item.rights.field,
    "notice": Item.notice.field,
    "notice_link": Item.notice_link.field,
    "link": Item.link.field,
    "price": Item.price.field,
    "former_price": Item.former_price.field,
    "currency": Item.currency.field,
    "stock": Item.stock.field,
    HIDDEN_FIELD: Item.hidden_reason.field,
}


class FieldConflict(NamedTuple):
    field: str
    current_value: str
    incoming_value: str


def split_motifs(text: str) -> list[str]:
    return [name for name in text.split("; ") if name]


def get_motifs(values: Mapping[str, str]) -> list[str]:
    return split_motifs(values.get("motifs", ""))


def join_motifs(names: Iterable[str]) -> str:
    return "; ".join({vocabulary.normalize_term(name): name for name in names}.values())


def _format_number(number: int | Decimal | str | None) -> str:
    return "" if number is None else format(Decimal(number).quantize(Decimal("0.001")).normalize(), "f")


def prefetch_terms(items: QuerySet[Item]) -> QuerySet[Item]:
    motifs = Prefetch("motifs", ItemMotif.objects.select_related("term"), "motif_list")
    style_fields = (MODEL_FIELDS[name].name for name in STYLE_FIELDS)
    return items.select_related(*style_fields).prefetch_related(motifs)  # type: ignore[no-redef]


def prefetch_images(items: QuerySet[Item]) -> QuerySet[Item]:
    images = Prefetch("images", Image.objects.select_related("file"), "image_list")
    return prefetch_terms(items).prefetch_related(images)  # type: ignore[no-redef]


def get_item_values(item: Item) -> ItemValues:
    """Return the non-empty values of `item`, which must be loaded with `prefetch_terms`."""
    values = {
        **{name: getattr(item, MODEL_FIELDS[name].name) for name in _TEXT_FIELDS},
        **{name: _format_number(getattr(item, MODEL_FIELDS[name].name)) for name in _NUMERIC_FIELDS},
        **{EXTRA_PREFIX + name: value for name, value in item.extra.items()},
        **{name: str(getattr(item, MODEL_FIELDS[name].name) or "") for name in STYLE_FIELDS},
        "motifs": join_motifs(motif.term.name for motif in item.motif_list),
    }
    return {name: value for name, value in values.items() if value}


def normalize_numbers(values: Mapping[str, str]) -> ItemValues:
    return {
        name: _format_number(value) if name in _NUMERIC_FIELDS else value for name, value in values.items()
    }


def set_item_values(item: Item, values: Mapping[str, str], style_ids: Mapping[str, int]) -> None:
    """Assign `values`, except the motifs, to `item`. `style_ids` maps style names to term ids."""
    for name in _TEXT_FIELDS:
        setattr(item, MODEL_FIELDS[name].name, values.get(name, ""))
    for name, number_type in _NUMERIC_FIELDS.items():
        setattr(item, MODEL_FIELDS[name].name, number_type(values[name]) if values.get(name) else None)
    for name in STYLE_FIELDS:
        setattr(item, MODEL_FIELDS[name].attname, style_ids.get(values.get(name, "")))
    item.extra = {
        name.removeprefix(EXTRA_PREFIX): value
        for name, value in values.items()
        if name.startswith(EXTRA_PREFIX) and value
    }


def format_value(name: str, value: str) -> str:
    return "yes" if name == HIDDEN_FIELD and value else value


def are_values_equal(name: str, first: str, second: str) -> bool:
    """Compare two values of the field `name`. Terms ignore case and spacing, and motifs ignore order."""
    if first == second:
        return True
    if name in _TERM_FIELDS:
        return set(split_motifs(vocabulary.normalize_term(first))) == set(
            split_motifs(vocabulary.normalize_term(second))
        )
    if name in _NUMERIC_FIELDS and first and second:
        with suppress(InvalidOperation):
            return Decimal(first) == Decimal(second)
    return False


def merge_values(
    current: ItemValues, base: ItemValues, incoming: ItemValues, forced_fields: Collection[str] = ()
) -> tuple[ItemValues, list[FieldConflict]]:
    """Three-way merge `incoming` into `current`, and return (updates, conflicts).

    A field conflicts if both have changed it since `base`, unless it is in `forced_fields`.
    """
    updates, conflicts = {}, []
    for name, value in incoming.items():
        current_value, base_value = current.get(name, ""), base.get(name, "")
        if are_values_equal(name, current_value, value):
            continue
        if name in forced_fields or are_values_equal(name, current_value, base_value):
            updates[name] = value
        elif not are_values_equal(name, base_value, value):
            conflicts.append(FieldConflict(name, current_value, value))
    return updates, conflicts
