"""Manage a collection's extra fields, which come from import columns or are added by an admin."""

from collections.abc import Container, Iterable

from django.db import transaction
from django.db.models import F, Func, QuerySet, TextField

from motifs.browse import facet_counts
from motifs.core.errors import MotifsError
from motifs.fields.definitions import FIELDS, get_field_label
from motifs.fields.text import clean_text, normalize_text
from motifs.models import Collection, Item

MAX_ADDED_FIELDS = 100
MAX_NAME_LENGTH = 100


def _query_field_names(items: QuerySet[Item]) -> QuerySet[Item, str]:
    names = Func(F("extra"), function="jsonb_object_keys", output_field=TextField())
    return items.values_list(names, flat=True).order_by().distinct()


def count_field_usage(collection: Collection) -> dict[str, int]:
    """Map each extra field to the number of items with a value in it, including deleted items."""
    counts = dict.fromkeys(collection.added_extra_fields, 0) | facet_counts.count_extra_fields(collection)
    return dict(sorted(counts.items()))


def get_field_names(collection: Collection) -> list[str]:
    return list(count_field_usage(collection))


def get_common_field_names(item_ids: Iterable[int]) -> list[str]:
    """Return the extra fields that exist in every collection of `item_ids`."""
    items = Item.objects.filter(pk__in=item_ids)
    by_collection = [
        {*collection.added_extra_fields, *_query_field_names(items.filter(collection=collection))}
        for collection in Collection.objects.filter(pk__in=items.values("collection"))
    ]
    return sorted(set.intersection(*by_collection)) if by_collection else []


def _lock_and_refresh(collection: Collection) -> None:
    collection.refresh_from_db(from_queryset=Collection.objects.select_for_update(no_key=True))


@transaction.atomic
def add_extra_field(collection: Collection, name: str, is_public: bool = False) -> str:
    """Add a field and return its stored name. An existing field retains its spelling and visibility."""
    name = " ".join(clean_text(name).split())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise MotifsError(f"A field needs a name, of up to {MAX_NAME_LENGTH} characters.")
    _lock_and_refresh(collection)
    existing_names = {normalize_text(field_name): field_name for field_name in get_field_names(collection)}
    if normalize_text(name) not in existing_names and normalize_text(name) in {
        normalize_text(get_field_label(field_name)) for field_name in FIELDS
    }:
        raise MotifsError(f"Every record has a field named “{name}” already.")
    if len(collection.added_extra_fields) >= MAX_ADDED_FIELDS:
        raise MotifsError(f"A collection can have {MAX_ADDED_FIELDS} added fields.")
    is_new, name = normalize_text(name) not in existing_names, existing_names.get(normalize_text(name), name)
    collection.added_extra_fields = sorted({*collection.added_extra_fields, name})
    collection.save(update_fields=["added_extra_fields"])
    if is_new:
        public_names = set(collection.public_extra_fields)
        set_public_fields(collection, public_names | {name} if is_public else public_names - {name})
    return name


@transaction.atomic
def remove_extra_field(collection: Collection, name: str) -> None:
    """Remove the field `name`. Raise `MotifsError` if any item has a value in it."""
    _lock_and_refresh(collection)
    if count := count_field_usage(collection).get(name):
        raise MotifsError(f"“{name}” has a value in {count:,} of the records: clear it there first.")
    collection.added_extra_fields = [
        field_name for field_name in collection.added_extra_fields if field_name != name
    ]
    collection.save(update_fields=["added_extra_fields"])
    set_public_fields(collection, collection.public_extra_fields)


def set_public_fields(collection: Collection, public_names: Container[str]) -> None:
    """Make `public_names` visible to visitors, and all other extra fields staff-only."""
    collection.public_extra_fields = [name for name in get_field_names(collection) if name in public_names]
    collection.save(update_fields=["public_extra_fields"])
