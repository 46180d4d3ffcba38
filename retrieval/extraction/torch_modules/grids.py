"""Square weight grids of shape (batch, size, size), and cached constant tensors."""

import math
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
import torch

from retrieval.extraction.masks import get_interpolation_mode
from retrieval.vectors import Float32Array


@cache
def get_constant(device: torch.device, factory: Callable[..., np.ndarray], *sizes: int) -> torch.Tensor:
    """Return `factory(*sizes)` as a tensor on `device`. The result is cached."""
    return torch.as_tensor(factory(*sizes), device=device)


def get_grid_size(patches: torch.Tensor) -> int:
    """Return the side length of the square grid whose patches are on axis 1 of `patches`."""
    return math.isqrt(int(patches.shape[1]))


def resample_grids(grids: torch.Tensor, size: int) -> torch.Tensor:
    """Resample `grids` (batch, n, n) to `size` x `size`, flattened to (batch, size * size)."""
    matrix = get_constant(grids.device, _build_resampling_matrix, int(grids.shape[1]), size)
    return (matrix @ grids @ matrix.T).flatten(1)


def _build_resampling_matrix(source_size: int, target_size: int) -> Float32Array:
    identity = np.eye(source_size, dtype=np.float32)
    return np.asarray(
        cv2.resize(
            identity,
            (source_size, target_size),
            interpolation=get_interpolation_mode(source_size, target_size),
        )
    )
