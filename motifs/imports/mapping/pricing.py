"""Resolve a shop row's current price, former price and stock."""

import datetime
import re
from contextlib import suppress
from typing import NamedTuple

from motifs.fields import cell_values, prices
from motifs.fields.cell_values import PRICE_KINDS
from motifs.fields.text import is_placeholder
from motifs.imports.mapping.columns import ColumnMapping
from motifs.imports.options import ImportOptions
from motifs.imports.plan import Row, Table, ValidationIssue

BACKORDER_VALUES = cell_values.TRUE_VALUES | {"continue", "notify"}
# WooCommerce's stock count of a variation that shares its parent's count.
PARENT_STOCK = "parent"
DATE_PATTERN = re.compile(r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})")


class _Amount(NamedTuple):
    text: str
    currency: str

    def __float__(self) -> float:
        return float(self.text)


class PricingResolver:
    def __init__(
        self, table: Table, mapping: ColumnMapping, options: ImportOptions, issues: list[ValidationIssue]
    ) -> None:
        self._mapping, self._issues = mapping, issues
        self._is_export = table.is_export
        self._today = datetime.date.today()
        self._currency = prices.parse_currency(options.default_currency)
        self._reported_currency_signs: set[str] = set()
        self._stock_columns = mapping.get_columns_for("stock")
        columns = mapping.get_columns_for(*PRICE_KINDS)
        self._column_currencies = {name: prices.parse_column_currency(name) for name in columns}
        price_cells = (row.cells.get(name, "") for row in table.rows for name in columns)
        self._decimal_separator = (
            "."
            if table.is_export
            else options.decimal_separator or prices.detect_decimal_separator(price_cells)
        )

    def resolve_price_and_stock(self, fields: dict[str, str], row: Row) -> None:
        """Replace the raw prices and stock in `fields` with the values that apply to `row` today."""
        amounts = {
            kind: amount
            for kind in PRICE_KINDS
            if kind in fields
            and (amount := self._parse_amount(fields.pop(kind), fields.get("currency", ""), row))
        }
        if amounts and not self._is_export:
            amounts = self._select_current_prices(amounts, row)
        for kind, amount in amounts.items():
            fields[kind] = amount.text
        if currency := next(filter(None, (amount.currency for amount in amounts.values())), ""):
            fields["currency"] = currency
        if fields.get("currency") in prices.AMBIGUOUS_SYMBOLS:
            self._report_ambiguous_currency(fields.pop("currency"), row)
        if fields.get("stock", "0") == "0" and self._is_available_without_stock(row):
            fields["stock"] = "1"
        if flag := self._mapping.get_role_cell(row.cells, "sold_out"):
            fields["stock"] = "0" if cell_values.is_true_value(flag) else fields.get("stock", "1")

    def _parse_amount(self, text: str, row_currency: str, row: Row) -> _Amount | None:
        price = prices.parse_price(text)
        assert price is not None
        column_currencies = self._column_currencies
        column_currency = next(
            (code for name, code in column_currencies.items() if row.cells.get(name) == text), ""
        )
        candidates = [
            price.currency,
            row_currency,
            column_currency,
            *column_currencies.values(),
            self._currency,
        ]
        # Prefer an ISO code, which is longer and more specific than an ambiguous currency sign.
        currency = max(candidates, key=len)
        try:
            return _Amount(
                price._replace(currency=currency).resolve_amount(self._decimal_separator), currency
            )
        except prices.AmbiguousPriceError as amounts:
            message = f'The price "{text}" could be {amounts}. Say whether the decimal mark is "." or ",".'
            self._issues.append(ValidationIssue(message, row.number, is_blocking=True))
            return None

    def _select_current_prices(self, amounts: dict[str, _Amount], row: Row) -> dict[str, _Amount]:
        regular_amounts = [amounts[kind] for kind in ("price", "former_price") if kind in amounts]
        # Some shops write 0 for a price that is not set.
        candidates = [amount for amount in regular_amounts if float(amount)] or regular_amounts
        sale = amounts.get("sale_price")
        if sale and float(sale) and self._is_on_sale(row):
            if candidates and 0 < float(candidates[0]) < float(sale):
                message = (
                    f"The sale price {sale.text} is above the price {candidates[0].text}, and is not used. "
                    "If it is what shoppers pay, say that its column is the price."
                )
                self._issues.append(ValidationIssue(message, row.number))
            else:
                candidates.insert(0, sale)
        if not candidates:
            return {}
        price = candidates[0]
        higher_amounts = [
            candidate
            for candidate in candidates
            if float(candidate) > float(price) and not _have_different_currencies(candidate, price)
        ]
        return {"price": price} | ({"former_price": higher_amounts[0]} if higher_amounts else {})

    def _is_on_sale(self, row: Row) -> bool:
        start, end, period, flag = (
            self._mapping.get_role_cell(row.cells, role)
            for role in ("sale_start", "sale_end", "sale_period", "on_sale")
        )
        if period:
            start, _, end = period.partition("/")
        has_started = {day <= self._today for day in _parse_candidate_dates(start, self._today)}
        has_not_ended = {day >= self._today for day in _parse_candidate_dates(end, self._today)}
        if cell_values.is_false_value(flag) or {False} in (has_started, has_not_ended):
            return False
        if has_started == has_not_ended == {True}:
            return True
        message = (
            f'The sale dates "{start}" and "{end}" do not show whether the sale is on today, '
            "so the sale price is not used. Write them as 2030-12-31."
        )
        self._issues.append(ValidationIssue(message, row.number))
        return False

    def _is_available_without_stock(self, row: Row) -> bool:
        mapping = self._mapping
        if any(cell_values.is_backorder_word(row.cells.get(name, "")) for name in self._stock_columns):
            return True
        counts = [row.cells.get(name, "") for name in self._stock_columns]
        # WooCommerce allows backorders only of goods that it counts. Otherwise "In stock?" decides.
        is_uncounted = len(counts) > 1 and not counts[0]
        if (
            cell_values.normalize_cell(mapping.get_role_cell(row.cells, "backorders")) in BACKORDER_VALUES
            and not is_uncounted
        ):
            return True
        is_untracked = "own_tracker" in mapping.roles and not mapping.get_role_cell(row.cells, "own_tracker")
        return is_untracked and is_variant_row(row, mapping)

    def _report_ambiguous_currency(self, sign: str, row: Row) -> None:
        if sign not in self._reported_currency_signs:
            self._reported_currency_signs.add(sign)
            message = (
                f'"{sign.title()}" stands for several currencies, so prices written with it have none. '
                "Name the currency by its code, such as USD or INR."
            )
            self._issues.append(ValidationIssue(message, row.number))


def is_variant_row(row: Row, mapping: ColumnMapping) -> bool:
    """Return False for a shop row that only adds an image to its product."""
    columns = [*mapping.get_columns_for(*PRICE_KINDS, "stock", "identifier"), mapping.roles.get("own_option")]
    return any(column in row.cells for column in columns)


def _have_different_currencies(first: _Amount, second: _Amount) -> bool:
    return len(first.currency) == len(second.currency) == 3 and first.currency != second.currency


def _parse_candidate_dates(text: str, default: datetime.date) -> set[datetime.date]:
    """Return every date that `text` could denote; 01/02/2030 has two.

    A placeholder gives `{default}`, and unparseable text gives an empty set.
    """
    if is_placeholder(text):
        return {default}
    dates = set()
    if match := DATE_PATTERN.search(text):
        first, second, third = map(int, match.groups())
        year = third + 2000 if third < 100 else third
        orders = [(first, second, third)] if first > 31 else [(year, second, first), (year, first, second)]
        # Dot-separated dates are never month-first.
        for order in orders[:1] if "." in match[0] else orders:
            with suppress(ValueError):
                dates.add(datetime.date(*order))
    return dates
