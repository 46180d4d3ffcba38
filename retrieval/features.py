"""The features that are extracted from one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from retrieval.colours import Palette
from retrieval.regions import FULL_IMAGE_BOX, Box
from retrieval.serialization import StoredKey, deserialize, serialize
from retrieval.vectors import Float16Array


@dataclass(frozen=True)
class Features:
    descriptor: Annotated[Float16Array, StoredKey("descriptor")]
    keypoints: Annotated[bytes, StoredKey("keypoints")]
    # The region of interest, from which the descriptor was extracted.
    roi: Annotated[Box, StoredKey("cloth_box")] = FULL_IMAGE_BOX
    palette: Annotated[Palette, StoredKey("palette")] = ()
    # Boxes of the other cloths that were detected in a query photo.
    alternative_rois: Annotated[Sequence[Box], StoredKey("other_boxes")] = ()
    # Keypoints after perspective rectification, for a query photo whose cloth may lie on the floor.
    rectified_keypoints: Annotated[bytes, StoredKey("floor_keypoints")] = b""
    # The region in which a catalogue image's keypoints are detected. None if the method has no keypoints.
    keypoints_box: Annotated[Box | None, StoredKey("keypoints_box")] = None

    def to_message(self) -> dict[str, Any]:
        """Serialise to built-in types and bytes, for sending to another process."""
        return serialize(self) | {"descriptor": self.descriptor.astype("<f2").tobytes()}

    @classmethod
    def from_message(cls, message: dict[str, Any]) -> Self:
        return replace(deserialize(cls, message), descriptor=np.frombuffer(message["descriptor"], "<f2"))
