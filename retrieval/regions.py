"""Bounding boxes, and the fixed windows of an image that are indexed separately."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from retrieval.vectors import Float32Array

# Left, top, right and bottom, as fractions of an image's width and height.
Box = Sequence[float]

_WINDOW_SIZE = 0.4
_WINDOW_OFFSETS = (0.0, 0.3, 0.6)
FULL_IMAGE_BOX: Box = (0.0, 0.0, 1.0, 1.0)
WINDOWS: tuple[Box, ...] = (
    FULL_IMAGE_BOX,
    *(
        (left, top, round(left + _WINDOW_SIZE, 3), round(top + _WINDOW_SIZE, 3))
        for top in _WINDOW_OFFSETS
        for left in _WINDOW_OFFSETS
    ),
)


def compute_box_area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def map_point_to_image(x: float, y: float, outer: Box) -> list[float]:
    """Convert (`x`, `y`) from normalised coordinates of `outer` to those of the full image."""
    left, top, right, bottom = outer
    return [round(float(left + x * (right - left)), 3), round(float(top + y * (bottom - top)), 3)]


def map_box_to_image(inner: Box, outer: Box) -> Box:
    """Convert `inner` from normalised coordinates of `outer` to those of the full image."""
    return (*map_point_to_image(inner[0], inner[1], outer), *map_point_to_image(inner[2], inner[3], outer))


def to_pixel_box(box: Box, width: int, height: int) -> tuple[int, int, int, int]:
    """Convert `box` to integer pixel coordinates. The result is at least 1 x 1."""
    left, top = min(round(box[0] * width), width - 1), min(round(box[1] * height), height - 1)
    return left, top, max(round(box[2] * width), left + 1), max(round(box[3] * height), top + 1)


@cache
def compute_window_weights(patch_count: int) -> Float32Array:
    """Return the overlap of each window with each patch of a square grid, shape (windows, patch_count)."""
    edges = np.linspace(0, 1, math.isqrt(patch_count) + 1)

    def compute_overlap(start: float, end: float) -> np.ndarray:
        return np.diff(edges.clip(start, end))

    rows = [
        np.outer(compute_overlap(top, bottom), compute_overlap(left, right)).ravel()
        for left, top, right, bottom in WINDOWS
    ]
    return np.array(rows, dtype=np.float32)
