"""Detect the cloths in a query photo from DINOv2's last-layer patch tokens.

A mask is a square grid of weights in [0, 1].
"""

import cv2
import numpy as np

from retrieval.regions import Box, compute_box_area
from retrieval.vectors import Float32Array, l2_normalize, sigmoid

CODEBOOK_SIZE = 256
SAMPLES_PER_IMAGE = 6

# These three constants are in units of cosine similarity between patch tokens.
TEMPERATURE = 0.1
# A patch is cloth if its best codeword similarity is within this margin of the photo's top-scoring patches.
_CODEWORD_MARGIN = 0.15
# No cloth is detected if the top-scoring patches are below this similarity.
_MIN_CODEWORD_SIMILARITY = 0.4

# Weight of the affinity-weighted mean of the other patches in a patch's score.
_SMOOTHING = 0.7
_BOX_WEIGHT_FRACTION = 0.92
# If the cloth fills more than this fraction of the foreground box, a second forward pass is skipped.
_MAX_CROPPED_AREA = 0.66
# It is also skipped if the box exceeds this area and agrees this well with the catalogue-style mask.
_MIN_FRAMED_AREA, _MIN_FRAMED_AGREEMENT = 0.3, 0.65
_MIN_PATCHES, _MAX_CLOTHS = 6, 4
_K_MEANS_ITERATIONS = 8


def get_interpolation_mode(source_size: int, target_size: int) -> int:
    return cv2.INTER_AREA if target_size < source_size else cv2.INTER_LINEAR


def fit_codebook(samples: Float32Array) -> Float32Array:
    """Cluster token `samples` (n, channels) into at most `CODEBOOK_SIZE` codewords by spherical k-means."""
    codebook = samples[np.random.default_rng(0).permutation(len(samples))[:CODEBOOK_SIZE]]
    for _ in range(_K_MEANS_ITERATIONS if len(samples) > CODEBOOK_SIZE else 0):
        nearest = (samples @ codebook.T).argmax(axis=1)
        codebook = l2_normalize(
            np.eye(CODEBOOK_SIZE, dtype=np.float32)[nearest].T @ samples + np.float32(1e-3) * codebook
        )
    return codebook


def detect_cloth_boxes(
    tokens: Float32Array,
    framed_mask: Float32Array,
    affinity: Float32Array,
    foreground: Float32Array,
    codebook: Float32Array,
) -> list[Box]:
    """Return a box for each cloth in a photo, most probable first; none if one cloth fills the frame.

    `tokens` is (patches, channels) and `affinity` (patches, patches). `framed_mask` (size, size) is the mask
    that the photo would have as a catalogue image.
    """
    if not len(codebook):
        return []
    size = len(framed_mask)
    mode = get_interpolation_mode(len(foreground), size)
    foreground_weights = cv2.resize(foreground, (size, size), interpolation=mode).ravel()
    scores = (l2_normalize(tokens) @ codebook.T).max(axis=1)
    affinity = affinity * (foreground_weights + np.float32(1e-6))
    np.fill_diagonal(affinity, 0)
    scores = (1 - _SMOOTHING) * scores + _SMOOTHING * (affinity @ scores) / affinity.sum(axis=1)
    top_score = np.quantile(scores[foreground_weights >= foreground_weights.max() / 2], 0.95)
    if top_score < _MIN_CODEWORD_SIMILARITY:
        return []
    mask = (sigmoid(5 * ((scores - top_score) / _CODEWORD_MARGIN + 1)) * foreground_weights).reshape(
        size, size
    )
    _, labels = cv2.connectedComponents((mask > 0.5).astype(np.uint8), connectivity=4)
    sizes = np.bincount(labels.ravel())
    strengths = np.bincount(labels.ravel(), mask.ravel() ** 2 * np.exp((scores - top_score) / TEMPERATURE))
    boxes = [
        compute_bounding_box(mask * cv2.dilate((labels == label).astype(np.uint8), np.ones((3, 3), np.uint8)))
        for label in np.argsort(-strengths)
        if label and sizes[label] >= _MIN_PATCHES
    ]
    if not boxes or compute_box_area(boxes[0]) > _MAX_CROPPED_AREA * compute_box_area(
        compute_bounding_box(foreground)
    ):
        return []
    agreement = np.average(mask, weights=framed_mask)
    is_framed = (
        len(boxes) == 1
        and compute_box_area(boxes[0]) > _MIN_FRAMED_AREA
        and agreement > _MIN_FRAMED_AGREEMENT
    )
    return [] if is_framed else boxes[:_MAX_CLOTHS]


def compute_bounding_box(mask: Float32Array) -> Box:
    """Bound the central `_BOX_WEIGHT_FRACTION` of `mask`, to ignore outliers, and widen it in proportion."""
    edges, tail_fraction = np.linspace(0, 1, len(mask) + 1), (1 - _BOX_WEIGHT_FRACTION) / 2

    def compute_interval(weights: Float32Array) -> list[float]:
        cumulative = np.cumulative_sum(weights + 1e-6, dtype=np.float64, include_initial=True)
        start, end = np.interp([tail_fraction, 1 - tail_fraction], cumulative / cumulative[-1], edges)
        margin = (end - start) * tail_fraction / _BOX_WEIGHT_FRACTION
        return np.clip([start - margin, end + margin], 0, 1).round(2).tolist()

    (left, right), (top, bottom) = compute_interval(mask.sum(axis=0)), compute_interval(mask.sum(axis=1))
    return left, top, right, bottom
