"""Load evaluation datasets from directories."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from retrieval.decoding import IMAGE_SUFFIXES
from retrieval.vectors import Int64Array

FOLD_COUNT = 5
GROUND_TRUTH_FILE = "truth.csv"


class EvaluationError(ValueError):
    """Invalid evaluation input. The message is one sentence that says how to correct it."""


@dataclass(frozen=True)
class LabelledDataset:
    directory: Path
    class_names: list[str]
    paths: list[Path]
    classes: Int64Array
    folds: Int64Array


@dataclass(frozen=True)
class IdentificationDataset:
    """Query photos of gallery images.

    `source_indices[i]` is the index in `gallery_paths` for `query_paths[i]`.
    """

    gallery_paths: list[Path]
    query_paths: list[Path]
    source_indices: list[int]


def list_image_paths(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise EvaluationError(f"{directory} is not a folder.")

    def is_image(path: Path) -> bool:
        is_hidden = any(name.startswith((".", "__MACOSX")) for name in path.relative_to(directory).parts)
        return path.suffix.lower() in IMAGE_SUFFIXES and not is_hidden and not path.is_dir()

    return sorted(filter(is_image, directory.rglob("*")))


def load_labelled_dataset(directory: Path) -> LabelledDataset:
    """Load one class per subdirectory.

    Within a class, sorted by name, image i is in fold i mod `FOLD_COUNT`.
    """
    paths_by_class: dict[str, list[Path]] = {}
    for path in list_image_paths(directory):
        if path.parent != directory:
            paths_by_class.setdefault(path.relative_to(directory).parts[0], []).append(path)
    if len(paths_by_class) < 2:
        raise EvaluationError(
            f"{directory} needs a subfolder of images for each class, and two classes or more."
        )
    if all(len(paths) < 2 for paths in paths_by_class.values()):
        raise EvaluationError(
            f"Every class in {directory} has one image only, so a query has nothing to find."
        )
    sizes = [len(paths) for paths in paths_by_class.values()]
    return LabelledDataset(
        directory,
        class_names=list(paths_by_class),
        paths=[path for paths in paths_by_class.values() for path in paths],
        classes=np.repeat(np.arange(len(sizes)), sizes),
        folds=np.concatenate([np.arange(size) % FOLD_COUNT for size in sizes]),
    )


def load_identification_dataset(
    directory: Path, gallery_directory: Path, gallery_paths: list[Path]
) -> IdentificationDataset:
    """Match each photo in `directory` to a gallery image, by truth.csv if present, or else by file name."""
    has_ground_truth = (directory / GROUND_TRUTH_FILE).exists()
    pairs = (
        _read_ground_truth(directory, gallery_directory, gallery_paths)
        if has_ground_truth
        else _match_by_file_name(directory, gallery_paths)
    )
    if not pairs:
        raise EvaluationError(f"{directory} has no photos.")
    return IdentificationDataset(
        gallery_paths, [photo for photo, _ in pairs], [source for _, source in pairs]
    )


def _read_ground_truth(
    directory: Path, gallery_directory: Path, gallery_paths: list[Path]
) -> list[tuple[Path, int]]:
    csv_path = directory / GROUND_TRUTH_FILE
    try:
        with csv_path.open(encoding="utf-8-sig", newline="") as file:
            pairs = [(row["snapshot"], row["source"]) for row in csv.DictReader(file, restval="")]
    except OSError, KeyError, UnicodeError, csv.Error:
        pairs = []
    if not pairs:
        raise EvaluationError(f"{csv_path} must list the photos, in columns named snapshot and source.")
    gallery_indices = {
        path.relative_to(gallery_directory).as_posix(): index for index, path in enumerate(gallery_paths)
    }
    for _, source in pairs:
        if source not in gallery_indices:
            raise EvaluationError(
                f"{csv_path} names the source {source!r}, which is not in {gallery_directory}."
            )
    return [(directory / name, gallery_indices[source]) for name, source in pairs]


def _match_by_file_name(directory: Path, gallery_paths: list[Path]) -> list[tuple[Path, int]]:
    """Pair photos with gallery indices: `a12.jpg` and `a12~2.jpg` both match the gallery image `a12`."""
    gallery_indices = defaultdict(list)
    for index, path in enumerate(gallery_paths):
        gallery_indices[path.stem.casefold()].append(index)
    pairs = []
    for photo in list_image_paths(directory):
        name = photo.stem.partition("~")[0]
        if len(matches := gallery_indices[name.casefold()]) != 1:
            raise EvaluationError(
                f"{photo} must be named after one catalogue image, and {len(matches)} are named {name!r}: "
                f"rename it, or list the photos in {GROUND_TRUTH_FILE}."
            )
        pairs.append((photo, matches[0]))
    return pairs
