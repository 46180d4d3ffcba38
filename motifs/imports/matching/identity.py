"""Decide which item a row or a file is. Every rule is here; callers only load and store.

1. Planning gives each row a key (`assign_keys`), and each file without a row (`build_items_from_files`).
2. The diff matches each planned item to an existing item (`ExistingItemMatcher`).
3. A new file-only item gets its final key when its content is known (`resolve_file_key`).
"""

import hashlib
import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from motifs.fields.definitions import SHOP_FIELDS
from motifs.fields.text import UniqueNameAllocator, clean_text
from motifs.imports.mapping.image_references import ImageReference
from motifs.imports.matching.directory_fields import DirectoryFieldMapper
from motifs.imports.plan import (
    ExistingItem,
    ExistingItemLoader,
    ImportPlan,
    PlannedFile,
    PlannedItem,
)


@dataclass(slots=True)
class RowEntry:
    """A row's item during planning. Until `assign_keys` runs, its key is the key column's value."""

    item: PlannedItem
    references: list[ImageReference]
    # Identifiers that may occur in its file names, by column.
    identifiers: dict[str, list[str]]
    is_skipped: bool = False
    # Other keys that a previous import may have assigned, such as a variant's key.
    previous_keys: list[str] = field(default_factory=list)
    # True if a referenced file is missing or ambiguous.
    has_missing_file: bool = False
    # True for a skipped variant of a product that is imported.
    is_variant: bool = False


def _group_by_key(entries: list[RowEntry]) -> dict[str, list[RowEntry]]:
    by_key = defaultdict(list)
    for entry in entries:
        by_key[entry.item.key].append(entry)
    return by_key


def find_duplicate_keys(entries: list[RowEntry]) -> dict[str, list[RowEntry]]:
    return {key: rows for key, rows in _group_by_key(entries).items() if key and len(rows) > 1}


def assign_keys(entries: list[RowEntry], load_existing_items: ExistingItemLoader) -> None:
    """Give each of `entries` a unique key.

    Duplicate or empty keys are resolved by row content, never by row order.
    """
    _restore_previous_keys(entries, load_existing_items)
    by_key = _group_by_key(entries)
    existing_items = {
        existing_item.key: existing_item
        for existing_item in load_existing_items()
        if by_key.keys() & {existing_item.key, existing_item.key.rpartition("#")[0]}
    }
    unique_keys = UniqueNameAllocator(by_key)
    for key, rows in sorted(by_key.items()):
        is_unique = bool(key) and len(rows) == 1
        if is_unique and (key in existing_items or not existing_items):
            continue
        original_entry = _find_original_entry(rows, existing_items[key]) if key in existing_items else None
        keyed_entries = sorted(
            ((_build_content_keys(key, entry), entry) for entry in rows), key=lambda pair: pair[0][-1]
        )
        key_counts = Counter(candidate for content_keys, _ in keyed_entries for candidate in content_keys)
        for content_keys, entry in keyed_entries:
            unique_candidates = [
                candidate for candidate in content_keys if key_counts[candidate] == 1
            ] or content_keys[-1:]
            # A row keeps the key of its existing item, even if the other rows have changed.
            existing_key = next(
                (candidate for candidate in unique_candidates if candidate in existing_items), ""
            )
            if is_unique and not existing_key:
                continue
            if existing_key or entry is not original_entry:
                entry.item.key = unique_keys.allocate_name(existing_key or unique_candidates[0])
            entry.item.group = entry.item.group or key


def _restore_previous_keys(entries: list[RowEntry], load_existing_items: ExistingItemLoader) -> None:
    """Reuse an existing item's key for a product that has gained variants or a SKU."""
    candidates = [
        (
            entry,
            [
                previous_key
                for key in entry.previous_keys
                for previous_key in ([key] if key else _build_content_keys("", entry))
            ],
        )
        for entry in entries
        if entry.previous_keys
    ]
    candidate_keys = {key for entry, keys in candidates for key in (entry.item.key, *keys)}
    existing_keys = (
        {existing_item.key for existing_item in load_existing_items() if existing_item.key in candidate_keys}
        if candidate_keys
        else set()
    )
    available_keys = existing_keys - {entry.item.key for entry in entries}
    for entry, keys in candidates:
        if entry.item.key not in existing_keys and (
            key := next((candidate for candidate in keys if candidate in available_keys), "")
        ):
            entry.item.key = key
            available_keys.remove(key)


def _find_original_entry(rows: list[RowEntry], existing_item: ExistingItem) -> RowEntry | None:
    """Return the entry for `existing_item`, which was imported before its key was duplicated."""
    for name, value in (("link", existing_item.link), ("title", existing_item.title)):
        matches = [entry for entry in rows if entry.item.fields.get(name) == value]
        if len(matches) == 1:
            return matches[0]
    return None


