"""Preprocess an image into the arrays that a backend takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retrieval.decoding import WORKING_SIZE, decode, encode_jpeg, shrink_image
from retrieval.extraction import cropping
from retrieval.extraction.backbone_config import BackboneConfig
from retrieval.extraction.colour_histograms import sample_colours
from retrieval.extraction.cropping import Crop
from retrieval.regions import Box

Uint8Array = NDArray[np.uint8]


@dataclass(frozen=True)
class PreprocessedImage:
    crop: Crop
    # Arrays of shape (size, size, 3), smallest first. A method without backbones gets the unresized crop.
    pixels: Sequence[Uint8Array]
    colours: Uint8Array
    # The JPEG thumbnail that a site would store. Keypoints are detected in it, to match a site's results.
    thumbnail: bytes = b""

    @property
    def mean_colour(self) -> Uint8Array:
        return np.array(cv2.mean(self.colours)[:3], np.uint8)


@dataclass(frozen=True)
class Preprocessor:
    """A method's preprocessing settings. Picklable, so that it can be sent to a subprocess."""

    detects_roi: bool
    # One input array is built for each. A backbone that is not listed downscales the next larger array.
    backbones: Sequence[BackboneConfig]

    def crop_image(self, image: Image.Image, box: Box | None = None) -> Crop:
        if box:
            return cropping.crop_to_box(image, box)
        return cropping.crop_to_foreground(image) if self.detects_roi else cropping.build_full_crop(image)

    def preprocess_crop(self, crop: Crop) -> PreprocessedImage:
        resized = [_resize_for_backbone(backbone, crop.pixels) for backbone in self.backbones]
        return PreprocessedImage(crop, resized or [crop.pixels], sample_colours(crop.pixels))

    def preprocess_image(self, image: Image.Image, with_thumbnail: bool = False) -> PreprocessedImage:
        thumbnail = (
            encode_jpeg(shrink_image(image, WORKING_SIZE)) if with_thumbnail and self.detects_roi else b""
        )
        return replace(self.preprocess_crop(self.crop_image(image)), thumbnail=thumbnail)

    def preprocess_file(self, file: BinaryIO, with_thumbnail: bool = False) -> PreprocessedImage:
        return self.preprocess_image(decode(file).pixels, with_thumbnail)


def _resize_for_backbone(backbone: BackboneConfig, pixels: Uint8Array) -> Uint8Array:
    """Resize `pixels` to a square without cropping, because a cloth's borders help to identify it."""
    if backbone.uses_opencv_resize:
        return cropping.resize_antialiased(pixels, backbone.input_size, backbone.input_size)
    return np.asarray(
        Image.fromarray(pixels).resize((backbone.input_size, backbone.input_size), Image.Resampling.BICUBIC)
    )
