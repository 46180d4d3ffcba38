"""Run the ranking studies that `motifs evaluate` lacks, such as ablation, false badges and sparse labels.

DATA holds the datasets batik10, indian8, sarees, corel1k and flowers17. docs/ranking.md explains each study.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
import platformdirs
from PIL import Image, ImageOps

from retrieval.evaluation import metrics
from retrieval.evaluation.cross_validation import generate_trials
from retrieval.evaluation.datasets import load_labelled_dataset
from retrieval.evaluation.feature_cache import FeatureCache, HashedFile, hash_files, load_image
from retrieval.evaluation.gallery import Gallery
from retrieval.extraction.cropping import build_full_crop
from retrieval.methods import DEFAULT_METHOD
from retrieval.methods.base import FUSION, RetrievalMethod
from retrieval.methods.default import FusedModel
from retrieval.query import Query
from retrieval.ranking.spaces import STYLE
from retrieval.saliency import compute_attribution_maps, compute_occlusion_maps
from retrieval.store import NO_LABEL

K = 20
TEXTILES = ("batik10", "indian8", "sarees")
OTHER_SUBJECTS = ("corel1k", "flowers17")

RankingFunction = Callable[[Gallery, HashedFile], list[int]]


class StudyData:
    def __init__(self, directory: Path, scratch_directory: Path, uses_siglip: bool) -> None:
        root = platformdirs.user_cache_path("motifs")
        self.cache = FeatureCache(
            DEFAULT_METHOD, root / "models", root / "evaluation", uses_siglip=uses_siglip
        )
        self.get_dataset = cache(lambda name: load_labelled_dataset(directory / name))
        self.get_image_files = cache(lambda name: hash_files(self.get_dataset(name).paths))
        self.get_gallery = cache(lambda name: Gallery(self.cache, self.get_image_files(name)))
        self._scratch_directory = scratch_directory

    def sample_images(self, name: str, count: int) -> dict[int, Image.Image]:
        paths = self.get_dataset(name).paths
        indices = np.random.default_rng(0).permutation(len(paths))[:count].tolist()
        return {index: load_image(paths[index]) for index in indices}

    def save_images(self, images: Iterable[Image.Image]) -> list[HashedFile]:
        directory, paths = Path(tempfile.mkdtemp(dir=self._scratch_directory)), []
        for number, image in enumerate(images):
            paths.append(directory / f"{number}.jpg")
            image.save(paths[-1], quality=95)
        return hash_files(paths)


def format_mean_percentage(values: Sequence[float | np.bool_] | np.ndarray) -> str:
    return f"{100 * fmean(values):.1f}"


def build_unverified_query(gallery: Gallery, image_file: HashedFile) -> Query:
    return Query([gallery.cache.get_query_features(image_file, gallery.fitted_model.codebook).descriptor])


def rank_by_cosine(gallery: Gallery, image_file: HashedFile) -> list[int]:
    vector = gallery.fitted_model.embed_descriptors(
        np.array(build_unverified_query(gallery, image_file).descriptors)
    )[STYLE][0, 0]
    return gallery.store.find_nearest(STYLE, vector, 1000).images.tolist()


def rank_by_diffusion(gallery: Gallery, image_file: HashedFile) -> list[int]:
    return gallery.get_ranked_ids(build_unverified_query(gallery, image_file), 1000)


def rank_by_full_pipeline(gallery: Gallery, image_file: HashedFile) -> list[int]:
    return gallery.get_ranked_ids(gallery.build_query(image_file), 1000)


def cross_validate(data: StudyData, name: str, method: RetrievalMethod, rank_gallery: RankingFunction) -> str:
    """Return P@20, or mAP for sarees, which have only about three colourways each."""
    dataset, image_files, scores = data.get_dataset(name), data.get_image_files(name), []
    for trial in generate_trials(data.cache, image_files, dataset.folds, None, method):
        is_relevant = dataset.classes[trial.gallery_indices] == dataset.classes[trial.query_index]
        hits = is_relevant[rank_gallery(trial.gallery, image_files[trial.query_index])]
        scores.append(
            metrics.compute_average_precision(hits, is_relevant.sum())
            if name == "sarees"
            else metrics.compute_precision_at_k(hits, K)
        )
    return format_mean_percentage(scores)


def run_ablation_study(data: StudyData) -> Iterator[str]:
    undiscounted = replace(DEFAULT_METHOD.projections[STYLE], neighbours=0)
    baseline_method = replace(DEFAULT_METHOD, projections={**DEFAULT_METHOD.projections, STYLE: undiscounted})
    for title, method, rank_gallery in (
        ("fused descriptor", baseline_method, rank_by_cosine),
        ("+ neighbours' differences discounted", DEFAULT_METHOD, rank_by_cosine),
        ("+ diffusion", DEFAULT_METHOD, rank_by_diffusion),
        ("+ best match first", DEFAULT_METHOD, rank_by_full_pipeline),
    ):
        yield f"{title}: { ({name: cross_validate(data, name, method, rank_gallery) for name in TEXTILES}) }"


def run_badge_study(data: StudyData) -> Iterator[str]:
    batik = data.get_gallery("batik10")
    for name in ("corel1k", "indian8"):
        kinds = Counter(
            match.kind.value
            for image_file in data.get_image_files(name)[::5]
            for match in batik.build_query(image_file).matches
        )
        yield f"a fifth of {name} against batik10: {dict(kinds)}"

    sarees, counts = data.get_dataset("sarees"), Counter[str]()
    for trial in generate_trials(data.cache, data.get_image_files("sarees"), sarees.folds, None):
        for match in trial.gallery.build_query(data.get_image_files("sarees")[trial.query_index]).matches:
            is_same_design = (
                sarees.classes[trial.gallery_indices[match.image]] == sarees.classes[trial.query_index]
            )
            counts[f"{match.kind} on another {'colourway' if is_same_design else 'design'}"] += 1
    yield f"sarees: {dict(counts)}"

    originals = data.sample_images("batik10", 100)
    for title, recolour in (
        ("colour channels rotated", rotate_channels),
        ("light and dark exchanged", ImageOps.invert),
    ):
        pairs = zip(originals, data.save_images(map(recolour, originals.values())), strict=True)
        kinds = Counter(
            match.kind.value
            for index, image_file in pairs
            for match in batik.build_query(image_file).matches
            if match.image == index
        )
        yield f"100 batiks, {title}: the original is {dict(kinds)}"


def rotate_channels(image: Image.Image) -> Image.Image:
    red, green, blue = image.split()
    return Image.merge("RGB", (blue, red, green))


def run_sparse_label_study(data: StudyData) -> Iterator[str]:
    batik, indian = data.get_dataset("batik10"), data.get_dataset("indian8")
    image_files = [*data.get_image_files("batik10"), *data.get_image_files("indian8")]
    classes = np.concatenate([batik.classes, indian.classes + len(batik.class_names)])
    folds = np.concatenate([batik.folds, indian.folds])
    random_values = np.random.default_rng(0).random(len(classes))
    label_masks = {f"{fraction:.0%} of labels": random_values < fraction for fraction in (0, 0.03, 0.2, 1)}
    # Matches do not depend on labels.
    queries = {
        trial.query_index: trial.gallery.build_query(image_files[trial.query_index])
        for trial in generate_trials(data.cache, image_files, folds, None)
    }
    for title, is_labelled in {**label_masks, "even-numbered styles labelled": classes % 2 == 0}.items():
        precisions, unlabelled, false_predictions, confidences, is_correct = [], [], [], [], []
        for trial in generate_trials(
            data.cache, image_files, folds, np.where(is_labelled, classes, NO_LABEL)
        ):
            true_class = classes[trial.query_index]
            ranking = trial.gallery.rank_images(queries[trial.query_index], K)
            page = trial.gallery_indices[[hit.image for hit in ranking.hits]]
            precisions.append(np.mean(classes[page] == true_class))
            unlabelled.append(np.mean(~is_labelled[page]))
            if true_class not in classes[is_labelled]:
                false_predictions.append(bool(ranking.styles))
            if ranking.styles:
                confidences.append(ranking.styles[0][1])
                is_correct.append(ranking.styles[0][0] == true_class)
        error = metrics.compute_calibration_error(np.array(confidences), np.array(is_correct))
        yield (
            f"{title}: P@20 {format_mean_percentage(precisions)}, "
            f"unlabelled results {format_mean_percentage(unlabelled)}, "
            f"calibration error {100 * error:.1f}, "
            f"unlabelled styles named {format_mean_percentage(false_predictions or [0])}"
        )


def run_sparse_feedback_study(data: StudyData) -> Iterator[str]:
    """Simulate three feedback rounds, each with ground-truth judgments of three random results."""
    rng = np.random.default_rng(0)
    for name, per_style in product(("batik10", "indian8"), (12, None)):
        dataset, image_files = data.get_dataset(name), data.get_image_files(name)
        indices_by_style = [
            np.flatnonzero((dataset.classes == style) & (dataset.folds > 0))[:per_style]
            for style in set(dataset.classes)
        ]
        gallery_indices = np.sort(np.concatenate(indices_by_style))
        gallery, counts = Gallery(data.cache, [image_files[index] for index in gallery_indices]), []
        for index in np.flatnonzero(dataset.folds == 0):
            is_relevant = dataset.classes[gallery_indices] == dataset.classes[index]
            query = gallery.build_query(image_files[index])
            judged: list[int] = []
            for _ in range(4):
                relevant = [image for image in judged if is_relevant[image]]
                page = gallery.get_ranked_ids(
                    replace(query, relevant=relevant, irrelevant=set(judged) - set(relevant)), K
                )
                counts.append(is_relevant[page].sum())
                judged += rng.choice(
                    [image for image in page if image not in judged], 3, replace=False
                ).tolist()
        rounds = np.reshape(counts, (-1, 4))
        changes = np.diff(rounds).ravel()
        yield (
            f"{name}, {per_style or 'all'} a style: right of {K} by round {rounds.mean(axis=0).round(1)}, "
            f"rounds better {format_mean_percentage(changes > 0)}, "
            f"worse {format_mean_percentage(changes < 0)}, "
            f"worse by two {format_mean_percentage(changes < -1)}"
        )


def run_out_of_domain_study(data: StudyData) -> Iterator[str]:
    def is_out_of_domain(gallery: Gallery, image_file: HashedFile) -> bool:
        return gallery.rank_images(gallery.build_query(image_file), 1).is_out_of_domain

    for name in TEXTILES:
        image_files = data.get_image_files(name)
        in_domain_flags = [
            is_out_of_domain(trial.gallery, image_files[trial.query_index])
            for trial in generate_trials(data.cache, image_files, data.get_dataset(name).folds, None)
        ]
        out_of_domain_rates = {
            other: format_mean_percentage(
                [
                    is_out_of_domain(data.get_gallery(name), image_file)
                    for image_file in data.get_image_files(other)[::5]
                ]
            )
            for other in OTHER_SUBJECTS
        }
        yield f"{name}: its own images {format_mean_percentage(in_domain_flags)}, {out_of_domain_rates}"


def run_region_study(data: StudyData) -> Iterator[str]:
    """Paste a patch of one batik onto another, then search with a different crop of the patch's source."""
    rng = np.random.default_rng(0)
    sampled_indices, batiks = zip(*data.sample_images("batik10", 120).items(), strict=True)
    patched, crops = [], []
    for target, source in zip(batiks[:60], batiks[60:], strict=True):
        patch_size, size = min(source.size) // 2, (target.width // 3, target.height // 3)
        corner = tuple(int(rng.integers(full - part)) for full, part in zip(target.size, size, strict=True))
        target.paste(source.crop((0, 0, patch_size, patch_size)).resize(size), corner)
        patched.append(target)
        crops.append(
            source.crop((source.width - patch_size, source.height - patch_size, source.width, source.height))
        )
    distractors = [
        image_file
        for index, image_file in enumerate(data.get_image_files("batik10"))
        if index not in sampled_indices
    ]
    gallery = Gallery(data.cache, [*data.save_images(patched), *distractors])
    queries = [build_unverified_query(gallery, image_file) for image_file in data.save_images(crops)]
    for title, is_region in (("plain search", False), ("region search", True)):
        orders = [gallery.get_ranked_ids(replace(query, is_region=is_region)) for query in queries]
        recall_at = {
            k: format_mean_percentage([target in order[:k] for target, order in enumerate(orders)])
            for k in (20, 100)
        }
        yield f"{title}: the patched cloth is in the top {recall_at}"


