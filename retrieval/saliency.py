"""Saliency maps: which regions of two images contribute to their similarity in an embedding space."""

import io
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image

from retrieval.config import DEFAULT_CONFIG, RankingConfig
from retrieval.extraction.cropping import Crop
from retrieval.extraction.descriptors import MAP_SIZE
from retrieval.methods.base import FittedModel
from retrieval.methods.default import FusedModel
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.ranking.spaces import DETAIL, IDENTITY
from retrieval.regions import Box, compute_box_area, to_pixel_box
from retrieval.vectors import Float16Array, Float32Array

if TYPE_CHECKING:
    from retrieval.extraction.extractor import FeatureExtractor

# In cells. The occluding block spans a quarter of the crop's side, and its stride is half of its size.
GRID_SIZE, BLOCK_SIZE = 8, 2
OVERLAY_SIZE = 256


class _EncodedCrop:
    """A crop with its descriptor, its embeddings and the backbone outputs that they are pooled from."""

    def __init__(self, extractor: FeatureExtractor, fitted: FusedModel, crop: Crop) -> None:
        self.fitted, self.spec, self.box = fitted, fitted.method.descriptor, crop.box
        self.batch = extractor.build_batch(crop)
        self.descriptor = self.spec.pool_batch(self.batch)[0].descriptor
        self.vectors = {
            space: vectors[0] for space, vectors in fitted.embed_descriptors(self.descriptor[None]).items()
        }

    def compute_saliency(self, space: str, other_vector: Float32Array, window: int = 0) -> Float32Array:
        """Return each patch's part of the inner product with `other_vector`, as (MAP_SIZE, MAP_SIZE)."""
        spec, projection = self.spec, self.fitted.projections[space]
        columns = spec.get_window_columns(window) if space == DETAIL else spec.sections["parts"]
        projected, colours = np.split(other_vector, [projection.matrix.shape[1]])
        direction, origin = np.zeros((2, spec.size), np.float32)
        direction[columns] = projection.backproject_vector(projected, self.descriptor[columns])
        origin[columns] = projection.scaler.mean
        if space == IDENTITY:
            direction[spec.sections["colours"]] = colours
        saliency, colour_saliency = spec.compute_attribution(self.batch, direction, origin)
        if space == IDENTITY:
            saliency = _normalize_saliency(saliency) + _normalize_saliency(colour_saliency)
        return _pad_to_full_image(np.asarray(cv2.GaussianBlur(saliency, (0, 0), 1.0), np.float32), self.box)


def compute_attribution_maps(
    extractor: FeatureExtractor,
    fitted: FusedModel,
    query: Crop,
    result: Crop,
    space: str,
    expansion_descriptors: Sequence[Float16Array] = (),
    config: RankingConfig = DEFAULT_CONFIG,
) -> tuple[Float32Array, Float32Array]:
    """Return the saliency maps of `query` and `result`, from one forward pass on each.

    `expansion_descriptors` holds the descriptors of the matched images, which ranking uses for query
    expansion.
    """
    encoded_query, encoded_result = (_EncodedCrop(extractor, fitted, crop) for crop in (query, result))
    query_vector = encoded_query.vectors[space][0]
    if expansion_descriptors:
        expansion_vectors = fitted.embed_descriptors(np.array(expansion_descriptors))[space][:, 0]
        weight = config.expansion_weight
        query_vector = (1 - weight) * query_vector + weight * expansion_vectors.mean(axis=0)
    window = int((encoded_result.vectors[space] @ query_vector).argmax())
    return encoded_query.compute_saliency(
        space, encoded_result.vectors[space][window]
    ), encoded_result.compute_saliency(space, query_vector, window)


def compute_occlusion_maps(
    extractor: FeatureExtractor,
    fitted: FittedModel,
    query: Crop,
    result: Crop,
    space: str,
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Float32Array]:
    """Return the mean increase in distance over the blocks that occlude each cell of `result` (SBFGSM).

    One sweep yields the fused map, under the key `FUSION`, and each backbone's map, under its name.
    """
    corners = list(product(range(GRID_SIZE - BLOCK_SIZE + 1), repeat=2))
    blocks = np.zeros((len(corners), GRID_SIZE, GRID_SIZE), bool)
    for block, (row, column) in zip(blocks, corners, strict=True):
        block[row : row + BLOCK_SIZE, column : column + BLOCK_SIZE] = True
    descriptors = extractor.extract_occluded_descriptors(query, result, blocks, progress)

    maps = {}
    for name, distances in fitted.compute_distances(descriptors, space).items():
        # Between colourways, most occlusions may reduce the distance, so the baseline is at most their
        # median.
        increases = np.maximum(distances[1:] - min(distances[0], np.median(distances[1:])), 0)
        maps[name] = _pad_to_full_image(
            (np.tensordot(increases, blocks, 1) / blocks.sum(axis=0)).astype(np.float32), result.box
        )
    return maps


def render_saliency_png(saliency: Float32Array) -> bytes:
    """Encode `saliency` as a square PNG overlay: transparent at low values, yellow at the maximum."""
    smooth = cv2.resize(
        saliency.astype(np.float32), (OVERLAY_SIZE, OVERLAY_SIZE), interpolation=cv2.INTER_CUBIC
    )
    low, high = np.quantile(smooth, [0.3, 0.995])
    level = ((smooth - low) / (high - low)).clip(0, 1) if high - low > 1e-9 else np.zeros_like(smooth)
    colours = cv2.applyColorMap((70 + 185 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    buffer = io.BytesIO()
    Image.fromarray(np.dstack([colours, (200 * level**0.7).astype(np.uint8)])).save(buffer, "PNG")
    return buffer.getvalue()


def _normalize_saliency(saliency: Float32Array) -> Float32Array:
    return saliency / max(float(np.abs(saliency).mean()), 1e-9)


def _pad_to_full_image(saliency: Float32Array, box: Box) -> Float32Array:
    """Place `saliency` at `box` in a map of the full image, and fill the remainder with its minimum."""
    if compute_box_area(box) == 1:
        return saliency
    left, top, right, bottom = to_pixel_box(box, MAP_SIZE, MAP_SIZE)
    full_map = np.full((MAP_SIZE, MAP_SIZE), saliency.min())
    full_map[top:bottom, left:right] = cv2.resize(saliency, (right - left, bottom - top))
    return full_map
