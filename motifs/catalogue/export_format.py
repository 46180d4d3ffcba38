"""The export CSV format. It round-trips through an import, and escapes spreadsheet formulas."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TextIO

from motifs.fields.definitions import EXTRA_PREFIX, FIELDS
from motifs.fields.text import UNSTORABLE_CHARACTERS, is_url

# A metadata file with this column is treated as an export.
KEY_COLUMN = "motifs:key"
GROUP_COLUMN = "motifs:group"
WITHHELD_COLUMN = "motifs:withheld"
# One file name per line. The same line of URLS_COLUMN has the file's source URL, if any.
FILES_COLUMN = "motifs:files"
URLS_COLUMN = "motifs:urls"
RESERVED_COLUMNS = (KEY_COLUMN, GROUP_COLUMN, WITHHELD_COLUMN, FILES_COLUMN, URLS_COLUMN)
# One caption per line, in the order of FILES_COLUMN.
CAPTIONS_COLUMN = "motifs:captions"

ESCAPE_PREFIX = "'"
FORMULA_PREFIXES = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


class ExportedFile(NamedTuple):
    name: str
    location: str
    caption: str


class ExportedItem(NamedTuple):
    key: str
    fields: Mapping[str, str]
    extra: Mapping[str, str]
    group: str
    is_hidden: bool
    files: Sequence[ExportedFile]


def write_export_csv(items: Iterable[ExportedItem], stream: TextIO, extra_names: Sequence[str]) -> None:
    """Write `items` to `stream`, which must be opened as UTF-8 with `newline=""`."""
    header = [*RESERVED_COLUMNS, *FIELDS, CAPTIONS_COLUMN, *(EXTRA_PREFIX + name for name in extra_names)]
    write_csv_rows(stream, chain([header], (_build_export_row(item, extra_names) for item in items)))


def _build_export_row(item: ExportedItem, extra_names: Sequence[str]) -> list[str]:
    urls = [file.location if is_url(file.location) else "" for file in item.files]
    return [
        item.key,
        item.group,
        "yes" if item.is_hidden else "no",
        "\n".join(file.name for file in item.files),
        "\n".join(urls).rstrip("\n"),
        *(item.fields.get(name, "") for name in FIELDS),
        "\n".join(file.caption for file in item.files).rstrip("\n"),
        *(item.extra.get(name, "") for name in extra_names),
    ]


def write_csv_rows(stream: TextIO, rows: Iterable[Iterable[object]]) -> None:
    # Without the byte-order mark, Excel reads UTF-8 as a legacy encoding.
    stream.write("\ufeff")
    writer = csv.writer(stream, quoting=csv.QUOTE_ALL)
    writer.writerows([escape_formula(str(cell or "")) for cell in row] for row in rows)


def escape_formula(cell: str) -> str:
    """Prefix `cell` with ESCAPE_PREFIX if needed.

    An existing prefix is escaped too, so the escaping is reversible.
    """
    return ESCAPE_PREFIX + cell if _needs_escaping(cell) else cell


def unescape_formula(cell: str) -> str:
    return UNSTORABLE_CHARACTERS.sub(
        "", cell[1:] if cell.startswith(ESCAPE_PREFIX) and _needs_escaping(cell[1:]) else cell
    )


def _needs_escaping(cell: str) -> bool:
    return cell.startswith((*FORMULA_PREFIXES, ESCAPE_PREFIX)) or cell[:1].isspace()
