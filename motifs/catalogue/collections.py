"""Lock, update, publish and delete collections."""

from django.db import transaction

from motifs.celery import TaskName
from motifs.core.errors import MotifsError
from motifs.jobs import broker
from motifs.models import Collection, Item

_DELETE_CHUNK_SIZE = 1000
MAX_NAME_LENGTH = 200


def validate_collection_name(name: str) -> str:
    name = " ".join(name.split())
    if not name or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise MotifsError(f"A collection's name must be plain text of 1 to {MAX_NAME_LENGTH} characters.")
    return name


def lock_collection(collection_id: int | None) -> None:
    """Lock the collection's row, to serialise transactions that add or remove its items."""
    Collection.objects.select_for_update(no_key=True).filter(pk=collection_id or 0).first()


def set_collection_public(collection: Collection, is_public: bool) -> None:
    collection.is_public = is_public
    collection.save(update_fields=["is_public"])


def set_max_visitor_size(collection: Collection, max_size: int | None) -> None:
    collection.max_public_image_size = max_size
    collection.save(update_fields=["max_public_image_size"])


def set_introduction(collection: Collection, text: str, base_text: str) -> bool:
    """Store `text`. Return False, with no update, if the introduction has changed from `base_text`."""
    text, base_text = (value.replace("\r\n", "\n") for value in (text, base_text))
    unchanged = Collection.objects.filter(pk=collection.pk, introduction__in=[base_text, text])
    return bool(unchanged.update(introduction=text))


@transaction.atomic
def delete_collection(collection: Collection) -> None:
    lock_collection(collection.pk)
    collection.imports.all().delete()
    # Django loads what it deletes, so a large collection is deleted in chunks.
    while ids := list(collection.items.values_list("pk", flat=True)[:_DELETE_CHUNK_SIZE]):
        Item.objects.filter(pk__in=ids).delete()
    collection.delete()
    broker.send_task(TaskName.RUN_CLEANUP)
