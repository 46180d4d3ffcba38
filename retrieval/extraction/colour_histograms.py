"""Dimensions and sampling of the colour histogram, which separates colourways better than the backbones."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SAMPLE_GRID_SIZE = 56
CHROMA_BINS, LIGHTNESS_BINS = 13, 4
CHROMA_LENGTH = CHROMA_BINS**2
HISTOGRAM_LENGTH = CHROMA_LENGTH * LIGHTNESS_BINS
# Colours are compared in log space, where shading and colour casts are additive constants. This offset is
# added first, to limit noise near black.
BLACK_OFFSET = 20


def sample_colours(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Subsample `pixels` (height, width, 3) to (SAMPLE_GRID_SIZE, SAMPLE_GRID_SIZE, 3).

    Nearest-neighbour sampling is used, because averaging two dyes gives a colour that the cloth lacks.
    """
    return np.asarray(Image.fromarray(pixels).resize((SAMPLE_GRID_SIZE,) * 2, Image.Resampling.NEAREST))
