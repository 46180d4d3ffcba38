"""A backbone's configuration: its checkpoint, input size and feature layers."""

import hashlib
from dataclasses import dataclass
from typing import Any

# Increment this when a change to the export alters the output values.
EXPORT_REVISION = 2


@dataclass(frozen=True)
class FeatureLayer:
    """One output of a backbone: a square grid of patch features, or one global vector."""

    network: str
    block: int
    channels: int
    # True for a transformer's class token, or the global average of a convolutional feature map.
    is_global: bool = False

    @property
    def key_text(self) -> str:
        """The text that `hash_settings` hashes. Its literal parts are stored data and must not be renamed."""
        return (
            f"Tap(network='{self.network}', block={self.block}, "
            f"channels={self.channels}, is_global={self.is_global})"
        )


@dataclass(frozen=True)
class BackboneConfig:
    name: str
    title: str
    checkpoint: str
    licence: str
    input_size: int
    feature_layers: tuple[FeatureLayer, ...]
    is_transformer: bool
    # Resize with OpenCV instead of Pillow. They agree closely only for small downscaling factors.
    uses_opencv_resize: bool = False

    @property
    def key(self) -> str:
        digest = hash_settings(EXPORT_REVISION, self.checkpoint, self.input_size, self.feature_layers)
        return f"{self.name}-{digest}"


def hash_settings(*settings: Any) -> str:
    """Hash `settings` into a key for stored descriptors and cached models."""
    return hashlib.sha256(_format_setting(settings).encode()).hexdigest()[:12]


def _format_setting(value: Any) -> str:
    """Format a number, string, list, tuple or object with `key_text`. Stored keys depend on this format."""
    match value:
        case int() | float():
            return str(value)
        case str():
            return f"'{value}'"
        case list():
            return f"[{', '.join(map(_format_setting, value))}]"
        case tuple():
            return f"({', '.join(map(_format_setting, value))}{',' if len(value) == 1 else ''})"
        case _:
            return value.key_text
