"""Evaluate the published methods under their papers' protocols, and with `motifs evaluate`'s five folds."""

import argparse
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import platformdirs
from scipy.spatial.distance import cdist

from benchmarks import paper_splits
from benchmarks.paper_splits import Split
from benchmarks.timing import measure_seconds, print_table
from retrieval.evaluation.cross_validation import evaluate_dataset
from retrieval.evaluation.datasets import load_labelled_dataset
from retrieval.evaluation.feature_cache import FeatureCache, HashedFile, hash_files, load_image
from retrieval.evaluation.gallery import Gallery
from retrieval.methods import METHODS, ikat
from retrieval.methods.base import RetrievalMethod
from retrieval.methods.components import fit_min_max
from retrieval.methods.published import Trainer, TrainingResult
from retrieval.progress import ProgressCallback
from retrieval.store import NO_LABEL
from retrieval.vectors import Float32Array, Int64Array

CACHE_DIRECTORY = platformdirs.user_cache_path("motifs")
SEED_COUNT = 5

Row = list[str]


def create_feature_cache(method: RetrievalMethod) -> FeatureCache:
    return FeatureCache(method, CACHE_DIRECTORY / "models", CACHE_DIRECTORY / "evaluation")


def format_percentages(*fractions: float) -> str:
    return " / ".join(f"{100 * fraction:.1f}" for fraction in fractions)


def measure_precisions(
    method: RetrievalMethod,
    image_files: list[HashedFile],
    classes: Int64Array,
    split: Split,
    k: int,
    include_query: bool = False,
) -> Float32Array:
    """Return mean precision at `k`, before and after one round of ground-truth feedback."""
    gallery = Gallery(
        create_feature_cache(method),
        [image_files[index] for index in split.gallery_indices.tolist()],
        split.known_labels,
    )
    results = []
    for query_index in split.query_indices.tolist():
        is_relevant = classes[split.gallery_indices] == classes[query_index]
        excluded_ids = [] if include_query else np.flatnonzero(split.gallery_indices == query_index).tolist()
        query = replace(gallery.build_query(image_files[query_index]), excluded_items=excluded_ids)
        page = gallery.get_ranked_ids(query, k)
        relevant = {image for image in page if is_relevant[image]}
        refined = gallery.get_ranked_ids(
            replace(query, relevant=relevant, irrelevant=set(page) - relevant, shown_ids=page), k
        )
        results.append((is_relevant[page].mean(), is_relevant[refined].mean()))
    return np.mean(results, axis=0)


def evaluate_paper_1(data_directory: Path) -> Iterator[Row]:
    dataset = load_labelled_dataset(data_directory / "corel1k")
    for name in (name for name in METHODS if name.startswith("inception")):
        cache = create_feature_cache(METHODS[name])
        cross_validated = format_percentages(
            evaluate_dataset(cache, dataset, 20, use_labels=False)["precision"]
        )
        paper_protocol = ""
        # The paper's protocol uses the queries as the gallery, so nothing may be fitted under it.
        if "pca" not in name:
            split = paper_splits.split_leave_one_out(dataset.classes)
            paper_protocol = format_percentages(
                measure_precisions(cache.method, hash_files(dataset.paths), dataset.classes, split, 20)[0]
            )
        yield [name, "corel1k", "P@20", paper_protocol, cross_validated]
    cache = create_feature_cache(METHODS["inception"])
    dataset = load_labelled_dataset(data_directory / "batik10")
    unrouted, routed = (
        evaluate_dataset(cache, dataset, 20, use_labels, feedback_rounds=1) for use_labels in (False, True)
    )
    results = format_percentages(
        unrouted["precision"], routed["precision"], routed["feedback"][0]["precision"]
    )
    yield ["inception", "batik10", "P@20 plain / routed / one round", "", results]


def evaluate_paper_2(data_directory: Path) -> Iterator[Row]:
    for set_name in ("corel1k", "flowers17"):
        dataset = load_labelled_dataset(data_directory / set_name)
        for name in ("colour-lbp-svm", "colour-lbp-cascade"):
            cache = create_feature_cache(METHODS[name])
            image_files, classes = hash_files(dataset.paths), dataset.classes
            measure = partial(
                measure_precisions, cache.method, image_files, classes, k=10, include_query=True
            )
            split = paper_splits.split_holdout(classes, 0.3, seed=0)
            # As the paper appears to have done: training images are queries, and find themselves.
            leaky = replace(split, query_indices=np.arange(len(classes)))
            columns = []
            for current_split in (split, leaky):
                no_labels = np.full(len(current_split.gallery_indices), NO_LABEL)
                unrouted = measure(replace(current_split, known_labels=no_labels))[0]
                columns.append(format_percentages(unrouted, *measure(current_split)))
            unlabelled_results, labelled_results = (
                evaluate_dataset(cache, dataset, 10, use_labels, feedback_rounds=1)
                for use_labels in (False, True)
            )
            cross_validated = format_percentages(
                unlabelled_results["precision"],
                labelled_results["precision"],
                labelled_results["feedback"][0]["precision"],
            )
            metric = "P@10 plain / classified / one round"
            paper_protocol = f"{columns[0]} (training images as queries too: {columns[1]})"
            yield [name, set_name, metric, paper_protocol, cross_validated]


