"""Fetch a planned file from a directory, a ZIP archive or a URL."""

import math
from typing import Any, BinaryIO

from motifs.fields.text import is_url
from motifs.imports.sources.archives import iter_member_chunks
from motifs.imports.sources.directories import iter_file_chunks
from motifs.imports.sources.errors import FetchError, SourceUnavailableError
from motifs.imports.sources.locations import INFO_SUFFIX, DirectoryFile, parse_location

__all__ = ["FetchError", "SourceUnavailableError", "build_largest_image_url", "fetch_file"]


def fetch_file(location: str, output: BinaryIO, allow_private: bool = False) -> None:
    """Write the file at `location` to `output`.

    Raises `FetchError` or `SourceUnavailableError`. Errors from writing to `output` propagate unchanged.
    """
    if is_url(location):
        _fetch_url(location, output, allow_private)
        return
    parsed_location = parse_location(location)
    for chunk in (
        iter_file_chunks(parsed_location)
        if isinstance(parsed_location, DirectoryFile)
        else iter_member_chunks(parsed_location)
    ):
        output.write(chunk)


def _fetch_url(url: str, output: BinaryIO, allow_private: bool) -> None:
    # Most imports download nothing, and httpx is slow to import.
    from motifs.imports.sources.downloads import download_file, download_json

    if url.endswith(INFO_SUFFIX):
        url = build_largest_image_url(url, download_json(url, allow_private))
    download_file(url, output, allow_private)


def build_largest_image_url(info_url: str, info: dict[str, Any]) -> str:
    """Return the URL of the largest full image that the IIIF image service described by `info` allows."""
    context = str(info.get("@context", ""))
    is_version_3 = "/image/3/" in context or info.get("type") == "ImageService3"
    quality = "native" if "image-api/1.1" in context or "/image/1/" in context else "default"
    # The service's `id` may differ from `info_url`.
    declared_id = str(info.get("id") or info.get("@id") or "")
    base = (declared_id if is_url(declared_id) else info_url).removesuffix(INFO_SUFFIX).rstrip("/")
    profile = info.get("profile")
    profiles = profile if isinstance(profile, list) else [profile]
    limits = info | {
        name: value for part in profiles if isinstance(part, dict) for name, value in part.items()
    }
    max_width = _get_max_width(limits)
    listed_size = _get_largest_listed_size(info, max_width) if "level0" in str(profiles) else None
    if listed_size:
        size = f"{listed_size['width']},{listed_size.get('height', '') if is_version_3 else ''}"
    elif is_version_3:
        # "max" respects the server's limits; version 2's "full" is rejected if it exceeds them.
        size = "max"
    else:
        size = f"{max_width:.0f}," if max_width < _get_positive_or_infinity(info, "width") else "full"
    return f"{base}/full/{size}/0/{quality}.jpg"


def _get_max_width(properties: dict[str, Any]) -> float:
    width, height = (
        _get_positive_or_infinity(properties, "width"),
        _get_positive_or_infinity(properties, "height"),
    )
    if math.inf in (width, height):
        return math.inf
    max_width = _get_positive_or_infinity(properties, "maxWidth")
    max_height = (
        _get_positive_or_infinity(properties, "maxHeight") if "maxHeight" in properties else max_width
    )
    area_scale = math.sqrt(_get_positive_or_infinity(properties, "maxArea") / width / height)
    return max(1, math.floor(width * min(1, max_width / width, max_height / height, area_scale) + 1e-9))


def _get_largest_listed_size(info: dict[str, Any], max_width: float) -> dict[str, Any] | None:
    """Return the largest entry of `info["sizes"]` within `max_width`.

    A level 0 service has no other sizes.
    """
    sizes = info["sizes"] if isinstance(info.get("sizes"), list) else []
    widths = {_get_positive_or_infinity(size, "width"): size for size in sizes if isinstance(size, dict)}
    allowed = [width for width in widths if width <= max_width and width != math.inf]
    return widths[max(allowed)] if allowed else None


def _get_positive_or_infinity(values: dict[str, Any], name: str) -> float:
    value = values.get(name)
    return value if isinstance(value, int) and value > 0 else math.inf
