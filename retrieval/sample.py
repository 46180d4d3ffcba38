"""Synthetic cloth images, for the sample collection and for tests."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

IMAGE_SIZE = 448
COLOURWAYS_PER_DESIGN = 3
PALETTES = {
    "indigo": ("#1d2b53", "#efe7d3", "#5b7fb0", "#c9a35c"),
    "madder": ("#7d1f22", "#f1dfc0", "#c8603c", "#2c2430"),
    "saffron": ("#8a4a12", "#f7e3a6", "#e09a22", "#5c1f2e"),
    "forest": ("#1f4035", "#e8e4c8", "#77965f", "#b5532f"),
    "walnut": ("#3a2618", "#e9d5b0", "#a26e3b", "#27405c"),
    "plum": ("#47203f", "#f0dcd8", "#a85a7e", "#d3a24a"),
    "teal": ("#12454f", "#f2ecdc", "#4d9b9a", "#d96a45"),
    "charcoal": ("#222226", "#e6e2da", "#85848a", "#b02e2c"),
}

FloatGrid = NDArray[np.floating]
ColourIndices = NDArray[np.integer]
Random = np.random.Generator


@dataclass(frozen=True)
class SampleCloth:
    style: str
    name: str
    design: int
    pixels: Image.Image


def _generate_noise(rng: Random, column_count: int, row_count: int) -> FloatGrid:
    coarse = Image.fromarray(rng.normal(size=(row_count, column_count)).astype(np.float32))
    return np.asarray(coarse.resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC))


def _generate_bands(position: FloatGrid, rng: Random, repeats: float) -> ColourIndices:
    edges = np.sort(rng.uniform(0, 1, rng.integers(4, 8)))
    colour_indices = np.cumsum(rng.integers(1, 4, len(edges) + 1)) % 4
    return colour_indices[np.searchsorted(edges, np.abs(position * repeats % 1 * 2 - 1))]


def _compute_centre_distance(position: FloatGrid, cells: float) -> FloatGrid:
    return np.abs(position * cells % 1 - 0.5)


def _generate_stripes(x: FloatGrid, y: FloatGrid, rng: Random) -> ColourIndices:
    return _generate_bands(x, rng, rng.uniform(2, 4))


def _generate_checks(x: FloatGrid, y: FloatGrid, rng: Random) -> ColourIndices:
    warp, weft = _generate_bands(np.stack([x, y]), rng, rng.uniform(2, 3.5))
    rows, columns = np.indices(x.shape)
    return np.where((rows + columns) // 2 % 2, warp, weft)


def _generate_ikat(x: FloatGrid, y: FloatGrid, rng: Random) -> ColourIndices:
    jittered_y = y + 0.012 * _generate_noise(rng, 150, 2)
    diamond = _compute_centre_distance(x, int(rng.integers(3, 6))) + _compute_centre_distance(
        jittered_y, rng.uniform(1.5, 3)
    )
    return _generate_bands(diamond, rng, 0.5)


def _generate_lattice(x: FloatGrid, y: FloatGrid, rng: Random) -> ColourIndices:
    cells = rng.uniform(4, 8)
    rising, falling = _compute_centre_distance(x + y, cells), _compute_centre_distance(x - y, cells)
    edge, centre = np.maximum(rising, falling), np.hypot(rising, falling)
    return np.select(
        [edge > 0.45, edge > rng.uniform(0.33, 0.42), centre < rng.uniform(0.08, 0.2)], [1, 2, 3]
    )


def _generate_dots(x: FloatGrid, y: FloatGrid, rng: Random) -> ColourIndices:
    cells = rng.uniform(6, 12)
    offset = np.floor(y * cells) % 2 / 2 / cells
    radius = np.hypot(_compute_centre_distance(x + offset, cells), _compute_centre_distance(y, cells))
    radius = radius / (rng.uniform(0.24, 0.34) + 0.035 * _generate_noise(rng, 20, 20))
    return np.select([radius < rng.uniform(0.2, 0.6), radius < 1], [3, 1])


PATTERNS: dict[str, Callable[[FloatGrid, FloatGrid, Random], ColourIndices]] = {
    "stripes": _generate_stripes,
    "checks": _generate_checks,
    "ikat": _generate_ikat,
    "lattice": _generate_lattice,
    "dots": _generate_dots,
}


def _render_cloth(
    style: str, design_rng: Random, instance_rng: Random, palette: tuple[str, ...]
) -> Image.Image:
    # Each instance has its own distortion and texture noise, so colourways of one design are distinct cloths.
    y, x = np.indices((IMAGE_SIZE, IMAGE_SIZE)) / IMAGE_SIZE
    x, y = (
        x + 0.003 * _generate_noise(instance_rng, 12, 12),
        y + 0.003 * _generate_noise(instance_rng, 12, 12),
    )
    colours = np.array([ImageColor.getrgb(colour) for colour in palette])[PATTERNS[style](x, y, design_rng)]
    texture_noise = (
        _generate_noise(instance_rng, 200, 40)
        + _generate_noise(instance_rng, 40, 200)
        + 1.5 * _generate_noise(instance_rng, 56, 56)
    )
    shaded = colours * (1 + 0.03 * texture_noise[..., None]) + 2 * texture_noise[..., None]
    return Image.fromarray(shaded.clip(0, 255).astype(np.uint8))


def generate_sample_cloths(count: int, seed: int = 0) -> Iterator[SampleCloth]:
    """Yield `count` cloths.

    Styles alternate round-robin, and each design has `COLOURWAYS_PER_DESIGN` colourways.
    """
    styles = list(PATTERNS)
    for index in range(count):
        cycle, style_index = divmod(index, len(styles))
        design = cycle // COLOURWAYS_PER_DESIGN * len(styles) + style_index
        palettes = np.random.default_rng([seed, design, 0]).permutation(list(PALETTES))
        palette = str(palettes[cycle % COLOURWAYS_PER_DESIGN])
        style = styles[style_index]
        design_rng, instance_rng = (
            np.random.default_rng([seed, design, 1]),
            np.random.default_rng([seed, index, 2]),
        )
        image = _render_cloth(style, design_rng, instance_rng, PALETTES[palette])
        yield SampleCloth(style, f"{palette}-{style}-{design + 1}", design, image)