def _build_content_keys(key: str, entry: RowEntry) -> list[str]:
    """Return content-derived keys for `entry`, ordered from most stable to most specific."""
    fields, extra = entry.item.fields, entry.item.extra
    # Shops add a version to an image's URL whenever they save the product.
    images = [reference.url.partition("?")[0] or reference.name for reference in entry.references]
    stable_fields = {name: value for name, value in fields.items() if name not in SHOP_FIELDS}
    attributes = {
        "identifier": fields.get("identifier", key) != key and fields["identifier"],
        "link": fields.get("link"),
        "image": images[:1],
        "title": fields.get("title"),
        "description": [stable_fields, extra],
        "row": [fields, extra, entry.references, entry.item.is_hidden, entry.is_skipped],
    }
    serialized = (
        json.dumps([name, attribute], sort_keys=True) for name, attribute in attributes.items() if attribute
    )
    return [f"{key}#{hashlib.blake2b(text.encode(), digest_size=6).hexdigest()}" for text in serialized]


def get_path_key(name: str) -> str:
    # macOS and Linux use different Unicode normal forms, and a file copied between them must keep its key.
    return unicodedata.normalize("NFC", name)


def build_items_from_files(
    files: list[PlannedFile], directory_mapper: DirectoryFieldMapper, keys: set[str]
) -> list[PlannedItem]:
    """Return one item per file, or per directory at a level mapped to "identifier"."""
    directories = [directory_mapper.get_item_directory(file) for file in files]
    identifiers = {
        directory: clean_text(directory.rpartition("/")[2]) for directory in directories if directory
    }
    identifier_counts = Counter(identifiers.values())
    unique_keys = UniqueNameAllocator(keys)
    items = []
    items_by_directory: dict[str, PlannedItem] = {}
    for file, directory in zip(files, directories, strict=True):
        if directory in items_by_directory:
            items_by_directory[directory].files.append(file)
            continue
        identifier = identifiers.get(directory)
        key = (
            identifier
            if identifier and identifier_counts[identifier] == 1
            else get_path_key(directory or file.name)
        )
        items.append(
            PlannedItem(unique_keys.allocate_name(key), directory_mapper.get_file_fields(file), files=[file])
        )
        if directory:
            items_by_directory[directory] = items[-1]
    return items


def is_unmatched_file(planned_item: PlannedItem) -> bool:
    """Return whether `planned_item` is keyed only by its path, which another directory's file may share."""
    return (
        planned_item.row is None and not planned_item.attach_only and "identifier" not in planned_item.fields
    )


class ExistingItemMatcher:
    """Matches planned items to existing items by key, then by identifier, then by file."""

    def __init__(
        self, plan: ImportPlan, ids_by_key: Mapping[str, int], identifiers: Iterable[tuple[int, str, str]]
    ) -> None:
        """`identifiers` has (id, identifier, variant identifiers) for each item to match by identifier."""
        self._ids_by_key = ids_by_key
        self._row_counts = Counter(item.fields.get("identifier") for item in plan.items if item.row)
        self.ids_by_identifier: dict[str, list[int]] = defaultdict(list)
        # A row with the identifier of a single variant cannot update the whole product.
        self._variant_identifiers: set[str] = set()
        for item_id, identifier, variants in identifiers:
            if identifier in self._row_counts:
                self.ids_by_identifier[identifier].append(item_id)
            if variants and not plan.layout:
                self._variant_identifiers.update(filter(self._row_counts.get, variants.split("; ")))
        # The caller adds each item that it matches, so that no second row matches it.
        self.matched_ids = set(ids_by_key.values())

    def has_ambiguous_identifier(self, item: PlannedItem) -> bool:
        """Return whether the identifier of `item` is duplicated, or is only a variant's."""
        identifier = item.fields.get("identifier", "")
        existing_count = len(self.ids_by_identifier.get(identifier, []))
        is_repeated = existing_count == 1 and self._row_counts[identifier] > 1
        return existing_count > 1 or is_repeated or identifier in self._variant_identifiers

    def find_item_id(self, item: PlannedItem, has_row_by_owner_id: Mapping[int, bool]) -> int | None:
        """`has_row_by_owner_id` has the existing items that own the files of `item`, in file order."""
        if is_unmatched_file(item):
            return next(iter(has_row_by_owner_id), None)
        identifier, is_ambiguous = item.fields.get("identifier", ""), self.has_ambiguous_identifier(item)
        if is_ambiguous and item.key == identifier and self._row_counts[identifier] == 1:
            return None
        if item.key in self._ids_by_key:
            return self._ids_by_key[item.key]
        if identifier in self.ids_by_identifier and not is_ambiguous:
            candidate_ids = self.ids_by_identifier[identifier]
        else:
            # Reuse items whose images were imported before their metadata file, to avoid duplicates.
            candidate_ids = [owner_id for owner_id, has_row in has_row_by_owner_id.items() if not has_row]
        return next((item_id for item_id in candidate_ids if item_id not in self.matched_ids), None)


def build_content_key(key: str, sha256: str) -> str:
    return f"{key}#{sha256[:12]}"


def resolve_file_key(key: str, sha256: str, is_unmatched: bool, is_key_taken: bool, was_removed: bool) -> str:
    """Return the final key of a file that was planned as a new item with `key`.

    A 001.tif from another directory is another item. If a curator removed this file from the item with `key`
    (`was_removed`), it still belongs to that item, and is skipped there.
    """
    return build_content_key(key, sha256) if is_unmatched and is_key_taken and not was_removed else key
