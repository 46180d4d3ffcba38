"""The interfaces through which a retrieval method configures feature extraction."""

from collections.abc import Sequence
from typing import Protocol

from retrieval.extraction.backbone_config import BackboneConfig
from retrieval.extraction.batches import ImageBatch
from retrieval.extraction.outputs import PooledOutput


class DescriptorSpec(Protocol):
    """Specifies how an image and its backbone outputs are pooled into one raw descriptor."""

    @property
    def key(self) -> str: ...

    @property
    def size(self) -> int: ...

    @property
    def networks(self) -> tuple[BackboneConfig, ...]: ...

    @property
    def pooling_modules(self) -> Sequence[str]:
        """The names of the torch modules that run after the backbones."""

    def pool_batch(self, batch: ImageBatch) -> list[PooledOutput]: ...


class ExtractionSpec(Protocol):
    """The attributes of a retrieval method that feature extraction reads."""

    @property
    def descriptor(self) -> DescriptorSpec: ...

    @property
    def detects_roi(self) -> bool: ...
