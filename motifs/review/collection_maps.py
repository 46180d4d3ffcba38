"""Serve a collection's map to a viewer. Requesting a stale map enqueues its rendering."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import QuerySet
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from motifs import access
from motifs.access import Viewer
from motifs.browse import collection_stats, facet_labels, facets, item_lists
from motifs.core import rate_limits
from motifs.core.errors import NotFoundError
from motifs.jobs import scheduling
from motifs.models import Collection, CollectionMap, Image, JobName, SpriteSheet, Term
from motifs.review import map_rendering
from retrieval import collection_map, colours

# Paul Tol's "muted" scheme, which people with colour blindness can tell apart.
_LEGEND_COLOURS = "#332288 #cc6677 #117733 #ddcc77 #88ccee #882255 #44aa99 #999933 #aa4499".split()  # noqa: SIM905
_OTHER_COLOUR, _NONE_COLOUR = "#55504a", "#c9c2b4"


def _get_viewer_maps(viewer: Viewer, collection: Collection) -> QuerySet[CollectionMap]:
    return CollectionMap.objects.filter(collection=collection, is_for_staff=viewer.is_staff)


def _get_visible_images(viewer: Viewer, collection: Collection, image_ids: Sequence[int]) -> QuerySet[Image]:
    return access.get_visible_images(viewer).filter(item__collection=collection, pk__any=image_ids).order_by()


def _request_rendering(viewer: Viewer, collection: Collection) -> dict[str, Any]:
    pending_map, _is_new = CollectionMap.objects.get_or_create(
        collection=collection, is_for_staff=viewer.is_staff
    )
    scheduling.enqueue_job(JobName.DRAW_COLLECTION_MAP)
    attempts = scheduling.get_attempts(JobName.DRAW_COLLECTION_MAP).filter(job_key=pending_map.pk)
    has_failed = attempts.exclude(error="").exists()
    return {"state": "failed" if has_failed else "drawing"}


def get_map_data(viewer: Viewer, collection: Collection) -> dict[str, Any]:
    """Return the JSON payload that the map's script reads."""
    viewer_maps = _get_viewer_maps(viewer, collection)
    if not (rendered_map := viewer_maps.exclude(version="").first()):
        return _request_rendering(viewer, collection)
    with rate_limits.limit_search(viewer):
        visible = _get_visible_images(viewer, collection, [image for image, *_rest in rendered_map.points])
        items = {row[0]: row[1:] for row in visible.values_list("pk", "item", "item__facets")}
        is_stale = rendered_map.is_pending or rendered_map.version != map_rendering.compute_current_version(
            viewer, collection.pk
        )
        # A hidden item's empty cell would reveal its appearance, so visitors wait for a new map.
        has_hidden_items = not viewer.is_staff and len(items) < len(rendered_map.points)
        if has_hidden_items or (is_stale and not items):
            viewer_maps.filter(version=rendered_map.version).delete()
            return _request_rendering(viewer, collection)
        if is_stale:
            viewer_maps.filter(version=rendered_map.version).update(is_pending=True)
            scheduling.enqueue_job(JobName.DRAW_COLLECTION_MAP)
        points = [
            [sprite_index, items[point[0]][0], *point]
            for sprite_index, point in enumerate(rendered_map.points)
            if point[0] in items
        ]
        return {
            "state": "outdated" if is_stale else "ready" if points else "empty",
            "version": rendered_map.version,
            "size": collection_map.compute_grid_size(len(rendered_map.points)),
            "total": item_lists.get_items_with_images(viewer).filter(collection=collection).count(),
            "sprites": {"size": map_rendering.SPRITE_SIZE, "per_row": map_rendering.SPRITES_PER_ROW},
            # Each point is [sprite index, item id, image id, column, row, colour].
            "points": points,
            "colour_schemes": _build_colour_schemes([items[point[2]][1] for point in points]),
        }


def get_sprite_sheet(viewer: Viewer, collection: Collection, version: str, sheet_index: int | None) -> bytes:
    viewer_maps = _get_viewer_maps(viewer, collection)
    sheets = SpriteSheet.objects.filter(
        map__in=viewer_maps, number__in=[] if sheet_index is None else [sheet_index]
    )
    for sheet in sheets.select_related("map").defer("map__points"):
        is_allowed = viewer.is_staff or _get_visible_images(viewer, collection, sheet.images).count() == len(
            sheet.images
        )
        if is_allowed and sheet.map.version == version:
            return bytes(sheet.jpeg)
    raise NotFoundError(_("This map has been drawn again: reload its page."))


def _build_colour_schemes(item_facets: Sequence[Sequence[int]]) -> list[dict[str, Any]]:
    """Return one colour scheme for each kind of facet that occurs in `item_facets`."""
    names: dict[str, dict[int, str]] = {kind: {} for kind in Term.Kind}
    term_ids = {facet_id for facet_ids in item_facets for facet_id in facet_ids if facet_id > 0}
    for pk, kind, name in Term.objects.filter(pk__in=term_ids).values_list("pk", "kind", "name"):
        names[kind][pk] = capfirst(name)
    colour_names = {facet_id: str(facet_labels.COLOURS[name]) for name, facet_id in facets.COLOURS.items()}
    swatches = {facet_id: colours.SWATCHES[name] for name, facet_id in facets.COLOURS.items()}
    centuries = {
        facet_id: collection_stats.format_period(start, start + 99)
        for start, facet_id in facets.CENTURIES.items()
    }
    schemes = {
        **{kind.value: _build_colour_scheme(_(kind.label), names[kind], item_facets) for kind in Term.Kind},
        "colour": _build_colour_scheme(_("Colour"), colour_names, item_facets, swatches),
        "date": _build_colour_scheme(_("Date"), centuries, item_facets),
        "stock": _build_colour_scheme(_("In stock"), {facets.FLAGS["in-stock"]: _("In stock")}, item_facets),
    }
    return [{"name": name, **scheme} for name, scheme in schemes.items() if scheme]


def _build_colour_scheme(
    title: str,
    labels: Mapping[int, str],
    item_facets: Sequence[Sequence[int]],
    swatches: Mapping[int, str] | None = None,
) -> dict[str, Any] | None:
    """Return a legend and each item's index in it. An item with several values uses its first."""
    values = (
        [next(filter(labels.__contains__, facet_ids), None) for facet_ids in item_facets] if labels else []
    )
    values_by_frequency = [value for value, _count in Counter(filter(None, values)).most_common()]
    if not values_by_frequency:
        return None
    colour_by_value = (
        {value: swatches[value] for value in values_by_frequency}
        if swatches
        else dict(zip(values_by_frequency, _LEGEND_COLOURS, strict=False))
    )
    legend = [(labels[value], colour) for value, colour in colour_by_value.items()]
    legend_indices = {value: index for index, value in enumerate(colour_by_value)} | {None: len(legend) + 1}
    return {
        "title": title,
        "legend": [*legend, (_("Others"), _OTHER_COLOUR), (_("None"), _NONE_COLOUR)],
        "legend_indices": [legend_indices.get(value, len(legend)) for value in values],
    }
