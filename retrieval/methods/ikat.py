"""Paper 3: a convolutional network trained on the collection, with hashed features.

"Content-Based Image Retrieval for Traditional Indonesian Woven Fabric Images Using a Modified Convolutional
Neural Network Method".

The network is trained per collection, so the raw descriptor is its input image. It is stored as ONNX bytes.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from retrieval.methods.components import DenseLayer, LinearClassifier, register_stored_type
from retrieval.methods.feedback import apply_nearest_neighbour_feedback
from retrieval.methods.published import (
    ROUTE_NEVER,
    PublishedDescriptor,
    PublishedMethod,
    TrainingResult,
    build_training_set,
)
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.serialization import StoredKey
from retrieval.vectors import Float16Array, Float32Array, Int64Array

INPUT_SIZE = 256
# YUV 4:2:0 stores chroma at half resolution, as most JPEGs do, and takes half the space of RGB.
_PLANES_SHAPE = (INPUT_SIZE * 3 // 2, INPUT_SIZE)
DESCRIPTOR_SIZE = _PLANES_SHAPE[0] * _PLANES_SHAPE[1]
FEATURE_SIZE = 256

EPOCHS = 20
MAX_DEGREES = 20
MAX_ZOOM = 1.3

AffineMatrix = NDArray[np.float64]


def extract_descriptor(image: Image.Image) -> Float16Array:
    square = np.asarray(image.resize((INPUT_SIZE, INPUT_SIZE), Image.Resampling.BICUBIC))
    return cv2.cvtColor(square, cv2.COLOR_RGB2YUV_I420).ravel().astype(np.float16)


def decode_descriptor(descriptor: NDArray[np.number]) -> NDArray[np.uint8]:
    """Return the uint8 RGB image, shape (INPUT_SIZE, INPUT_SIZE, 3)."""
    planes = descriptor.astype(np.uint8).reshape(_PLANES_SHAPE)
    return np.asarray(cv2.cvtColor(planes, cv2.COLOR_YUV2RGB_I420), np.uint8)


@register_stored_type("IkatFeatures")
@dataclass(frozen=True)
class IkatEncoder:
    """Maps (n, DESCRIPTOR_SIZE) raw descriptors to the last dense layer's (n, FEATURE_SIZE) activations."""

    onnx: Annotated[NDArray[np.uint8], StoredKey("onnx")]

    def __call__(self, descriptors: NDArray[np.number]) -> Float32Array:
        features = [
            self._session.run(None, {"pixels": decode_descriptor(descriptor)[None]})[0]
            for descriptor in descriptors
        ]
        return np.array(features, np.float32).reshape(len(descriptors), FEATURE_SIZE)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime  # Slow to import, and no other method needs it to rank.

        options = onnxruntime.SessionOptions()
        # Without a thread pool, the session is fork-safe.
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.onnx.tobytes(), options, ["CPUExecutionProvider"])


def train_ikat(
    descriptors: NDArray[np.floating],
    labels: Int64Array,
    progress: ProgressCallback = ignore_progress,
    epochs: int = EPOCHS,
) -> TrainingResult:
    """Train on the labelled rows. With fewer than two classes, keep the random initial weights."""
    import torch

    from retrieval.extraction.torch_modules.onnx_export import convert_to_onnx
    from retrieval.methods.training import IkatBackbone, export_linear_layer, train_classifier, use_fixed_seed

    rng, classifier = np.random.default_rng(0), None
    with use_fixed_seed(), ThreadPoolExecutor(torch.get_num_threads()) as executor:
        backbone = IkatBackbone(FEATURE_SIZE)
        if training_set := build_training_set(labels):

            def augment_image(index: int, matrix: AffineMatrix) -> NDArray[np.uint8]:
                return warp_image(decode_descriptor(descriptors[index]), matrix)

            def load_batch(indices: Int64Array) -> NDArray[np.uint8]:
                # Sampled in the calling thread, so that thread scheduling does not affect the result.
                matrices = [sample_affine_matrix(rng) for _ in indices]
                return np.stack(list(executor.map(augment_image, training_set.indices[indices], matrices)))

            output = torch.nn.Linear(FEATURE_SIZE, len(training_set.labels))
            network = torch.nn.Sequential(backbone, output)
            train_classifier(network, load_batch, training_set.classes, epochs, progress)
            classifier = LinearClassifier(training_set.labels, DenseLayer(*export_linear_layer(output)))
    model = convert_to_onnx(backbone, [torch.zeros(1, INPUT_SIZE, INPUT_SIZE, 3, dtype=torch.uint8)])
    return TrainingResult(IkatEncoder(np.frombuffer(model.SerializeToString(), np.uint8)), classifier)


def sample_affine_matrix(rng: np.random.Generator) -> AffineMatrix:
    """Return a (2, 3) matrix that combines a random rotation, zoom, crop and horizontal flip."""
    zoom, centre = rng.uniform(1, MAX_ZOOM), (INPUT_SIZE - 1) / 2
    matrix = cv2.getRotationMatrix2D((centre, centre), rng.uniform(-MAX_DEGREES, MAX_DEGREES), zoom)
    matrix[:, 2] = matrix[:, 2] + rng.uniform(-1, 1, 2) * (zoom - 1) * centre
    if rng.integers(2):
        matrix[0] = (0, 0, INPUT_SIZE - 1) - matrix[0]
    return np.asarray(matrix, np.float64)


def warp_image(image: NDArray[np.uint8], matrix: AffineMatrix) -> NDArray[np.uint8]:
    return np.asarray(
        cv2.warpAffine(image, matrix, (INPUT_SIZE, INPUT_SIZE), borderMode=cv2.BORDER_REFLECT), np.uint8
    )


_IKAT = PublishedMethod(
    name="ikat-cnn",
    title="Ikat CNN, 256-bit codes",
    descriptor=PublishedDescriptor("ikat-input-1", DESCRIPTOR_SIZE, extract_from_image=extract_descriptor),
    projections=(),
    trainer=train_ikat,
    distance="hamming",
    routing_threshold=ROUTE_NEVER,
    feedback_rule=apply_nearest_neighbour_feedback,
    bits=256,
)
METHODS = (
    _IKAT,
    *(
        replace(_IKAT, name=f"ikat-cnn-{bits}", title=f"Ikat CNN, {bits}-bit codes", bits=bits)
        for bits in (64, 6)
    ),
)
