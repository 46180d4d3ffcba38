"""Paper 2: colour moments and local binary patterns, with a classifier and relevance feedback.

"Designing of a rigorous image retrieval system with amalgamation of artificial intelligent techniques and
relevance feedback".

The descriptor is nine colour moments, then a histogram of 256 local binary patterns. The classifier is a
one-versus-rest linear SVM, or a cascade-forward network trained by Levenberg-Marquardt on the squared error.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retrieval.methods.components import DenseLayer, LinearClassifier, fit_min_max, register_stored_type
from retrieval.methods.feedback import apply_rocchio_feedback
from retrieval.methods.published import (
    ROUTE_ALWAYS,
    PublishedDescriptor,
    PublishedMethod,
    TrainingResult,
    build_training_set,
)
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.serialization import StoredKey
from retrieval.vectors import Float16Array, Float32Array, Int64Array

PATTERN_COUNT = 256
DESCRIPTOR_SIZE = 9 + PATTERN_COUNT
_CLOCKWISE_NEIGHBOURS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))

# An SVM gives margins, not probabilities. This scale maps a clear margin among ten classes to about 0.98.
SVM_LOGIT_SCALE = 3

HIDDEN_UNITS = 10
STEPS = 20
# There are more weights than targets in a small catalogue, which plain least squares would overfit.
WEIGHT_DECAY = 4.0
MAX_DAMPING = 1e8
# Targets are 0 and 1. This scale maps a clear margin among ten classes to about 0.98.
CASCADE_LOGIT_SCALE = 6

Float64Array = NDArray[np.float64]


def extract_descriptor(image: Image.Image) -> Float16Array:
    patterns = compute_local_binary_patterns(np.asarray(image.convert("L")))
    counts = np.bincount(patterns.ravel(), minlength=PATTERN_COUNT)
    # Scaling the bins to a mean of 1 keeps rare patterns within float16's normal range.
    return np.concatenate([compute_colour_moments(image), counts / counts.mean()]).astype(np.float16)


def compute_colour_moments(image: Image.Image) -> Float32Array:
    """Return shape (9,): the RGB means, standard deviations, and cube roots of the third central moments."""
    frequencies = np.reshape(image.histogram(), (3, 256)) / (image.width * image.height)
    levels = np.arange(256)
    means = frequencies @ levels
    second_moments, third_moments = (
        (frequencies * (levels - means[:, None]) ** power).sum(axis=1) for power in (2, 3)
    )
    return np.concatenate([means, np.sqrt(second_moments), np.cbrt(third_moments)]).astype(np.float32)


def compute_local_binary_patterns(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return (height, width) codes with one bit per neighbour, set if it is at least as bright as the pixel.

    scikit-image's version interpolates on a circle, which is much slower than these eight comparisons.
    """
    height, width = grey.shape
    padded = np.pad(grey, 1, mode="edge")
    patterns = np.zeros_like(grey)
    for bit, (row, column) in enumerate(_CLOCKWISE_NEIGHBOURS):
        patterns |= (padded[row : row + height, column : column + width] >= grey).view(np.uint8) << bit
    return patterns


def train_svm(
    vectors: Float32Array, labels: Int64Array, progress: ProgressCallback = ignore_progress
) -> TrainingResult:
    from sklearn.svm import LinearSVC

    if not (training_set := build_training_set(labels)):
        return TrainingResult()
    svm = LinearSVC(dual=False).fit(vectors[training_set.indices], training_set.classes)
    layer = np.column_stack([svm.coef_, svm.intercept_]).astype(np.float32) * SVM_LOGIT_SCALE
    if len(training_set.labels) == 2:
        layer = np.vstack([-layer, layer])
    progress(1, 1)
    output = DenseLayer(layer[:, :-1].T, layer[:, -1])
    return TrainingResult(classifier=LinearClassifier(training_set.labels, output))


@register_stored_type("CascadeNetwork")
@dataclass(frozen=True)
class CascadeNetwork(LinearClassifier):
    """A network whose output layer takes the input concatenated with the hidden activations."""

    hidden: Annotated[DenseLayer, StoredKey("hidden")]

    def _compute_output_inputs(self, vectors: Float32Array) -> Float32Array:
        return np.hstack([vectors, np.tanh(self.hidden(vectors))])


