"""The SigLIP 2 image and text towers as torch modules. The ONNX files are exported from them."""

from pathlib import Path

import torch
from transformers import SiglipTextModel, SiglipVisionConfig, SiglipVisionModel, logging

from retrieval.extraction.siglip import DIMENSIONS, INPUT_SIZE, MAX_TOKENS

# Each tower would otherwise log the other's 200 weights as unexpected.
logging.set_verbosity_error()
logging.disable_progress_bar()


class ImageTower(torch.nn.Module):
    """Maps uint8 images (batch, INPUT_SIZE, INPUT_SIZE, 3) to one array of embeddings (batch, DIMENSIONS)."""

    example = torch.zeros(1, INPUT_SIZE, INPUT_SIZE, 3, dtype=torch.uint8)

    def __init__(self, model_directory: Path | None) -> None:
        """If `model_directory` is None the weights are random, which is useful only for benchmarks."""
        super().__init__()
        self.model = (
            SiglipVisionModel.from_pretrained(model_directory)
            if model_directory
            else SiglipVisionModel(SiglipVisionConfig())
        )
        self.eval()

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        scaled = (pixels.to(self.model.dtype) / 127.5 - 1).permute(0, 3, 1, 2)
        return (self.model(scaled).pooler_output,)


class TextTower(torch.nn.Module):
    """Maps token embeddings (batch, MAX_TOKENS, DIMENSIONS) to text embeddings (batch, DIMENSIONS).

    The caller looks the tokens up, because the embedding table is 786 MB and stays on disk.
    """

    example = torch.zeros(1, MAX_TOKENS, DIMENSIONS)

    def __init__(self, model_directory: Path) -> None:
        super().__init__()
        self.model = SiglipTextModel.from_pretrained(model_directory)
        del self.model.embeddings.token_embedding
        self.eval()

    def forward(self, token_embeddings: torch.Tensor) -> tuple[torch.Tensor]:
        states = self.model.encoder(self.model.embeddings(inputs_embeds=token_embeddings)).last_hidden_state
        return (self.model.head(self.model.final_layer_norm(states[:, -1])),)
