"""Parse a metadata file in JSON or JSON Lines, including the API responses of Shopify and Omeka S."""

import json
import re
from collections.abc import Iterator
from typing import Any

from motifs.fields.text import NumericCell, clean_text
from motifs.imports.parsers.grid import clean_cell
from motifs.imports.plan import PlanningError, Table, ValidationIssue

RECORD_LIST_KEYS = (
    "records",
    "data",
    "items",
    "objects",
    "products",
    "results",
    "rows",
    "hits",
    "response",
    "docs",
    "@graph",
)
NEXT_VALUE = re.compile(r"\S")

_JsonObject = dict[str, Any]


def parse_json_values(text: str, name: str) -> list[tuple[int, Any]]:
    """Return (line number, value) for each top-level value: one for JSON, many for JSON Lines."""
    # Keep numbers as text, since 1921.1550 may be an accession number.
    decoder = json.JSONDecoder(
        parse_int=NumericCell, parse_float=NumericCell, parse_constant=lambda _: None, strict=False
    )
    values = []
    line, start, end = 1, 0, 0
    while match := NEXT_VALUE.search(text, end):
        line += text.count("\n", start, match.start())
        start = match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise PlanningError(
                f"{name} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
            ) from error
        values.append((line, value))
    return values


def build_table_from_json(values: list[tuple[int, Any]]) -> Table:
    table = Table()
    for number, record in enumerate(_extract_records(values[0][1]), 1) if len(values) == 1 else values:
        if not isinstance(record, dict):
            table.issues.append(
                ValidationIssue("It is not an object with named values.", number, is_blocking=True)
            )
            continue
        if _has_unresolved_media(record):
            message = "It has several media, but the file gives only the first one's image."
            table.issues.append(ValidationIssue(message, number))
        for row in _expand_record(record):
            cells: dict[str, list[str]] = {}
            for name, value in _flatten_value(row, ""):
                cells.setdefault(name, []).append(value)
            table.add_row(number, {name: join_values(parts) for name, parts in cells.items()})
    return table.infer_columns()


def _expand_record(record: _JsonObject) -> list[_JsonObject]:
    if _is_omeka_resource(record):
        return [_flatten_omeka_resource(record)]
    variants = record.get("variants")
    if "handle" in record and isinstance(variants, list) and variants:
        # Shopify's JSON becomes a row for each variant, like its CSV.
        variant_rows = ({"handle": record["handle"], "variants": variant} for variant in variants[1:])
        return [record | {"variants": variants[0]}, *variant_rows]
    return [record]


def join_values(values: list[str]) -> str:
    distinct = [value for value in dict.fromkeys(values) if value]
    return distinct[0] if len(distinct) == 1 else "; ".join(distinct)


def _extract_records(document: Any) -> list[Any]:
    """Return the records in `document`: a list, a response that wraps one, or an object keyed by ID."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    for name in () if _is_omeka_resource(document) else RECORD_LIST_KEYS:
        if isinstance(document.get(name), list | dict):
            return _extract_records(document[name])
    lists = [
        value
        for value in document.values()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    # A single record may also contain a list of objects, such as its images.
    if lists and not any(name.lower() in ("id", "identifier", "sku", "o:id") for name in document):
        return max(lists, key=len)
    if document and all(isinstance(value, dict) for value in document.values()):
        return [{"id": key} | value for key, value in document.items()]
    return [document]


def _flatten_value(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _flatten_value(child, f"{name}.{clean_text(key)}" if name else clean_text(key))
    elif isinstance(value, list):
        for child in value:
            yield from _flatten_value(child, name)
    elif value is not None:
        yield name, str(value).lower() if isinstance(value, bool) else clean_cell(value)


def _is_omeka_resource(record: _JsonObject) -> bool:
    return "o:id" in record


def _flatten_omeka_resource(resource: _JsonObject) -> _JsonObject:
    """Return the column values of the Omeka S API `resource`.

    A non-public value goes in a separate "private" column, which becomes a staff-only extra field.
    """
    columns: _JsonObject = {name: resource.get(name) for name in ("o:id", "o:is_public")}
    for term, values in resource.items():
        if ":" in term and not term.startswith(("o:", "o-")):
            for value in _as_dict_list(values):
                column = f"private {term}" if value.get("is_public") is False else term
                texts = (value.get(name) for name in ("@value", "display_title", "o:label", "@id"))
                columns.setdefault(column, []).append(next(filter(None, texts), None))
    # The display title repeats the title, even one that is not public.
    if "dcterms:title" not in resource:
        columns["dcterms:title"] = resource.get("o:title")
    return columns | {"images": _get_omeka_image_urls(resource)}


def _has_unresolved_media(resource: _JsonObject) -> bool:
    """Return whether `resource` references several media without including their URLs."""
    media = _as_dict_list(resource.get("o:media"))
    return len(media) > 1 and not any(map(_get_omeka_image_url, media))


def _as_dict_list(value: Any) -> list[_JsonObject]:
    return [
        element for element in (value if isinstance(value, list) else [value]) if isinstance(element, dict)
    ]


def _get_omeka_image_urls(resource: _JsonObject) -> list[str]:
    """Return the public image URLs of `resource`.

    An item usually only references its media, and includes the URL of the first one's large thumbnail.
    """
    media = [
        medium
        for medium in _as_dict_list(resource.get("o:media"))
        if _get_omeka_image_url(medium) or "o:is_public" in medium
    ]
    public_media = [medium for medium in media if medium.get("o:is_public") is not False]
    return list(filter(None, map(_get_omeka_image_url, public_media if media else [resource])))


def _get_omeka_image_url(media: _JsonObject) -> str:
    is_image = str(media.get("o:media_type") or "image").startswith("image")
    thumbnails = _as_dict_list(media.get("o:thumbnail_urls")) + _as_dict_list(
        media.get("thumbnail_display_urls")
    )
    urls = [
        media.get("o:original_url") if is_image else "",
        *(thumbnail.get("large") for thumbnail in thumbnails),
    ]
    return next((url for url in urls if url and isinstance(url, str)), "")
