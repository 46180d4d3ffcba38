"""Measure throughput on one torch device against a baseline, and agreement with the CPU.

Needs only `retrieval/`. The baseline has no occlusion maps, so its map rate is derived from the number of
images that one map takes.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import platformdirs
from threadpoolctl import threadpool_limits

from benchmarks.timing import measure_seconds, print_table, run_baseline
from retrieval.evaluation.datasets import EvaluationError, LabelledDataset, load_labelled_dataset
from retrieval.extraction.devices import ONNX
from retrieval.extraction.extractor import FeatureExtractor
from retrieval.extraction.siglip.encoders import ImageEncoder
from retrieval.methods import DEFAULT_METHOD, METHODS
from retrieval.methods.base import FittedModel
from retrieval.ranking.spaces import STYLE
from retrieval.regions import FULL_IMAGE_BOX
from retrieval.saliency import BLOCK_SIZE, GRID_SIZE, compute_occlusion_maps
from retrieval.store import NO_LABEL
from retrieval.vectors import Float16Array, Float32Array, l2_normalize

_IMAGES_PER_MAP = 2 + (GRID_SIZE - BLOCK_SIZE + 1) ** 2
_BASELINE_BATCH, _BASELINE_IMAGES, _COMPARED_IMAGES = 128, 512, 64
# The others train with scikit-learn, or are too small to gain from a GPU.
_TRAINED_ON_GPU = ("inception", "ikat-cnn")


def _extract_descriptors(extractor: FeatureExtractor, paths: Sequence[Path]) -> Float16Array:
    return np.array(
        [pooled.descriptor for pooled in extractor.pool_inputs(extractor.preprocess_files(paths))]
    )


def _measure_throughputs(
    extractor: FeatureExtractor,
    encoder: ImageEncoder,
    fitted_model: FittedModel,
    paths: Sequence[Path],
    map_count: int,
) -> list[float]:
    def extract_and_encode() -> None:
        boxes = [features.roi for features in extractor.extract_file_features(paths)]
        list(encoder.encode_files(zip(paths, boxes, strict=True)))

    def compute_maps() -> None:
        crops = (inputs.crop for inputs in extractor.preprocess_files(islice(cycle(paths), 2 * map_count)))
        for query, result in zip(crops, crops, strict=True):
            compute_occlusion_maps(extractor, fitted_model, query, result, STYLE)

    return [
        len(paths) / measure_seconds(lambda: _extract_descriptors(extractor, paths)),
        len(paths) / measure_seconds(extract_and_encode),
        map_count / measure_seconds(compute_maps),
    ]


def _compute_embeddings(
    extractor: FeatureExtractor, encoder: ImageEncoder, fitted_model: FittedModel, paths: list[Path]
) -> dict[str, Float32Array]:
    by_siglip = np.array(list(encoder.encode_files((path, FULL_IMAGE_BOX) for path in paths)))
    return fitted_model.embed_descriptors(_extract_descriptors(extractor, paths)) | {"SigLIP 2": by_siglip}


def _measure_training_times(
    dataset: LabelledDataset, indices: list[int], create_extractor: Callable[[str], FeatureExtractor]
) -> Iterator[list[str]]:
    paths = [dataset.paths[index] for index in indices]
    for name in _TRAINED_ON_GPU:
        extractor, start = create_extractor(name), time.perf_counter()
        descriptors = _extract_descriptors(extractor, paths)
        extracted_at = time.perf_counter()
        METHODS[name].fit(descriptors, dataset.classes[indices])
        yield [f"`{name}`", f"{extracted_at - start:.1f} s", f"{time.perf_counter() - extracted_at:.1f} s"]


def _select_evenly_spaced(count: int, total: int) -> list[int]:
    return np.linspace(0, total - 1, min(count, total)).round().astype(int).tolist()


def _run_benchmark(arguments: argparse.Namespace, dataset: LabelledDataset) -> None:
    paths = list(islice(cycle(dataset.paths), arguments.images))
    options = ["--device", arguments.device, "--batch", str(_BASELINE_BATCH)]
    options += ["--random-weights"] * arguments.random_weights
    # First, while the GPU is empty: the baseline cannot halve its batch.
    baseline_rate = run_baseline(arguments.baseline, "inception", paths, _BASELINE_IMAGES, options)[
        "images_per_s"
    ]

    models_directory = None if arguments.random_weights else platformdirs.user_cache_path("motifs") / "models"
    extractor = FeatureExtractor(DEFAULT_METHOD, models_directory, arguments.threads, arguments.device)
    encoder = ImageEncoder(models_directory, arguments.threads, arguments.device)
    comparison_paths = [
        dataset.paths[index]
        for index in _select_evenly_spaced(min(_COMPARED_IMAGES, arguments.images), len(dataset.paths))
    ]
    fitted_model = DEFAULT_METHOD.fit(
        _extract_descriptors(extractor, comparison_paths), np.full(len(comparison_paths), NO_LABEL)
    )
    for model in (extractor, encoder):
        model.warm_up(size for size in model.backend.batch_sizes if size <= arguments.images)
    # This starts the child processes.
    _measure_throughputs(extractor, encoder, fitted_model, comparison_paths, 1)
    rows = zip(
        ("Images, file to descriptor", "The same, with keypoints and SigLIP 2", "Occlusion maps"),
        _measure_throughputs(extractor, encoder, fitted_model, paths, arguments.maps),
        (baseline_rate, baseline_rate, baseline_rate / _IMAGES_PER_MAP),
        strict=True,
    )
    print_table(
        [f"Per second on {arguments.device}", "Motif Search", "`inception`", "Ratio"],
        (
            [title, f"{rate:.2f}", f"{reference_rate:.2f}", f"{rate / reference_rate:.1f}x"]
            for title, rate, reference_rate in rows
        ),
    )

    if models_directory:
        on_cpu = (
            FeatureExtractor(DEFAULT_METHOD, models_directory, arguments.threads, ONNX),
            ImageEncoder(models_directory, arguments.threads, ONNX),
        )
        by_torch, by_onnx = (
            _compute_embeddings(*pair, fitted_model, comparison_paths)
            for pair in ((extractor, encoder), on_cpu)
        )
        cosines = {
            space: (l2_normalize(by_torch[space]) * l2_normalize(by_onnx[space])).sum(axis=-1)
            for space in by_torch
        }
        print()
        print_table(
            ["Cosine to ONNX Runtime's vectors", "Mean", "Least"],
            ([space, f"{values.mean():.4f}", f"{values.min():.4f}"] for space, values in cosines.items()),
        )

    training_indices = _select_evenly_spaced(arguments.images, len(dataset.paths))
    print()
    print_table(
        [f"Published method, {len(training_indices)} images", "Describing", "Training"],
        _measure_training_times(
            dataset,
            training_indices,
            lambda name: FeatureExtractor(
                METHODS[name], models_directory, arguments.threads, arguments.device
            ),
        ),
    )


def _parse_positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="a folder of class folders")
    add("--baseline", type=Path, required=True, metavar="PATH", help="the baseline script")
    add("--device", default="cuda", help="a torch device; cpu runs the GPU's code in single precision")
    add("--random-weights", action="store_true", help="needs no download, and leaves out the agreement")
    add(
        "--images",
        type=_parse_positive_int,
        default=4096,
        help="how many to time; the folder is repeated as needed",
    )
    add("--maps", type=_parse_positive_int, default=50, help="how many occlusion maps to time")
    add("--threads", type=_parse_positive_int, default=os.process_cpu_count())
    arguments = parser.parse_args()
    try:
        dataset = load_labelled_dataset(arguments.folder)
    except EvaluationError as error:
        parser.error(str(error))
    # As in a worker, where each thread multiplies its own small matrices.
    with threadpool_limits(1, "blas"):
        _run_benchmark(arguments, dataset)


if __name__ == "__main__":
    main()