def measure_paper_2_upper_bound(data_directory: Path) -> Iterator[Row]:
    """Find the best colour weight on the test data. This oracle bound explains a gap, and is not a result."""
    for set_name in ("corel1k", "flowers17"):
        dataset = load_labelled_dataset(data_directory / set_name)
        features = create_feature_cache(METHODS["colour-lbp-svm"]).get_gallery_features(
            hash_files(dataset.paths)
        )
        descriptors = np.array([image_features.descriptor for image_features in features], np.float32)
        scaled = fit_min_max(descriptors)(descriptors)
        colour, texture = (cdist(part, part, "sqeuclidean") for part in np.hsplit(scaled, [9]))
        by_weight = {}
        for weight in (1, 2, 3, 4, 6, 8, 16):
            nearest = np.argsort(weight**2 * colour + texture, axis=1)[:, :10]
            by_weight[weight] = float(np.mean(dataset.classes[nearest] == dataset.classes[:, None]))
        best = max(by_weight, key=by_weight.__getitem__)
        metric = f"P@10 plain, a query finding itself: colour weighted 1 / {best}"
        yield ["colour-lbp", set_name, metric, format_percentages(by_weight[1], by_weight[best]), ""]


def _memoize_trainer(trainer: Trainer) -> Trainer:
    """Cache the results of `trainer`, so that all code lengths share one trained network."""
    results_by_key: dict[bytes, TrainingResult] = {}

    def train_or_reuse(
        vectors: Float32Array, labels: Int64Array, progress: ProgressCallback
    ) -> TrainingResult:
        key = hashlib.sha256(vectors.tobytes() + labels.tobytes()).digest()
        if key not in results_by_key:
            results_by_key[key] = trainer(vectors, labels, progress)
        return results_by_key[key]

    return train_or_reuse


def evaluate_paper_3(data_directory: Path, set_name: str) -> Iterator[Row]:
    """The paper's 80/20 split equals one of the five folds, so one run covers both protocols."""
    dataset, trainer = load_labelled_dataset(data_directory / set_name), _memoize_trainer(ikat.train_ikat)
    for method in ikat.METHODS:
        results = evaluate_dataset(
            create_feature_cache(replace(method, trainer=trainer)), dataset, 20, use_labels=True
        )
        precision_by_cutoff = results["precision_at"]
        metric = f"P@{' / '.join(precision_by_cutoff)}; F1"
        precisions = format_percentages(*precision_by_cutoff.values())
        f1_score = format_percentages(results["classifier"]["f1"])
        yield [method.name, set_name, metric, "", f"{precisions}; {f1_score}"]


def evaluate_paper_4(data_directory: Path) -> Iterator[Row]:
    dataset = load_labelled_dataset(data_directory / "corel1k")
    cache = create_feature_cache(METHODS["bandelet"])
    image_files, classes = hash_files(dataset.paths), dataset.classes

    def average_over_seeds(
        build_split: Callable[[Int64Array, int], Split], include_query: bool = False
    ) -> str:
        precisions_by_seed = [
            measure_precisions(
                cache.method, image_files, classes, build_split(classes, seed), 20, include_query
            )
            for seed in range(SEED_COUNT)
        ]
        return format_percentages(float(np.mean(precisions_by_seed, axis=0)[0]))

    literal = average_over_seeds(paper_splits.split_with_gallery_queries, True)
    held_out = average_over_seeds(paper_splits.split_partially_labelled)
    paper_protocol = f"{literal} (queries held out: {held_out})"
    cross_validated = format_percentages(evaluate_dataset(cache, dataset, 20, use_labels=True)["precision"])
    yield ["bandelet", "corel1k", "P@20", paper_protocol, cross_validated]


def measure_timings(data_directory: Path) -> Iterator[Row]:
    dataset = load_labelled_dataset(data_directory / "corel1k")
    lbp = create_feature_cache(METHODS["colour-lbp-cascade"])
    bandelet = create_feature_cache(METHODS["bandelet"])
    seconds = measure_seconds(
        lambda: [lbp.extractor.extract_features([load_image(path)]) for path in dataset.paths]
    )
    yield ["colour-lbp", "corel1k", "all features, from files", "", f"{seconds:.1f} s"]
    split, image_files = paper_splits.split_holdout(dataset.classes, 0.3, seed=0), hash_files(dataset.paths)
    lbp.get_gallery_features(image_files)
    seconds = measure_seconds(
        lambda: Gallery(lbp, [image_files[index] for index in split.gallery_indices], split.known_labels)
    )
    yield ["colour-lbp-cascade", "corel1k", "training", "", f"{seconds:.1f} s"]
    sample_images = [load_image(path) for path in dataset.paths[::10]]
    bandelet.extractor.extract_features(sample_images[:1])
    seconds = measure_seconds(
        lambda: [bandelet.extractor.extract_features([image]) for image in sample_images]
    )
    yield ["bandelet", "corel1k", "one descriptor", "", f"{seconds / len(sample_images) * 1000:.0f} ms"]


def main() -> None:
    experiments: dict[str, Callable[[Path], Iterator[Row]]] = {
        "1": evaluate_paper_1,
        "2": evaluate_paper_2,
        "ceiling": measure_paper_2_upper_bound,
        "3-batik300": partial(evaluate_paper_3, set_name="batik300"),
        "3-batik10": partial(evaluate_paper_3, set_name="batik10"),
        "4": evaluate_paper_4,
        "times": measure_timings,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the directory that holds corel1k, flowers17, batik10 and batik300"
    )
    parser.add_argument("--only", nargs="+", choices=list(experiments), default=list(experiments))
    options = parser.parse_args()
    rows = (row for name in options.only for row in experiments[name](options.data))
    print_table(("Method", "Set", "Measure", "The paper's protocol", "Five folds"), rows)


if __name__ == "__main__":
    main()
