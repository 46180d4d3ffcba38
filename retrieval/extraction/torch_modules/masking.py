"""Compute the cloth mask of an image whose cloth is centred in the frame."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from retrieval.extraction.masks import SAMPLES_PER_IMAGE, TEMPERATURE
from retrieval.extraction.torch_modules.grids import get_constant, get_grid_size, resample_grids
from retrieval.vectors import Float32Array

# A patch is cloth unless its cosine similarity to the image's border exceeds that to the centre by this
# margin.
_EDGE_MARGIN = 0.12


class Masking(nn.Module):
    """Masks out the patches that are more similar to the image's border than to its centre."""

    def forward(self, tokens: torch.Tensor, foreground: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return masks (batch, size, size) and affinities (batch, patches, patches).

        `tokens` has shape (batch, patches, channels).
        """
        size = get_grid_size(tokens)
        centre, edge, is_distant = (
            get_constant(tokens.device, factory, size)
            for factory in (_build_centre_weights, _build_edge_weights, _build_distant_pair_mask)
        )
        unit_tokens = functional.normalize(tokens.float(), dim=2)
        affinity = torch.exp(unit_tokens @ unit_tokens.transpose(1, 2) / TEMPERATURE)
        foreground_weights, distant_affinity = (
            resample_grids(foreground, size)[:, None],
            affinity * is_distant,
        )

        def compute_similarity(weights: torch.Tensor) -> torch.Tensor:
            return TEMPERATURE * torch.log(weights @ distant_affinity / (weights @ is_distant))

        margin = compute_similarity(centre * foreground_weights + 1e-6) - compute_similarity(edge)
        mask = torch.sigmoid(3 * (margin / _EDGE_MARGIN + 1)) * foreground_weights + 1e-4
        return mask.reshape(-1, size, size), affinity


def sample_tokens(tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Sample tokens (batch, SAMPLES_PER_IMAGE, channels) for the codebook, at even quantiles of `mask`."""
    cumulative_weights = mask.flatten(1).pow(3).cumsum(dim=1)[:, None]
    thresholds = get_constant(mask.device, _build_sample_quantiles) * cumulative_weights[..., -1:]
    indices = (cumulative_weights < thresholds).sum(dim=2, keepdim=True).expand(-1, -1, int(tokens.shape[2]))
    return functional.normalize(tokens.gather(1, indices), dim=2)


def _build_sample_quantiles() -> Float32Array:
    return (np.arange(SAMPLES_PER_IMAGE, dtype=np.float32)[:, None] + np.float32(0.5)) / SAMPLES_PER_IMAGE


def _build_patch_coordinates(size: int) -> np.ndarray:
    return np.indices((size, size)).reshape(2, -1).T


def _build_centre_weights(size: int) -> Float32Array:
    weights = np.exp(-5 * np.square((2 * _build_patch_coordinates(size) + 1) / size - 1).sum(axis=1))
    return (weights / weights.sum()).astype(np.float32)[None]


def _build_edge_weights(size: int) -> Float32Array:
    return np.asarray(np.isin(_build_patch_coordinates(size), (0, size - 1)).any(axis=1), np.float32)[None]


def _build_distant_pair_mask(size: int) -> Float32Array:
    """Return (patches, patches), with 0 for nearby pairs, which are similar regardless of their content."""
    return (
        np.abs(_build_patch_coordinates(size)[:, None] - _build_patch_coordinates(size)).max(axis=2) > 2
    ).astype(np.float32)
