"""Pool patch features into one vector for each row of weights.

`patches` has shape (batch, channels, patches), `weights` (batch, rows, patches), and the pooled vectors
(batch, rows, length).
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from retrieval.extraction.torch_modules.grids import get_constant
from retrieval.vectors import Float32Array, Int64Array

_NEWTON_SCHULZ_STEPS = 12


class Pooling(Protocol):
    def __call__(self, patches: torch.Tensor, weights: torch.Tensor) -> torch.Tensor: ...

    def score_patches(
        self, patches: torch.Tensor, weights: torch.Tensor, direction: torch.Tensor
    ) -> torch.Tensor:
        """Return scores (batch, rows, patches) whose weighted sum is `pooled @ direction`."""


class MeanPooling:
    def __call__(self, patches: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return weights @ patches.transpose(1, 2)

    def score_patches(
        self, patches: torch.Tensor, weights: torch.Tensor, direction: torch.Tensor
    ) -> torch.Tensor:
        return direction @ patches


class RootMeanPooling:
    """The square root of the mean, which keeps the most frequent colour from dominating a histogram."""

    def __call__(self, patches: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return MeanPooling()(patches, weights).sqrt()

    def score_patches(
        self, patches: torch.Tensor, weights: torch.Tensor, direction: torch.Tensor
    ) -> torch.Tensor:
        return (direction / self(patches, weights).clamp(min=1e-6)) @ patches


@dataclass(frozen=True)
class CovariancePooling:
    """Second-order pooling, which distinguishes weaves whose mean features are equal.

    Channels are summed in groups, to leave `rank` of them. The matrix square root keeps a frequently repeated
    motif from dominating. `weights` must have exactly one row.
    """

    rank: int

    def __call__(self, patches: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        _, root = self._compute_centred_and_root(patches, weights)
        return root.flatten(1).index_select(
            1, get_constant(root.device, _build_upper_triangle_indices, self.rank)
        )[:, None]

    def score_patches(
        self, patches: torch.Tensor, weights: torch.Tensor, direction: torch.Tensor
    ) -> torch.Tensor:
        centred, root = self._compute_centred_and_root(patches, weights)
        indices = get_constant(root.device, _build_upper_triangle_indices, self.rank).expand(len(root), -1)
        form = torch.zeros_like(root).flatten(1).scatter(1, indices, direction[:, 0]).reshape(root.shape)
        # The weighted outer products of these columns sum to `root`.
        whitened = _compute_matrix_sqrt(root)[1] @ centred
        return ((form @ whitened) * whitened).sum(dim=1, keepdim=True)

    def _compute_centred_and_root(
        self, patches: torch.Tensor, weights: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        reduced = torch.stack(patches.split(self.rank, dim=1)).sum(dim=0)
        centred = reduced - reduced @ weights.transpose(1, 2)
        return centred, _compute_matrix_sqrt((centred * weights) @ centred.transpose(1, 2))[0]


def _compute_matrix_sqrt(matrices: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the square roots of covariance `matrices` (batch, rank, rank), and their inverses.

    Newton-Schulz iteration needs only matrix products. Eigendecomposition is slow on a GPU and cannot be
    exported to ONNX.
    """
    identity = get_constant(matrices.device, _build_identity, int(matrices.shape[1]))
    norms = (matrices * matrices).sum(dim=(1, 2), keepdim=True).sqrt() + 1e-12
    root, inverse = matrices / norms, identity
    for _ in range(_NEWTON_SCHULZ_STEPS):
        step = 1.5 * identity - 0.5 * (inverse @ root)
        root, inverse = root @ step, step @ inverse
    return root * norms.sqrt(), inverse / norms.sqrt()


def _build_identity(rank: int) -> Float32Array:
    return np.eye(rank, dtype=np.float32)


def _build_upper_triangle_indices(rank: int) -> Int64Array:
    return np.flatnonzero(np.triu(np.ones((rank, rank))))
