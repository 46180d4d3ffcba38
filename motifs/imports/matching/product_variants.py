"""Merge a shop product's main row, variant rows and image rows into one item."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain

from motifs.fields.cell_values import normalize_cell
from motifs.fields.text import normalize_text
from motifs.imports.mapping.columns import ColumnMapping
from motifs.imports.mapping.layouts import WOOCOMMERCE
from motifs.imports.mapping.pricing import PARENT_STOCK, is_variant_row
from motifs.imports.matching.identity import RowEntry
from motifs.imports.plan import Row

PRICE_AND_CURRENCY = ("price", "former_price", "currency")
VARIANT_NUMBERS_FIELD = "Variant numbers"


def group_rows_by_product(rows: list[Row], mapping: ColumnMapping) -> list[list[Row]]:
    """Group `rows` by product, with each product's main row first."""
    if not mapping.layout.has_variants:
        return [[row] for row in rows]
    parents = _index_parent_rows(rows, mapping)
    products: dict[str | int, list[Row]] = defaultdict(list)
    for index, row in enumerate(rows):
        parent = parents.get(normalize_cell(mapping.get_role_cell(row.cells, "own_parent")), index)
        products[normalize_text(mapping.get_role_cell(row.cells, "own_product")) or parent].append(row)
    titles = mapping.get_columns_for("title")

    def get_row_sort_key(row: Row) -> tuple[bool, bool]:
        return bool(mapping.get_role_cell(row.cells, "own_parent")), not any(
            name in row.cells for name in titles
        )

    return [sorted(product, key=get_row_sort_key) for product in products.values()]


def _index_parent_rows(rows: list[Row], mapping: ColumnMapping) -> dict[str, int]:
    """Map each WooCommerce parent reference (a SKU, or "id:17") to its row index."""
    row_indices: dict[str, int] = {}
    identifier_columns = mapping.get_columns_for("identifier")
    for index, row in enumerate(rows if "own_parent" in mapping.roles else ()):
        if not mapping.get_role_cell(row.cells, "own_parent"):
            names = [row.cells.get(name, "") for name in identifier_columns] + [
                _get_woocommerce_id(row, mapping)
            ]
            row_indices |= {normalize_cell(name): index for name in names if name}
    return row_indices


def _get_woocommerce_id(row: Row, mapping: ColumnMapping) -> str:
    number = normalize_cell(mapping.get_role_cell(row.cells, "own_id"))
    return f"id:{number}" if number and mapping.layout is WOOCOMMERCE else ""


def merge_product_variants(product: list[tuple[Row, RowEntry]], mapping: ColumnMapping) -> RowEntry:
    """Merge the entries of `product` into its first entry, and return it. Skipped variants are ignored."""
    (main_row, main), *others = product
    item = main.item
    is_skipped = all(entry.is_skipped for _, entry in product)
    # A skipped product still claims all its files, so that they are skipped too.
    included = [(row, entry) for row, entry in product if is_skipped or not entry.is_skipped]
    variants = [(row, entry) for row, entry in included if not others or is_variant_row(row, mapping)]
    if others and mapping.layout is WOOCOMMERCE:
        # A parent is not for sale itself, but its variations may share its stock count.
        variants = [(row, entry) for row, entry in included if entry is not main]
    stock = _get_total_stock(main, variants, mapping)
    price = _get_lowest_price([entry.item.fields for _, entry in variants] or [item.fields])

    for _, entry in included:
        item.fields = entry.item.fields | item.fields
    extra = _collect_distinct_values((entry.item.extra.items() for _, entry in included))
    item.extra |= {name: "; ".join(values) for name, values in extra.items()}
    fields = item.fields | price | {"stock": stock}
    item.fields = {name: value for name, value in fields.items() if value}
    identifiers = [entry.item.fields.get("identifier", "") for _, entry in variants]
    if (
        others
        and len(
            distinct_identifiers := [identifier for identifier in dict.fromkeys(identifiers) if identifier]
        )
        > 1
    ):
        item.extra[VARIANT_NUMBERS_FIELD] = "; ".join(distinct_identifiers)

    def get_image_position(pair: tuple[Row, RowEntry]) -> float:
        position = normalize_cell(mapping.get_role_cell(pair[0].cells, "own_image_position"))
        return float(position) if position.isdecimal() else float("inf")

    references = [
        reference for _, entry in sorted(included, key=get_image_position) for reference in entry.references
    ]
    main.references = list(dict.fromkeys(references))
    main.identifiers = _collect_distinct_values(
        ((column, value) for column, values in entry.identifiers.items() for value in values)
        for _, entry in included
    )

    row_keys = [entry.item.key for _, entry in product]
    item.key = _get_product_key(main_row, row_keys, mapping)
    main.previous_keys = [
        key for key in (*row_keys, _get_woocommerce_id(main_row, mapping)) if key != item.key
    ]
    main.is_skipped = is_skipped
    return main


def _collect_distinct_values(rows: Iterable[Iterable[tuple[str, str]]]) -> dict[str, list[str]]:
    """Return the distinct values in `rows` for each name."""
    values_by_name = defaultdict(list)
    for name, value in dict.fromkeys(chain.from_iterable(rows)):
        values_by_name[name].append(value)
    return dict(values_by_name)


def _get_product_key(main_row: Row, row_keys: list[str], mapping: ColumnMapping) -> str:
    group = mapping.get_role_cell(main_row.cells, "own_product")
    if group and mapping.key == mapping.roles.get("own_id"):
        return group
    return row_keys[0] or (_get_woocommerce_id(main_row, mapping) if mapping.key else "")


def _get_total_stock(main: RowEntry, variants: list[tuple[Row, RowEntry]], mapping: ColumnMapping) -> str:
    """Return the total stock of `variants`, or "" if their availability is unknown."""
    count_columns = mapping.get_columns_for("stock")
    independent_variants = [
        entry
        for row, entry in variants
        if all(normalize_text(row.cells.get(column, "")) != PARENT_STOCK for column in count_columns)
    ]
    counted = (
        [*independent_variants, main] if len(independent_variants) < len(variants) else independent_variants
    )
    if not counted and mapping.layout is WOOCOMMERCE:
        return "0"
    stocks = [entry.item.fields.get("stock", "") for entry in counted]
    if mapping.layout is WOOCOMMERCE and not any(stocks):
        return main.item.fields.get("stock", "")
    total = sum(int(stock) for stock in stocks if stock)
    return str(total) if total or (stocks and all(stocks)) else ""


def _get_lowest_price(variants: list[dict[str, str]]) -> dict[str, str]:
    """Return the price fields of the cheapest variant, preferring those in stock; "" clears a field."""

    def get_sort_key(variant: dict[str, str]) -> tuple[bool, bool, Decimal]:
        price = Decimal(variant["price"])
        return not price, variant.get("stock") == "0", price

    cheapest = min((variant for variant in variants if "price" in variant), key=get_sort_key, default=None)
    return {name: cheapest.get(name, "") for name in PRICE_AND_CURRENCY} if cheapest else {}
