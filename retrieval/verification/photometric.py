"""Photometric verification of two aligned images. Keypoints alone also match a shared logo or frame."""

from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np
from numpy.typing import NDArray

from retrieval.config import RankingConfig
from retrieval.extraction.colour_histograms import BLACK_OFFSET
from retrieval.vectors import Float32Array
from retrieval.verification.geometric import Alignment

Uint8Array = NDArray[np.uint8]


@dataclass(frozen=True)
class PhotometricComparison:
    """Differences between two aligned images. Colours are in log space, where illumination is additive."""

    # Normalised correlation of the band-pass filtered images, at most 1.
    correlation: float
    # The fraction of the query that the candidate covers.
    coverage: float
    # The median chroma difference, shape (3,), which coloured illumination can cause.
    chroma_shift: Float32Array
    # The spatial variation of the chroma over the cloth.
    colourfulness: float
    # Relative changes that illumination cannot cause: in the spatial chroma variation, and in the chroma of
    # dark threads against light ones, which is measurable even where lines are too fine to align.
    hue_change: float
    dye_change: float
    # Lightness differences: their mean, their standard deviation, and the log of the contrast ratio.
    lightness_shift: float
    shading: float
    contrast_change: float

    @property
    def colour_cast(self) -> float:
        return float(np.linalg.norm(self.chroma_shift))

    def is_similar_to(self, other: PhotometricComparison) -> bool:
        """Return whether two candidates differ from one query alike, and so are nearly identical."""
        return bool(
            np.linalg.norm(self.chroma_shift - other.chroma_shift) < 0.005 + 0.1 * self.colourfulness
            and abs(self.lightness_shift - other.lightness_shift) < 0.03
            and abs(self.contrast_change - other.contrast_change) < 0.08
        )

    @property
    def has_same_colours(self) -> bool:
        # On a monochrome cloth, a strong colour cast is indistinguishable from a different dye.
        return (
            self.colour_cast < min(0.03 + self.colourfulness, 0.17)
            and self.hue_change < 0.55
            and self.dye_change < 0.4
            and abs(self.lightness_shift) < 0.4
            and self.shading < 0.35
            and abs(self.contrast_change) < 0.6
        )

    @property
    def has_different_colours(self) -> bool:
        """Whether the colours clearly differ.

        If this and `has_same_colours` are both False, the result is ambiguous.
        """
        return self.colour_cast > 0.3 or self.hue_change + self.colour_cast > 1.15


def compare_aligned_images(alignment: Alignment, config: RankingConfig) -> PhotometricComparison | None:
    """Return None if the overlap is below `config.min_samples` or `config.min_overlap`."""
    query, candidate, overlap = _warp_to_query_frame(alignment)
    query_area = abs(alignment.warp[1]) ** 2 / (alignment.candidate.width * alignment.candidate.height)
    if (
        overlap[::2, ::2].sum() < config.min_samples
        or overlap.mean() * max(1, query_area) < config.min_overlap
    ):
        return None
    query_detail, candidate_detail = _extract_fine_detail(query), _extract_fine_detail(candidate)
    if alignment.query.is_inverted:
        query_detail = -query_detail
    shifted = np.lib.stride_tricks.sliding_window_view(
        np.pad(candidate_detail, config.max_shift, "edge"), query_detail.shape
    )
    agreement = reduce(
        np.maximum, (_compute_local_mean(query_detail * shift, config) for row in shifted for shift in row)
    )
    energy = _compute_local_mean(query_detail**2 + candidate_detail**2, config) / 2

    # Compare colours only in textured regions; otherwise a uniform background would dominate.
    patterned = overlap & (energy >= min(0.15, float(energy[overlap].max())))
    log_intensity = np.array(
        [
            _compute_log_intensity(_select_pixels(cv2.GaussianBlur(pixels, (0, 0), 1.5), patterned))
            for pixels in (query, candidate)
        ]
    )
    lightness = log_intensity.mean(axis=1)
    chroma = log_intensity - lightness[:, None]
    variation = (chroma - chroma.mean(axis=2, keepdims=True)).reshape(2, -1) / np.sqrt(patterned.sum())
    contrasts = lightness.std(axis=1) + 0.02
    return PhotometricComparison(
        correlation=float(agreement[overlap].sum() / max(float(energy[overlap].sum()), 1e-6)),
        coverage=float(overlap.mean()),
        chroma_shift=_compute_quantile(chroma[0] - chroma[1], 0.5),
        colourfulness=float(np.linalg.norm(variation, axis=1).max()),
        hue_change=_compute_relative_change(variation[0], variation[1], config, noise=0.02),
        dye_change=_compute_relative_change(
            _compute_dye_contrast(query, overlap, config),
            _compute_dye_contrast(candidate, overlap, config),
            config,
            noise=0.03,
        ),
        lightness_shift=float((lightness[0] - lightness[1]).mean()),
        shading=float((lightness[0] - lightness[1]).std()),
        contrast_change=float(np.log(contrasts[0] / contrasts[1])),
    )


