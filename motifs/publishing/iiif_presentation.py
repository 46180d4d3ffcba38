"""The IIIF Presentation API 3: an item as a manifest, and a collection or a set as a collection."""

from dataclasses import dataclass
from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import translation
from django.utils.html import escape, format_html, format_html_join

from motifs.access import Viewer
from motifs.browse import item_lists
from motifs.catalogue import sets
from motifs.core.errors import NotFoundError
from motifs.models import Collection, Item, ItemMotif, ItemSet
from motifs.publishing import iiif_image, item_metadata, permalinks
from motifs.publishing.capped_images import CappedImage, fit_size, get_capped_image

CONTEXT = "http://iiif.io/api/presentation/3/context.json"
# A collection with more manifests is divided into parts, since the API has no pages.
MANIFESTS_PER_PART = 250

Node = dict[str, Any]


def _build_language_map(value: str, language: str = "none") -> Node:
    return {language: [value]}


def _build_reference(url: str, resource_type: str, label: str) -> Node:
    return {"id": url, "type": resource_type, "label": _build_language_map(label)}


def _build_metadata_entry(label: str, value: str, language: str = "en") -> Node:
    return {"label": _build_language_map(label, language), "value": _build_language_map(value)}


def _escape_value(text: str) -> str:
    """Escape `text` as HTML if it contains "<", since IIIF viewers parse a value with a tag as HTML."""
    return f"<span>{escape(text)}</span>" if "<" in text else text


def _format_row_value(row: item_metadata.MetadataRow) -> str:
    if not any(segment.authority for segment in row.segments):
        return _escape_value(row.text)
    fragments = (
        format_html('<a href="{}">{}</a>', segment.authority, segment.text)
        if segment.authority
        else escape(segment.text)
        for segment in row.segments
    )
    return f"<span>{''.join(fragments)}</span>"


