"""A backend's output for one image, and its conversion to `Features`."""

import io
from dataclasses import dataclass

import numpy as np

from retrieval.colours import Palette, extract_palette
from retrieval.decoding import decode
from retrieval.extraction import keypoints
from retrieval.extraction.colour_histograms import sample_colours
from retrieval.extraction.cropping import Crop
from retrieval.features import Features
from retrieval.vectors import Float16Array, Float32Array


@dataclass(frozen=True)
class PooledOutput:
    descriptor: Float16Array
    # Both are None for a method that does not detect the ROI.
    mask: Float32Array | None = None
    colour_weights: Float32Array | None = None

    def compute_palette(self, crop: Crop) -> Palette:
        colours = sample_colours(crop.pixels).reshape(-1, 3)
        weights = np.ones(len(colours), np.float32) if self.colour_weights is None else self.colour_weights
        return extract_palette(colours, weights)

    def build_features(self, crop: Crop, thumbnail: bytes = b"") -> Features:
        """Add the palette and, if `thumbnail` is given, the keypoints."""
        box = None if self.mask is None else keypoints.compute_detection_box(crop, self.mask)
        serialised_keypoints = b""
        if box and thumbnail:
            serialised_keypoints = keypoints.detect_keypoints(
                decode(io.BytesIO(thumbnail)).pixels, box
            ).to_bytes()
        return Features(
            self.descriptor, serialised_keypoints, crop.box, self.compute_palette(crop), keypoints_box=box
        )
