"""The pretrained backbones, truncated after their last feature layer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import timm.data
import torch
from torch.nn import functional

from retrieval.extraction.backbone_config import BackboneConfig, FeatureLayer
from retrieval.extraction.torch_modules.transformer import TransformerBackbone


class ConvolutionalBackbone(torch.nn.Module):
    def __init__(self, model: Any, feature_layers: Sequence[FeatureLayer]) -> None:
        super().__init__()
        self.model = model
        self.feature_layers = feature_layers

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        blocks = sorted({layer.block for layer in self.feature_layers})
        # Only MobileNetV3 has two block numbering schemes.
        options = {"extra_blocks": True} if isinstance(self.model, timm.models.MobileNetV3) else {}
        feature_maps = self.model.forward_intermediates(
            images, indices=blocks, intermediates_only=True, stop_early=True, **options
        )
        patches = {
            block: feature_map.flatten(2).transpose(1, 2)
            for block, feature_map in zip(blocks, feature_maps, strict=True)
        }
        return tuple(
            patches[layer.block].mean(dim=1, keepdim=True) if layer.is_global else patches[layer.block]
            for layer in self.feature_layers
        )


class Backbone(torch.nn.Module):
    """Maps uint8 images (batch, size, size, 3) to a (batch, patches, channels) tensor per feature layer.

    Images larger than `input_size` are downscaled.
    """

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, config: BackboneConfig, weights_path: Path | None) -> None:
        """If `weights_path` is None the weights are random, which is useful only for benchmarks."""
        super().__init__()
        options: dict[str, Any] = {"img_size": config.input_size} if config.is_transformer else {}
        model = timm.create_model(
            config.checkpoint.removeprefix("timm/"),
            pretrained=weights_path is not None,
            pretrained_cfg_overlay={"file": str(weights_path)},
            **options,
        )
        data_config = timm.data.resolve_model_data_config(model)
        self.register_buffer("mean", torch.tensor(data_config["mean"])[:, None, None] * 255)
        self.register_buffer("deviation", torch.tensor(data_config["std"])[:, None, None] * 255)
        self.input_size = config.input_size
        self.body = (TransformerBackbone if config.is_transformer else ConvolutionalBackbone)(
            model, config.feature_layers
        )
        self.eval()

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Permute to channels-first before normalising: ONNX Runtime broadcasts slowly over a last axis of
        # size 3.
        planes = pixels.permute(0, 3, 1, 2)
        if int(planes.shape[2]) > self.input_size:
            planes = functional.interpolate(planes.float(), self.input_size, mode="bicubic", antialias=True)
        return self.body((planes.to(self.mean.dtype) - self.mean) / self.deviation)
