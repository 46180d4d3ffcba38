"""Parse delimited text: comma, tab, semicolon or pipe separated."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from motifs.imports.parsers.grid import HEADER_SEARCH_ROWS, HeaderDetector, build_table_from_grid
from motifs.imports.plan import PlanningError, Table

SEPARATORS = ",;\t|"
SAMPLE_CHARACTERS = 2**18
MAX_CELL_CHARACTERS = 2**24


def parse_delimited_text(text: str, detector: HeaderDetector) -> Table:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    if separator_match := re.match(r'"?sep=([,;\t|])"?[\r\n]\n?', text):
        separator, text = separator_match[1], text[separator_match.end() :]
    else:
        separator = max(
            SEPARATORS, key=lambda candidate: _score_separator(text[:SAMPLE_CHARACTERS], candidate, detector)
        )
    if separator == "\t" and '"' in text:
        text = _escape_literal_quotes(text)
    return build_table_from_grid(_iter_rows(text, separator, strict=True), detector, reject_extra_cells=True)


def _escape_literal_quotes(text: str) -> str:
    """Quote cells that start with a literal quote character. Tab-separated feeds often use no quoting."""
    lines = [line for line in re.split(r"[\r\n]+", text) if "\t" in line or line.strip()]
    # If all lines have the same cell count, no cell spans lines, so a quoted cell must end on its own line.
    line_breaks = r"\r\n" if len({line.count("\t") for line in lines}) == 1 else ""
    quoted_cell = rf'(?<![^\t\r\n])(?:("(?:[^"{line_breaks}]|"")*+")(?![^\t\r\n])|"[^\t\r\n]*)'
    return re.sub(quoted_cell, lambda match: match[1] or '"' + match[0].replace('"', '""') + '"', text)


def _score_separator(sample: str, separator: str, detector: HeaderDetector) -> tuple[int, int, int]:
    """Return a sort key for `separator`: known column names, rows of the header's width, and that width.

    `csv.Sniffer` fails on a title above the header and on decimal commas.
    """
    grid = list(islice(_iter_rows(sample, separator, strict=False), HEADER_SEARCH_ROWS))
    index, known_name_count = detector.find_header(grid)
    width = len(grid[index]) if index < len(grid) else 0
    return known_name_count, Counter(map(len, grid))[width] if width > 1 else 0, width


def _iter_rows(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    # Without `strict`, an unclosed quote would consume all following rows.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line_number = 1
    try:
        for cells in reader:
            yield cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise PlanningError(
            f"Line {line_number} of the catalogue has a cell that starts with a quote but does not end "
            f"with one. "
            "Put quotes around the whole cell, and double those inside it."
        ) from error