@dataclass(frozen=True)
class LeastSquaresProblem:
    """`inputs` is (n, d), ending in a column of ones, and `targets` is (n, classes).

    The `hidden` weights are (d, units), and the `output` weights are (d + units, classes).
    """

    inputs: Float64Array
    targets: Float64Array

    def forward(self, hidden: Float64Array, output: Float64Array) -> tuple[Float64Array, Float64Array]:
        """Return the output layer's inputs, (n, d + units), and the residuals, (n, classes)."""
        activations = np.hstack([self.inputs, np.tanh(self.inputs @ hidden)])
        return activations, self.targets - activations @ output

    def compute_loss(self, hidden: Float64Array, output: Float64Array) -> float:
        _, residuals = self.forward(hidden, output)
        return np.square(residuals).sum() + WEIGHT_DECAY * (np.square(hidden).sum() + np.square(output).sum())

    def compute_next_weights(
        self, hidden: Float64Array, output: Float64Array, damping: float
    ) -> tuple[Float64Array, Float64Array]:
        """Return the weights after one exact step, without forming the (n * classes)-row Jacobian.

        All classes share one block of the normal equations for their output weights. Its Schur complement is
        a system in the hidden weights only, whose size is independent of the class count.
        """
        from scipy.linalg import cho_factor, cho_solve

        input_size, unit_count = hidden.shape
        ridge = WEIGHT_DECAY + damping
        activations, residuals = self.forward(hidden, output)
        derivatives, hidden_to_output = 1 - np.square(activations[:, input_size:]), output[input_size:]
        cholesky_factor = cho_factor(activations.T @ activations + ridge * np.eye(activations.shape[1]))

        def solve_output_step(target_residuals: Float64Array) -> Float64Array:
            return cho_solve(cholesky_factor, activations.T @ target_residuals - WEIGHT_DECAY * output)

        sensitivities = (self.inputs[:, :, None] * derivatives[:, None]).reshape(len(activations), -1)
        cross_term = activations.T @ sensitivities
        curvature = sensitivities.T @ sensitivities - cross_term.T @ cho_solve(cholesky_factor, cross_term)
        curvature.reshape(input_size, unit_count, input_size, unit_count)[...] *= (
            hidden_to_output @ hidden_to_output.T
        )[:, None]
        curvature[np.diag_indices_from(curvature)] += ridge
        projected_residuals = residuals - activations @ solve_output_step(residuals)
        negative_gradient = (
            self.inputs.T @ (projected_residuals @ hidden_to_output.T * derivatives) - WEIGHT_DECAY * hidden
        )
        step = cho_solve(cho_factor(curvature.T, overwrite_a=True), negative_gradient.ravel())
        hidden_step = step.reshape(hidden.shape)
        remaining_residuals = residuals - (self.inputs @ hidden_step * derivatives) @ hidden_to_output
        return hidden + hidden_step, output + solve_output_step(remaining_residuals)


def train_cascade(
    vectors: Float32Array, labels: Int64Array, progress: ProgressCallback = ignore_progress
) -> TrainingResult:
    if not (training_set := build_training_set(labels)):
        return TrainingResult()
    mean = vectors[training_set.indices].mean(axis=0, dtype=np.float64)
    inputs = np.column_stack([vectors[training_set.indices] - mean, np.ones(len(training_set.indices))])
    problem = LeastSquaresProblem(inputs, np.eye(len(training_set.labels))[training_set.classes])
    hidden, output = _minimize_loss(problem, progress)
    output_layer = _build_uncentred_layer(output * CASCADE_LOGIT_SCALE, mean)
    network = CascadeNetwork(training_set.labels, output_layer, _build_uncentred_layer(hidden, mean))
    return TrainingResult(classifier=network)


def _minimize_loss(
    problem: LeastSquaresProblem, progress: ProgressCallback
) -> tuple[Float64Array, Float64Array]:
    rng = np.random.default_rng(0)
    input_size, class_count = problem.inputs.shape[1], problem.targets.shape[1]
    weights = (
        rng.normal(0, 0.3, (input_size, HIDDEN_UNITS)),
        rng.normal(0, 0.1, (input_size + HIDDEN_UNITS, class_count)),
    )
    damping = 1.0
    for step in range(STEPS):
        while damping < MAX_DAMPING:
            candidate_weights = problem.compute_next_weights(*weights, damping)
            if problem.compute_loss(*candidate_weights) < problem.compute_loss(*weights):
                weights, damping = candidate_weights, damping / 2
                break
            damping *= 5
        progress(step + 1, STEPS)
    return weights


def _build_uncentred_layer(weights: Float64Array, mean: Float64Array) -> DenseLayer:
    """Fold the subtraction of `mean` into the bias, so that the layer takes uncentred inputs."""
    bias = weights[len(mean)] - mean @ weights[: len(mean)]
    return DenseLayer(np.delete(weights, len(mean), axis=0).astype(np.float32), bias.astype(np.float32))


_COLOUR_LBP_SVM = PublishedMethod(
    name="colour-lbp-svm",
    title="Colour moments and LBP, linear SVM",
    descriptor=PublishedDescriptor("colour-lbp-1", DESCRIPTOR_SIZE, extract_from_image=extract_descriptor),
    projections=(fit_min_max,),
    trainer=train_svm,
    distance="euclidean",
    routing_threshold=ROUTE_ALWAYS,
    feedback_rule=apply_rocchio_feedback,
)
METHODS = (
    _COLOUR_LBP_SVM,
    replace(
        _COLOUR_LBP_SVM,
        name="colour-lbp-cascade",
        title="Colour moments and LBP, cascade network",
        trainer=train_cascade,
    ),
)
