"""The background job that renders a collection's map: a grid cell for each main image, and sprite sheets."""

import hashlib
import io
import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched

import numpy as np
from django.db import transaction
from django.db.models import F, OuterRef, Subquery
from PIL import Image as Pillow
from PIL import ImageOps

from motifs.access import COMMAND_LINE_VIEWER, Viewer
from motifs.browse import item_lists
from motifs.core import files
from motifs.core.raw_sql import BATCH_SIZE
from motifs.models import CollectionMap, Embedding, Image, Item, SpriteSheet
from motifs.search.search_context import SearchContext
from retrieval import collection_map
from retrieval.decoding import encode_jpeg
from retrieval.methods.base import get_primary_space
from retrieval.store import concatenate_rows, select_rows

MAX_POINTS = 20_000
SPRITE_SIZE, SPRITES_PER_ROW = 48, 16
_PLACEHOLDER_COLOUR = "#d9d2c3"
# A multiplicative hash shuffles ids deterministically, so the sample changes only with its items.
_SHUFFLING_PRIME = 2_654_435_761


def _sample_image_ids(context: SearchContext, collection_id: int) -> list[int]:
    items = item_lists.get_items_with_images(context.viewer).filter(collection=collection_id)
    shuffled = items.order_by(F("pk") * _SHUFFLING_PRIME % 2**32)
    sample = Item.objects.filter(pk__in=shuffled.values("pk")[:MAX_POINTS])
    main_images = sample.values_list(Subquery(Image.objects.filter(item=OuterRef("pk")).values("pk")[:1]))
    embedded = Embedding.objects.filter(
        index=context.index, space=get_primary_space(context.fitted), region=0, image__in=main_images
    )
    return sorted(embedded.values_list("image", flat=True))


def _compute_version(context: SearchContext, image_ids: Sequence[int]) -> str:
    return hashlib.blake2b(repr((context.index.pk, list(image_ids))).encode(), digest_size=16).hexdigest()


def compute_current_version(viewer: Viewer, collection_id: int) -> str:
    """Return the version hash that a map rendered now would have."""
    context = SearchContext(viewer)
    return _compute_version(context, _sample_image_ids(context, collection_id))


def _assign_cells(context: SearchContext, image_ids: Sequence[int]) -> dict[int, list[int]]:
    """Map image ids to [column, row], omitting images that were hidden or deleted since sampling."""
    rows = concatenate_rows(
        [
            context.store.fetch_embeddings(get_primary_space(context.fitted), chunk)
            for chunk in list(batched(image_ids, BATCH_SIZE)) or [()]
        ]
    )
    rows = select_rows(rows, np.flatnonzero(rows.regions == 0))
    return dict(
        zip(rows.images.tolist(), collection_map.compute_grid_layout(rows.vectors).tolist(), strict=True)
    )


def _build_sprite(thumbnail: bytes, roi: Sequence[float]) -> Pillow.Image:
    size = SPRITE_SIZE, SPRITE_SIZE
    with suppress(OSError), Pillow.open(io.BytesIO(thumbnail), formats=["JPEG"]) as image:
        image.draft("RGB", (2 * SPRITE_SIZE, 2 * SPRITE_SIZE))
        left, top, right, bottom = np.multiply(roi, image.size * 2)
        cropped = image.crop((int(left), int(top), math.ceil(right), math.ceil(bottom)))
        return ImageOps.fit(cropped.convert("RGB"), size)
    return Pillow.new("RGB", size, _PLACEHOLDER_COLOUR)


def _load_sprites(image_ids: Sequence[int]) -> list[Pillow.Image]:
    images_by_id = Image.objects.select_related("file").in_bulk(image_ids)
    names = {
        pk: files.get_rendition_name(image.file.sha256, "thumbnail") for pk, image in images_by_id.items()
    }
    thumbnails = files.read_files(names.values())
    sprites = {
        pk: _build_sprite(thumbnails.get(names[pk], b""), image.file.roi)
        for pk, image in images_by_id.items()
    }
    return [sprites.get(pk) or _build_sprite(b"", []) for pk in image_ids]


def _encode_sprite_sheet(sprites: Sequence[Pillow.Image]) -> bytes:
    row_count = math.ceil(len(sprites) / SPRITES_PER_ROW)
    sheet = Pillow.new("RGB", (SPRITES_PER_ROW * SPRITE_SIZE, row_count * SPRITE_SIZE))
    for index, sprite in enumerate(sprites):
        row, column = divmod(index, SPRITES_PER_ROW)
        sheet.paste(sprite, (column * SPRITE_SIZE, row * SPRITE_SIZE))
    return encode_jpeg(sheet)


def _compute_mean_colour(sprite: Pillow.Image) -> str:
    return "#" + sprite.resize((1, 1), Pillow.Resampling.BOX).tobytes().hex()


def render_map(map_id: int) -> None:
    pending = CollectionMap.objects.filter(pk=map_id, is_pending=True)
    if not (pending_map := pending.defer("points").first()):
        return
    context = SearchContext(COMMAND_LINE_VIEWER if pending_map.is_for_staff else Viewer())
    cells = _assign_cells(context, _sample_image_ids(context, pending_map.collection_id))
    # Put adjacent cells on one sheet, so that a viewport needs few sheets.
    ordered_image_ids = sorted(cells, key=lambda image: (cells[image][1] // SPRITES_PER_ROW, cells[image]))
    points, sheets = [], []
    for sheet_index, image_ids in enumerate(batched(ordered_image_ids, SPRITES_PER_ROW**2)):
        sprites = _load_sprites(image_ids)
        points += [
            [pk, *cells[pk], _compute_mean_colour(sprite)]
            for pk, sprite in zip(image_ids, sprites, strict=True)
        ]
        sheets.append(
            SpriteSheet(
                map=pending_map,
                number=sheet_index,
                images=list(image_ids),
                jpeg=_encode_sprite_sheet(sprites),
            )
        )
    with transaction.atomic():
        if pending.update(is_pending=False, version=_compute_version(context, sorted(cells)), points=points):
            pending_map.sheets.all().delete()
            SpriteSheet.objects.bulk_create(sheets)


def delete_maps_of_deleted_images() -> None:
    """Delete the maps whose sprite sheets contain a purged image."""
    for sheet in SpriteSheet.objects.defer("jpeg"):
        if Image.objects.filter(pk__in=sheet.images).count() < len(sheet.images):
            CollectionMap.objects.filter(pk=sheet.map_id).delete()
