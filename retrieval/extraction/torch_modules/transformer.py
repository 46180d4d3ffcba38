"""A timm vision transformer that runs only the blocks that its feature layers need."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from retrieval.extraction.backbone_config import FeatureLayer


class SelfAttention(nn.Module):
    """A separate module, so that the export can replace it with ONNX Runtime's fused kernel."""

    def __init__(self, qkv: nn.Linear, heads: int) -> None:
        super().__init__()
        self.qkv = qkv
        self.heads = heads

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        queries, keys, values = self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        return functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)


class TransformerBlock(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        self.attend = nn.Sequential(block.norm1, SelfAttention(block.attn.qkv, block.attn.num_heads))
        self.project = _fold_layer_scale(block.attn.proj, block.ls1.gamma)
        self.mlp = nn.Sequential(
            block.norm2, block.mlp.fc1, block.mlp.act, _fold_layer_scale(block.mlp.fc2, block.ls2.gamma)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens + self.project(self.attend(tokens))
        return tokens + self.mlp(tokens)


class TransformerBackbone(nn.Module):
    def __init__(self, model: Any, feature_layers: Sequence[FeatureLayer]) -> None:
        super().__init__()
        self.feature_layers = feature_layers
        self.embed, self.norm = model.patch_embed, model.norm
        self.positions = nn.Parameter(model.pos_embed[:, 1:].detach().clone())
        self.class_token = nn.Parameter((model.cls_token + model.pos_embed[:, :1]).detach())
        self.blocks = nn.ModuleList(
            map(TransformerBlock, model.blocks[: max(layer.block for layer in feature_layers) + 1])
        )

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        patches = self.embed(images) + self.positions
        tokens = torch.cat([self.class_token.expand(images.shape[0], -1, -1), patches], dim=1)
        outputs = {}
        for block_index, block in enumerate(self.blocks):
            tokens = block(tokens)
            for layer in self.feature_layers:
                if layer.block == block_index:
                    outputs[layer] = self.norm(tokens[:, :1] if layer.is_global else tokens[:, 1:])
        return tuple(outputs[layer] for layer in self.feature_layers)


@torch.no_grad()
def _fold_layer_scale(layer: nn.Linear, scales: torch.Tensor) -> nn.Linear:
    """Fold the LayerScale factors `scales` into `layer`, in place."""
    layer.weight.mul_(scales[:, None])
    layer.bias.mul_(scales)
    return layer
