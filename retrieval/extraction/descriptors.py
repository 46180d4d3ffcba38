"""The default descriptor: its components, and the columns that each occupies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from retrieval.extraction import colour_histograms, masks
from retrieval.extraction.backbone_config import BackboneConfig, FeatureLayer, hash_settings
from retrieval.extraction.backends import BackendArray
from retrieval.extraction.batches import ImageBatch
from retrieval.extraction.outputs import PooledOutput
from retrieval.regions import WINDOWS
from retrieval.vectors import Float16Array, Float32Array, build_slices

# Increment this when a code change alters the extracted values.
FEATURES_REVISION = 6
MAP_SIZE = 32
# Names of the torch modules that run after the backbones.
MASKING, POOLING, ATTRIBUTION = "masking", "pooling", "shares"


@dataclass(frozen=True)
class DescriptorComponent:
    """A layer's mean patch feature or, with a `covariance_rank`, the square root of their covariance."""

    layer: FeatureLayer
    covariance_rank: int = 0

    @property
    def key_text(self) -> str:
        """The text that `hash_settings` hashes. Its literal parts are stored data and must not be renamed."""
        return f"Part(tap={self.layer.key_text}, covariance_rank={self.covariance_rank})"

    @property
    def length(self) -> int:
        return self.covariance_rank * (self.covariance_rank + 1) // 2 or self.layer.channels


@dataclass(frozen=True)
class FusedDescriptorSpec:
    """The default method's descriptor. Every section is pooled over the cloth mask.

    The sections, in order: the components, a colour histogram, sampled tokens, and each window's means and
    chroma.
    """

    pooling_modules: ClassVar[Sequence[str]] = (MASKING, POOLING, ATTRIBUTION)

    networks: tuple[BackboneConfig, ...]
    components: tuple[DescriptorComponent, ...]
    # The layer whose patch tokens the masks are computed from.
    mask_layer: FeatureLayer
    window_layers: tuple[FeatureLayer, ...]

    @property
    def key(self) -> str:
        networks = [(backbone.key, backbone.uses_opencv_resize) for backbone in self.networks]
        return hash_settings(
            FEATURES_REVISION, networks, self.components, self.mask_layer, self.window_layers, WINDOWS
        )

    @property
    def feature_layers(self) -> list[FeatureLayer]:
        return [layer for backbone in self.networks for layer in backbone.feature_layers]

    @cached_property
    def columns(self) -> dict[DescriptorComponent, slice]:
        return dict(
            zip(
                self.components,
                build_slices([component.length for component in self.components]),
                strict=True,
            )
        )

    @cached_property
    def window_lengths(self) -> list[int]:
        return [*(layer.channels for layer in self.window_layers), colour_histograms.CHROMA_LENGTH]

    @cached_property
    def sections(self) -> dict[str, slice]:
        lengths = {
            "parts": sum(component.length for component in self.components),
            "colours": colour_histograms.HISTOGRAM_LENGTH,
            "tokens": masks.SAMPLES_PER_IMAGE * self.mask_layer.channels,
            "windows": len(WINDOWS) * sum(self.window_lengths),
        }
        return dict(zip(lengths, build_slices(lengths.values()), strict=True))

    @property
    def size(self) -> int:
        return self.sections["windows"].stop

    def get_window_columns(self, window: int) -> slice:
        length = sum(self.window_lengths)
        start = self.sections["windows"].start + window * length
        return slice(start, start + length)

    def compute_masks(self, batch: ImageBatch) -> Sequence[BackendArray]:
        """Return the tokens, the mask and the patch affinities. Only the first backbone runs.

        Their shapes are (batch, patches, channels), (batch, size, size) and (batch, patches, patches).
        """
        first_backbone = self.networks[0]
        tokens = batch.compute_layer_outputs(first_backbone)[
            first_backbone.feature_layers.index(self.mask_layer)
        ]
        return tokens, *batch.run_cached(MASKING, tokens, batch.foreground)

    def pool_batch(self, batch: ImageBatch) -> list[PooledOutput]:
        _, mask, _ = self.compute_masks(batch)
        arrays = (*batch.run_cached(POOLING, *self._get_pooling_inputs(batch)), mask)
        descriptors, colour_weights, cloth_masks = map(batch.backend.to_numpy, arrays)
        return list(
            map(PooledOutput, descriptors.astype(np.float16), cloth_masks, colour_weights, strict=False)
        )

    def compute_attribution(
        self, batch: ImageBatch, direction: Float32Array, origin: Float32Array
    ) -> list[Float32Array]:
        """Decompose `direction @ (descriptor - origin)` for one image into two (MAP_SIZE, MAP_SIZE) maps.

        The second map is the colour histogram's contribution, and the first is the remainder.
        """
        vectors = (batch.backend.to_device([vector]) for vector in (direction, origin))
        maps = batch.backend.run_module(ATTRIBUTION, *vectors, *self._get_pooling_inputs(batch))
        return [batch.backend.to_numpy(saliency)[0] for saliency in maps]

    def _get_pooling_inputs(self, batch: ImageBatch) -> list[BackendArray]:
        _, mask, _ = self.compute_masks(batch)
        return [batch.colours, batch.foreground, mask, *batch.compute_layer_outputs(*self.networks)]

    def get_components(self, descriptors: Float16Array) -> Float32Array:
        """Return the concatenated components, shape (n, total component length)."""
        return self._get_section(descriptors, "parts")

    def get_subject_vectors(self, descriptors: Float16Array) -> Float32Array:
        """Return the mean `mask_layer` token (n, channels), which best represents the object category."""
        return descriptors[:, self.columns[DescriptorComponent(self.mask_layer)]].astype(np.float32)

    def get_colour_histograms(self, descriptors: Float16Array) -> Float32Array:
        """Return shape (n, HISTOGRAM_LENGTH)."""
        return self._get_section(descriptors, "colours")

    def get_sampled_tokens(self, descriptors: Float16Array) -> Float32Array:
        """Return the sampled tokens of all images, shape (n * SAMPLES_PER_IMAGE, channels)."""
        return self._get_section(descriptors, "tokens").reshape(-1, self.mask_layer.channels)

    def get_window_features(self, descriptors: Float16Array) -> Float32Array:
        """Return shape (n, windows, channels)."""
        return self._get_section(descriptors, "windows").reshape(-1, len(WINDOWS), sum(self.window_lengths))

    def _get_section(self, descriptors: Float16Array, name: str) -> Float32Array:
        return descriptors[:, self.sections[name]].astype(np.float32)
