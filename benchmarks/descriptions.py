"""Measure text-to-image search: the fraction of a query's top results that are in its class.

FOLDER has one subdirectory of images per class. QUERIES is a CSV file with a column named class, which holds
the subdirectory names, and a column of queries for each language or wording. Without it, each subdirectory
name is used as its query.
"""

import argparse
import csv
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
import platformdirs
from PIL import Image

from retrieval.evaluation.datasets import EvaluationError, LabelledDataset, load_labelled_dataset
from retrieval.evaluation.feature_cache import load_image
from retrieval.evaluation.metrics import compute_precision_at_k
from retrieval.extraction.devices import get_default_device
from retrieval.extraction.siglip import MAX_TOKENS
from retrieval.extraction.siglip.encoders import ImageEncoder, TextEncoder
from retrieval.extraction.siglip.weights import TOKENIZER_FILE, get_model_directory
from retrieval.vectors import Float32Array, Int64Array, l2_normalize

BATCH_SIZE = 16

Encoders = tuple[Callable[[Sequence[Image.Image]], Float32Array], Callable[[str], Float32Array]]
Queries = dict[str, dict[int, str]]


def read_queries(file: Path | None, class_names: list[str]) -> Queries:
    """Return the query text by CSV column and class index."""
    if file is None:
        return {
            "folder names": dict(
                enumerate(re.sub(r"^\d+[_-]|[_-]", " ", class_name) for class_name in class_names)
            )
        }
    with file.open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    queries: Queries = {}
    for row in rows:
        name = row.pop("class", None)
        if name not in class_names:
            raise EvaluationError(f"The `class` column of {file} must name a subdirectory; got {name!r}.")
        for column, text in row.items():
            if column and text:
                queries.setdefault(column, {})[class_names.index(name)] = text
    return queries


def sample_indices(dataset: LabelledDataset, per_class: int | None) -> Int64Array:
    shuffled = np.random.default_rng(0).permutation(len(dataset.paths))
    labels = range(len(dataset.class_names))
    return np.concatenate([shuffled[dataset.classes[shuffled] == label][:per_class] for label in labels])


def load_reference_encoders(models_directory: Path) -> Encoders:
    """Load the transformers implementation, in float32 and with the library's own preprocessing."""
    import torch
    import transformers

    directory = get_model_directory(models_directory)
    model = transformers.AutoModel.from_pretrained(directory)
    processor = transformers.SiglipImageProcessor(resample=Image.Resampling.BILINEAR)
    tokenizer = transformers.TokenizersBackend(
        tokenizer_file=str(directory / TOKENIZER_FILE), pad_token="<pad>"
    )

    @torch.inference_mode()
    def encode_images(images: Sequence[Image.Image]) -> Float32Array:
        pixels = processor(list(images), return_tensors="pt").pixel_values
        return l2_normalize(model.get_image_features(pixels).pooler_output.numpy())

    @torch.inference_mode()
    def encode_text(text: str) -> Float32Array:
        tokens = tokenizer(text.strip().lower(), padding="max_length", max_length=MAX_TOKENS, truncation=True)
        return l2_normalize(
            model.get_text_features(torch.tensor([tokens.input_ids])).pooler_output.numpy()[0]
        )

    return encode_images, encode_text


def measure_precision(
    encoders: Encoders, paths: list[Path], classes: Int64Array, queries: Queries, k: int
) -> Float32Array:
    """Print a row for each column of `queries`, and return the (images, d) embeddings."""
    encode_images, encode_text = encoders
    batches = (paths[start : start + BATCH_SIZE] for start in range(0, len(paths), BATCH_SIZE))
    vectors = np.concatenate([encode_images(list(map(load_image, batch))) for batch in batches])
    for column, by_class in queries.items():
        cosines = np.array([vectors @ encode_text(text) for text in by_class.values()])
        is_relevant = np.array([classes == label for label in by_class])
        ranked = np.take_along_axis(is_relevant, np.argsort(-cosines), axis=1)
        print(
            f"  {column}: precision at {k} "
            f"{100 * fmean(compute_precision_at_k(hits, k) for hits in ranked):.1f}; "
            f"cosines in the class {format_percentile_range(cosines[is_relevant])}, "
            f"outside it {format_percentile_range(cosines[~is_relevant])}"
        )
    return vectors


def format_percentile_range(cosines: Float32Array) -> str:
    """Format the 5th to 95th percentile range of `cosines`."""
    return "{:.3f} to {:.3f}".format(*np.percentile(cosines, [5, 95]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="FOLDER")
    parser.add_argument("queries", type=Path, nargs="?", metavar="QUERIES")
    parser.add_argument("--per-class", type=int, help="images to sample from each class (default: all)")
    parser.add_argument("-k", type=int, default=20, help="results to judge (default: 20)")
    parser.add_argument("--reference", action="store_true", help="also run transformers in float32")
    options = parser.parse_args()
    if options.k < 1 or (options.per_class is not None and options.per_class < 1):
        parser.error("-k and --per-class must be 1 or more.")
    try:
        dataset = load_labelled_dataset(options.directory)
        queries = read_queries(options.queries, dataset.class_names)
    except (EvaluationError, OSError, UnicodeError) as error:
        parser.error(str(error))

    indices = sample_indices(dataset, options.per_class)
    evaluation_arguments = (
        [dataset.paths[index] for index in indices],
        dataset.classes[indices],
        queries,
        options.k,
    )
    models_directory, threads = platformdirs.user_cache_path("motifs") / "models", os.process_cpu_count() or 1
    encoder = ImageEncoder(models_directory, threads)
    print(
        f"{len(indices)} images in {len(dataset.class_names)} classes\nMotif Search on {get_default_device()}"
    )
    vectors = measure_precision((encoder, TextEncoder(models_directory, threads)), *evaluation_arguments)
    if options.reference:
        print("transformers in float32")
        agreement = (
            vectors * measure_precision(load_reference_encoders(models_directory), *evaluation_arguments)
        ).sum(axis=1)
        print(
            f"Cosine of each image's two vectors: mean {agreement.mean():.4f}, minimum {agreement.min():.4f}"
        )


if __name__ == "__main__":
    main()
