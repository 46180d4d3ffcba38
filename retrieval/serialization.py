"""Convert dataclasses to and from mappings whose keys are independent of the Python field names.

Declare every field as `name: Annotated[type, StoredKey("key")]`. Renaming the field leaves stored data
valid; changing the key needs a data migration.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, get_type_hints


@dataclass(frozen=True)
class StoredKey:
    name: str


@cache
def get_stored_keys(cls: type[Any]) -> Mapping[str, str]:
    """Return the field name for each stored key of the dataclass `cls`, in field order."""
    hints = get_type_hints(cls, include_extras=True)
    field_names: dict[str, str] = {}
    for field in fields(cls):
        metadata = getattr(hints[field.name], "__metadata__", ())
        keys = [marker.name for marker in metadata if isinstance(marker, StoredKey)]
        if len(keys) != 1 or keys[0] in field_names:
            raise TypeError(
                f"{cls.__name__}.{field.name} must have exactly one unique StoredKey; got {keys}."
            )
        field_names[keys[0]] = field.name
    return field_names


def serialize(instance: object) -> dict[str, Any]:
    """Return the field values of the dataclass `instance` by stored key. Values are not copied."""
    cls: type = type(instance)
    return {key: getattr(instance, name) for key, name in get_stored_keys(cls).items()}


def deserialize[T](cls: type[T], values: Mapping[str, Any]) -> T:
    """Construct `cls` from `values` by stored key. A missing key takes the field's default."""
    field_names = get_stored_keys(cls)  # type: ignore[arg-type]
    if unknown_keys := values.keys() - field_names.keys():
        raise ValueError(f"Unknown stored keys for {cls.__name__}: {sorted(unknown_keys)}.")
    return cls(**{field_names[key]: value for key, value in values.items()})
