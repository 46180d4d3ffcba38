"""Export torch modules to ONNX for CPU inference."""

import re
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from retrieval.extraction.backbone_config import BackboneConfig
from retrieval.extraction.colour_histograms import SAMPLE_GRID_SIZE
from retrieval.extraction.cropping import FOREGROUND_SIZE
from retrieval.extraction.descriptors import ATTRIBUTION, MASKING, POOLING, FusedDescriptorSpec
from retrieval.extraction.torch_modules.backbones import Backbone
from retrieval.extraction.torch_modules.descriptors import build_pooling_modules
from retrieval.extraction.torch_modules.transformer import SelfAttention


def call_fused_operator(name: str, *inputs: torch.Tensor, **attributes: int) -> torch.Tensor:
    """Export as ONNX Runtime's operator `name`, whose output has the shape of its first input."""
    return torch.onnx.ops.symbolic(
        f"com.microsoft::{name}",
        inputs,
        dict(attributes),
        dtype=inputs[0].dtype,
        shape=inputs[0].shape,
        version=1,
    )


class ExportedAttention(torch.nn.Module):
    def __init__(self, attention: SelfAttention) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(attention.qkv.weight.T.contiguous())
        self.bias, self.heads = attention.qkv.bias, attention.heads

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return call_fused_operator("Attention", tokens, self.weight, self.bias, num_heads=self.heads)


def export_network(config: BackboneConfig, weights_path: Path, target: Path) -> None:
    model = Backbone(config, weights_path)
    for name, module in list(model.named_modules()):
        if isinstance(module, SelfAttention):
            model.set_submodule(name, ExportedAttention(module))
    trace_to_onnx(model, [_build_blank_input(config.input_size)], target)
    if config.is_transformer:
        quantise_model(target)


@torch.no_grad()
def export_pooling(spec: FusedDescriptorSpec, output_directory: Path) -> None:
    modules, foreground = build_pooling_modules(spec), torch.ones(1, FOREGROUND_SIZE, FOREGROUND_SIZE)
    # Only the shapes of these outputs matter.
    layer_outputs = [
        output
        for backbone in spec.networks
        for output in Backbone(backbone, None)(_build_blank_input(backbone.input_size))
    ]
    masking_inputs = [layer_outputs[spec.feature_layers.index(spec.mask_layer)], foreground]
    pooling_inputs = [
        _build_blank_input(SAMPLE_GRID_SIZE),
        foreground,
        modules[MASKING](*masking_inputs)[0],
        *layer_outputs,
    ]
    attribution_inputs = [torch.ones(1, spec.size), torch.zeros(1, spec.size), *pooling_inputs]
    output_directory.mkdir(exist_ok=True)
    for name, examples in {
        MASKING: masking_inputs,
        POOLING: pooling_inputs,
        ATTRIBUTION: attribution_inputs,
    }.items():
        trace_to_onnx(modules[name], examples, output_directory / f"{name}.onnx")


def _build_blank_input(size: int) -> torch.Tensor:
    return torch.zeros(1, size, size, 3, dtype=torch.uint8)


def convert_to_onnx(model: torch.nn.Module, examples: Sequence[torch.Tensor]) -> onnx.ModelProto:
    """Return one self-contained model, for inputs shaped like `examples`."""
    with torch.no_grad():
        # An eager run fills the cache of `grids.constant`, which must not keep the trace's fake tensors.
        model.eval()(*examples)
    program = torch.onnx.export(model, tuple(examples), opset_version=18, verbose=False)
    assert program
    return program.model_proto


def trace_to_onnx(model: torch.nn.Module, examples: Sequence[torch.Tensor], target: Path) -> None:
    onnx.save(convert_to_onnx(model, examples), target)


def quantise_model(model_path: Path, excluded_nodes: Sequence[str] = ()) -> None:
    """Quantise the file in place, except the nodes under a submodule named in `excluded_nodes`."""
    nodes = onnx.load(model_path).graph.node
    excluded_names = []
    for submodule in excluded_nodes:
        if not (names := [node.name for node in nodes if submodule in _get_module_path(node)]):
            raise ValueError(
                f"`kept_in_float` names {submodule!r}, but no node of {model_path.name} is under it."
            )
        excluded_names += names
    # 7-bit weights cannot overflow AVX2's 16-bit accumulators, so every CPU produces the same descriptor.
    quantize_dynamic(
        model_path,
        model_path,
        op_types_to_quantize=["MatMul", "Attention"],
        nodes_to_exclude=excluded_names,
        weight_type=QuantType.QInt8,
        per_channel=True,
        reduce_range=True,
    )


def _get_module_path(node: onnx.NodeProto) -> list[str]:
    """Return the attribute names from the root module down to `node`. Node names do not include them."""
    metadata = {entry.key: entry.value for entry in node.metadata_props}
    return re.findall(r"\w+", metadata.get("pkg.torch.onnx.name_scopes", ""))
