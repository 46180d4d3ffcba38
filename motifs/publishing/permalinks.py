"""Permalinks that still resolve after an item has been merged into another."""

from django.urls import reverse

from motifs import access
from motifs.access import Viewer
from motifs.browse import item_lists
from motifs.catalogue import merging
from motifs.models import Item, ItemRedirect

_MAX_LISTED_ITEMS = 100
_MAX_IDENTIFIER_LENGTH = 200


def resolve_item_id(item_id: int) -> int:
    """Return the id of the item that `item_id` was merged into, or `item_id` itself."""
    if item_id >= 2**63:
        return item_id
    existing_id = (
        ItemRedirect.objects.filter(pk=item_id).values_list("merged_into", flat=True).first() or item_id
    )
    return merging.resolve_merge_targets([existing_id], lock=False)[existing_id]


def find_items_by_identifier(viewer: Viewer, identifier: str) -> list[Item]:
    """Return the visible items with `identifier`, which two collections may share."""
    if not identifier or "\0" in identifier:
        return []
    items = access.get_visible_items(viewer).filter(pk__in=_find_item_ids_by_identifier(identifier))
    return list(item_lists.prefetch_covers(items).order_by("pk")[:_MAX_LISTED_ITEMS])


def _find_item_ids_by_identifier(identifier: str) -> set[int]:
    current_ids = Item.objects.filter(identifier=identifier).exclude(identifier="").values_list("pk")
    redirect_target_ids = ItemRedirect.objects.filter(identifier=identifier).values_list("merged_into")
    return set(
        merging.resolve_merge_targets(
            [pk for (pk,) in current_ids.union(redirect_target_ids)], lock=False
        ).values()
    )


def get_permalink_path(viewer: Viewer, item: Item) -> str:
    """Return the path by identifier if that is unique and a browser would send it unchanged, else by id."""
    identifier = item.identifier
    is_usable = (
        0 < len(identifier) <= _MAX_IDENTIFIER_LENGTH
        and identifier.isprintable()
        and {"", ".", ".."}.isdisjoint(identifier.split("/"))
    )
    if (
        is_usable
        and not access.get_visible_items(viewer)
        .filter(pk__in=_find_item_ids_by_identifier(identifier) - {item.pk})
        .exists()
    ):
        return reverse("item-by-number", args=[identifier])
    return item.get_absolute_url()
