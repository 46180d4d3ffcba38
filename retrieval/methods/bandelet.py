"""Paper 4: "Content Based Image Retrieval Using Embedded Neural Networks with Bandletized Regions".

An orthogonal bandelet transform expresses each block of a wavelet band in the basis for its flow. A small
network classifies each block's contour direction, which selects the Gabor filter for its texture energy. The
descriptor is those energies, then a colour histogram.
"""

import warnings
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from typing import Annotated, Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retrieval.methods.components import (
    DenseLayer,
    LinearClassifier,
    SigmoidLayer,
    fit_min_max,
    register_stored_type,
)
from retrieval.methods.feedback import apply_rocchio_feedback
from retrieval.methods.published import (
    ROUTE_ALWAYS,
    PublishedDescriptor,
    PublishedMethod,
    TrainingResult,
    TrainingSet,
    build_training_set,
)
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.serialization import StoredKey
from retrieval.store import NO_LABEL
from retrieval.vectors import Float16Array, Float32Array, Int64Array, sigmoid


class Direction(IntEnum):
    """A contour direction. The value is its angle in multiples of 45 degrees."""

    HORIZONTAL = 0
    RISING = 1
    VERTICAL = 2
    FALLING = 3
    NO_CONTOUR = 4


BLOCK_SIZE = 8
THRESHOLD = 70.0
LEVELS = 3
# Anticlockwise from the horizontal, as the image is seen.
ANGLES = np.arange(16) * np.pi / 16
# The flow of a block that keeps its wavelet coefficients as they are.
NO_FLOW = len(ANGLES)

# The block-direction network, which is trained on synthetic blocks.
SAMPLES_PER_CLASS = 400
BLOCK_HIDDEN_UNITS = 20

CYCLES_PER_SAMPLE = {
    Direction.HORIZONTAL: 0.3,
    Direction.RISING: 0.5,
    Direction.VERTICAL: 0.4,
    Direction.FALLING: 0.5,
}
# The Gaussian's deviation, in wavelengths, that gives a bandwidth of one octave.
_SIGMA_PER_WAVELENGTH = 3 / np.pi * np.sqrt(np.log(2) / 2)

CANNY_THRESHOLDS = (40, 100)
# Levels of Haar smoothing for R, G and B, which leave 64, 32 and 32 values.
COLOUR_LEVELS = (2, 3, 3)

DESCRIPTOR_SIZE = LEVELS * len(CYCLES_PER_SAMPLE) * 2 + sum(256 >> level for level in COLOUR_LEVELS)

# The one-versus-rest networks, and the vote.
IMAGES_PER_CLASS = 30
HIDDEN_UNITS = 20
STEPS = 300
LEARNING_RATE = 0.02
WEIGHT_DECAY = 0.01
VOTER_COUNT = 5


def extract_descriptor(image: Image.Image) -> Float16Array:
    energies = [
        compute_texture_energy(level).ravel()
        for level in compute_bandelet_transform(np.asarray(image.convert("L")))
    ]
    concatenated = np.concatenate([*energies, compute_edge_colour_histogram(np.asarray(image))])
    # Without the square root, a few large bin values would dominate min-max scaling.
    return np.sqrt(concatenated).astype(np.float16)


@dataclass(frozen=True)
class WaveletLevel:
    """One wavelet level. `flows` is shaped (3 bands, rows, columns), and indexes `ANGLES`."""

    flows: Int64Array
    coefficients: Float32Array
    approximation: Float32Array

    def apply_threshold(self) -> Self:
        return replace(self, coefficients=self.coefficients * (np.abs(self.coefficients) >= THRESHOLD))

    def to_wavelet_blocks(self) -> Float32Array:
        """Return wavelet coefficients, shape (3 bands, rows, columns, BLOCK_SIZE, BLOCK_SIZE)."""
        blocks = np.empty_like(self.coefficients)
        for flow in np.unique(self.flows):
            mask = self.flows == flow
            blocks[mask] = self.coefficients[mask] @ get_flow_bases()[flow].T
        return blocks.reshape(*self.flows.shape, BLOCK_SIZE, BLOCK_SIZE)


