"""The IIIF Image API 3: build `info.json`, and parse and render image requests."""

import math
import re
from typing import Any

from motifs.core.errors import MotifsError
from motifs.publishing.capped_images import TILE_SIZE, CappedImage, Size, fit_size

CONTEXT = "http://iiif.io/api/image/3/context.json"
PROFILE = "level1"
# The longest side of one response, in pixels. A larger image is fetched in tiles.
MAX_OUTPUT_SIZE = 5000

Region = tuple[int, int, int, int]

_INTEGER_PATTERN, _DECIMAL_PATTERN = r"(\d{1,7})", r"(\d{1,3}(?:\.\d{1,20})?)"


def build_service_reference(capped_image: CappedImage, origin: str) -> dict[str, Any]:
    return {"id": origin + capped_image.service_url, "type": "ImageService3", "profile": PROFILE}


def build_image_info(capped_image: CappedImage, origin: str) -> dict[str, Any]:
    width, height = capped_image.size
    max_level = max(0, math.ceil(math.log2(max(width, height) / TILE_SIZE)))
    factors = [2**level for level in range(max_level + 1)]
    sizes = [(math.ceil(width / factor), math.ceil(height / factor)) for factor in reversed(factors)]
    rights = capped_image.image.item.rights_statement
    return {
        "@context": CONTEXT,
        **build_service_reference(capped_image, origin),
        "protocol": "http://iiif.io/api/image",
        "width": width,
        "height": height,
        "maxWidth": MAX_OUTPUT_SIZE,
        "maxHeight": MAX_OUTPUT_SIZE,
        "sizes": [{"width": size[0], "height": size[1]} for size in sizes if max(size) <= MAX_OUTPUT_SIZE],
        "tiles": [{"width": TILE_SIZE, "height": TILE_SIZE, "scaleFactors": factors}],
        "extraQualities": ["color"],
        "extraFeatures": ["regionByPct", "rotationBy90s", "sizeByConfinedWh", "sizeByPct"],
    } | ({"rights": rights.url} if rights else {})


def render_image_request(
    capped_image: CappedImage, region: str, size: str, rotation: str, filename: str
) -> bytes:
    if filename not in ("default.jpg", "color.jpg"):
        raise MotifsError(f"The quality and format must be default.jpg or color.jpg; got {filename!r}.")
    if rotation not in ("0", "90", "180", "270", "360"):
        raise MotifsError(f"The rotation must be 0, 90, 180 or 270; got {rotation!r}.")
    width, height = capped_image.size
    left, top, right, bottom = parse_region(region, capped_image.size)
    box = left / width, top / height, right / width, bottom / height
    return capped_image.render_region(
        box, parse_size(size, (right - left, bottom - top)), int(rotation) % 360
    )


def parse_region(text: str, size: Size) -> Region:
    """Parse a IIIF region into left, top, right and bottom in pixels, clipped to `size`."""
    width, height = size
    if text == "full":
        x, y, region_width, region_height = 0, 0, width, height
    elif text == "square":
        region_width = region_height = min(size)
        x, y = (width - region_width) // 2, (height - region_height) // 2
    elif match := re.fullmatch(",".join([_INTEGER_PATTERN] * 4), text):
        x, y, region_width, region_height = map(int, match.groups())
    elif match := re.fullmatch("pct:" + ",".join([_DECIMAL_PATTERN] * 4), text):
        percentages = zip(match.groups(), size * 2, strict=True)
        x, y, region_width, region_height = (
            round(float(percent) * length / 100) for percent, length in percentages
        )
    else:
        raise MotifsError(f"The region must be full, square, x,y,w,h or pct:x,y,w,h; got {text!r}.")
    if not (region_width and region_height and x < width and y < height):
        raise MotifsError(f"The region {text!r} is empty, or lies outside the {width} x {height} image.")
    return x, y, min(x + region_width, width), min(y + region_height, height)


def parse_size(text: str, region: Size) -> Size:
    width, height = region
    max_size = fit_size(region, MAX_OUTPUT_SIZE)

    def scale_region(scale: float) -> Size:
        return (max(1, round(width * scale)), max(1, round(height * scale))) if scale else (0, 0)

    if text == "max":
        size = max_size
    elif match := re.fullmatch(f"{_INTEGER_PATTERN},{_INTEGER_PATTERN}", text):
        size = int(match[1]), int(match[2])
    elif match := re.fullmatch(f"{_INTEGER_PATTERN},", text):
        size = scale_region(int(match[1]) / width)
    elif match := re.fullmatch(f",{_INTEGER_PATTERN}", text):
        size = scale_region(int(match[1]) / height)
    elif match := re.fullmatch(f"!{_INTEGER_PATTERN},{_INTEGER_PATTERN}", text):
        size = scale_region(
            min(int(match[1]) / width, int(match[2]) / height, 1, MAX_OUTPUT_SIZE / max(region))
        )
    elif match := re.fullmatch(f"pct:{_DECIMAL_PATTERN}", text):
        size = scale_region(float(match[1]) / 100)
    else:
        raise MotifsError(
            f"The size must be max, w,h (either is optional), !w,h or pct:n, without ^; got {text!r}."
        )
    if not (0 < size[0] <= min(width, MAX_OUTPUT_SIZE) and 0 < size[1] <= min(height, MAX_OUTPUT_SIZE)):
        raise MotifsError(
            f"The size must be at least 1 pixel a side, and at most the region's {width} x {height} "
            f"or {MAX_OUTPUT_SIZE} a side; got {text!r}."
        )
    return size
