"""Extract, name and compare the dominant colours of a cloth."""

import colorsys
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageColor

from retrieval.vectors import Float32Array

# Pairs of "#rrggbb" and the fraction of the cloth that it covers, in descending order of fraction.
Palette = Sequence[Sequence[Any]]

# Maps each colour name to the swatch that displays it.
SWATCHES = {
    "red": "#b02a2a",
    "orange": "#dd7a26",
    "yellow": "#e3c23c",
    "green": "#3f7d47",
    "blue": "#2c4f94",
    "purple": "#6d3a8a",
    "pink": "#e27aa5",
    "brown": "#74492b",
    "cream": "#e5d5b0",
    "white": "#ffffff",
    "grey": "#8b8b8b",
    "black": "#1a1a1a",
}
# In CIELAB units. Palettes with a larger distance are different colourways.
COLOURWAY_DISTANCE = 8

_SAMPLE_COUNT, _K_MEANS_ITERATIONS = 1600, 40
_CLUSTER_COUNT = 10
_MERGE_DISTANCE = 13
_MIN_FRACTION, _MIN_NAMED_FRACTION = 0.03, 0.15
_HUE_LIMITS = (14, 42, 68, 172, 255, 315, 345)
_HUE_NAMES = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "red")


def _convert_to_lab(colours: Any) -> Float32Array:
    return np.asarray(cv2.cvtColor(np.array([colours], np.float32) / 255, cv2.COLOR_RGB2Lab)[0], np.float32)


def extract_palette(pixels: np.ndarray, weights: Float32Array) -> Palette:
    """Cluster RGB `pixels` (n, 3) into a palette. `weights` (n,) is each pixel's foreground weight."""
    cumulative_weights = np.cumsum(weights)
    samples = pixels[
        np.searchsorted(
            cumulative_weights, (np.arange(_SAMPLE_COUNT) + 0.5) / _SAMPLE_COUNT * cumulative_weights[-1]
        )
    ]
    clustered = Image.fromarray(samples[None]).quantize(
        _CLUSTER_COUNT, Image.Quantize.MAXCOVERAGE, _K_MEANS_ITERATIONS
    )
    fractions = np.bincount(np.asarray(clustered).ravel()) / _SAMPLE_COUNT
    colours = np.array(clustered.getpalette()).reshape(-1, 3)[: len(fractions)]
    lab = _convert_to_lab(colours)
    merged: dict[int, float] = {}
    for cluster in np.argsort(-fractions).tolist():
        similar_clusters = (
            other for other in merged if np.linalg.norm(lab[other] - lab[cluster]) < _MERGE_DISTANCE
        )
        merge_target = next(similar_clusters, cluster)
        merged[merge_target] = merged.get(merge_target, 0) + float(fractions[cluster])
    return [
        ["#" + bytes(colours[cluster].tolist()).hex(), round(fraction, 2)]
        for cluster, fraction in sorted(merged.items(), key=lambda pair: -pair[1])
        if fraction >= _MIN_FRACTION
    ]


def get_colour_name(colour: str) -> str:
    hue, saturation, value = colorsys.rgb_to_hsv(*(level / 255 for level in ImageColor.getrgb(colour)))
    name = _HUE_NAMES[bisect(_HUE_LIMITS, 360 * hue)]
    is_warm = name in ("orange", "yellow")
    if value < 0.12 or (value < 0.25 and saturation * value < 0.07):
        return "black"
    if saturation < (0.09 if value > 0.8 else 0.13):
        return "white" if value > 0.8 else "grey"
    if is_warm and saturation < 0.4 and value > 0.72:
        return "cream"
    if (is_warm and value < (0.68 if name == "orange" else 0.55)) or (
        name == "red" and saturation < 0.45 and value < 0.6
    ):
        return "brown"
    if name == "red" and saturation < 0.45:
        return "pink"
    if name == "pink" and value < 0.55:
        return "purple" if 360 * hue < 332 else "red"
    return name


def get_dominant_colour_names(palette: Palette) -> list[str]:
    fractions: Counter[str] = Counter()
    for colour, fraction in palette:
        fractions[get_colour_name(colour)] += fraction
    return [name for name, fraction in fractions.most_common() if fraction >= _MIN_NAMED_FRACTION]


def compute_palette_distance(first: Palette, second: Palette) -> float:
    """Return the symmetric, area-weighted mean CIELAB distance between nearest colours."""
    if not (first and second):
        return 0
    first_lab, second_lab = (
        _convert_to_lab([ImageColor.getrgb(colour) for colour, _ in palette]) for palette in (first, second)
    )
    # Illumination changes lightness more than hue, so lightness has half weight.
    distances = np.linalg.norm((first_lab[:, None] - second_lab) * (0.5, 1, 1), axis=2)
    forward_distance = np.average(distances.min(axis=1), weights=[fraction for _, fraction in first])
    backward_distance = np.average(distances.min(axis=0), weights=[fraction for _, fraction in second])
    return float(forward_distance + backward_distance) / 2
