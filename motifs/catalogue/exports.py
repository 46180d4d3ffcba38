"""Export a list of items or a whole collection as CSV, with or without its images."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from itertools import batched
from pathlib import Path
from typing import TextIO

from motifs import access
from motifs.access import Viewer
from motifs.catalogue import extra_fields
from motifs.catalogue.export_format import ExportedFile, ExportedItem, write_export_csv
from motifs.core import files
from motifs.core.errors import MotifsError
from motifs.core.raw_sql import BATCH_SIZE
from motifs.fields.definitions import FIELDS
from motifs.fields.text import split_safe_path
from motifs.history import item_values
from motifs.models import Collection, Image

METADATA_FILENAME = "catalogue.csv"


def iter_item_rows(viewer: Viewer, site_url: str, remarks: Mapping[int, str]) -> Iterator[list[object]]:
    """Yield a CSV header and one row per visible item. `remarks` maps item ids, in order, to remark text."""
    yield ["place", "remark", "page", "collection", "files", *FIELDS]
    for chunk in batched(enumerate(remarks, 1), BATCH_SIZE):
        items = item_values.prefetch_images(access.get_visible_items(viewer)).select_related("collection")
        items_by_id = items.in_bulk([pk for _, pk in chunk])
        for position, pk in chunk:
            if item := items_by_id.get(pk):
                values, image_names = item_values.get_item_values(item), "\n".join(map(str, item.image_list))
                yield [
                    position,
                    remarks[pk],
                    site_url + item.get_absolute_url(),
                    item.collection,
                    image_names,
                    *map(values.get, FIELDS),
                ]


def _iter_exported_items(
    collection: Collection, build_file: Callable[[Image], ExportedFile]
) -> Iterator[ExportedItem]:
    items = item_values.prefetch_images(
        collection.items.filter(is_deleted=False).order_by("pk").defer("imported_values")
    )
    for item in items.iterator(1000):
        values = item_values.get_item_values(item)
        yield ExportedItem(
            key=item.key,
            fields={name: values[name] for name in FIELDS if name in values},
            extra=item.extra,
            group=item.group,
            is_hidden=item.is_hidden or item.is_draft,
            files=[build_file(image) for image in item.image_list],
        )


def _build_exported_file(image: Image) -> ExportedFile:
    return ExportedFile(image.name, image.location, image.caption)


def export_csv(
    collection: Collection, stream: TextIO, build_file: Callable[[Image], ExportedFile] = _build_exported_file
) -> None:
    write_export_csv(
        _iter_exported_items(collection, build_file), stream, extra_fields.get_field_names(collection)
    )


def export_directory(collection: Collection, output_directory: Path) -> None:
    """Write the metadata CSV and the original images, under their imported names, to `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    if any(output_directory.iterdir()):
        raise MotifsError(f"{output_directory} is not empty: name a new folder.")

    def copy_original(image: Image) -> ExportedFile:
        name = Path(*split_safe_path(image.name))
        if (output_directory / name).exists():
            name = Path(str(image.pk), name)
        (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
        with files.open_original(image.file) as original, (output_directory / name).open("xb") as target:
            shutil.copyfileobj(original, target)
        return ExportedFile(name.as_posix(), "", image.caption)

    with (output_directory / METADATA_FILENAME).open("w", encoding="utf-8", newline="") as stream:
        export_csv(collection, stream, copy_original)
