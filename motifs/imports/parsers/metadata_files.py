"""Load a metadata file from a path or URL, detect its format, and parse it."""

import io
import re
from pathlib import Path

from motifs.fields.text import escape_unprintable, is_url
from motifs.imports.options import ImportOptions
from motifs.imports.parsers.delimited import parse_delimited_text
from motifs.imports.parsers.grid import HeaderDetector
from motifs.imports.parsers.iiif import is_iiif_document, parse_iiif_document
from motifs.imports.parsers.json_records import build_table_from_json, parse_json_values
from motifs.imports.parsers.xml_feeds import parse_xml_feed
from motifs.imports.plan import PlannedFile, PlanningError, Table, ValidationIssue
from motifs.imports.sources.encodings import decode_text
from motifs.imports.sources.errors import FetchError, SourceUnavailableError, check_file_size
from motifs.imports.sources.fetching import fetch_file

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods")
METADATA_FILE_SUFFIXES = (*SPREADSHEET_SUFFIXES, *JSON_SUFFIXES, ".xml")
MAX_METADATA_FILE_BYTES = 2**30
OLE2_SIGNATURE = b"\xd0\xcf\x11\xe0"
LEGACY_ENCODING = "windows-1252"
JSON_START = re.compile(r'\s*(\{|\[\s*[\[\]{"])')
# Text copied from Markdown may include its code fence.
CODE_FENCE = re.compile(r"\s*```\w*[ \t]*\r?\n")
FEED_ROOT = re.compile(r"<(rss|feed|rdf:RDF)[\s>]")
FEED_SEARCH_CHARACTERS = 2000


def read_metadata_file(source: Path | str, options: ImportOptions, detector: HeaderDetector) -> Table:
    name = escape_unprintable(str(source) if is_url(str(source)) else Path(source).name)
    return _parse_metadata_bytes(
        _load_source_bytes(source, name, options.allow_private), name, options, detector
    )


def read_listed_metadata_file(file: PlannedFile, options: ImportOptions, detector: HeaderDetector) -> Table:
    """Read a metadata file that is inside the source directory or ZIP archive."""
    content = io.BytesIO()
    try:
        check_file_size(file.size, MAX_METADATA_FILE_BYTES)
        fetch_file(file.location, content)
    except (FetchError, SourceUnavailableError) as error:
        raise PlanningError(f"{file.name} cannot be read. {error}") from error
    return _parse_metadata_bytes(content.getvalue(), file.name, options, detector)


def _parse_metadata_bytes(data: bytes, name: str, options: ImportOptions, detector: HeaderDetector) -> Table:
    if data.startswith(OLE2_SIGNATURE):
        raise PlanningError(f"{name} is an old or password-protected workbook. Save it as XLSX or CSV.")
    if data.startswith(b"PK\x03\x04"):
        # openpyxl is slow to import.
        from motifs.imports.parsers.xlsx import parse_workbook

        table = parse_workbook(data, name, options.sheet_name, detector)
    else:
        table = _parse_text_format(data, name, options, detector)
    if not table.rows:
        cause = f" {table.issues[0]}" if table.issues else ""
        raise PlanningError(f"No rows could be read from {name}.{cause}")
    return table


def _load_source_bytes(source: Path | str, name: str, allow_private: bool) -> bytes:
    try:
        if is_url(str(source)):
            from motifs.imports.sources.downloads import download_document

            return download_document(str(source), allow_private)
        check_file_size(Path(source).stat().st_size, MAX_METADATA_FILE_BYTES)
        return Path(source).read_bytes()
    except FetchError as error:
        raise PlanningError(f"{name} cannot be read. {error}") from error
    except OSError as error:
        raise PlanningError(f"{name} cannot be read: {error.strerror}.") from error


def _parse_text_format(data: bytes, name: str, options: ImportOptions, detector: HeaderDetector) -> Table:
    try:
        text, detected_encoding = decode_text(data, options.encoding, LEGACY_ENCODING)
    except UnicodeError as error:
        raise PlanningError(f"{name} is not in the encoding {options.encoding}.") from error
    if fence_match := CODE_FENCE.match(text):
        text = "\n" + text[fence_match.end() :].rstrip().removesuffix("```")
    is_feed = FEED_ROOT.search(text[:FEED_SEARCH_CHARACTERS]) and text.lstrip().startswith("<")
    if is_feed:
        table = parse_xml_feed(text, name)
    elif 4 * text.count("\x00") > len(text) or text.lstrip().startswith(("<!", "<?xml", "<html", "%PDF")):
        raise PlanningError(
            f"{name} is not an image, a ZIP or a catalogue that can be read. "
            "Save a catalogue as XLSX, or as CSV or JSON in UTF-8."
        )
    elif JSON_START.match(text) or name.lower().endswith(JSON_SUFFIXES):
        table = _parse_json_format(text, name, options)
    else:
        table = parse_delimited_text(text, detector)
    if "\ufffd" in text:
        table.issues.append(ValidationIssue(f"Some letters in {name} are damaged, and show as \ufffd."))
    if detected_encoding:
        message = (
            f"{name} looks like {detected_encoding}, but was read as {options.encoding}, as you asked."
            if options.encoding
            else f"{name} is not UTF-8 and was read as {detected_encoding}. "
            "If its letters look wrong, name its encoding."
        )
        table.issues.append(ValidationIssue(message))
    return table


def _parse_json_format(text: str, name: str, options: ImportOptions) -> Table:
    try:
        values = parse_json_values(text, name)
        if len(values) == 1 and is_iiif_document(values[0][1]):
            return parse_iiif_document(values[0][1], options.allow_private)
        return build_table_from_json(values)
    except RecursionError as error:
        raise PlanningError(f"{name} is nested too deeply to be a catalogue.") from error
