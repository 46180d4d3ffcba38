"""The parts of the published methods that need torch at import time. Only trainers import this module."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import nn

from retrieval.extraction.backends.batch_size import AdaptiveBatchSize
from retrieval.extraction.devices import probe_gpu
from retrieval.progress import ProgressCallback
from retrieval.vectors import Float32Array, Int64Array

BATCH_SIZE = 64
LEARNING_RATE = 0.001

_IKAT_FILTER_COUNT = 32
_IKAT_DROPOUT = 0.2
_IKAT_FINAL_MAP_SIZE = 30
# The feature maps of a few images fit in the CPU cache; those of a full batch take 0.5 GB.
_CPU_CHUNK_SIZE = 2


@contextmanager
def use_fixed_seed() -> Iterator[None]:
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def train_classifier(
    network: nn.Module,
    load_batch: Callable[[Int64Array], np.ndarray],
    classes: Int64Array,
    epochs: int,
    progress: ProgressCallback,
) -> None:
    """Minimise cross-entropy with Adam, in mixed precision on CUDA if available.

    `load_batch` maps indices into the (n,) `classes` to inputs. `network` is left on the CPU in eval mode.
    """
    device = "cuda" if probe_gpu().is_usable else "cpu"
    network.to(device).train()
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    rng = np.random.default_rng(0)
    # Equal batch sizes: a final batch of two or three images would give a noisy step.
    batches_per_epoch = math.ceil(len(classes) / BATCH_SIZE)
    batches = [
        indices
        for _ in range(epochs)
        for indices in np.array_split(rng.permutation(len(classes)), batches_per_epoch)
    ]
    scaler = torch.amp.GradScaler(device, enabled=device == "cuda")

    def accumulate_gradients(batch: torch.Tensor, targets: torch.Tensor, chunk_size: int) -> None:
        """Accumulate the gradients of `batch` over chunks of `chunk_size`, so that it fits in GPU memory."""
        optimizer.zero_grad()
        for chunk, chunk_targets in zip(batch.split(chunk_size), targets.split(chunk_size), strict=True):
            with torch.autocast(device, enabled=device == "cuda"):
                loss = nn.functional.cross_entropy(network(chunk.to(device)), chunk_targets.to(device))
            scaler.scale(loss * (len(chunk) / len(batch))).backward()

    adaptive_batch_size = AdaptiveBatchSize(BATCH_SIZE)
    for step, indices in enumerate(batches, 1):
        # GPU steps are asynchronous, so the previous step overlaps with loading this batch.
        batch, targets = torch.from_numpy(load_batch(indices)), torch.from_numpy(classes[indices])
        adaptive_batch_size.run_with_backoff(partial(accumulate_gradients, batch, targets), len(indices))
        scaler.step(optimizer)
        scaler.update()
        progress(step, len(batches))
    network.zero_grad()
    network.cpu().eval()


def export_linear_layer(layer: nn.Linear) -> tuple[Float32Array, Float32Array]:
    """Return the (inputs, outputs) weights and (outputs,) bias of `layer`."""
    return layer.weight.detach().numpy().T.copy(), layer.bias.detach().numpy().copy()


class IkatBackbone(nn.Module):
    """Paper 3's network, which maps uint8 (n, 256, 256, 3) images to (n, `feature_size`) features."""

    def __init__(self, feature_size: int) -> None:
        super().__init__()
        # Pooling before the ReLU gives the same values from a quarter of the work.
        stages = (
            (nn.Conv2d(channels, _IKAT_FILTER_COUNT, 3), nn.MaxPool2d(2), nn.ReLU())
            for channels in (3, _IKAT_FILTER_COUNT, _IKAT_FILTER_COUNT)
        )
        self.convolutions = nn.Sequential(*(layer for stage in stages for layer in stage))
        self.dense = nn.Sequential(
            *(
                nn.Linear(_IKAT_FILTER_COUNT * _IKAT_FINAL_MAP_SIZE**2, 512),
                nn.ReLU(),
                nn.Dropout(_IKAT_DROPOUT),
            ),
            *(nn.Linear(512, feature_size), nn.ReLU(), nn.Dropout(_IKAT_DROPOUT)),
        )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        chunks = pixels.split(_CPU_CHUNK_SIZE) if self.training and pixels.is_cpu else [pixels]
        # Permuting leaves the channels last in memory, where convolution is quickest.
        maps = [self.convolutions((chunk.float() / 127.5 - 1).permute(0, 3, 1, 2)) for chunk in chunks]
        return self.dense(torch.cat(maps).flatten(1))
