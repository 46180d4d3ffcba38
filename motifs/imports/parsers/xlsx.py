"""Parse an XLSX workbook."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from itertools import islice
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse

import openpyxl
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.utils.escape import unescape
from openpyxl.xml.constants import REL_NS

from motifs.fields.text import HyperlinkCell, NumericCell, clean_text
from motifs.imports.parsers.grid import HEADER_SEARCH_ROWS, HeaderDetector, build_table_from_grid
from motifs.imports.plan import PlanningError, Table, ValidationIssue
from motifs.imports.sources.archives import CORRUPT_ARCHIVE_ERRORS, validate_zip_entries

PADDED_FORMAT = re.compile(r"(0+)(?:\.(0+))?")
LINK_FORMULA = re.compile(r'(?:_xlfn\.)?(?:HYPERLINK|IMAGE)\(\s*"([^"]+)"\s*[,;)]', re.IGNORECASE)
RELATION_ID = f"{{{REL_NS}}}id"


def parse_workbook(data: bytes, name: str, sheet_name: str, detector: HeaderDetector) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as package:
            validate_zip_entries(package.infolist(), name, len(data))
        # openpyxl warns about styles and extensions, which do not affect the values.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as workbook,
        ):
            return _parse_best_sheet(workbook.worksheets, data, name, sheet_name, detector)
    except (OSError, LookupError, TypeError, ParseError, *CORRUPT_ARCHIVE_ERRORS) as error:
        raise PlanningError(f"{name} is not a workbook that can be read. Save it as XLSX or CSV.") from error


def _parse_best_sheet(
    sheets: list[Any], data: bytes, name: str, sheet_name: str, detector: HeaderDetector
) -> Table:
    titles = ", ".join(sheet.title for sheet in sheets)
    candidates = [
        sheet
        for sheet in sheets
        if (sheet.title == sheet_name if sheet_name else sheet.sheet_state == "visible")
    ]
    if not candidates:
        raise PlanningError(f'{name} has no sheet named "{sheet_name}". It has: {titles}.')
    first_rows = {sheet: list(islice(_iter_rows(sheet, {}), HEADER_SEARCH_ROWS)) for sheet in candidates}
    nonempty_sheets = [sheet for sheet in candidates if any(map(any, first_rows[sheet]))] or candidates[:1]
    best_sheet = max(nonempty_sheets, key=lambda sheet: detector.find_header(first_rows[sheet])[1])
    table = build_table_from_grid(
        _iter_rows(best_sheet, _read_hyperlinks(best_sheet, data)), detector, reject_extra_cells=False
    )
    if len(nonempty_sheets) > 1:
        message = (
            f'Only the sheet "{best_sheet.title}" was read, of: {titles}. Name the sheet to read another.'
        )
        table.issues.append(ValidationIssue(message))
    return table


def _read_hyperlinks(sheet: Any, data: bytes) -> dict[tuple[int, int], str]:
    """Return hyperlink targets by (row, column). openpyxl does not load them in read-only mode."""
    path, targets = sheet._worksheet_path, {}
    with zipfile.ZipFile(io.BytesIO(data)) as package, package.open(path) as stream:
        has_relations = get_rels_path(path) in package.namelist()
        relations = get_dependents(package, get_rels_path(path)) if has_relations else []
        urls = {relation.id: relation.Target for relation in relations}
        for _, element in iterparse(stream):
            tag = element.tag.rpartition("}")[2]
            if tag == "c" and (formula := LINK_FORMULA.match(element.findtext("{*}f") or "")):
                targets[coordinate_to_tuple(element.get("r", "A1"))] = formula[1]
            elif tag == "hyperlink" and (url := urls.get(element.get(RELATION_ID))):
                fragment = f"#{element.get('location')}" if element.get("location") else ""
                first_cell = element.get("ref", "A1").partition(":")[0]
                targets[coordinate_to_tuple(first_cell)] = url + fragment
            elif tag == "row":
                element.clear()
    return targets


def _iter_rows(sheet: Any, targets: dict[tuple[int, int], str]) -> Iterator[list[str]]:
    # Some programs write incorrect sheet dimensions, at which openpyxl would stop reading.
    sheet.reset_dimensions()
    for row, cells in enumerate(sheet.iter_rows(), 1):
        yield [
            _attach_hyperlink(_format_cell(cell), targets.get((row, column)))
            for column, cell in enumerate(cells, 1)
        ]


def _attach_hyperlink(text: str, target: str | None) -> str:
    if not target:
        return text
    # =IMAGE() has no text, and a formula's value may not have been saved.
    cell = HyperlinkCell(clean_text(target if not text or text.startswith("#") else text))
    cell.target = clean_text(target)
    return cell


def _format_cell(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return _format_number(value, cell.number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return unescape(str(value))


def _format_number(value: float, number_format: str) -> NumericCell:
    """Format `value` with the zero padding of `number_format`, since 007 and 1921.1550 may be identifiers."""
    digits = str(value) if isinstance(value, int) else format(Decimal(f"{value:.15g}"), "f")
    if padding := PADDED_FORMAT.fullmatch(number_format):
        integer_part, _, fraction = digits.partition(".")
        digits = f"{integer_part.zfill(len(padding[1]))}.{fraction.ljust(len(padding[2] or ''), '0')}".rstrip(
            "."
        )
    return NumericCell(digits)
