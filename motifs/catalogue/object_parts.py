"""Find the items that are parts of one museum object, by their identifiers."""

from django.db.models import Value

from motifs import access
from motifs.access import Viewer
from motifs.models import Item
from motifs.models.catalogue import ObjectNumber

_MAX_PARTS = 60


def find_sibling_parts(viewer: Viewer, item: Item) -> list[Item]:
    """Return the object's other parts in the same collection: 2024.7 and 2024.7.b for 2024.7.a."""
    if not item.identifier:
        return []
    items_with_identifier = (
        access.get_visible_items(viewer).exclude(identifier="").alias(whole=ObjectNumber("identifier"))
    )
    parts = items_with_identifier.filter(
        collection=item.collection_id, whole=ObjectNumber(Value(item.identifier))
    )
    return list(parts.exclude(identifier=item.identifier).order_by("identifier", "pk")[:_MAX_PARTS])
