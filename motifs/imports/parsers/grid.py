"""Build a `Table` from a grid of cells: find its header, and skip titles, units and totals."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from motifs.catalogue.export_format import unescape_formula
from motifs.fields.prices import CURRENCY_CODES
from motifs.fields.text import HyperlinkCell, NumericCell, UniqueNameAllocator, clean_text
from motifs.imports.plan import Row, SkippedInput, Table, ValidationIssue

HEADER_SEARCH_ROWS = 50
TOTAL_LABELS = ("total", "totals", "grand total", "sum", "summe", "totaal", "jumlah")
UNIT_PATTERN = re.compile(
    r"\([^\d()]{1,12}\)|\[[^\d\[\]]{1,12}\]|:?-+:?|[%$€£₹]|[cm]?m|in|inches|k?g|pcs|units?|years?|yyyy\S*",
    re.IGNORECASE,
)


def clean_cell(cell: str) -> str:
    if isinstance(cell, NumericCell | HyperlinkCell):
        return cell
    text = clean_text(cell)
    # Some systems write ="007" to keep a spreadsheet from dropping the zeros.
    return text[2:-1] if text.startswith('="') and text.endswith('"') and text.count('"') == 2 else text


class HeaderDetector(NamedTuple):
    # Counts the cells of a row that are recognised as column names.
    count_known_names: Callable[[Sequence[str]], int]
    # The 1-based number of the header row, if the user gave it.
    row_number: int | None

    def find_header(self, grid: Sequence[Sequence[str]]) -> tuple[int, int]:
        """Return the index of the header row in `grid`, and the number of known column names in it."""
        name_counts = [self.count_known_names(cells) for cells in grid]
        widths = [sum(1 for cell in cells if cell.strip()) for cells in grid]
        candidates = [
            index for index, width in enumerate(widths) if name_counts[index] > 1 or 2 * width > max(widths)
        ]
        index = (
            self.row_number - 1
            if self.row_number
            else max(candidates, key=name_counts.__getitem__, default=0)
        )
        return index, sum(name_counts[index : index + 1])


def build_table_from_grid(
    grid: Iterable[Sequence[str]], detector: HeaderDetector, reject_extra_cells: bool
) -> Table:
    """Build a `Table` from `grid`, with 1-based row numbers as in a spreadsheet.

    If `reject_extra_cells` is set, a row with more cells than the header is a blocking issue.
    """
    lines = iter(grid)
    first_rows = list(islice(lines, HEADER_SEARCH_ROWS))
    header_index, _ = detector.find_header(first_rows)
    table = Table()
    header: list[str] = []
    unique_names = UniqueNameAllocator()
    read_cell = clean_cell
    for index, line in enumerate(chain(first_rows, lines)):
        cells = [read_cell(cell) for cell in line]
        while cells and not cells[-1]:
            cells.pop()
        if index == header_index:
            header = cells
            names = [clean_text(cell) or f"Column {position}" for position, cell in enumerate(line, 1)]
            table.columns = [unique_names.allocate_name(name) for name in names]
            read_cell = unescape_formula if table.is_export else clean_cell
        elif cells and index < header_index:
            table.skipped.append(SkippedInput("It is above the header.", index + 1))
        elif cells and cells == header:
            table.skipped.append(SkippedInput("It repeats the header.", index + 1))
        elif cells and not table.rows and not table.is_export and _is_units_row(cells):
            table.skipped.append(SkippedInput("It gives the columns' units.", index + 1))
        elif reject_extra_cells and cells and len(cells) > len(table.columns):
            message = (
                f"It has {len(cells)} cells under {len(table.columns)} column names. "
                "Put quotes around any value that holds the separator, or name the column."
            )
            table.issues.append(ValidationIssue(message, index + 1, is_blocking=True))
        else:
            for position in range(len(table.columns), len(cells)):
                table.columns.append(unique_names.allocate_name(f"Column {position + 1}"))
            table.add_row(index + 1, dict(zip(table.columns, cells, strict=False)))
    if len(table.rows) > 1 and not table.is_export and _is_totals_row(table.rows[-1]):
        table.skipped.append(SkippedInput("It is a row of totals.", table.rows.pop().number))
    return table


def _is_totals_row(row: Row) -> bool:
    first_cell, *other_cells = row.cells.values()
    return first_cell.lower().rstrip(":") in TOTAL_LABELS and not any(
        re.search(r"[^\W\d]{4}", cell) for cell in other_cells
    )


def _is_units_row(cells: list[str]) -> bool:
    """Return whether `cells` are all units, or are the delimiter row of a Markdown table."""
    return all(UNIT_PATTERN.fullmatch(cell) or cell in CURRENCY_CODES for cell in cells if cell)
