"""A batch of preprocessed images on a backend, with cached module outputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from retrieval.extraction.backbone_config import BackboneConfig
from retrieval.extraction.backends import Backend, BackendArray
from retrieval.extraction.preprocessing import PreprocessedImage


class ImageBatch:
    def __init__(self, backend: Backend, inputs: Sequence[PreprocessedImage]) -> None:
        self.backend, self._inputs = backend, inputs
        self.pixels = [
            backend.to_device(same_size_arrays)
            for same_size_arrays in zip(*(sample.pixels for sample in inputs), strict=True)
        ]
        self.colours = backend.to_device([sample.colours for sample in inputs])
        self.foreground = backend.to_device([sample.crop.foreground for sample in inputs])
        self._outputs: dict[str, Sequence[BackendArray]] = {}

    def occlude_cells(self, grids: Sequence[NDArray[np.bool_]]) -> None:
        """Fill each grid's true cells with the mean colour, which perturbs features less than black."""
        cells = self.backend.to_device([grid.astype(np.uint8) for grid in grids])
        fill_colours = self.backend.to_device([sample.mean_colour for sample in self._inputs])[:, None, None]

        def apply_occlusion(pixels: BackendArray) -> BackendArray:
            rows, columns = (np.arange(length) * len(grids[0]) // length for length in pixels.shape[1:3])
            is_occluded = cells[:, rows][:, :, columns, None]
            return pixels * (1 - is_occluded) + fill_colours * is_occluded

        self.pixels, self.colours = list(map(apply_occlusion, self.pixels)), apply_occlusion(self.colours)

    def run_cached(self, module: str, *inputs: BackendArray) -> Sequence[BackendArray]:
        if module not in self._outputs:
            self._outputs[module] = self.backend.run_module(module, *inputs)
        return self._outputs[module]

    def compute_layer_outputs(self, *backbones: BackboneConfig) -> list[BackendArray]:
        """Return one (batch, patches, channels) array for each feature layer of `backbones`."""
        return [
            output
            for backbone in backbones
            for output in self.run_cached(backbone.name, self._get_backbone_input(backbone))
        ]

    def _get_backbone_input(self, backbone: BackboneConfig) -> BackendArray:
        return next(images for images in self.pixels if images.shape[1] >= backbone.input_size)
