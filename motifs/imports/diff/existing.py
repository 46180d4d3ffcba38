"""Load the images and items of a collection that a plan may refer to."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import batched
from typing import NamedTuple

from django.core.cache import cache
from django.db.models import QuerySet
from django.db.models.fields.json import KeyTextTransform

from motifs.catalogue import merging
from motifs.core.raw_sql import BATCH_SIZE
from motifs.core.storage import create_spooled_file
from motifs.fields.text import is_url, normalize_text, split_safe_path
from motifs.history import item_values
from motifs.imports.ingest import staging
from motifs.imports.matching.identity import ExistingItemMatcher, is_unmatched_file
from motifs.imports.matching.product_variants import VARIANT_NUMBERS_FIELD
from motifs.imports.options import ImportOptions
from motifs.imports.plan import ImportPlan, PlannedFile, PlannedItem
from motifs.imports.sources.errors import FetchError, SourceUnavailableError
from motifs.imports.sources.locations import ArchiveMember, parse_location
from motifs.models import Image, ImportJob, Item

_HASH_CACHE_TTL_SECONDS = 24 * 3600
# A path suffix shared by more images than this, such as front.jpg, is not used for matching.
_MAX_PATH_MATCHES = 200
# Individually uploaded files have no directory name after this prefix, so each such upload is a distinct
# source.
_UPLOAD_PREFIX_PATTERN = re.compile(r".*/uploads/[0-9a-f]{32}/files/", re.DOTALL)


class ExistingImage(NamedTuple):
    id: int
    item_id: int
    name: str
    location: str
    fingerprint: str
    size: int
    sha256: str


def iter_existing_images(images: QuerySet[Image]) -> Iterable[ExistingImage]:
    columns = ("pk", "item", "name", "location", "fingerprint", "file__size", "file__sha256")
    return map(ExistingImage._make, images.values_list(*columns).iterator())


def get_normalized_basename(path: str) -> str:
    return normalize_text(path).rpartition("/")[2]


def is_upload_location(location: str) -> bool:
    return "/files/uploads/" in location


def _is_in_zip(location: str) -> bool:
    return bool(location) and not is_url(location) and isinstance(parse_location(location), ArchiveMember)


def _get_source_root(location: str) -> str:
    """Return the directory or ZIP archive of `location`. Uploads with the same name count as one source."""
    if not location or is_url(location):
        return location
    return _UPLOAD_PREFIX_PATTERN.sub("", parse_location(location)[0])


def _get_path_suffixes(path: str) -> list[str]:
    """Return the normalised trailing subpaths of `path`, longest first: a/b/c, b/c and c."""
    parts = split_safe_path(normalize_text(path))
    return ["/".join(parts[start:]) for start in range(len(parts))] or [""]


class ExistingFileIndex:
    """An index of the collection's images that may be previous versions of an import's files."""

    def __init__(
        self,
        job: ImportJob,
        images: QuerySet[Image],
        files: Collection[PlannedFile],
        missing_names: Iterable[str],
    ) -> None:
        """Index `images`. `missing_names` are file names that rows reference but the source lacks."""
        self._job = job
        self._hashes: dict[PlannedFile, str] = {}
        self._by_location: dict[str, list[ExistingImage]] = defaultdict(list)
        self._by_path_suffix: dict[str, list[ExistingImage]] = defaultdict(list)
        locations = {file.location for file in files}
        base_names = {
            get_normalized_basename(name) for name in (*missing_names, *(file.name for file in files))
        }
        for image in iter_existing_images(images) if base_names else ():
            if image.location in locations:
                self._by_location[image.location].append(image)
            if get_normalized_basename(image.name) in base_names:
                for suffix in _get_path_suffixes(image.name):
                    self._by_path_suffix[suffix].append(image)
        # Files added as new images because they share a path, but not content, with an image from another
        # source.
        self.path_conflicts: set[PlannedFile] = set()
        self._previous_versions = self._match_previous_versions(files)

    def get_previous_versions(self, file: PlannedFile) -> list[ExistingImage]:
        return self._previous_versions.get(file, [])

    def find_by_path_suffix(self, name: str) -> list[ExistingImage]:
        """Return the images whose path ends with `name`."""
        return self._by_path_suffix.get(_get_path_suffixes(name)[0], [])

    def has_same_content(self, file: PlannedFile, image: ExistingImage) -> bool:
        if file.fingerprint and (file.location, file.fingerprint) == (image.location, image.fingerprint):
            return True
        if image.fingerprint and _is_in_zip(file.location) and _is_in_zip(image.location):
            # In a ZIP archive the fingerprint is a checksum. In a directory it is an mtime, which is not
            # comparable across files.
            return file.fingerprint == image.fingerprint
        return file.size == image.size and self.get_sha256(file) == image.sha256

    def get_sha256(self, file: PlannedFile) -> str:
        """Return the SHA-256 of `file`, or "" if it is unreadable.

        Cached, since every preview refresh needs it.
        """
        if file not in self._hashes:
            key = "file-hash:" + hashlib.sha256(f"{file.location} {file.fingerprint}".encode()).hexdigest()
            try:
                digest = cache.get_or_set(key, lambda: self._compute_sha256(file), _HASH_CACHE_TTL_SECONDS)
            except FetchError, SourceUnavailableError:
                digest = None
            self._hashes[file] = digest or ""
        return self._hashes[file]

    def _compute_sha256(self, file: PlannedFile) -> str:
        with create_spooled_file() as content:
            staging.fetch_job_file(self._job, file.location, content)
            content.seek(0)
            return hashlib.file_digest(content, "sha256").hexdigest()

    def _match_previous_versions(
        self, files: Collection[PlannedFile]
    ) -> dict[PlannedFile, list[ExistingImage]]:
        """Match `files` by location, then by content and path, then by path if the sources are alike."""
        previous_versions = {
            file: self._by_location[file.location] for file in files if file.location in self._by_location
        }
        pairs = [
            (file, image)
            for file in files
            if file not in previous_versions and not is_url(file.location)
            for image in self._find_by_longest_suffix(file)
        ]
        # Prefer the file with the image's exact path over a copy in another directory.
        pairs.sort(key=lambda pair: pair[0].name != pair[1].name)
        matched_images = {image for images in previous_versions.values() for image in images}

        def record_match(file: PlannedFile, image: ExistingImage) -> None:
            if file not in previous_versions and image not in matched_images:
                previous_versions[file] = [image]
                matched_images.add(image)

        unchanged = [pair for pair in pairs if self.has_same_content(*pair)]
        for pair in unchanged:
            record_match(*pair)
        changed = [
            (file, image)
            for file, image in pairs
            if file not in previous_versions and image not in matched_images
        ]
        prefix_scores = Counter(_get_path_prefixes(*pair) for pair in unchanged)
        prefix_scores.subtract(_get_path_prefixes(*pair) for pair in changed)
        unchanged_prefixes = {_get_path_prefixes(*pair) for pair in unchanged}
        for file, image in changed:
            prefixes = _get_path_prefixes(file, image)
            is_same_source = prefixes[0] == prefixes[1] or (
                prefixes in unchanged_prefixes and prefix_scores[prefixes] >= 0
            )
            if self._should_replace(file, image, is_same_source):
                record_match(file, image)
        self.path_conflicts = {
            file for file, image in changed if file not in previous_versions and file.name == image.name
        }
        return previous_versions

    def _find_by_longest_suffix(self, file: PlannedFile) -> list[ExistingImage]:
        """Return the images that share the longest path suffix with `file`; a ZIP may add a root."""
        images = next(filter(None, map(self._by_path_suffix.get, _get_path_suffixes(file.name))), [])
        return (
            images
            if len(images) <= _MAX_PATH_MATCHES
            else [image for image in images if image.name == file.name]
        )

    def _should_replace(self, file: PlannedFile, image: ExistingImage, is_same_source: bool) -> bool:
        if self._job.same_path == ImportJob.PathConflictPolicy.ADD:
            return False
        return is_same_source or (
            self._job.same_path == ImportJob.PathConflictPolicy.REPLACE and file.name == image.name
        )


def _get_path_prefixes(file: PlannedFile, image: ExistingImage) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return, for `file` and for `image`, the source root and the directories before their common suffix."""
    file_parts, image_parts = split_safe_path(file.name), split_safe_path(image.name)
    while file_parts and image_parts and normalize_text(file_parts[-1]) == normalize_text(image_parts[-1]):
        file_parts.pop()
        image_parts.pop()
    return (_get_source_root(file.location), *file_parts), (_get_source_root(image.location), *image_parts)


