"""Paper 1: "Content-based image retrieval of Indian traditional textile motifs using deep feature fusion".

It concatenates the global features of two frozen backbones, and trains a classification head on them.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from retrieval.extraction.backbone_config import BackboneConfig, FeatureLayer
from retrieval.methods.components import (
    BlockNormalizer,
    DenseLayer,
    LinearClassifier,
    fit_pca,
    register_stored_type,
)
from retrieval.methods.feedback import apply_nearest_neighbour_feedback
from retrieval.methods.published import (
    ROUTE_WHEN_CONFIDENT,
    PublishedDescriptor,
    PublishedMethod,
    TrainingResult,
    build_training_set,
)
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.vectors import Float32Array, Int64Array

# In both backbones, the stage whose feature map the original classifier pools.
FINAL_STAGE = 4
INPUT_SIZE = 299
INCEPTION_RESNET_V2 = BackboneConfig(
    name="inception_resnet_v2",
    title="InceptionResNetV2",
    checkpoint="timm/inception_resnet_v2.tf_in1k",
    licence="Apache-2.0",
    input_size=INPUT_SIZE,
    feature_layers=(FeatureLayer("inception_resnet_v2", block=FINAL_STAGE, channels=1536, is_global=True),),
    is_transformer=False,
)
INCEPTION_V3 = BackboneConfig(
    name="inception_v3",
    title="InceptionV3",
    checkpoint="timm/inception_v3.tv_in1k",
    licence="Apache-2.0",
    input_size=INPUT_SIZE,
    feature_layers=(FeatureLayer("inception_v3", block=FINAL_STAGE, channels=2048, is_global=True),),
    is_transformer=False,
)
BACKBONES = (INCEPTION_RESNET_V2, INCEPTION_V3)
DESCRIPTOR_SIZE = sum(network.feature_layers[0].channels for network in BACKBONES)

HIDDEN_UNITS = 2048
DROPOUT = 0.3
EPOCHS = 20


@register_stored_type("ReluLayer")
class ReluLayer(DenseLayer):
    def __call__(self, vectors: Float32Array) -> Float32Array:
        return np.maximum(super().__call__(vectors), 0)


def train_head(
    vectors: Float32Array, labels: Int64Array, progress: ProgressCallback = ignore_progress
) -> TrainingResult:
    """Return the layer that maps (n, d) `vectors` to (n, HIDDEN_UNITS) features, and their classifier."""
    from torch import nn

    from retrieval.methods.training import export_linear_layer, train_classifier, use_fixed_seed

    if not (training_set := build_training_set(labels)):
        return TrainingResult()
    inputs = vectors[training_set.indices]
    mean = inputs.mean(axis=0)
    # L2-normalised features are small, and would need many more epochs without standardisation.
    std = float((inputs - mean).std()) or 1.0
    with use_fixed_seed():
        hidden = nn.Linear(inputs.shape[1], HIDDEN_UNITS)
        output = nn.Linear(HIDDEN_UNITS, len(training_set.labels))
        head = nn.Sequential(hidden, nn.ReLU(), nn.Dropout(DROPOUT), output)
        train_classifier(
            head, lambda indices: (inputs[indices] - mean) / std, training_set.classes, EPOCHS, progress
        )
    weights, bias = export_linear_layer(hidden)
    feature_layer = ReluLayer(weights / std, bias - mean @ weights / std)
    classifier = LinearClassifier(training_set.labels, DenseLayer(*export_linear_layer(output)))
    return TrainingResult(feature_layer, classifier)


_INCEPTION = PublishedMethod(
    name="inception",
    title="Inception fusion, Manhattan distance",
    descriptor=PublishedDescriptor("inception-1", DESCRIPTOR_SIZE, BACKBONES),
    projections=(lambda vectors: BlockNormalizer(np.array([DESCRIPTOR_SIZE])),),
    trainer=train_head,
    distance="manhattan",
    routing_threshold=ROUTE_WHEN_CONFIDENT,
    feedback_rule=apply_nearest_neighbour_feedback,
)
_INCEPTION_PCA = replace(
    _INCEPTION,
    name="inception-pca",
    title="Inception fusion, PCA to 1,024, Manhattan distance",
    projections=(*_INCEPTION.projections, partial(fit_pca, dimensions=1024)),
)
METHODS = (
    _INCEPTION,
    *(
        replace(
            _INCEPTION,
            name=f"inception-{name}",
            title=f"Inception fusion, {name.title()} distance",
            distance=name,
        )
        for name in ("euclidean", "jeffrey", "tanimoto")
    ),
    _INCEPTION_PCA,
    replace(
        _INCEPTION_PCA,
        name="inception-pca-euclidean",
        title="Inception fusion, PCA to 1,024, Euclidean distance",
        distance="euclidean",
    ),
)
