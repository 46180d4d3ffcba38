"""Run a method's backbones, pooling and keypoint detector on images."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, tee
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retrieval.decoding import WORKING_SIZE
from retrieval.decoding.isolation import read_in_child
from retrieval.extraction import cropping, keypoints, masks, weights
from retrieval.extraction.backends import Backend
from retrieval.extraction.backends.onnx_backend import OnnxBackend
from retrieval.extraction.batches import ImageBatch
from retrieval.extraction.cropping import Crop, crop_grid
from retrieval.extraction.descriptors import FusedDescriptorSpec
from retrieval.extraction.devices import ONNX, get_default_device
from retrieval.extraction.outputs import PooledOutput
from retrieval.extraction.preprocessing import PreprocessedImage, Preprocessor
from retrieval.extraction.specs import DescriptorSpec, ExtractionSpec
from retrieval.extraction.thread_pool import PrefetchingThreadPool
from retrieval.features import Features
from retrieval.processes import call_in_subprocess
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.regions import Box, map_box_to_image
from retrieval.vectors import Float16Array, Float32Array


class FeatureExtractor:
    def __init__(
        self,
        method: ExtractionSpec,
        cache_directory: Path | None,
        thread_count: int,
        device: str | None = None,
    ) -> None:
        """`device` is a torch device or `ONNX`; the default is a GPU if one is usable.

        If `cache_directory` is None, a torch device runs random weights, which is useful only for benchmarks.
        """
        self.method, self._spec, self._thread_pool = (
            method,
            method.descriptor,
            PrefetchingThreadPool(thread_count),
        )
        device = device or get_default_device()
        self._uses_torch = device != ONNX and bool(self._spec.networks)
        if cache_directory:
            weights.prepare_models(method, cache_directory)
        backbones_by_size = {backbone.input_size: backbone for backbone in self._spec.networks}
        backbones = [backbones_by_size[input_size] for input_size in sorted(backbones_by_size)]
        if self._uses_torch:
            self.backend = _create_torch_backend(self._spec, cache_directory, device)
            # Only the largest input is uploaded. The GPU downscales it for the other backbones.
            backbones = backbones[-1:]
        else:
            self.backend = OnnxBackend(
                weights.get_onnx_paths(self._spec, cache_directory) if cache_directory else {},
                self._thread_pool,
            )
        self._preprocessor = Preprocessor(method.detects_roi, backbones)

    def extract_features(self, images: Sequence[Image.Image], with_keypoints: bool = True) -> list[Features]:
        """Extract the features of catalogue `images`."""
        for image in images:
            image.load()  # Lazy loading is not thread-safe.
        preprocess = partial(self._preprocessor.preprocess_image, with_thumbnail=with_keypoints)
        return list(self._extract_from_inputs(self._thread_pool.map_lazily(preprocess, images)))

    def extract_file_features(self, paths: Iterable[Path]) -> Iterator[Features]:
        return self._extract_from_inputs(self.preprocess_files(paths, with_thumbnails=True))

    def preprocess_files(
        self, paths: Iterable[Path], with_thumbnails: bool = False
    ) -> Iterator[PreprocessedImage]:
        """Decode, crop and resize the files at `paths` in subprocesses."""
        preprocess = partial(self._preprocessor.preprocess_file, with_thumbnail=with_thumbnails)
        return self._thread_pool.map_lazily(partial(read_in_child, preprocess), paths)

    def pool_inputs(self, inputs: Iterable[PreprocessedImage]) -> Iterator[PooledOutput]:
        batches = self.backend.map_batches(
            lambda chunk: self._spec.pool_batch(ImageBatch(self.backend, chunk)), inputs
        )
        return chain.from_iterable(batches)

    def extract_query_features(
        self, photo: Image.Image, codebook: Float32Array, box: Box | None = None
    ) -> Features:
        """Extract the features of the cloth in a query `photo`.

        The ROI is `box`, or is detected with `codebook`.
        """
        spec, crop = self._spec, self.crop_image(photo, box)
        batch = self.build_batch(crop)
        if not isinstance(spec, FusedDescriptorSpec):
            return spec.pool_batch(batch)[0].build_features(crop)
        tokens, mask, affinity = (self.backend.to_numpy(value)[0] for value in spec.compute_masks(batch))
        crop_boxes = (
            [] if box else masks.detect_cloth_boxes(tokens, mask, affinity, crop.foreground, codebook)
        )
        boxes = [map_box_to_image(value, crop.box) for value in crop_boxes]
        if boxes:
            crop = cropping.build_crop(photo, boxes[0], crop_grid(crop.foreground, crop_boxes[0]))
            batch = self.build_batch(crop)
            [mask] = self.backend.to_numpy(spec.compute_masks(batch)[1])
        # Keypoint detection runs concurrently with the remaining backbones.
        keypoints_future = self._thread_pool.submit(_detect_query_keypoints, crop, mask)
        rectified_future = self._thread_pool.submit(_detect_rectified_keypoints, crop, mask)
        [pooled] = spec.pool_batch(batch)
        palette = pooled.compute_palette(crop)
        return Features(
            pooled.descriptor,
            keypoints_future.result(),
            crop.box,
            palette,
            boxes[1:],
            rectified_future.result(),
        )

    def extract_occluded_descriptors(
        self,
        query: Crop,
        result: Crop,
        grids: NDArray[np.bool_],
        progress: ProgressCallback = ignore_progress,
    ) -> Float16Array:
        """Describe `query`, `result`, and `result` occluded by each of `grids` (n, rows, columns).

        The shape is (n + 2, descriptor size).
        """

        def pool_occluded(pairs: Sequence[tuple[PreprocessedImage, NDArray[np.bool_]]]) -> list[PooledOutput]:
            batch = ImageBatch(self.backend, [inputs for inputs, _ in pairs])
            batch.occlude_cells([grid for _, grid in pairs])
            return self._spec.pool_batch(batch)

        query_inputs, result_inputs = self._thread_pool.map(
            self._preprocessor.preprocess_crop, (query, result)
        )
        empty_grid = np.zeros_like(grids[0])
        pairs = [(query_inputs, empty_grid), *((result_inputs, grid) for grid in (empty_grid, *grids))]
        descriptors: list[Float16Array] = []
        for batch in self.backend.map_batches(pool_occluded, pairs):
            descriptors += [pooled.descriptor for pooled in batch]
            progress(max(0, len(descriptors) - 2), len(grids))
        return np.array(descriptors)

    def crop_image(self, image: Image.Image, box: Box | None = None) -> Crop:
        return self._preprocessor.crop_image(image, box)

    def build_batch(self, crop: Crop) -> ImageBatch:
        return ImageBatch(self.backend, [self._preprocessor.preprocess_crop(crop)])

    def warm_up(self, batch_sizes: Iterable[int]) -> None:
        """Run one batch of each of `batch_sizes`. The first of each size is slow, by seconds on a GPU."""
        noise = np.random.default_rng(0).integers(0, 256, (WORKING_SIZE, WORKING_SIZE, 3), dtype=np.uint8)
        inputs = self._preprocessor.preprocess_image(Image.fromarray(noise))
        for size in batch_sizes:
            list(self.pool_inputs([inputs] * size))

    def _extract_from_inputs(self, inputs: Iterable[PreprocessedImage]) -> Iterator[Features]:
        inputs, inputs_copy = tee(inputs)
        jobs = (
            partial(pooled.build_features, sample.crop, sample.thumbnail)
            for pooled, sample in zip(self.pool_inputs(inputs), inputs_copy, strict=True)
        )
        # Threads cannot compute palettes and keypoints at the GPU's throughput, so subprocesses do.
        return self._thread_pool.map_lazily(call_in_subprocess if self._uses_torch else operator.call, jobs)


def _detect_query_keypoints(crop: Crop, mask: Float32Array) -> bytes:
    return keypoints.detect_query_keypoints(crop, mask).to_bytes()


def _detect_rectified_keypoints(crop: Crop, mask: Float32Array) -> bytes:
    return (
        keypoints.detect_rectified_keypoints(crop, mask).to_bytes()
        if keypoints.needs_rectification(crop)
        else b""
    )


def _create_torch_backend(spec: DescriptorSpec, cache_directory: Path | None, device: str) -> Backend:
    from retrieval.extraction.backends.torch_backend import TorchBackend
    from retrieval.extraction.torch_modules.backbones import Backbone
    from retrieval.extraction.torch_modules.descriptors import build_pooling_modules

    backbones = {
        backbone.name: Backbone(
            backbone, cache_directory and weights.get_weights_path(backbone, cache_directory)
        )
        for backbone in spec.networks
    }
    return TorchBackend(
        backbones | (build_pooling_modules(spec) if isinstance(spec, FusedDescriptorSpec) else {}), device
    )