class ExistingItemIndex:
    """Loads only the items that a plan references by key, identifier or file."""

    def __init__(self, job: ImportJob, plan: ImportPlan, collection_id: int | None, lock: bool) -> None:
        items = Item.objects.filter(collection=collection_id or 0)
        # File names that each row references but the source lacks.
        self._missing_files_by_row: dict[int | None, list[str]] = defaultdict(list)
        for issue in plan.issues:
            if issue.missing_file:
                self._missing_files_by_row[issue.row].append(issue.missing_file)
        self.files = ExistingFileIndex(
            job,
            Image.objects.filter(item__in=items).order_by("pk"),
            list(dict.fromkeys(file for planned_item in plan.items for file in planned_item.files)),
            [name for names in self._missing_files_by_row.values() for name in names],
        )
        ids_by_key: dict[str, int] = {}
        keys = (item.key for item in plan.items if collection_id and not is_unmatched_file(item))
        for chunk in batched(keys, BATCH_SIZE):
            ids_by_key.update(items.filter(key__in=chunk).values_list("key", "pk"))
        identifiers = items.filter(is_deleted=False).values_list(
            "pk", "identifier", KeyTextTransform(VARIANT_NUMBERS_FIELD, "extra")
        )
        is_update_only = ImportOptions.from_json(job.options).update_only
        self.matcher = ExistingItemMatcher(plan, ids_by_key, identifiers.iterator() if is_update_only else ())

        self._items: dict[int, Item] = {}
        self._images: dict[int, list[ExistingImage]] = defaultdict(list)
        self._merge_target_ids: dict[int, int] = {}
        self._load_items(
            items.select_for_update(of=["self"], no_key=True) if lock else items,
            {
                *ids_by_key.values(),
                *(pk for planned_item in plan.items for pk in self._get_file_owner_ids(planned_item)),
                *(pk for ids in self.matcher.ids_by_identifier.values() for pk in ids),
            },
        )

    def _load_items(self, items: QuerySet[Item], ids: Iterable[int]) -> None:
        for chunk in batched(sorted(ids), BATCH_SIZE):
            self._items |= item_values.prefetch_terms(items).order_by("pk").in_bulk(chunk)
            self._merge_target_ids |= merging.resolve_merge_targets(chunk, lock=False)
        for chunk in batched(set(self._merge_target_ids.values()), BATCH_SIZE):
            for image in iter_existing_images(Image.objects.filter(item__in=chunk)):
                self._images[image.item_id].append(image)

    def _get_file_owner_ids(self, planned_item: PlannedItem) -> list[int]:
        images = [image for file in planned_item.files for image in self.files.get_previous_versions(file)]
        for name in self._missing_files_by_row.get(planned_item.row, []) if planned_item.row else []:
            if len(matches := self.files.find_by_path_suffix(name)) == 1:
                images += matches
        return [image.item_id for image in images]

    def get_file_owners(self, planned_item: PlannedItem) -> list[Item]:
        """Return the existing items that contain the files which `planned_item` has or references."""
        return [self._items[pk] for pk in self._get_file_owner_ids(planned_item) if pk in self._items]

    def get_merge_target_id(self, item: Item) -> int:
        """Return the id of the item that `item` was merged into, or its own id."""
        return self._merge_target_ids.get(item.pk, item.pk)

    def get_item_images(self, item: Item) -> list[ExistingImage]:
        return self._images.get(self.get_merge_target_id(item), [])

    def find_item(self, planned_item: PlannedItem) -> Item | None:
        owners = {item.pk: item.has_metadata_row for item in self.get_file_owners(planned_item)}
        return self._items.get(self.matcher.find_item_id(planned_item, owners) or 0)
