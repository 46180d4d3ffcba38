"""Extract features from image files, cached on disk by content hash."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from zipfile import BadZipFile

import numpy as np
from PIL import Image
from tqdm import tqdm

from retrieval.decoding import WORKING_SIZE, decode
from retrieval.decoding.isolation import read_in_child
from retrieval.evaluation.datasets import EvaluationError
from retrieval.extraction import siglip
from retrieval.extraction.cropping import QUERY_MAX_SIZE, crop_image
from retrieval.extraction.extractor import FeatureExtractor
from retrieval.extraction.siglip.encoders import ImageEncoder
from retrieval.features import Features
from retrieval.methods.base import RetrievalMethod
from retrieval.regions import Box
from retrieval.vectors import Float32Array


@dataclass(frozen=True)
class HashedFile:
    path: Path
    sha256: str


def load_image(path: Path, max_size: int = WORKING_SIZE) -> Image.Image:
    return read_in_child(partial(decode, side=max_size), path).pixels


def hash_files(paths: Sequence[Path]) -> list[HashedFile]:
    def hash_file(path: Path) -> HashedFile:
        try:
            with path.open("rb") as file:
                return HashedFile(path, hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise EvaluationError(f"{path} cannot be read: {error.strerror}.") from error

    return list(map(hash_file, paths))


class FeatureCache:
    def __init__(
        self,
        method: RetrievalMethod,
        models_directory: Path,
        cache_directory: Path,
        thread_count: int | None = None,
        uses_siglip: bool = False,
    ) -> None:
        self.method = method
        self.uses_siglip = uses_siglip and method.matches_instances
        self._models_directory, self._cache_directory = models_directory, cache_directory
        self._thread_count = thread_count or os.process_cpu_count() or 1

    @cached_property
    def extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self.method, self._models_directory, self._thread_count)

    @cached_property
    def encoder(self) -> ImageEncoder:
        return ImageEncoder(self._models_directory, self._thread_count)

    def get_gallery_features(self, image_files: Sequence[HashedFile]) -> list[Features]:
        def extract_missing(missing: Sequence[HashedFile]) -> Iterator[dict[str, Any]]:
            return map(
                _serialize_features,
                self.extractor.extract_file_features(image_file.path for image_file in missing),
            )

        cache_paths = {
            image_file: self._get_cache_path(self.method.descriptor_key, image_file)
            for image_file in image_files
        }
        arrays_by_file = _get_or_compute_many("Describing", cache_paths, extract_missing)
        return [_deserialize_features(arrays_by_file[image_file]) for image_file in image_files]

    def get_query_features(self, image_file: HashedFile, codebook: Float32Array) -> Features:
        """Return query features.

        The detected ROI depends on the gallery's `codebook`, so that is in the cache key.
        """
        if not self.method.detects_roi:
            return self.get_gallery_features([image_file])[0]

        def extract_arrays() -> dict[str, Any]:
            return _serialize_features(
                self.extractor.extract_query_features(load_image(image_file.path, QUERY_MAX_SIZE), codebook)
            )

        return _deserialize_features(
            _get_or_compute(
                self._get_cache_path(self.method.descriptor_key, image_file, codebook.tobytes()),
                extract_arrays,
            )
        )

    def get_query_siglip_embedding(self, image_file: HashedFile, box: Box) -> Float32Array:
        def encode_query() -> dict[str, Any]:
            return {"vector": self.encoder([crop_image(load_image(image_file.path, QUERY_MAX_SIZE), box)])[0]}

        return _get_or_compute(self._get_siglip_cache_path(image_file, box), encode_query)["vector"]

    def get_gallery_siglip_embeddings(
        self, image_files: Sequence[HashedFile], features: Sequence[Features]
    ) -> Float32Array:
        boxes = {
            image_file: image_features.roi
            for image_file, image_features in zip(image_files, features, strict=True)
        }

        def encode_missing(missing: Sequence[HashedFile]) -> Iterator[dict[str, Any]]:
            vectors = self.encoder.encode_files(
                (image_file.path, boxes[image_file]) for image_file in missing
            )
            return ({"vector": vector} for vector in vectors)

        cache_paths = {
            image_file: self._get_siglip_cache_path(image_file, box) for image_file, box in boxes.items()
        }
        arrays_by_file = _get_or_compute_many("SigLIP 2", cache_paths, encode_missing)
        return np.array([arrays_by_file[image_file]["vector"] for image_file in image_files])

    def _get_siglip_cache_path(self, image_file: HashedFile, box: Box) -> Path:
        return self._get_cache_path(f"siglip-{siglip.REVISION}", image_file, json.dumps(box).encode())

    def _get_cache_path(self, namespace: str, image_file: HashedFile, variant: bytes = b"") -> Path:
        return self._cache_directory / namespace / f"{image_file.sha256}-{zlib.crc32(variant):08x}.npz"


def create_progress_bar(title: str, total: int, iterable: Any = None) -> tqdm[Any]:
    return tqdm(iterable, title, total, leave=False, unit="image", disable=None)


def _serialize_features(features: Features) -> dict[str, Any]:
    return {
        "descriptor": features.descriptor,
        "keypoints": np.frombuffer(features.keypoints, np.uint8),
        "floor_keypoints": np.frombuffer(features.rectified_keypoints, np.uint8),
        "cloth_box": np.array(features.roi),
    }


def _deserialize_features(arrays: dict[str, Any]) -> Features:
    keypoints, floor_keypoints = arrays["keypoints"].tobytes(), arrays["floor_keypoints"].tobytes()
    return Features(
        arrays["descriptor"],
        keypoints,
        tuple(arrays["cloth_box"].tolist()),
        rectified_keypoints=floor_keypoints,
    )


def _get_or_compute(cache_path: Path, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return _read_cache_entry(cache_path) or _write_cache_entry(cache_path, compute())


def _get_or_compute_many(
    title: str,
    cache_paths: Mapping[HashedFile, Path],
    compute: Callable[[Sequence[HashedFile]], Iterator[dict[str, Any]]],
) -> dict[HashedFile, dict[str, Any]]:
    arrays_by_file = {
        image_file: arrays
        for image_file, cache_path in cache_paths.items()
        if (arrays := _read_cache_entry(cache_path))
    }
    if missing := [image_file for image_file in cache_paths if image_file not in arrays_by_file]:
        for image_file, arrays in create_progress_bar(
            title, len(missing), zip(missing, compute(missing), strict=True)
        ):
            arrays_by_file[image_file] = _write_cache_entry(cache_paths[image_file], arrays)
    return arrays_by_file


def _read_cache_entry(cache_path: Path) -> dict[str, Any]:
    try:
        with np.load(cache_path) as arrays:
            return dict(arrays)
    except OSError, EOFError, ValueError, BadZipFile:
        return {}


def _write_cache_entry(cache_path: Path, arrays: dict[str, Any]) -> dict[str, Any]:
    cache_path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=cache_path.parent, delete=False) as temporary_file:
        np.savez(temporary_file, **arrays)
    Path(temporary_file.name).replace(cache_path)
    return arrays
