"""API operations that list, read, edit, delete and restore items."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Query, Router, Schema
from pydantic import ConfigDict

from motifs import access
from motifs.access import Viewer
from motifs.browse import filtering, item_lists
from motifs.catalogue import editing, reverts, validation
from motifs.core.errors import NotFoundError
from motifs.fields.dates import derive_year_fields
from motifs.fields.definitions import FIELDS
from motifs.history import item_values
from motifs.models import Item
from motifs.web.api_common import REQUIRED_TOKEN_AUTH, FilterSchema

router = Router(tags=["items"])


class ImageSchema(Schema):
    image: int
    file: str
    caption: str
    width: int
    height: int
    thumbnail: str
    palette: list[tuple[str, float]]


class MotifAnnotationSchema(Schema):
    motif: str
    image: int | None
    box: list[float] | None
    note: str


class ItemSchema(Schema):
    item: int
    url: str
    collection: str
    is_private: bool
    fields: dict[str, str] = Field(description="The non-empty fields, as strings.")
    extra: dict[str, str]
    marked_motifs: list[MotifAnnotationSchema]
    images: list[ImageSchema]


class ItemListSchema(Schema):
    count: int
    corrected: str = Field(description="What was searched for instead of `q`, if it was misspelt.")
    items: list[ItemSchema]


class ItemListParams(FilterSchema):
    sort: str = Field("", description=f"One of {', '.join(filtering.SORT_ORDERS)}.")
    limit: int = Field(50, ge=1, le=1000)
    offset: int = Field(0, ge=0, le=10**9)


class ItemUpdateSchema(Schema):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    fields: dict[str, str] = Field({}, description="New values. An empty string clears the field.")
    withheld: bool | None = None
    seen: dict[str, str] | None = Field(
        None,
        description="`fields` as last read. The response is 409 if an edited field has changed since.",
    )


def _prefetch_item_details(items: QuerySet[Item]) -> QuerySet[Item]:
    return item_values.prefetch_images(items).select_related("collection")


def _serialize_item(viewer: Viewer, item: Item) -> dict[str, Any]:
    values = item_values.get_item_values(item)
    return {
        "item": item.pk,
        "url": item.get_absolute_url(),
        "collection": item.collection.name,
        "is_private": item.is_private,
        "fields": {name: values[name] for name in FIELDS if name in values},
        "extra": access.get_visible_extra_fields(viewer, item),
        "marked_motifs": [
            {"motif": motif.term.name, "image": motif.image_id, "box": motif.box, "note": motif.note}
            for motif in item.motif_list
            if motif.box or motif.note
        ],
        "images": [
            {
                "image": image.pk,
                "file": image.name,
                "caption": image.caption,
                "width": image.file.width,
                "height": image.file.height,
                "thumbnail": image.thumbnail_url,
                "palette": image.file.palette,
            }
            for image in item.image_list
        ],
    }


@router.get("/items", response=ItemListSchema, operation_id="motifs_api_items_list_items")
def list_items(request: HttpRequest, params: Query[ItemListParams]) -> dict[str, Any]:
    viewer = access.get_viewer(request)
    filters = filtering.FilterSet(viewer, params.to_filter_params(viewer))
    count = filters.get_items().count()
    ids = list(item_lists.get_ordered_item_ids(filters, count)[params.offset : params.offset + params.limit])
    items_by_id = _prefetch_item_details(access.get_visible_items(viewer)).in_bulk(ids)
    items = [_serialize_item(viewer, items_by_id[pk]) for pk in ids if pk in items_by_id]
    return {"count": count, "corrected": filters.corrected_query, "items": items}


@router.get("/items/{int:item_id}", response=ItemSchema, operation_id="motifs_api_items_get_item")
def get_item(request: HttpRequest, item_id: int) -> dict[str, Any]:
    viewer = access.get_viewer(request)
    return _serialize_item(
        viewer,
        _prefetch_item_details(access.get_visible_items(viewer)).get(pk=access.get_item(viewer, item_id).pk),
    )


@router.patch(
    "/items/{int:item_id}",
    response=ItemSchema,
    auth=REQUIRED_TOKEN_AUTH,
    operation_id="motifs_api_items_edit_item",
)
def edit_item(request: HttpRequest, item_id: int, edit: ItemUpdateSchema) -> dict[str, Any]:
    viewer = access.get_staff_viewer(request)
    item = access.get_item(viewer, item_id)
    edits = {name: validation.parse_field_value(name, value) for name, value in edit.fields.items()}
    base_values = None
    if edit.seen is not None:
        implied_values = {
            item_values.HIDDEN_FIELD: item.hidden_reason,
            **derive_year_fields(edit.seen.get("date", "")),
        }
        base_values = implied_values | edit.seen
    if edit.withheld is not None:
        edits[item_values.HIDDEN_FIELD] = Item.HiddenReason.CURATOR if edit.withheld else ""
    editing.edit_item(viewer, item, edits, base_values)
    return get_item(request, item_id)


@router.delete(
    "/items/{int:item_id}",
    response={204: None},
    auth=REQUIRED_TOKEN_AUTH,
    operation_id="motifs_api_items_delete_item",
)
def delete_item(request: HttpRequest, item_id: int) -> None:
    """Move the item to the bin."""
    viewer = access.get_staff_viewer(request)
    editing.delete_items(viewer, [access.get_item(viewer, item_id).pk])


@router.post(
    "/items/{int:item_id}/restore",
    response=ItemSchema,
    auth=REQUIRED_TOKEN_AUTH,
    operation_id="motifs_api_items_restore_item",
)
def restore_item(request: HttpRequest, item_id: int) -> dict[str, Any]:
    """Restore the item from the bin. If a merge deleted it, the merge is reverted."""
    viewer = access.get_staff_viewer(request)
    if not access.get_deleted_items(viewer).filter(pk=item_id).exists():
        raise NotFoundError("There is no such item in the bin.")
    reverts.restore_items(viewer, [item_id])
    return get_item(request, item_id)