def compute_bandelet_transform(grey: NDArray[np.number]) -> list[WaveletLevel]:
    """Return the levels of (height, width) `grey`, finest first, mirror-padded at the right and bottom."""
    padding = [(0, -length % (BLOCK_SIZE << LEVELS)) for length in grey.shape]
    approximation = np.pad(grey.astype(np.float32), padding, mode="symmetric")
    levels = []
    for _ in range(LEVELS):
        approximation, *bands = compute_haar_bands(approximation)
        blocks = np.stack([split_into_blocks(band) for band in bands])
        levels.append(WaveletLevel(*bandeletise_blocks(blocks), approximation))
    return levels


def compute_haar_bands(plane: Float32Array) -> list[Float32Array]:
    """Return the approximation band, then the horizontal, vertical and diagonal detail bands."""

    def split_rows(values: Float32Array) -> tuple[Float32Array, Float32Array]:
        scaled = values * np.float32(0.5**0.5)
        return (scaled[::2] + scaled[1::2]).T, (scaled[::2] - scaled[1::2]).T

    (approximation, vertical), (horizontal, diagonal) = map(split_rows, split_rows(plane))
    return [approximation, horizontal, vertical, diagonal]


def split_into_blocks(plane: NDArray[Any]) -> Float32Array:
    """Reshape `plane` to (rows, columns, BLOCK_SIZE, BLOCK_SIZE)."""
    return plane.reshape(len(plane) // BLOCK_SIZE, BLOCK_SIZE, -1, BLOCK_SIZE).swapaxes(1, 2)


def bandeletise_blocks(blocks: Float32Array) -> tuple[Int64Array, Float32Array]:
    """Return each block's flow index, and its coefficients in that flow's basis.

    A block with no coefficient that reaches `THRESHOLD` has no contour, and gets `NO_FLOW`.
    """
    coefficients = blocks.reshape(*blocks.shape[:-2], BLOCK_SIZE**2).astype(np.float32)
    flows = np.full(blocks.shape[:-2], NO_FLOW)
    has_contour = np.abs(coefficients).max(axis=-1) >= THRESHOLD
    candidates = coefficients[has_contour] @ get_flow_bases()[:NO_FLOW]
    flows[has_contour] = _compute_lagrangian(candidates).argmin(axis=0)
    coefficients[has_contour] = candidates[flows[has_contour], np.arange(has_contour.sum())]
    return flows, coefficients


def _compute_lagrangian(coefficients: Float32Array) -> Float32Array:
    """The squared error of thresholding, plus the squared threshold for each coefficient kept."""
    return np.minimum(np.square(coefficients), THRESHOLD**2).sum(axis=-1)


def compute_flow_coordinates(
    angle: float | NDArray[np.floating],
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return each sample's offset from the block centre, along and across the flow at `angle`."""
    down, right = np.indices((BLOCK_SIZE, BLOCK_SIZE)).reshape(2, -1) - (BLOCK_SIZE - 1) / 2
    return right * np.cos(angle) - down * np.sin(angle), right * np.sin(angle) + down * np.cos(angle)


@cache
def get_flow_bases() -> Float32Array:
    """Return orthonormal column bases, shape (NO_FLOW + 1, BLOCK_SIZE**2, BLOCK_SIZE**2), by flow."""
    return np.stack([*map(_build_alpert_basis, ANGLES), np.eye(BLOCK_SIZE**2)]).astype(np.float32)


def _build_alpert_basis(angle: float) -> Float32Array:
    """Gram-Schmidt over first-degree polynomials on ever narrower strips that run with the flow."""
    along, across = compute_flow_coordinates(angle)
    # Rounded so that samples on one flow line tie, whatever the processor.
    ranks = np.argsort(np.lexsort((along, across.round(6))))
    basis = np.zeros((BLOCK_SIZE**2, 0))
    for width in BLOCK_SIZE**2 >> np.arange(6):
        for strip in range(BLOCK_SIZE**2 // width):
            for polynomial in (np.ones_like(along), along, across):
                vector = polynomial * (ranks // width == strip)
                vector -= basis @ (basis.T @ vector)
                if (length := np.linalg.norm(vector)) > 1e-4:
                    basis = np.column_stack([basis, vector / length])
    return basis.astype(np.float32)


def compute_block_directions(level: WaveletLevel) -> Int64Array:
    """Return `Direction` values, shape (rows, columns), classified from the thresholded coefficients."""
    geometry = np.linalg.norm(level.apply_threshold().to_wavelet_blocks(), axis=0)
    has_flow = (level.flows != NO_FLOW).any(axis=0)
    directions = np.full(has_flow.shape, Direction.NO_CONTOUR.value)
    directions[has_flow] = classify_blocks(geometry[has_flow].reshape(-1, BLOCK_SIZE**2))
    return directions


def classify_blocks(blocks: Float32Array) -> Int64Array:
    """Map (n, BLOCK_SIZE**2) `blocks` to (n,) `Direction` values."""
    hidden, output = _get_direction_network()
    return output.predict_probabilities(hidden(_normalize_contrast(blocks))).argmax(axis=1)


def generate_training_blocks(count: int, seed: int) -> tuple[Float32Array, Int64Array]:
    """Return `count` flattened blocks per class, and their classes.

    Each is one or two noisy parallel strokes, or only speckle for `NO_CONTOUR`.
    """
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(len(Direction)), count)
    per_block_shape, per_sample_shape = (len(classes), 1), (len(classes), BLOCK_SIZE**2)
    angles = (classes[:, None] + rng.uniform(-0.4, 0.4, per_block_shape)) * np.pi / 4
    _, across = compute_flow_coordinates(angles)

    def generate_stroke() -> Float32Array:
        offset, width = rng.uniform(-3.5, 3.5, per_block_shape), rng.uniform(0.4, 1.2, per_block_shape)
        return np.exp(-np.square((across - offset) / width))

    strokes = generate_stroke() + generate_stroke() * rng.integers(2, size=per_block_shape)
    strokes *= rng.uniform(0.4, 1, per_sample_shape)
    strokes[classes == Direction.NO_CONTOUR] = 0
    speckle = rng.random(per_sample_shape) ** rng.uniform(0, 8, per_block_shape)
    speckle *= rng.uniform(0, 0.5, per_block_shape)
    return (strokes + speckle).astype(np.float32), classes


def _normalize_contrast(blocks: Float32Array) -> Float32Array:
    scaled = blocks / np.maximum(blocks.max(axis=1, keepdims=True), 1e-9)
    return scaled - scaled.mean(axis=1, keepdims=True)


@cache
def _get_direction_network() -> tuple[SigmoidLayer, LinearClassifier]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    blocks, classes = generate_training_blocks(SAMPLES_PER_CLASS, seed=0)
    network = MLPClassifier(
        (BLOCK_HIDDEN_UNITS,), "logistic", solver="lbfgs", alpha=0.1, max_iter=300, random_state=0
    )
    # Each worker trains its own copy; float64 keeps the copies consistent across processors.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(_normalize_contrast(blocks).astype(float), classes)
    hidden, output = zip(network.coefs_, network.intercepts_, strict=True)
    return SigmoidLayer(*hidden), LinearClassifier(network.classes_, DenseLayer(*output))


def compute_texture_energy(level: WaveletLevel) -> Float32Array:
    """Return the mean and standard deviation of the eigenvalue magnitudes, shape (directions, 2).

    Blocks of other directions count as zeros, so the energy also reflects the fraction of blocks in a
    direction.
    """
    directions = compute_block_directions(level)
    energy = np.zeros((len(CYCLES_PER_SAMPLE), 2), np.float32)
    for direction in CYCLES_PER_SAMPLE:
        if (mask := directions == direction).any():
            responses = split_into_blocks(compute_gabor_response(level.approximation, direction))
            magnitudes = np.zeros(responses.shape[:-1], np.float32)
            magnitudes[mask] = np.abs(np.linalg.eigvals(responses[mask]))
            energy[direction] = magnitudes.mean(), magnitudes.std()
    return energy


def compute_gabor_response(plane: Float32Array, direction: Direction) -> Float32Array:
    real, imaginary = (cv2.filter2D(plane, -1, kernel) for kernel in _build_gabor_kernels(direction))
    return np.asarray(np.hypot(real, imaginary), np.float32)


@cache
def _build_gabor_kernels(direction: Direction) -> list[Float32Array]:
    # OpenCV's angle is the wave's, which runs across the contour, and its y axis points down.
    angle, wavelength = np.pi / 2 - direction * np.pi / 4, 1 / CYCLES_PER_SAMPLE[direction]
    sigma = _SIGMA_PER_WAVELENGTH * wavelength
    kernel_size = 2 * int(np.ceil(3 * sigma * np.abs([np.cos(angle), np.sin(angle)]).max())) + 1
    kernels = (
        cv2.getGaborKernel((kernel_size, kernel_size), sigma, angle, wavelength, 1, phase)
        for phase in (0, np.pi / 2)
    )
    return [(kernel / (2 * np.pi * sigma**2)).astype(np.float32) for kernel in kernels]


def compute_edge_colour_histogram(rgb: NDArray[np.uint8]) -> Float32Array:
    """Return the (128,) histogram of (height, width, 3) `rgb`, with its luma replaced by its edge map."""
    luma, *chroma = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    edges = cv2.Canny(cv2.GaussianBlur(luma, (0, 0), 2**0.5), *CANNY_THRESHOLDS, L2gradient=True)
    channels = cv2.split(cv2.cvtColor(cv2.merge([edges, *chroma]), cv2.COLOR_YCrCb2RGB))
    counts = (np.bincount(np.asarray(channel, np.uint8).ravel(), minlength=256) for channel in channels)
    reduced = [
        (count / count.mean()).reshape(-1, 2**level).sum(axis=1) / 2 ** (level / 2)
        for count, level in zip(counts, COLOUR_LEVELS, strict=True)
    ]
    return np.concatenate(reduced).astype(np.float32)


@register_stored_type("OneAgainstAll")
@dataclass(frozen=True)
class OneAgainstAll:
    """One network per label.

    `hidden` concatenates their hidden layers; `output_weights` is (labels, units).
    """

    labels: Annotated[Int64Array, StoredKey("labels")]
    hidden: Annotated[SigmoidLayer, StoredKey("hidden")]
    output_weights: Annotated[Float32Array, StoredKey("output_weights")]
    output_bias: Annotated[Float32Array, StoredKey("output_bias")]

    def predict_probabilities(self, vectors: Float32Array) -> Float32Array:
        activations = self.hidden(vectors).reshape(len(vectors), *self.output_weights.shape)
        scores = sigmoid((activations * self.output_weights).sum(axis=2) + self.output_bias) + 1e-9
        return scores / scores.sum(axis=1, keepdims=True)


@register_stored_type("NeighbourVote")
@dataclass(frozen=True)
class NeighbourVote:
    """Averages the networks' probabilities over an image and its nearest gallery images.

    `neighbours` is (gallery, d), and `votes` is (gallery, labels).
    """

    networks: Annotated[OneAgainstAll, StoredKey("networks")]
    neighbours: Annotated[Float32Array, StoredKey("neighbours")]
    votes: Annotated[Float32Array, StoredKey("votes")]

    @property
    def labels(self) -> Int64Array:
        return self.networks.labels

    def predict_probabilities(self, vectors: Float32Array) -> Float32Array:
        distances = np.square(self.neighbours).sum(axis=1) - 2 * vectors @ self.neighbours.T
        nn_indices = np.argsort(distances, axis=1, kind="stable")[:, : self._neighbour_count]
        votes = self.networks.predict_probabilities(vectors) + self.votes[nn_indices].sum(axis=1)
        return votes / votes.sum(axis=1, keepdims=True)

    @property
    def _neighbour_count(self) -> int:
        # Capped by the mean class size, or neighbouring classes would outvote a very small one.
        return min(VOTER_COUNT, len(self.neighbours) // len(self.labels)) - 1


def draw_class_ranks(labels: Int64Array, seed: int) -> Int64Array:
    """Return each image's zero-based rank, shape (n,), in a random permutation of its class."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    return np.argsort(order) - np.searchsorted(labels[order], labels)


def train_one_against_all(
    vectors: Float32Array, labels: Int64Array, progress: ProgressCallback = ignore_progress
) -> TrainingResult:
    is_sampled = draw_class_ranks(labels, seed=0) < IMAGES_PER_CLASS
    if not (training_set := build_training_set(np.where(is_sampled, labels, NO_LABEL))):
        return TrainingResult()
    networks = _train_networks(vectors[training_set.indices], training_set, progress)
    vote = NeighbourVote(networks, vectors, networks.predict_probabilities(vectors))
    return TrainingResult(classifier=vote)


def _train_networks(
    inputs: Float32Array, training_set: TrainingSet, progress: ProgressCallback
) -> OneAgainstAll:
    """Train all networks at once on their summed squared error, which is valid as they share no weights."""
    import torch

    class_count, mean = len(training_set.labels), inputs.mean(axis=0)
    rng = np.random.default_rng(0)
    shapes = (
        (len(mean), class_count * HIDDEN_UNITS),
        (class_count * HIDDEN_UNITS,),
        (class_count, HIDDEN_UNITS),
        (class_count,),
    )
    arrays = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]
    hidden, hidden_bias, output, output_bias = tensors = [
        torch.from_numpy(array).requires_grad_() for array in arrays
    ]
    centred, targets = torch.from_numpy(inputs - mean), torch.eye(class_count)[training_set.classes]
    # Balance positives and negatives; otherwise always predicting 0 would have a low loss.
    loss_weights = targets / targets.mean(dim=0) + (1 - targets) / (1 - targets).mean(dim=0)
    parameter_groups: list[dict[str, Any]] = [
        {"params": [hidden, output], "weight_decay": WEIGHT_DECAY},
        {"params": [hidden_bias, output_bias]},
    ]
    optimizer = torch.optim.Adam(parameter_groups, LEARNING_RATE)
    for step in range(STEPS):
        optimizer.zero_grad()
        activations = torch.sigmoid(centred @ hidden + hidden_bias).unflatten(1, output.shape)
        predictions = torch.sigmoid((activations * output).sum(dim=2) + output_bias)
        (loss_weights * (predictions - targets).square()).sum().backward()
        optimizer.step()
        progress(step + 1, STEPS)
    weights, bias, *outputs = (tensor.detach().numpy() for tensor in tensors)
    return OneAgainstAll(training_set.labels, SigmoidLayer(weights, bias - mean @ weights), *outputs)


METHODS = (
    PublishedMethod(
        name="bandelet",
        title="Bandelets and edge colours",
        descriptor=PublishedDescriptor("bandelet-1", DESCRIPTOR_SIZE, extract_from_image=extract_descriptor),
        projections=(fit_min_max,),
        trainer=train_one_against_all,
        distance="euclidean",
        routing_threshold=ROUTE_ALWAYS,
        feedback_rule=apply_rocchio_feedback,
    ),
)
