"""Pool the default descriptor, and attribute a similarity to the patches that contribute to it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from retrieval.extraction.colour_histograms import SAMPLE_GRID_SIZE
from retrieval.extraction.descriptors import (
    ATTRIBUTION,
    MAP_SIZE,
    MASKING,
    POOLING,
    DescriptorComponent,
    FusedDescriptorSpec,
)
from retrieval.extraction.torch_modules.colour_bins import compute_bin_weights
from retrieval.extraction.torch_modules.grids import get_constant, get_grid_size, resample_grids
from retrieval.extraction.torch_modules.masking import Masking, sample_tokens
from retrieval.extraction.torch_modules.pooling import (
    CovariancePooling,
    MeanPooling,
    Pooling,
    RootMeanPooling,
)
from retrieval.regions import WINDOWS, compute_window_weights


class _PoolingTerm(NamedTuple):
    """One pooling operation with its inputs."""

    pooling: Pooling
    patches: torch.Tensor
    weights: torch.Tensor

    def pool_patches(self) -> torch.Tensor:
        return self.pooling(self.patches, self.weights)

    def split_into_windows(self) -> _PoolingTerm:
        windows = get_constant(self.weights.device, compute_window_weights, int(self.weights.shape[2]))
        return self._replace(weights=_normalize_weights(windows * self.weights))

    def compute_attribution(self, direction: torch.Tensor, origin: torch.Tensor) -> torch.Tensor:
        """Return maps (batch, MAP_SIZE, MAP_SIZE) whose mean is `direction @ (pool_patches() - origin)`."""
        scores = self.pooling.score_patches(self.patches, self.weights, direction)
        contributions = (self.weights * (scores - (direction * origin).sum(dim=2, keepdim=True))).sum(dim=1)
        size = get_grid_size(contributions)
        return resample_grids(contributions.reshape(-1, size, size) * size**2, MAP_SIZE).reshape(
            -1, MAP_SIZE, MAP_SIZE
        )


class _PoolingTerms:
    """All pooling terms of a batch's descriptors."""

    def __init__(
        self,
        spec: FusedDescriptorSpec,
        colours: torch.Tensor,
        foreground: torch.Tensor,
        mask: torch.Tensor,
        *outputs: torch.Tensor,
    ) -> None:
        self.outputs = {
            layer: output.float() for layer, output in zip(spec.feature_layers, outputs, strict=True)
        }
        chroma, lightness = compute_bin_weights(colours)
        # The foreground has sharper edges than the mask.
        self.colour_weights = resample_grids(mask, SAMPLE_GRID_SIZE) * (
            resample_grids(foreground, SAMPLE_GRID_SIZE) + 1e-3
        )

        def build_term(component: DescriptorComponent) -> _PoolingTerm:
            patches = self.outputs[component.layer]
            weights = _normalize_weights(resample_grids(mask, get_grid_size(patches)))[:, None]
            pooling = (
                CovariancePooling(component.covariance_rank) if component.covariance_rank else MeanPooling()
            )
            return _PoolingTerm(pooling, patches.transpose(1, 2), weights)

        self.components = [build_term(component) for component in spec.components]
        lightness_weights = lightness * self.colour_weights[:, None]
        total = (lightness_weights @ chroma.sum(dim=1)[..., None]).sum(dim=1, keepdim=True)
        # The bin fractions sum to 1, so the inner product of two histograms is their Bhattacharyya
        # coefficient.
        self.histogram = _PoolingTerm(RootMeanPooling(), chroma, lightness_weights / total)
        window_terms = [build_term(DescriptorComponent(layer)) for layer in spec.window_layers]
        window_terms.append(_PoolingTerm(RootMeanPooling(), chroma, self.colour_weights[:, None]))
        self.windows = [window_term.split_into_windows() for window_term in window_terms]


class DescriptorPooling(nn.Module):
    def __init__(self, spec: FusedDescriptorSpec) -> None:
        super().__init__()
        self.spec = spec

    def forward(
        self, colours: torch.Tensor, foreground: torch.Tensor, mask: torch.Tensor, *outputs: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return descriptors (batch, size) and the sampled colours' foreground weights (batch, samples)."""
        terms = _PoolingTerms(self.spec, colours, foreground, mask, *outputs)
        sections = [
            *(component.pool_patches() for component in terms.components),
            terms.histogram.pool_patches(),
            sample_tokens(terms.outputs[self.spec.mask_layer], mask),
            torch.cat([window.pool_patches() for window in terms.windows], dim=2),
        ]
        return torch.cat([section.flatten(1) for section in sections], dim=1), terms.colour_weights


class PatchAttribution(nn.Module):
    def __init__(self, spec: FusedDescriptorSpec) -> None:
        super().__init__()
        self.spec = spec

    def forward(
        self, direction: torch.Tensor, origin: torch.Tensor, *pooling_inputs: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Decompose `direction @ (descriptor - origin)` into two maps (batch, MAP_SIZE, MAP_SIZE).

        The second is the colour histogram's contribution, and the first is the remainder.
        """
        terms = _PoolingTerms(self.spec, *pooling_inputs)
        terms_with_vectors = zip(
            [*terms.components, *terms.windows, terms.histogram],
            self._split_by_term(direction),
            self._split_by_term(origin),
            strict=True,
        )
        *feature_maps, histogram_map = (
            term.compute_attribution(*vectors) for term, *vectors in terms_with_vectors
        )
        return torch.stack(feature_maps).sum(dim=0), histogram_map

    def _split_by_term(self, vectors: torch.Tensor) -> Sequence[torch.Tensor]:
        spec, count = self.spec, len(vectors)
        windows = vectors[:, spec.sections["windows"]].reshape(count, len(WINDOWS), -1)
        return [
            *(vectors[:, None, columns] for columns in spec.columns.values()),
            *windows.split(spec.window_lengths, dim=2),
            vectors[:, spec.sections["colours"]].reshape(count, -1, spec.window_lengths[-1]),
        ]


def build_pooling_modules(spec: FusedDescriptorSpec) -> dict[str, nn.Module]:
    return {MASKING: Masking(), POOLING: DescriptorPooling(spec), ATTRIBUTION: PatchAttribution(spec)}


def _normalize_weights(weights: torch.Tensor) -> torch.Tensor:
    return weights / weights.sum(dim=-1, keepdim=True)
