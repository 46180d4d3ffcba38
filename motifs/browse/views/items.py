"""Views for an item's page and its image files."""

import json
from collections import Counter
from pathlib import PurePosixPath
from typing import Any

from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import get_script_prefix
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _
from django.views.decorators.http import require_safe

from motifs import access
from motifs.browse import facet_labels, item_lists
from motifs.catalogue import object_parts
from motifs.core import files
from motifs.core.errors import NotFoundError
from motifs.publishing import citations, item_metadata, permalinks
from motifs.publishing.capped_images import get_capped_image
from motifs.search import searches
from motifs.web.context_processors import get_request_site
from motifs.web.decorators import visitor_view
from motifs.web.parameters import get_selected_image
from motifs.web.responses import build_catalogue_image_response, get_origin
from retrieval import colours

_SIMILAR_ITEM_COUNT = 10


@visitor_view
@require_safe
def show_item(request: HttpRequest, item_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    item = access.get_item(viewer, permalinks.resolve_item_id(item_id))
    if item.pk != item_id:
        return redirect(item)
    images = item.image_list
    selected_image = get_selected_image(request, images)
    origin = get_origin(request)
    # In a shop's iframe, paths have a script prefix that shared URLs must omit.
    url, permanent_url = (
        f"{origin}/{path.removeprefix(get_script_prefix())}"
        for path in (item.get_absolute_url(), permalinks.get_permalink_path(viewer, item))
    )
    motifs = item.motifs.select_related("term", "image__file")
    rows = item_metadata.build_metadata_rows(viewer, item)
    context = {
        "item": item,
        "images": images,
        "selected_image": selected_image,
        "capped_image": selected_image and get_capped_image(viewer, selected_image),
        "palette": _group_palette_by_name(selected_image.file.palette if selected_image else []),
        "rows": rows,
        "annotations": [motif for motif in motifs if motif.box or motif.note],
        "sibling_parts": object_parts.find_sibling_parts(viewer, item),
        "linked_items": item_lists.get_linked_items(viewer, item),
        "similar_items": searches.find_similar_items(viewer, selected_image, _SIMILAR_ITEM_COUNT)
        if selected_image
        else [],
        "origin": origin,
        "url": url,
        "citation": citations.Citation(item, get_request_site(request).name, permanent_url),
        "structured_data": _to_script_json(citations.build_structured_data(item, rows, url, origin)),
    }
    return render(request, "browse/item.html", context)


def _group_palette_by_name(palette: colours.Palette) -> list[dict[str, Any]]:
    """Group `palette` by colour name, with each name's shades and total fraction, largest first."""
    shades: dict[str, list[str]] = {}
    fractions: Counter[str] = Counter()
    for shade, fraction in palette:
        shades.setdefault(name := colours.get_colour_name(shade), []).append(shade)
        fractions[name] += fraction
    return [
        {"name": name, "label": facet_labels.COLOURS[name], "shades": shades[name], "fraction": fraction}
        for name, fraction in fractions.most_common()
    ]


def _to_script_json(data: dict[str, Any]) -> SafeString:
    """Serialise `data` with "<" escaped, so that no value can close the script element."""
    return SafeString(json.dumps(data).replace("<", "\\u003c"))


@visitor_view
@require_safe
def find_item_by_identifier(request: HttpRequest, number: str) -> HttpResponse:
    matches = permalinks.find_items_by_identifier(access.get_viewer(request), number)
    if not matches:
        raise NotFoundError(_("There is no item with this number."))
    if len(matches) == 1:
        return redirect(matches[0])
    return render(request, "browse/identifier_matches.html", {"number": number, "items": matches})


@visitor_view
@require_safe
def serve_rendition(request: HttpRequest, image_id: int, size: str) -> HttpResponse:
    if size not in files.RENDITION_SIZES:
        raise NotFoundError("There is no such size of image.")
    viewer = access.get_viewer(request)
    image = access.get_image(viewer, image_id, include_deleted=True)
    return build_catalogue_image_response(get_capped_image(viewer, image).read_rendition(size))


@visitor_view
@require_safe
def download_original(request: HttpRequest, image_id: int) -> FileResponse:
    viewer = access.get_viewer(request)
    image = access.get_image(viewer, image_id)
    # Staff only: an original retains its metadata, which may include a location.
    access.require_staff(viewer)
    return FileResponse(
        files.open_original(image.file),
        as_attachment=True,
        filename=PurePosixPath(image.name).name,
        content_type="application/octet-stream",
    )
