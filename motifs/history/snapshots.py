"""`ItemSnapshot`, the complete editable state of an item, and `SnapshotDiff`, the difference of two."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple
from uuid import UUID

from motifs.history import item_values
from motifs.history.item_values import HIDDEN_FIELD, ItemValues
from motifs.models import Image, Item, ItemMotif, Revision, SetEntry
from retrieval.serialization import StoredKey, deserialize, serialize

_SCALAR_ATTRIBUTES = ("hidden_reason", "is_draft", "is_deleted", "merged_into_id", "key", "has_metadata_row")
_MAPPING_ATTRIBUTES = ("values", "imported_values", "images")


class EntryPath(NamedTuple):
    """Identifies the smallest part of a snapshot that a diff compares: an attribute, or one `key` of it."""

    attribute: str
    key: Any = None


@dataclass(frozen=True)
class ImageSnapshot:
    file_id: Annotated[int, StoredKey("file")]
    name: Annotated[str, StoredKey("name")]
    position: Annotated[int, StoredKey("position")]
    location: Annotated[str, StoredKey("location")]
    caption: Annotated[str, StoredKey("caption")]


@dataclass(frozen=True)
class MotifAnnotation:
    """A motif with a bounding box, a note, or both."""

    motif: Annotated[str, StoredKey("motif")]
    image_id: Annotated[int | None, StoredKey("image")]
    box: Annotated[list[float] | None, StoredKey("box")]
    note: Annotated[str, StoredKey("note")]

    @classmethod
    def from_row(cls, row: ItemMotif) -> MotifAnnotation:
        return cls(row.term.name, row.image_id, row.box, row.note)

    @property
    def path(self) -> EntryPath:
        """The path omits the motif, so that a renamed annotation is modified and not replaced."""
        return EntryPath("annotations", (self.image_id, tuple(self.box or ()), self.note))


@dataclass(frozen=True)
class ItemSnapshot:
    # The descriptive fields. An empty value equals a missing one.
    values: Annotated[ItemValues, StoredKey("fields")] = field(default_factory=dict)
    hidden_reason: Annotated[str, StoredKey("hidden_reason")] = ""
    is_draft: Annotated[bool, StoredKey("draft")] = False
    is_deleted: Annotated[bool, StoredKey("deleted")] = False
    merged_into_id: Annotated[int | None, StoredKey("merged_into")] = None
    images: Annotated[dict[int, ImageSnapshot], StoredKey("images")] = field(default_factory=dict)
    annotations: Annotated[list[MotifAnnotation], StoredKey("annotations")] = field(default_factory=list)
    set_ids: Annotated[frozenset[UUID], StoredKey("sets")] = frozenset()
    key: Annotated[str, StoredKey("key")] = ""
    has_metadata_row: Annotated[bool, StoredKey("has_row")] = False
    imported_values: Annotated[ItemValues, StoredKey("imported")] = field(default_factory=dict)

    @property
    def motifs(self) -> list[str]:
        return item_values.get_motifs(self.values)

    @property
    def next_image_position(self) -> int:
        return max((image.position + 1 for image in self.images.values()), default=0)

    def update_values(self, updates: Mapping[str, str]) -> ItemSnapshot:
        return replace(self, values={**self.values, **updates})

    def update_motifs(self, motifs: Iterable[str]) -> ItemSnapshot:
        return self.update_values({"motifs": item_values.join_motifs(motifs)})

    def update_images(self, updates: Mapping[int, ImageSnapshot]) -> ItemSnapshot:
        return replace(self, images={**self.images, **updates})

    def remove_image(self, image_id: int) -> ItemSnapshot:
        return replace(self, images={pk: image for pk, image in self.images.items() if pk != image_id})

    def to_entries(self) -> dict[EntryPath, Any]:
        """Return the non-empty entries. The value of an annotation entry is its joined motif names."""
        entries = {EntryPath(name): getattr(self, name) for name in _SCALAR_ATTRIBUTES}
        for name in _MAPPING_ATTRIBUTES:
            entries |= {EntryPath(name, key): value for key, value in getattr(self, name).items()}
        entries |= {EntryPath("set_ids", set_id): True for set_id in self.set_ids}
        motifs_by_path = defaultdict(list)
        for annotation in self.annotations:
            if annotation.box or annotation.note:
                motifs_by_path[annotation.path].append(annotation.motif)
        entries |= {path: item_values.join_motifs(motifs) for path, motifs in motifs_by_path.items()}
        return {path: value for path, value in entries.items() if value}

    @classmethod
    def from_entries(cls, entries: Mapping[EntryPath, Any]) -> ItemSnapshot:
        grouped: dict[str, dict[Any, Any]] = defaultdict(dict)
        for path, value in entries.items():
            if value:
                grouped[path.attribute][path.key] = value
        attributes = {name: grouped[name][None] for name in _SCALAR_ATTRIBUTES if name in grouped}
        attributes |= {name: grouped[name] for name in _MAPPING_ATTRIBUTES}
        annotations = [
            MotifAnnotation(motif, image_id, list(box) or None, note)
            for (image_id, box, note), motifs in grouped["annotations"].items()
            for motif in item_values.split_motifs(motifs)
        ]
        return cls(annotations=annotations, set_ids=frozenset(grouped["set_ids"]), **attributes)

    def to_json(self) -> dict[str, Any]:
        """Return the non-empty attributes by stored key."""
        stored = serialize(self) | {
            "images": {str(pk): serialize(image) for pk, image in self.images.items()},
            "annotations": list(map(serialize, self.annotations)),
            "sets": sorted(map(str, self.set_ids)),
        }
        return {key: value for key, value in stored.items() if value}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> ItemSnapshot:
        nested = {
            "images": {
                int(pk): deserialize(ImageSnapshot, image) for pk, image in stored.get("images", {}).items()
            },
            "annotations": [deserialize(MotifAnnotation, entry) for entry in stored.get("annotations", ())],
            "sets": frozenset(map(UUID, stored.get("sets", ()))),
        }
        return deserialize(cls, {**stored, **nested})


def are_entries_equal(path: EntryPath, first: Any, second: Any) -> bool:
    """Compare two values at `path`. None stands for a missing entry."""
    if path.attribute in ("values", "annotations"):
        name = path.key if path.attribute == "values" else "motifs"
        return item_values.are_values_equal(name, first or "", second or "")
    return bool(first == second)


@dataclass(frozen=True)
class SnapshotDiff:
    """Two partial snapshots, which hold only the entries that changed. It is false if there are none."""

    before: ItemSnapshot
    after: ItemSnapshot

    @classmethod
    def from_snapshots(cls, before: ItemSnapshot, after: ItemSnapshot) -> SnapshotDiff:
        return cls._from_changes(cls(before, after).get_changes())

    @classmethod
    def from_revision(cls, revision: Revision) -> SnapshotDiff:
        return cls(ItemSnapshot.from_json(revision.before), ItemSnapshot.from_json(revision.after))

    @classmethod
    def _from_changes(cls, changes: Mapping[EntryPath, tuple[Any, Any]]) -> SnapshotDiff:
        return cls(
            ItemSnapshot.from_entries({path: old for path, (old, _) in changes.items()}),
            ItemSnapshot.from_entries({path: new for path, (_, new) in changes.items()}),
        )

    def __bool__(self) -> bool:
        return self.before != self.after

    def get_changes(self) -> dict[EntryPath, tuple[Any, Any]]:
        """Return (old value, new value) by path. None stands for a missing entry."""
        old, new = self.before.to_entries(), self.after.to_entries()
        pairs = {path: (old.get(path), new.get(path)) for path in old | new}
        return {path: pair for path, pair in pairs.items() if not are_entries_equal(path, *pair)}

    def compose(self, later: SnapshotDiff) -> SnapshotDiff:
        """Return the diff that has the effect of this one followed by `later`."""
        changes = self.get_changes()
        for path, (old, new) in later.get_changes().items():
            changes[path] = (changes[path][0] if path in changes else old), new
        return self._from_changes(changes)


def lock_items(item_ids: Iterable[int]) -> None:
    """Lock the item rows in id order, so that two writers cannot deadlock."""
    list(Item.objects.filter(pk__in=item_ids).order_by("pk").select_for_update(no_key=True).values_list("pk"))


def load_snapshots(item_ids: Collection[int]) -> dict[int, ItemSnapshot]:
    """Return snapshots by item id, omitting ids that do not exist."""
    items = list(item_values.prefetch_terms(Item.objects.filter(pk__in=item_ids)).order_by("pk"))
    images: dict[int, dict[int, ImageSnapshot]] = defaultdict(dict)
    image_rows = Image.objects.filter(item__in=items).values_list(
        "item", "pk", "file", "name", "position", "location", "caption"
    )
    for item_id, pk, file_id, name, position, location, caption in image_rows:
        images[item_id][pk] = ImageSnapshot(file_id, name, position, location, caption)
    set_ids = defaultdict(set)
    for item_id, set_id in SetEntry.objects.filter(item__in=items).values_list("item", "set"):
        set_ids[item_id].add(set_id)
    return {
        item.pk: ItemSnapshot(
            values={
                name: value
                for name, value in item_values.get_item_values(item).items()
                if name != HIDDEN_FIELD
            },
            images=images[item.pk],
            annotations=[MotifAnnotation.from_row(row) for row in item.motif_list if row.box or row.note],
            set_ids=frozenset(set_ids[item.pk]),
            imported_values=item.imported_values,
            **{name: getattr(item, name) for name in _SCALAR_ATTRIBUTES},
        )
        for item in items
    }
