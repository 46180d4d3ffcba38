"""Preprocess images for the image tower. Subprocesses import this module, so it imports no model."""

from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retrieval.decoding import decode
from retrieval.extraction.cropping import crop_image
from retrieval.extraction.siglip import INPUT_SIZE
from retrieval.regions import Box


def preprocess_image(image: Image.Image) -> NDArray[np.uint8]:
    """Return `image` as an RGB array, shape (INPUT_SIZE, INPUT_SIZE, 3)."""
    return np.asarray(image.convert("RGB").resize((INPUT_SIZE, INPUT_SIZE), Image.Resampling.BILINEAR))


def preprocess_file(box: Box, file: BinaryIO) -> NDArray[np.uint8]:
    return preprocess_image(crop_image(decode(file).pixels, box))
