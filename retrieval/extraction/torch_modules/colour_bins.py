"""Soft assignment of sampled colours to the bins of the colour histogram."""

from collections.abc import Sequence

import numpy as np
import torch

from retrieval.extraction.colour_histograms import BLACK_OFFSET, CHROMA_BINS, LIGHTNESS_BINS
from retrieval.extraction.torch_modules.grids import get_constant
from retrieval.vectors import Float32Array

# Bins are narrowest within this chroma distance of grey, where colourways differ least.
_CHROMA_SCALE = 0.3
_CHROMA_RANGE = np.arcsinh(np.array([-1.2, 1.8]) / _CHROMA_SCALE).tolist()
_LIGHTNESS_RANGE = np.log([35, 255]).tolist()
# As a fraction of the spacing between bins.
_BIN_WIDTH = 0.85


def compute_bin_weights(colours: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Map `colours` (batch, size, size, 3) to chroma and lightness weights, each (batch, bins, size**2)."""
    red, green, blue = torch.log(colours.flatten(1, 2).transpose(1, 2).float() + BLACK_OFFSET).split(1, dim=1)
    redness, yellowness = (
        _assign_soft_bins(_arcsinh(chroma / _CHROMA_SCALE), _CHROMA_RANGE, CHROMA_BINS)
        for chroma in (red - green, (red + green) / 2 - blue)
    )
    chroma = (redness[:, :, None] * yellowness[:, None]).flatten(1, 2)
    return chroma, _assign_soft_bins((red + green + blue) / 3, _LIGHTNESS_RANGE, LIGHTNESS_BINS)


def _assign_soft_bins(values: torch.Tensor, limits: Sequence[float], bin_count: int) -> torch.Tensor:
    lowest, highest = limits
    steps = (values.clamp(lowest, highest) - lowest) * ((bin_count - 1) / (highest - lowest))
    distances = (steps - get_constant(values.device, _build_bin_indices, bin_count)) / _BIN_WIDTH
    return torch.exp(-(distances * distances).clamp(max=20))


def _build_bin_indices(count: int) -> Float32Array:
    return np.arange(count, dtype=np.float32)[:, None]


def _arcsinh(values: torch.Tensor) -> torch.Tensor:
    """`torch.asinh` cannot be exported to ONNX."""
    return torch.log(values + torch.sqrt(values * values + 1))
