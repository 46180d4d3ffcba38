"""Item sets: named lists of items that a curator owns."""

from collections.abc import Collection
from dataclasses import replace

from django.db import transaction
from django.db.models import QuerySet

from motifs import access
from motifs.access import Viewer
from motifs.catalogue import editing
from motifs.core.errors import MotifsError
from motifs.fields.text import clean_text
from motifs.models import ChangeSet, ItemSet, SetEntry

MAX_ITEMS = 10_000
MAX_NAME_LENGTH = 200


def validate_set_name(name: str) -> str:
    if not 0 < len(name := " ".join(clean_text(name).split())) <= MAX_NAME_LENGTH:
        raise MotifsError(f"A set needs a name, of up to {MAX_NAME_LENGTH} characters.")
    return name


@transaction.atomic
def add_to_set(viewer: Viewer, name: str, item_ids: Collection[int]) -> tuple[ItemSet, ChangeSet]:
    """Add `item_ids` to the viewer's set called `name`, creating the set if necessary."""
    assert viewer.user
    name = validate_set_name(name)
    item_set = ItemSet.objects.filter(owner=viewer.user, name__iexact=name).first()
    if (item_set.entries.exclude(item__in=item_ids).count() if item_set else 0) + len(item_ids) > MAX_ITEMS:
        raise MotifsError(f"A set holds {MAX_ITEMS:,} items at most.")
    item_set = item_set or ItemSet.objects.create(owner=viewer.user, name=name)
    return item_set, editing.update_items(
        viewer,
        f"Added to “{item_set}”",
        item_ids,
        lambda snapshot: replace(snapshot, set_ids=snapshot.set_ids | {item_set.pk}),
        ChangeSet.Kind.SET,
    )


def remove_from_set(viewer: Viewer, item_set: ItemSet, item_ids: Collection[int]) -> ChangeSet:
    access.require_owner(viewer, item_set)
    return editing.update_items(
        viewer,
        f"Removed from “{item_set}”",
        item_ids,
        lambda snapshot: replace(snapshot, set_ids=snapshot.set_ids - {item_set.pk}),
        ChangeSet.Kind.SET,
    )


def get_visible_item_ids(viewer: Viewer, item_set: ItemSet) -> QuerySet[SetEntry, int]:
    return (
        item_set.entries.filter(access.build_visibility_filter(viewer, "item__"))
        .order_by("pk")
        .values_list("item", flat=True)
    )
