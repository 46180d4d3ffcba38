"""The default method and its fitted model. Fitting is unsupervised: labels are ignored."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from retrieval.config import RankingConfig
from retrieval.extraction import masks
from retrieval.extraction.backbone_config import BackboneConfig, FeatureLayer
from retrieval.extraction.colour_histograms import HISTOGRAM_LENGTH
from retrieval.extraction.descriptors import DescriptorComponent, FusedDescriptorSpec
from retrieval.methods.base import FUSION, FittedModel, RetrievalMethod
from retrieval.progress import ProgressCallback, ignore_progress
from retrieval.query import Query, Ranking
from retrieval.ranking import image_ranking
from retrieval.ranking.projection import Projection, ProjectionConfig, Scaler, fit_projection
from retrieval.ranking.spaces import DETAIL, IDENTITY, STYLE, SUBJECT
from retrieval.serialization import deserialize, get_stored_keys, serialize
from retrieval.store import INNER_PRODUCT, VectorStore
from retrieval.vectors import Float16Array, Float32Array, Int64Array, l2_normalize, l2_normalize_nonzero


@dataclass(frozen=True)
class FusedMethod(RetrievalMethod):
    detects_roi: ClassVar[bool] = True
    matches_instances: ClassVar[bool] = True
    supports_text_queries: ClassVar[bool] = True
    supports_attribution: ClassVar[bool] = True
    is_colour_invariant: ClassVar[bool] = True
    refits_automatically: ClassVar[bool] = True
    loads_slowly: ClassVar[bool] = False

    descriptor: FusedDescriptorSpec
    # Keyed by space. The identity space's projection produces only its texture columns.
    projections: Mapping[str, ProjectionConfig]

    def fit(
        self, descriptors: Float16Array, labels: Int64Array, progress: ProgressCallback = ignore_progress
    ) -> FusedModel:
        spec = self.descriptor
        descriptors = descriptors.reshape(len(descriptors), spec.size)
        components = spec.get_components(descriptors), [component.length for component in spec.components]
        windows = (
            spec.get_window_features(descriptors).reshape(-1, sum(spec.window_lengths)),
            spec.window_lengths,
        )
        projections = {
            space: fit_projection(*(windows if space == DETAIL else components), settings)
            for space, settings in self.projections.items()
        }
        return FusedModel(
            self, projections, codebook=masks.fit_codebook(spec.get_sampled_tokens(descriptors))
        )

    def load_model(self, data: bytes) -> FusedModel:
        arrays = np.load(io.BytesIO(data), allow_pickle=False)
        projections = {
            space: Projection(
                deserialize(Scaler, {key: arrays[f"{space}.{key}"] for key in get_stored_keys(Scaler)}),
                arrays[f"{space}.matrix"],
            )
            for space in self.projections
        }
        return FusedModel(self, projections, codebook=arrays["cloth_words"])


@dataclass(frozen=True)
class FusedModel(FittedModel):
    distance: ClassVar[str] = INNER_PRODUCT

    method: FusedMethod
    projections: Mapping[str, Projection]

    @property
    def spaces(self) -> dict[str, int]:
        lengths = {space: projection.matrix.shape[1] for space, projection in self.projections.items()}
        lengths[IDENTITY] += HISTOGRAM_LENGTH
        return lengths | {SUBJECT: self.method.descriptor.mask_layer.channels}

    def embed_descriptors(self, descriptors: Float16Array) -> dict[str, Float32Array]:
        spec = self.method.descriptor
        components = spec.get_components(descriptors)
        return {
            STYLE: self.projections[STYLE](components)[:, None],
            DETAIL: self.projections[DETAIL](spec.get_window_features(descriptors)),
            IDENTITY: np.hstack(
                [self.projections[IDENTITY](components), spec.get_colour_histograms(descriptors)]
            )[:, None],
            SUBJECT: l2_normalize_nonzero(spec.get_subject_vectors(descriptors))[:, None],
        }

    def compute_distances(self, descriptors: Float16Array, space: str) -> dict[str, Float32Array]:
        spec, projection = self.method.descriptor, self.projections[space]
        if space == DETAIL:
            # Compare the query's full crop with the best window of each other image.
            windows = projection(spec.get_window_features(descriptors))
            return {FUSION: 1 - (windows[1:] @ windows[0, 0]).max(axis=1)}
        scaled = projection.scaler(spec.get_components(descriptors))
        by_backbone: dict[str, Any] = dict.fromkeys(self.method.networks, 0)
        for component, columns in spec.columns.items():
            by_backbone[component.layer.network] += scaled[:, columns] @ projection.matrix[columns]
        fused = np.sum(list(by_backbone.values()), axis=0)
        if space == IDENTITY:
            fused = np.hstack([l2_normalize(fused), spec.get_colour_histograms(descriptors)])
        vectors = {
            name: l2_normalize(embeddings) for name, embeddings in {FUSION: fused, **by_backbone}.items()
        }
        return {name: 1 - embeddings[1:] @ embeddings[0] for name, embeddings in vectors.items()}

    def rank_items(self, query: Query, store: VectorStore, limit: int, config: RankingConfig) -> Ranking:
        return image_ranking.rank_by_image(
            query, [self.embed_query(descriptor) for descriptor in query.descriptors], store, limit, config
        )

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {"cloth_words": self.codebook}
        for space, projection in self.projections.items():
            arrays |= {f"{space}.{name}": value for name, value in serialize(projection.scaler).items()}
            arrays[f"{space}.matrix"] = projection.matrix
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        return buffer.getvalue()


_DINO_EARLY = FeatureLayer("dinov2", block=5, channels=384)
_DINO_MIDDLE = FeatureLayer("dinov2", block=8, channels=384)
_DINO_LATE = FeatureLayer("dinov2", block=11, channels=384)
_DINO_CLASS_TOKEN = FeatureLayer("dinov2", block=11, channels=384, is_global=True)
_MOBILENET_LAYER = FeatureLayer("mobilenet", block=5, channels=112)

DINOV2 = BackboneConfig(
    name="dinov2",
    title="DINOv2",
    checkpoint="timm/vit_small_patch14_dinov2.lvd142m",
    licence="Apache-2.0",
    input_size=196,
    feature_layers=(_DINO_EARLY, _DINO_MIDDLE, _DINO_LATE, _DINO_CLASS_TOKEN),
    is_transformer=True,
)
MOBILENET = BackboneConfig(
    name="mobilenet",
    title="MobileNetV3",
    checkpoint="timm/mobilenetv3_large_100.ra_in1k",
    licence="Apache-2.0",
    input_size=416,
    feature_layers=(_MOBILENET_LAYER,),
    is_transformer=False,
    uses_opencv_resize=True,
)

# Maps each descriptor component to its weights in the style space and the identity space.
_COMPONENT_WEIGHTS = {
    DescriptorComponent(_DINO_CLASS_TOKEN): (1.2, 0),
    DescriptorComponent(_DINO_LATE): (0, 1),
    DescriptorComponent(_DINO_MIDDLE): (1, 1),
    DescriptorComponent(_DINO_EARLY): (0.6, 0.6),
    DescriptorComponent(_DINO_MIDDLE, covariance_rank=64): (1, 1),
    DescriptorComponent(_MOBILENET_LAYER, covariance_rank=112): (2, 2),
}
_STYLE_WEIGHTS, _IDENTITY_WEIGHTS = zip(*_COMPONENT_WEIGHTS.values(), strict=True)

DEFAULT_METHOD = FusedMethod(
    name="default",
    title="DINOv2 and MobileNetV3, fused",
    descriptor=FusedDescriptorSpec(
        networks=(DINOV2, MOBILENET),
        components=tuple(_COMPONENT_WEIGHTS),
        mask_layer=_DINO_LATE,
        window_layers=(_DINO_MIDDLE, _MOBILENET_LAYER),
    ),
    projections={
        STYLE: ProjectionConfig(128, _STYLE_WEIGHTS, neighbours=5),
        DETAIL: ProjectionConfig(128, (1, 1, 1), whitening=0.5),
        IDENTITY: ProjectionConfig(256, _IDENTITY_WEIGHTS, whitening=0.6),
    },
)
