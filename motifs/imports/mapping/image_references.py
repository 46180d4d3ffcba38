"""Extract references to image files and URLs from cells."""

import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import NamedTuple
from urllib.parse import unquote

from motifs.catalogue.export_format import CAPTIONS_COLUMN, FILES_COLUMN, URLS_COLUMN
from motifs.fields.text import (
    HyperlinkCell,
    UniqueNameAllocator,
    escape_unprintable,
    is_placeholder,
    is_url,
    split_safe_path,
    unescape_entities,
)
from motifs.imports.plan import PlannedFile
from motifs.imports.sources.listing import has_image_suffix
from motifs.imports.sources.locations import INFO_SUFFIX
from retrieval.decoding import IMAGE_SUFFIXES

# Names and URLs may contain commas, so a comma separates only after an image suffix or before another URL.
AFTER_SUFFIX = "|".join(f"(?<={re.escape(suffix)})" for suffix in sorted(IMAGE_SUFFIXES))
SEPARATOR = re.compile(rf"[\n|]|[;,\s](?=https?://)|;\s|(?=\s*[;,])(?:{AFTER_SUFFIX})\s*[;,]", re.IGNORECASE)
# Airtable writes "name (url)".
LABELLED_URL = re.compile(r"\((https?://(?:[^\s()]|\([^\s()]*\))+)\)(?=\s*(?:[,;|\n]|$))", re.IGNORECASE)
# Matches =IMAGE("url"), =HYPERLINK("url", "text") and <img src="url">.
WRAPPED_URL = re.compile(r"""(?:^=(?:IMAGE|HYPERLINK)\(|<img\b[^<>]*?\ssrc=)["']([^"']+)""", re.IGNORECASE)
# Omeka, Drupal and others put a scheme before a local name: file://a.jpg, public://a.jpg.
LOCAL_SCHEME = re.compile(r"^(?:[a-z][a-z\d+-]+://+|file:)", re.IGNORECASE)
QUOTED = re.compile(r"""(["'])(.+?)\1""")
IIIF_REQUEST = re.compile(r"/(info\.json|[^/]+/[^/]+/!?\d+/(default|native|color|gray)\.\w+)$")


class ImageReference(NamedTuple):
    # The path given in the metadata file, or the file name assigned to a download.
    name: str
    url: str = ""
    # True if the metadata file lists each image once, so this URL cannot duplicate another of the row's
    # files.
    is_distinct: bool = False
    caption: str = ""


def extract_image_references(cells: Mapping[str, str], image_columns: list[str]) -> list[ImageReference]:
    row_references = []
    for column in image_columns:
        cell = cells.get(column, "")
        if column == FILES_COLUMN:
            lines = (_split_lines(cells.get(name, "")) for name in (column, URLS_COLUMN, CAPTIONS_COLUMN))
            row_references += [
                ImageReference(name, url if is_url(url) else "", True, caption)
                for name, url, caption in zip_longest(*lines, fillvalue="")
                if name
            ]
        else:
            is_service = "iiif_image_base_url" in column
            cell_references = _parse_references(cell)
            row_references += [
                _parse_reference(reference.url.rstrip("/") + INFO_SUFFIX)
                if is_service and reference.url
                else reference
                for reference in cell_references
            ]
    return list(dict.fromkeys(row_references))


def is_image_reference(cell: str) -> bool:
    """Return whether every file name or URL in `cell` has an image suffix."""
    references = _parse_references(cell)
    return bool(references) and all(
        has_image_suffix(reference.name) or has_image_suffix(reference.url) for reference in references
    )


def contains_url(cell: str) -> bool:
    return any(reference.url for reference in _parse_references(cell))


def add_download_files(files: list[PlannedFile], references: list[ImageReference]) -> list[PlannedFile]:
    """Return `files` plus a download for each needed URL in `references`.

    Local files take precedence over URLs.
    """
    names = {file.name for file in files}
    url_references = [
        reference
        for reference in references
        if reference.url and (not files or (reference.is_distinct and reference.name not in names))
    ]
    by_url = {reference.url: reference for reference in url_references}
    unique_names = UniqueNameAllocator(names)
    return files + [
        PlannedFile(unique_names.allocate_name(reference.name), url, 0, url, reference.caption)
        for url, reference in by_url.items()
    ]


def _split_lines(cell: str) -> list[str]:
    return re.split(r"\r?\n", cell)


def _parse_references(cell: str) -> list[ImageReference]:
    # A spreadsheet keeps a cell's previous hyperlink when its text is overwritten with another URL or name.
    if isinstance(cell, HyperlinkCell) and not is_url(cell):
        if not has_image_suffix(cell):
            return [_parse_reference(cell.target if is_url(cell.target) else unquote(cell.target))]
        if is_url(cell.target):
            return [_build_labelled_reference(cell, cell.target)]
    if wrapped_urls := WRAPPED_URL.findall(cell):
        return [_parse_reference(unescape_entities(url)) for url in wrapped_urls]
    *labelled, rest = LABELLED_URL.split(cell)
    pairs = zip(labelled[::2], labelled[1::2], strict=True)
    references = [_build_labelled_reference(text.strip(" ,;|\n"), url) for text, url in pairs]
    return references + [_parse_reference(part) for part in _split_cell(rest)]


def _build_labelled_reference(label: str, url: str) -> ImageReference:
    if has_image_suffix(label) and not is_url(label):
        return ImageReference("/".join(split_safe_path(escape_unprintable(label))), url)
    return _parse_reference(url)


def _split_cell(cell: str) -> list[str]:
    if cell.startswith(('["', "['")) and cell.endswith("]"):
        return [text for _, text in QUOTED.findall(cell)]
    parts = (part.strip().strip(";,").strip() for part in SEPARATOR.split(cell))
    return [part for part in parts if not is_placeholder(part) and part != "[]"]


def _parse_reference(text: str) -> ImageReference:
    # HTML may use protocol-relative URLs.
    text = f"https:{text}" if re.match(r"//[\w-]+(\.[\w-]+)+/", text) else text
    if not is_url(text):
        path, has_scheme = LOCAL_SCHEME.subn("", text)
        return ImageReference(unquote(path) if has_scheme else path)
    url, is_iiif = IIIF_REQUEST.subn("", re.split("[?#]", text)[0].rstrip("/"))
    name = escape_unprintable(unquote(url).replace("\\", "/").rpartition("/")[2]).strip(". ") or "image"
    return ImageReference(f"{name}.jpg" if is_iiif and not has_image_suffix(name) else name, text)
