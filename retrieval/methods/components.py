"""The fitted components that the published methods share, in NumPy, and their serialisation.

A projection is fitted on (n, d) gallery vectors, and its output dimension does not depend on n.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from retrieval.serialization import StoredKey, deserialize, get_stored_keys, serialize
from retrieval.vectors import Float32Array, Int64Array, build_slices, l2_normalize, sigmoid, softmax

FINE_TUNING_STEPS = 50
# A range fitted on few images can be tiny; clipping keeps later images within float16.
MIN_MAX_LIMIT = 10

STORED_TYPES: dict[str, type] = {}
_TYPE_KEYS: dict[type, str] = {}


def register_stored_type[T: type](key: str) -> Callable[[T], T]:
    """Register a dataclass as a component. `key` is stored in fitted models, so it must not change."""

    def register_class(cls: T) -> T:
        STORED_TYPES[key], _TYPE_KEYS[cls] = cls, key
        return cls

    return register_class


def serialize_component(component: Any, name: str) -> dict[str, NDArray[Any]]:
    if component is None:
        return {}
    if isinstance(component, np.ndarray):
        return {name: component}
    arrays = {f"{name}:kind": np.array(_TYPE_KEYS[type(component)])}
    for key, value in serialize(component).items():
        arrays |= serialize_component(value, f"{name}.{key}")
    return arrays


def deserialize_component(arrays: Mapping[str, NDArray[Any]], name: str) -> Any:
    if f"{name}:kind" not in arrays:
        return arrays.get(name)
    cls = STORED_TYPES[str(arrays[f"{name}:kind"])]
    return deserialize(
        cls, {key: deserialize_component(arrays, f"{name}.{key}") for key in get_stored_keys(cls)}
    )


class Classifier(Protocol):
    @property
    def labels(self) -> Int64Array: ...

    def predict_probabilities(self, vectors: Float32Array) -> Float32Array:
        """Map (n, d) `vectors` to (n, len(labels)) probabilities."""


@register_stored_type("Dense")
@dataclass(frozen=True)
class DenseLayer:
    weights: Annotated[Float32Array, StoredKey("weights")]
    bias: Annotated[Float32Array, StoredKey("bias")]

    def __call__(self, vectors: Float32Array) -> Float32Array:
        return vectors @ self.weights + self.bias


@register_stored_type("SigmoidLayer")
class SigmoidLayer(DenseLayer):
    def __call__(self, vectors: Float32Array) -> Float32Array:
        return sigmoid(super().__call__(vectors))


@register_stored_type("LinearClassifier")
@dataclass(frozen=True)
class LinearClassifier:
    """A linear SVM, or a network's output layer."""

    labels: Annotated[Int64Array, StoredKey("labels")]
    output: Annotated[DenseLayer, StoredKey("output")]

    def predict_probabilities(self, vectors: Float32Array) -> Float32Array:
        return softmax(self.output(self._compute_output_inputs(vectors)))

    def fine_tune(self, vectors: Float32Array, allowed_labels: NDArray[np.bool_]) -> Self:
        """Return a copy with its output layer fine-tuned on (n, d) `vectors`.

        `allowed_labels` is an (n, len(labels)) mask of the labels that each vector may have.
        """
        if not len(vectors):
            return self
        inputs = self._compute_output_inputs(vectors)
        # The step size comes from an upper bound on the loss curvature, so no step overshoots.
        learning_rate = 2 / (np.square(inputs).sum() + len(inputs))
        output = self.output
        for _ in range(FINE_TUNING_STEPS):
            logits = output(inputs)
            step = learning_rate * (softmax(np.where(allowed_labels, logits, -np.inf)) - softmax(logits))
            output = DenseLayer(output.weights + inputs.T @ step, output.bias + step.sum(axis=0))
        return replace(self, output=output)

    def _compute_output_inputs(self, vectors: Float32Array) -> Float32Array:
        return vectors


@register_stored_type("Normaliser")
@dataclass(frozen=True)
class BlockNormalizer:
    """L2-normalises each block of consecutive columns; `block_sizes` gives their widths."""

    block_sizes: Annotated[Int64Array, StoredKey("lengths")]

    def __call__(self, vectors: Float32Array) -> Float32Array:
        return np.hstack(
            [l2_normalize(vectors[:, columns]) for columns in build_slices(self.block_sizes.tolist())]
        )


@register_stored_type("MinMax")
@dataclass(frozen=True)
class MinMaxScaler:
    minimum: Annotated[Float32Array, StoredKey("least")]
    value_range: Annotated[Float32Array, StoredKey("extent")]

    def __call__(self, vectors: Float32Array) -> Float32Array:
        return ((vectors - self.minimum) / self.value_range).clip(-MIN_MAX_LIMIT, MIN_MAX_LIMIT)


@register_stored_type("Pca")
@dataclass(frozen=True)
class PcaProjection:
    mean: Annotated[Float32Array, StoredKey("mean")]
    components: Annotated[Float32Array, StoredKey("axes")]

    def __call__(self, vectors: Float32Array) -> Float32Array:
        return (vectors - self.mean) @ self.components


@register_stored_type("Lsh")
@dataclass(frozen=True)
class LshEncoder:
    """Random-hyperplane LSH: maps (n, d) vectors to (n, bits) codes of 0 and 1. `normals` is (bits, d)."""

    mean: Annotated[Float32Array, StoredKey("mean")]
    normals: Annotated[Float32Array, StoredKey("normals")]

    def __call__(self, vectors: Float32Array) -> Float32Array:
        return ((vectors - self.mean) @ self.normals.T > 0).astype(np.float32)


def fit_min_max(vectors: Float32Array) -> MinMaxScaler:
    samples = vectors if len(vectors) else np.zeros((1, vectors.shape[1]), np.float32)
    value_range = np.ptp(samples, axis=0)
    return MinMaxScaler(samples.min(axis=0), np.where(value_range > 0, value_range, np.float32(1)))


def fit_pca(vectors: Float32Array, dimensions: int) -> PcaProjection:
    mean = _compute_mean(vectors)
    principal_axes = np.linalg.svd(vectors - mean, full_matrices=False).Vh[:dimensions]
    # Pad a rank-deficient gallery with random axes, to discriminate images that are added later.
    random_axes = _sample_directions(dimensions - len(principal_axes), len(mean))
    return PcaProjection(mean, np.linalg.qr(np.vstack([principal_axes, random_axes]).T).Q)


def fit_lsh(vectors: Float32Array, bits: int) -> LshEncoder:
    """Fit an encoder. A code with fewer `bits` is a prefix of a longer one."""
    return LshEncoder(_compute_mean(vectors), _sample_directions(bits, vectors.shape[1]))


def _compute_mean(vectors: Float32Array) -> Float32Array:
    # Centring a single image would map it to zero.
    return vectors.mean(axis=0) if len(vectors) > 1 else np.zeros(vectors.shape[1], np.float32)


def _sample_directions(count: int, dimensions: int) -> Float32Array:
    return np.random.default_rng(0).standard_normal((count, dimensions), np.float32)
