"""Adapt the batch size to the available GPU memory."""

from collections.abc import Callable
from dataclasses import dataclass

import torch


@dataclass
class AdaptiveBatchSize:
    """Holds the last batch size that fitted in memory."""

    size: int

    def run_with_backoff[R](self, func: Callable[[int], R], count: int) -> R:
        """Call `func` with a batch size of at most `count`, halved after each out-of-memory error."""
        while True:
            batch_size = min(self.size, count)
            try:
                return func(batch_size)
            except torch.OutOfMemoryError:
                if batch_size == 1:
                    raise
                self.size = batch_size // 2