def _compute_relative_change(
    first: Float32Array, second: Float32Array, config: RankingConfig, noise: float
) -> float:
    """Return two chroma vectors' distance, discounting saturation, relative to the longer one's norm."""
    shorter, longer = sorted((first, second), key=lambda vector: vector @ vector)
    ratio = np.clip(shorter @ longer / max(longer @ longer, 1e-9), config.min_saturation_ratio, 1)
    return float(np.linalg.norm(shorter - ratio * longer) / (np.linalg.norm(longer) + noise))


def _warp_to_query_frame(alignment: Alignment) -> tuple[Uint8Array, Uint8Array, NDArray[np.bool_]]:
    """Return both thumbnails (height, width, 3) in the query's frame, and their overlap mask.

    They are resampled to the coarser of the two scales.
    """
    query, candidate = alignment.query.decode_thumbnail(), alignment.candidate.decode_thumbnail()
    thumbnail_scale = candidate.shape[1] / alignment.candidate.width
    scale = min(1, abs(alignment.warp[1]) * thumbnail_scale / (query.shape[0] * query.shape[1]) ** 0.5)
    height, width = (max(1, round(length * scale)) for length in query.shape[:2])
    x_centres = (np.arange(width) + 0.5) * (alignment.query.width / width)
    y_centres = (np.arange(height) + 0.5) * (alignment.query.height / height)
    grid = (x_centres + 1j * y_centres[:, None]).astype(np.complex64)
    coordinates = alignment.warp_positions(grid.ravel()).reshape(grid.shape) * thumbnail_scale - (0.5 + 0.5j)
    x, y = coordinates.real.astype(np.float32), coordinates.imag.astype(np.float32)
    return (
        np.asarray(cv2.resize(query, (width, height), interpolation=cv2.INTER_AREA), np.uint8),
        np.asarray(cv2.remap(candidate, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), np.uint8),
        (x > 0) & (y > 0) & (x < candidate.shape[1] - 1) & (y < candidate.shape[0] - 1),
    )


def _extract_fine_detail(pixels: Uint8Array) -> Float32Array:
    """Band-pass filter `pixels` and normalise the local contrast, which removes illumination and dye."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine = cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.GaussianBlur(grey, (0, 0), 2)
    return fine / np.sqrt(cv2.GaussianBlur(fine * fine, (0, 0), 2) + 2)


def _compute_log_intensity(pixels: np.ndarray) -> Float32Array:
    return np.log(pixels + np.float32(BLACK_OFFSET))


def _compute_dye_contrast(
    pixels: Uint8Array, overlap: NDArray[np.bool_], config: RankingConfig
) -> Float32Array:
    """Return the mean chroma of the locally dark pixels minus that of the locally light ones, shape (3,)."""
    log_intensity, overlap = _compute_log_intensity(pixels[::2, ::2]), overlap[::2, ::2]
    lightness = log_intensity @ np.full(3, 1 / 3, np.float32)
    hues, local_contrast = (
        _select_pixels(log_intensity, overlap) - lightness[overlap],
        (lightness - _compute_local_mean(lightness, config))[overlap],
    )
    is_dark, is_light = (
        local_contrast <= _compute_quantile(local_contrast, 0.25),
        local_contrast >= _compute_quantile(local_contrast, 0.75),
    )
    return hues.mean(axis=1, where=is_dark) - hues.mean(axis=1, where=is_light)


def _select_pixels(pixels: np.ndarray, mask: NDArray[np.bool_]) -> np.ndarray:
    """Return the pixels under `mask`, shape (3, n). NumPy is slow along a last axis of size 3."""
    return pixels.reshape(-1, 3).T.compress(mask.ravel(), axis=1)


def _compute_quantile(values: Float32Array, fraction: float) -> Float32Array:
    """Return the quantile at `fraction` along the last axis.

    A vectorised sort is faster here than `np.quantile`.
    """
    return np.sort(values)[..., round(fraction * (values.shape[-1] - 1))]


def _compute_local_mean(values: Float32Array, config: RankingConfig) -> Float32Array:
    return np.asarray(cv2.blur(values, (config.window_size, config.window_size)), np.float32)
