"""Parse a Google Merchant Center product feed in RSS or Atom."""

from typing import Any
from xml.etree import ElementTree

from motifs.imports.parsers.json_records import build_table_from_json
from motifs.imports.plan import PlanningError, Table

GOOGLE_NAMESPACE = "base.google.com"


def parse_xml_feed(text: str, name: str) -> Table:
    # Entities that a document declares can expand to far more than its size.
    if "<!ENTITY" in text:
        raise PlanningError(f"{name} declares XML entities, which a product feed does not need. Remove them.")
    try:
        root = ElementTree.fromstring(text.lstrip())
        products = [
            _extract_child_values(element)
            for element in root.iter()
            if _get_local_name(element) in ("item", "entry")
        ]
        return build_table_from_json([(1, products)])
    except ElementTree.ParseError as error:
        raise PlanningError(f"{name} is not valid XML: {error}.") from error
    except RecursionError as error:
        raise PlanningError(f"{name} is nested too deeply to be a catalogue.") from error


def _get_local_name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _extract_child_values(parent: ElementTree.Element) -> dict[str, list[Any]]:
    """Return child values by tag name.

    Google's namespace takes precedence over the feed format's, as for `id`.
    """
    google_values: dict[str, list[Any]] = {}
    other_values: dict[str, list[Any]] = {}
    for child in parent:
        has_children = len(child) and _get_local_name(child) not in ("description", "summary", "content")
        # Atom gives a link as an attribute.
        value = (
            _extract_child_values(child)
            if has_children
            else "".join(child.itertext()).strip() or child.get("href")
        )
        if child.get("rel", "alternate") == "alternate":
            (google_values if GOOGLE_NAMESPACE in child.tag else other_values).setdefault(
                _get_local_name(child), []
            ).append(value)
    return other_values | google_values
