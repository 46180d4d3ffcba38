"""Crop an image to its cloth.

A uniform background is segmented from pixel values, before any backbone runs.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retrieval.decoding import WORKING_SIZE, shrink_image
from retrieval.decoding.sizing import compute_downscaled_size
from retrieval.regions import FULL_IMAGE_BOX, Box, compute_box_area, to_pixel_box
from retrieval.vectors import Float32Array

# Query photos are stored at this size in pixels, so that a small ROI still has enough resolution.
QUERY_MAX_SIZE = 1000
FOREGROUND_SIZE = 112
# Maximum difference, out of 255, between adjacent pixels of a uniform background.
_MAX_BACKGROUND_GRADIENT = 4
# A smooth region is background if it covers more than the first fraction of the image's border and less than
# the second of its centre.
_MIN_EDGE_FRACTION, _MAX_CENTRE_FRACTION = 0.08, 0.75
_MIN_TOTAL_EDGE_FRACTION = 0.3
# Connected components below this fraction of the largest are treated as labels and logos.
_MIN_OBJECT_SIZE = 0.15
_MIN_FOREGROUND_FRACTION = 0.04
# The image is not cropped if the crop would retain more than this fraction of its area.
_MAX_CROP_AREA = 0.9
# Additional downscaling factor that cubic interpolation tolerates before it aliases.
_RESIZE_TOLERANCE = 0.3


@dataclass(frozen=True)
class Crop:
    """The region of an image that is input to the backbones."""

    # Shape (height, width, 3). An array passes between processes without an extra copy.
    pixels: NDArray[np.uint8]
    box: Box
    # Shape (FOREGROUND_SIZE, FOREGROUND_SIZE), spanning `pixels`: 0 on a uniform background, 1 elsewhere.
    foreground: Float32Array


def build_full_crop(image: Image.Image) -> Crop:
    return build_crop(image, FULL_IMAGE_BOX, np.ones((FOREGROUND_SIZE,) * 2, np.float32))


def crop_to_foreground(image: Image.Image) -> Crop:
    """Crop `image` to its foreground's bounding box, or keep all of it if its background is not uniform."""
    pixels = _crop_to_array(image, FULL_IMAGE_BOX)
    foreground = _segment_foreground(pixels)
    left, top, width, height = cv2.boundingRect(foreground.astype(np.uint8))
    box = tuple(round(edge / FOREGROUND_SIZE, 3) for edge in (left, top, left + width, top + height))
    if compute_box_area(box) > _MAX_CROP_AREA:
        return Crop(pixels, FULL_IMAGE_BOX, foreground)
    return build_crop(image, box, crop_grid(foreground, box))


def crop_to_box(image: Image.Image, box: Box) -> Crop:
    foreground = crop_grid(_segment_foreground(_crop_to_array(image, FULL_IMAGE_BOX)), box)
    # If `box` contains only background, the user selected the background, so treat it as foreground.
    is_empty = foreground.mean() < _MIN_FOREGROUND_FRACTION
    return build_crop(image, box, np.ones_like(foreground) if is_empty else foreground)


def build_crop(image: Image.Image, box: Box, foreground: Float32Array) -> Crop:
    return Crop(_crop_to_array(image, box), box, foreground)


def _crop_to_array(image: Image.Image, box: Box) -> NDArray[np.uint8]:
    return np.asarray(crop_image(image, box))


def crop_image(image: Image.Image, box: Box) -> Image.Image:
    """Crop `image` to `box`, and downscale it to at most the working size."""
    region = image if compute_box_area(box) == 1 else image.crop(to_pixel_box(box, *image.size))
    # Reducing by an integer factor first is much faster.
    factor = max(region.size) // max(compute_downscaled_size(region.size, WORKING_SIZE))
    return shrink_image(region.reduce(factor) if factor > 1 else region, WORKING_SIZE)


def crop_grid(grid: Float32Array, box: Box) -> Float32Array:
    """Crop the square `grid` to `box`, and resize the result to the shape of `grid`."""
    left, top, right, bottom = to_pixel_box(box, len(grid), len(grid))
    return np.asarray(cv2.resize(grid[top:bottom, left:right], grid.shape), np.float32)


def resize_antialiased(pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """Resize `pixels` to (height, width, 3), several times faster than Pillow.

    It area-averages from an integer multiple of the target size, because a fine weave would otherwise alias.
    """
    y_factor, x_factor = (
        np.ceil(np.divide(pixels.shape[:2], (height, width)) - _RESIZE_TOLERANCE).clip(1).astype(int)
    )
    supersampled = cv2.resize(pixels, (width * x_factor, height * y_factor), interpolation=cv2.INTER_CUBIC)
    return np.asarray(cv2.resize(supersampled, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _segment_foreground(pixels: NDArray[np.uint8]) -> Float32Array:
    """Return the foreground mask, which is all ones unless smooth regions surround the subject."""
    full_mask = np.ones((FOREGROUND_SIZE,) * 2, np.float32)
    downscaled = resize_antialiased(pixels, FOREGROUND_SIZE, FOREGROUND_SIZE)
    kernel = np.ones((2, 2), np.uint8)
    gradient = np.maximum.reduce(cv2.split(cv2.morphologyEx(downscaled, cv2.MORPH_GRADIENT, kernel)))
    count, regions = cv2.connectedComponents(
        (gradient <= _MAX_BACKGROUND_GRADIENT).astype(np.uint8), connectivity=4
    )
    centre = slice(FOREGROUND_SIZE * 3 // 8, FOREGROUND_SIZE * 5 // 8)
    edge_fractions, centre_fractions = (
        np.bincount(labels.ravel(), minlength=count) / labels.size
        for labels in (
            np.array([regions[1], regions[-2], regions[:, 1], regions[:, -2]]),
            regions[centre, centre],
        )
    )
    is_background = (edge_fractions > _MIN_EDGE_FRACTION) & (centre_fractions < _MAX_CENTRE_FRACTION)
    is_background[0] = False  # Label 0 holds all non-smooth pixels.
    if edge_fractions[is_background].sum() < _MIN_TOTAL_EDGE_FRACTION:
        return full_mask
    non_background = cv2.erode((~is_background[np.asarray(regions, np.int32)]).astype(np.uint8), kernel)
    opened = cv2.morphologyEx(non_background, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    objects = np.asarray(cv2.connectedComponents(opened)[1], np.int32)
    sizes = np.bincount(objects.ravel())
    sizes[0] = 0
    foreground = (sizes > _MIN_OBJECT_SIZE * sizes.max())[objects].astype(np.float32)
    return foreground if foreground.mean() >= _MIN_FOREGROUND_FRACTION else full_mask
