"""Parse IIIF Presentation 2 and 3. Each manifest becomes a row, and its canvases become the row's images."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from motifs.fields.text import clean_text, html_to_text, is_url
from motifs.imports.parsers.json_records import join_values
from motifs.imports.plan import PlanningError, SkippedInput, Table, ValidationIssue
from motifs.imports.sources.errors import FetchError
from motifs.imports.sources.locations import INFO_SUFFIX

MAX_DOCUMENTS = 200_000
PARALLEL_REQUESTS = 4
LANGUAGE = "en"
# Maps a column name to its IIIF property names in versions 3 and 2.
TEXT_PROPERTIES = {
    "Title": ("label",),
    "Description": ("summary", "description"),
    "Credit": ("requiredStatement", "attribution"),
    "Date": ("navDate",),
}
URL_PROPERTIES = {"Rights": ("rights", "license"), "Link": ("homepage", "related")}

Node = dict[str, Any]


class _ParsedNode(NamedTuple):
    cells: dict[str, str]
    members: list[Node]
    failure: str = ""


def is_iiif_document(document: Any) -> bool:
    return isinstance(document, dict) and (
        "iiif.io/api/presentation" in str(document.get("@context"))
        or str(document.get("@type")).startswith("sc:")
        or (document.get("type") in ("Manifest", "Collection") and "items" in document)
    )


def parse_iiif_document(document: Node, allow_private: bool) -> Table:
    if _get_node_type(document) not in ("manifest", "collection"):
        raise PlanningError("This IIIF document is neither a manifest nor a collection.")
    table = Table()
    seen_urls = {_get_node_url(document)}
    frontier = [document]
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
        while frontier:
            parsed_nodes = pool.map(
                partial(_parse_node, allow_private=allow_private, root=document), frontier
            )
            members = []
            for node, parsed_node in zip(frontier, parsed_nodes, strict=True):
                table.add_row(len(table.rows) + 1, parsed_node.cells)
                if parsed_node.failure:
                    table.issues.append(ValidationIssue(parsed_node.failure, file=_get_node_url(node)))
                    table.skipped.append(SkippedInput(parsed_node.failure, file=_get_node_url(node)))
                    table.is_incomplete = True
                for member in parsed_node.members:
                    if _get_node_url(member) not in seen_urls:
                        seen_urls.add(_get_node_url(member))
                        members.append(member)
            if len(seen_urls) > MAX_DOCUMENTS:
                raise PlanningError(
                    f"The collection has more than {MAX_DOCUMENTS:,} members. Import it in parts."
                )
            frontier = members
    return table.infer_columns()


def _parse_node(node: Node, allow_private: bool, root: Node) -> _ParsedNode:
    # A collection usually only refers to its members, but may embed them.
    if node is not root and not (node.get("items") or node.get("sequences") or _get_members(node)):
        from motifs.imports.sources.downloads import download_json

        try:
            node = download_json(_get_node_url(node), allow_private)
        except FetchError as error:
            return _ParsedNode({}, [], str(error))
    if _get_node_type(node) == "manifest":
        return _ParsedNode(_extract_manifest_cells(node), [])
    if _get_node_type(node) == "collection":
        return _ParsedNode({}, _get_members(node))
    return _ParsedNode({}, [], "It is neither a IIIF manifest nor a collection.")


def _get_members(collection: Node) -> list[Node]:
    names = ("items", "members", "collections", "manifests", "first", "next")
    return [member for name in names for member in _get_child_nodes(collection, name)]


def _extract_manifest_cells(manifest: Node) -> dict[str, str]:
    metadata: dict[str, list[str]] = {}
    for pair in _get_child_nodes(manifest, "metadata"):
        metadata.setdefault(_extract_text(pair.get("label")) or "Note", []).append(
            _extract_text(pair.get("value"))
        )
    cells = {label: join_values(values) for label, values in metadata.items()}
    properties = {
        column: _extract_text([manifest.get(name) for name in names])
        for column, names in TEXT_PROPERTIES.items()
    }
    for column, names in URL_PROPERTIES.items():
        properties[column] = next(
            (_get_node_url(node) for name in names for node in _get_child_nodes(manifest, name)), ""
        )
    for column, value in properties.items():
        # The `metadata` entry is usually more complete, so a conflicting property becomes an extra field.
        cells[f"Manifest {column.lower()}" if cells.get(column, value) not in (value, "") else column] = value
    return cells | {"Manifest": _get_node_url(manifest), "Images": "\n".join(_iter_image_urls(manifest))}


def _iter_image_urls(manifest: Node) -> Iterator[str]:
    # Further sequences show the same canvases in another order.
    sequences = _get_child_nodes(manifest, "sequences")[:1]
    for canvas in _get_child_nodes(manifest, "items") + [
        sequence_canvas
        for sequence in sequences
        for sequence_canvas in _get_child_nodes(sequence, "canvases")
    ]:
        pages = _get_child_nodes(canvas, "items")
        for annotation in _get_child_nodes(canvas, "images") + [
            page_annotation for page in pages for page_annotation in _get_child_nodes(page, "items")
        ]:
            if "painting" in str(annotation.get("motivation") or "painting"):
                for body in _get_child_nodes(annotation, "body") + _get_child_nodes(annotation, "resource"):
                    if is_url(url := _get_image_url(body)):
                        yield url


def _get_image_url(body: Node) -> str:
    if _get_node_type(body) in ("choice", "specificresource"):
        children = [
            node
            for name in ("default", "items", "item", "source", "full")
            for node in _get_child_nodes(body, name)
        ]
        return next(filter(None, map(_get_image_url, children)), "")
    if _get_node_type(body) not in ("image", ""):
        return ""
    for service in _get_child_nodes(body, "service"):
        service_description = f"{service.get('profile')} {service.get('@context')}"
        is_image_service = (
            _get_node_type(service).startswith("imageservice") or "/image" in service_description
        )
        if is_image_service and _get_node_url(service):
            return _get_node_url(service).removesuffix(INFO_SUFFIX).rstrip("/") + INFO_SUFFIX
    return _get_node_url(body)


def _extract_text(value: Any) -> str:
    """Convert any IIIF value representation to plain text, in a single language."""
    if isinstance(value, list):
        by_language: dict[str, list[Any]] = {}
        for part in filter(None, value):
            language = part.get("@language", "none") if isinstance(part, dict) else "none"
            by_language.setdefault(str(language), []).append(part)
        return join_values([_extract_text(part) for part in _select_language(by_language) or []])
    if isinstance(value, dict):
        return _extract_text(value.get("@value") or value.get("value") or _select_language(value))
    text = "" if value is None else clean_text(str(value))
    # The specification treats a value as HTML only if it starts with "<" and ends with ">".
    return html_to_text(text) if text.startswith("<") and text.endswith(">") else text


def _select_language(by_language: dict[str, Any]) -> Any:
    best = min(by_language, key=lambda tag: (tag.partition("-")[0] != LANGUAGE, tag != "none"), default="")
    return by_language.get(best)


def _get_child_nodes(parent: Node, name: str) -> list[Node]:
    """Return `parent[name]` as a list of nodes.

    JSON-LD allows a single value for a list, and a URL for an object.
    """
    value = parent.get(name)
    values = value if isinstance(value, list) else [value]
    return [
        {"id": node} if isinstance(node, str) else node for node in values if isinstance(node, str | dict)
    ]


def _get_node_url(node: Node) -> str:
    return clean_text(str(node.get("id") or node.get("@id") or ""))


def _get_node_type(node: Node) -> str:
    return str(node.get("type") or node.get("@type") or "").rpartition(":")[2].lower()
