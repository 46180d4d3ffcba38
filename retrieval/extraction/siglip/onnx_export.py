"""Export one SigLIP 2 tower to ONNX for CPU inference."""

from pathlib import Path
from typing import Any

import torch

from retrieval.extraction.siglip.towers import ImageTower, TextTower
from retrieval.extraction.siglip.weights import IMAGE_TOWER
from retrieval.extraction.torch_modules.onnx_export import (
    ExportedAttention,
    call_fused_operator,
    quantise_model,
    trace_to_onnx,
)
from retrieval.extraction.torch_modules.transformer import SelfAttention


class _ScaledMlp(torch.nn.Module):
    """Rescales each token separately; otherwise outlier activations make int8 round the others to zero."""

    def __init__(self, mlp: Any) -> None:
        super().__init__()
        self.first, self.bias = mlp.fc1, mlp.fc2.bias
        self.weight = torch.nn.Parameter(mlp.fc2.weight.T.contiguous())

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = call_fused_operator("FastGelu", self.first(tokens))
        scale = hidden.amax(dim=-1, keepdim=True).clamp(min=1)
        return (hidden * scale.reciprocal()) @ self.weight * scale + self.bias


class _FusedQkvAttention(torch.nn.Module):
    def __init__(self, attention: Any) -> None:
        super().__init__()
        layers = attention.q_proj, attention.k_proj, attention.v_proj
        qkv = torch.nn.Linear(attention.embed_dim, 3 * attention.embed_dim)
        qkv.weight.data = torch.cat([layer.weight for layer in layers])
        qkv.bias.data = torch.cat([layer.bias for layer in layers])
        self.attend = ExportedAttention(SelfAttention(qkv, attention.num_heads))
        self.project = attention.out_proj

    def forward(self, hidden_states: torch.Tensor, **_: Any) -> tuple[torch.Tensor, None]:
        return self.project(self.attend(hidden_states)), None


def export_tower(tower_name: str, weights_path: Path, target: Path) -> None:
    tower = (ImageTower if tower_name == IMAGE_TOWER else TextTower)(weights_path.parent)
    if tower_name == IMAGE_TOWER:
        for layer in tower.model.encoder.layers:
            layer.mlp, layer.self_attn = _ScaledMlp(layer.mlp), _FusedQkvAttention(layer.self_attn)
    trace_to_onnx(tower, [tower.example], target)
    # The head is a small fraction of the computation, and no later layer averages out its rounding errors.
    # The text tower runs rarely, so its layers with outlier activations stay in float32.
    quantise_model(target, excluded_nodes=("head", "fc2"))
