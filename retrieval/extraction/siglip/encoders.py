"""Encode images and text as unit vectors, whose cosine measures their similarity."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors import safe_open
from tokenizers import Tokenizer

from retrieval.decoding.isolation import read_in_child
from retrieval.extraction.backends import Backend
from retrieval.extraction.backends.onnx_backend import OnnxBackend
from retrieval.extraction.devices import ONNX, get_default_device
from retrieval.extraction.model_files import WEIGHTS_FILENAME
from retrieval.extraction.siglip import DIMENSIONS, INPUT_SIZE, MAX_TOKENS
from retrieval.extraction.siglip.preprocessing import preprocess_file, preprocess_image
from retrieval.extraction.siglip.weights import (
    IMAGE_TOWER,
    TEXT_TOWER,
    TOKENIZER_FILE,
    get_model_directory,
    get_onnx_path,
    prepare_model,
)
from retrieval.extraction.thread_pool import PrefetchingThreadPool
from retrieval.regions import Box
from retrieval.vectors import Float32Array, l2_normalize

TOKEN_EMBEDDING_KEY = "text_model.embeddings.token_embedding.weight"
# Longer than `MAX_TOKENS` tokens can represent; bounds the tokenizer's running time.
MAX_CHARACTERS = 2000


class ImageEncoder:
    def __init__(self, cache_directory: Path | None, thread_count: int, device: str | None = None) -> None:
        """The parameters are those of `FeatureExtractor`."""
        self._thread_pool, device = PrefetchingThreadPool(thread_count), device or get_default_device()
        if cache_directory:
            prepare_model(cache_directory)
        self.backend: Backend
        if cache_directory and device == ONNX:
            self.backend = OnnxBackend(
                {IMAGE_TOWER: get_onnx_path(IMAGE_TOWER, cache_directory)}, self._thread_pool
            )
        else:
            from retrieval.extraction.backends.torch_backend import TorchBackend
            from retrieval.extraction.siglip.towers import ImageTower

            tower = ImageTower(cache_directory and get_model_directory(cache_directory))
            self.backend = TorchBackend({IMAGE_TOWER: tower}, device)

    def __call__(self, images: Iterable[Image.Image]) -> Float32Array:
        """Return the embeddings of `images`, shape (n, DIMENSIONS)."""
        vectors = list(self._encode_inputs(self._thread_pool.map_lazily(preprocess_image, images)))
        return np.array(vectors, np.float32).reshape(-1, DIMENSIONS)

    def encode_files(self, regions: Iterable[tuple[Path, Box]]) -> Iterator[Float32Array]:
        """Yield the embedding of each (path, box) in `regions`. Subprocesses decode and resize the files."""

        def load_input(region: tuple[Path, Box]) -> np.ndarray:
            path, box = region
            return read_in_child(partial(preprocess_file, box), path)

        return self._encode_inputs(self._thread_pool.map_lazily(load_input, regions))

    def warm_up(self, batch_sizes: Iterable[int]) -> None:
        for size in batch_sizes:
            list(self._encode_inputs([np.zeros((INPUT_SIZE, INPUT_SIZE, 3), np.uint8)] * size))

    def _encode_inputs(self, inputs: Iterable[np.ndarray]) -> Iterator[Float32Array]:
        def encode_batch(batch: Sequence[np.ndarray]) -> list[Float32Array]:
            [vectors] = self.backend.run_module(IMAGE_TOWER, self.backend.to_device(batch))
            return list(l2_normalize(self.backend.to_numpy(vectors)))

        return chain.from_iterable(self.backend.map_batches(encode_batch, inputs))


class TextEncoder:
    """Runs on the CPU only. Thread-safe."""

    def __init__(self, cache_directory: Path, thread_count: int) -> None:
        prepare_model(cache_directory)
        # The tokenizer's configuration appends the end token and pads to the model's sequence length.
        self._tokenizer = Tokenizer.from_file(str(get_model_directory(cache_directory) / TOKENIZER_FILE))
        self._tokenizer.enable_truncation(MAX_TOKENS)
        # Memory-mapped: only the rows of the tokens in use are read.
        self._token_embeddings = safe_open(
            get_model_directory(cache_directory) / WEIGHTS_FILENAME, "numpy"
        ).get_slice(TOKEN_EMBEDDING_KEY)
        self._backend = OnnxBackend(
            {TEXT_TOWER: get_onnx_path(TEXT_TOWER, cache_directory)}, PrefetchingThreadPool(thread_count)
        )

    def __call__(self, text: str) -> Float32Array:
        """Return the embedding of `text`, shape (DIMENSIONS,)."""
        # No prompt template such as "a photo of": an English one reduces accuracy in other languages.
        tokens = self._tokenizer.encode(_normalize_text(text)).ids
        token_embeddings = np.concatenate([self._token_embeddings[token : token + 1] for token in tokens])
        [[vector]] = self._backend.run_module(TEXT_TOWER, token_embeddings[None])
        return l2_normalize(vector)


def _normalize_text(raw_text: str) -> str:
    """Lower-case `raw_text`, as in training, and drop lone surrogates, which the tokenizer rejects."""
    text = raw_text[:MAX_CHARACTERS].encode(errors="ignore").decode().replace("\0", " ")
    return " ".join(unicodedata.normalize("NFC", text).lower().split())