@dataclass(frozen=True)
class PresentationBuilder:
    viewer: Viewer
    # The scheme and host that prefix every URL.
    origin: str
    site_name: str

    def build_manifest(self, item: Item) -> Node:
        if not item.image_list:
            raise NotFoundError("This record has no image, so it has no manifest.")
        with translation.override("en"):
            rows = item_metadata.build_metadata_rows(self.viewer, item)
        capped_images = [get_capped_image(self.viewer, image) for image in item.image_list]
        collection_url = self._build_url("collection-iiif", item.collection_id)
        permalink = self.origin + permalinks.get_permalink_path(self.viewer, item)
        manifest = {
            "@context": CONTEXT,
            **self._build_manifest_reference(item, capped_images[0]),
            "summary": item.description and _build_language_map(_escape_value(item.description)),
            "metadata": [
                *(
                    _build_metadata_entry(row.label, _format_row_value(row), "en" if row.name else "none")
                    for row in rows
                    if not row.is_for_staff
                ),
                *self._build_notice_entries(item),
            ],
            "requiredStatement": self._build_required_statement(item),
            "rights": item.rights_statement and item.rights_statement.url,
            "homepage": [_build_reference(permalink, "Text", str(item)) | {"format": "text/html"}],
            "provider": [_build_reference(f"{self.origin}/", "Agent", self.site_name)],
            "partOf": [_build_reference(collection_url, "Collection", item.collection.name)],
            "items": [
                self._build_canvas(item, capped_image, number)
                for number, capped_image in enumerate(capped_images, 1)
            ],
        }
        return {name: value for name, value in manifest.items() if value}

    def build_collection(self, collection: Collection, part: int | None) -> Node:
        items = item_lists.get_items_with_images(self.viewer).filter(collection=collection)
        ids = items.order_by("availability", "pk").values_list("pk", flat=True)
        url = self._build_url("collection-iiif", collection.pk)
        node = self._build_paginated_collection(url, collection.name, ids, part)
        if collection.introduction:
            node["summary"] = _build_language_map(_escape_value(collection.introduction))
        return node

    def build_set_collection(self, item_set: ItemSet, part: int | None) -> Node:
        ids = sets.get_visible_item_ids(self.viewer, item_set).exclude(
            item__availability=Item.Availability.NO_IMAGE
        )
        return self._build_paginated_collection(
            self._build_url("set-iiif", item_set.pk), item_set.name, ids, part
        )

    def _build_paginated_collection(
        self, url: str, name: str, item_ids: QuerySet[Any, int], part: int | None
    ) -> Node:
        paginator = Paginator(item_ids, MANIFESTS_PER_PART)

        def build_header(number: int | None) -> Node:
            if number is None:
                return _build_reference(url, "Collection", name)
            return _build_reference(
                f"{url}?part={number}", "Collection", f"{name} ({number}/{paginator.num_pages})"
            )

        if part is None and paginator.num_pages > 1:
            members = [build_header(number) for number in paginator.page_range]
        elif part is None or part in paginator.page_range:
            items = item_lists.load_visible_items(self.viewer, list(paginator.page(part or 1)))
            members = [
                self._build_manifest_reference(item, get_capped_image(self.viewer, cover))
                for item in items
                for cover in item.covers  # type: ignore[attr-defined]
            ]
        else:
            raise NotFoundError("There is no such part of this collection.")
        return {"@context": CONTEXT, **build_header(part), "items": members}

    def _build_url(self, name: str, *arguments: object) -> str:
        return self.origin + reverse(name, args=arguments)

    def _build_manifest_reference(self, item: Item, cover: CappedImage) -> Node:
        reference = _build_reference(self._build_url("manifest", item.pk), "Manifest", str(item))
        return reference | {"thumbnail": [self._build_thumbnail(cover)]}

    def _build_image_resource(self, path: str, size: tuple[int, int]) -> Node:
        return {
            "id": self.origin + path,
            "type": "Image",
            "format": "image/jpeg",
            "width": size[0],
            "height": size[1],
        }

    def _build_thumbnail(self, capped_image: CappedImage) -> Node:
        return self._build_image_resource(
            capped_image.image.thumbnail_url, capped_image.get_rendition_size("thumbnail")
        )

    def _build_notice_entries(self, item: Item) -> list[Node]:
        texts = {"Community notice": item.notice, "Notice link": item.notice_url}
        return [_build_metadata_entry(label, _escape_value(text)) for label, text in texts.items() if text]

    def _build_required_statement(self, item: Item) -> Node | None:
        """Return the credit and the community notice, which IIIF viewers are required to display."""
        if not (item.notice or item.notice_url):
            return _build_metadata_entry("Credit", _escape_value(item.credit)) if item.credit else None
        link = item.notice_url and format_html('<a href="{0}">{0}</a>', item.notice_url)
        paragraphs = format_html_join(
            "", "<p>{}</p>", ([text] for text in (item.notice, link, item.credit) if text)
        )
        return _build_metadata_entry(
            "Community notice and credit" if item.credit else "Community notice", f"<span>{paragraphs}</span>"
        )

    def _build_canvas(self, item: Item, capped_image: CappedImage, number: int) -> Node:
        image, (width, height) = capped_image.image, capped_image.size
        url = f"{self.origin}{item.get_absolute_url()}/canvas/{image.pk}"
        body = self._build_image_resource(
            f"{capped_image.service_url}/full/max/0/default.jpg",
            fit_size(capped_image.size, iiif_image.MAX_OUTPUT_SIZE),
        ) | {"service": [iiif_image.build_service_reference(capped_image, self.origin)]}
        painting = {
            "id": f"{url}/image",
            "type": "Annotation",
            "motivation": "painting",
            "body": body,
            "target": url,
        }
        canvas = {
            **_build_reference(url, "Canvas", image.caption or str(number)),
            "width": width,
            "height": height,
            "thumbnail": [self._build_thumbnail(capped_image)],
            "items": [{"id": f"{url}/page", "type": "AnnotationPage", "items": [painting]}],
        }
        if annotations := [
            _build_motif_annotation(annotation, url, capped_image)
            for annotation in item.motif_list
            if annotation.box and annotation.image_id == image.pk
        ]:
            canvas["annotations"] = [{"id": f"{url}/motifs", "type": "AnnotationPage", "items": annotations}]
        return canvas


def _build_motif_annotation(annotation: ItemMotif, canvas_url: str, capped_image: CappedImage) -> Node:
    assert annotation.box
    left, top, right, bottom = (
        round(edge * length) for edge, length in zip(annotation.box, capped_image.size * 2, strict=True)
    )
    text = f"{annotation.term.name}: {annotation.note}" if annotation.note else annotation.term.name
    return {
        "id": f"{canvas_url}/motifs/{annotation.pk}",
        "type": "Annotation",
        "motivation": "commenting",
        "body": {
            "type": "TextualBody",
            "value": _escape_value(text),
            "format": "text/html" if "<" in text else "text/plain",
        },
        "target": f"{canvas_url}#xywh={left},{top},{max(1, right - left)},{max(1, bottom - top)}",
    }