def run_occlusion_study(data: StudyData) -> Iterator[str]:
    """Occlude 20% of a query's top result, and measure the drop in their similarity."""
    rng = np.random.default_rng(0)
    extractor, grid_size = data.cache.extractor, 8
    centre_distances = np.hypot(*np.indices((grid_size, grid_size)) - (grid_size - 1) / 2)
    for name in ("batik10", "indian8"):
        gallery, similarity_drops = data.get_gallery(name), []
        fitted_model = gallery.fitted_model
        assert isinstance(fitted_model, FusedModel)
        for index, image in data.sample_images(name, 12).items():
            search_query = replace(
                build_unverified_query(gallery, data.get_image_files(name)[index]), excluded_items=[index]
            )
            query = build_full_crop(image)
            result = build_full_crop(
                load_image(data.get_dataset(name).paths[gallery.get_ranked_ids(search_query, 1)[0]])
            )
            attribution = Image.fromarray(
                compute_attribution_maps(extractor, fitted_model, query, result, STYLE)[1]
            )
            score_maps = [
                np.asarray(attribution.resize((grid_size, grid_size), Image.Resampling.BOX)),
                compute_occlusion_maps(extractor, fitted_model, query, result, STYLE)[FUSION],
                1e-3 * rng.random((grid_size, grid_size)) - centre_distances,
                *rng.random((3, grid_size, grid_size)),
            ]
            masks = np.array([score_map >= np.quantile(score_map, 0.8) for score_map in score_maps])
            vectors = fitted_model.embed_descriptors(
                extractor.extract_occluded_descriptors(query, result, masks)
            )[STYLE][:, 0]
            similarity_drops.append((vectors[1] - vectors[2:]) @ vectors[0])
        by_attribution, by_occlusion, by_centre, *by_random = np.mean(similarity_drops, axis=0)
        yield (
            f"{name}: instant {by_attribution:.3f}, occlusion {by_occlusion:.3f}, "
            f"middle {by_centre:.3f}, random {fmean(by_random):.3f}"
        )


def main() -> None:
    studies = {
        "steps": run_ablation_study,
        "badges": run_badge_study,
        "few_labels": run_sparse_label_study,
        "few_marks": run_sparse_feedback_study,
        "nothing_close": run_out_of_domain_study,
        "regions": run_region_study,
        "covering": run_occlusion_study,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    parser.add_argument("--no-siglip", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch_directory:
        data = StudyData(arguments.data, Path(scratch_directory), not arguments.no_siglip)
        for name in arguments.only:
            print(f"\n{name}")
            for line in studies[name](data):
                print(line, flush=True)


if __name__ == "__main__":
    main()
