"""Summarise the effects of a plan, without writing any item."""

import math
from dataclasses import dataclass
from typing import Any

from django.db.models import Count
from django.template.defaultfilters import filesizeformat

from motifs.core.storage import storage
from motifs.fields.definitions import SHOP_FIELDS
from motifs.fields.text import is_url, normalize_text
from motifs.imports.diff.comparison import ImportDiff, compute_import_diff
from motifs.imports.diff.existing import get_normalized_basename
from motifs.imports.plan import ImportPlan, ValidationIssue, get_total_size
from motifs.models import Collection, ImportJob, Item

# A thumbnail, keypoints, a descriptor, and embeddings with their vector index.
DERIVED_BYTES_PER_IMAGE = 150_000
_STOCK_SHEET_FIELDS = {"identifier", *SHOP_FIELDS, "sale_price", "ignore"}
_KEY_SAMPLE_SIZE = 200
_MAX_SUGGESTED_COLLECTIONS = 3


@dataclass
class ImportPreview:
    job: ImportJob
    plan: ImportPlan
    diff: ImportDiff
    collection: Collection | None

    def __post_init__(self) -> None:
        item_diffs = self.diff.item_diffs
        self.new_count = sum(item_diff.item is None for item_diff in item_diffs)
        self.changed = [item_diff for item_diff in item_diffs if item_diff.item and item_diff.updates]
        self.skipped = [*self.plan.skipped, *self.diff.skipped]
        self.counts = {
            "new": self.new_count,
            "changed": len(self.changed),
            "unchanged": len(item_diffs) - self.new_count - len(self.changed),
            "missing": len(self.diff.missing),
            "withheld": sum(item_diff.is_hidden for item_diff in item_diffs),
            "skipped_rows": sum(skipped.row is not None for skipped in self.skipped),
        }
        self.replaced = [pair for item_diff in item_diffs for pair in item_diff.replaced.items()]
        self.files_to_fetch = [
            file
            for item_diff in item_diffs
            for file in item_diff.planned_item.files
            if file not in item_diff.unchanged
        ]
        self.file_count = len(self.files_to_fetch)
        self.existing_file_count = sum(len(item_diff.unchanged) for item_diff in item_diffs)
        self.download_count = sum(is_url(file.location) for file in self.files_to_fetch)
        self.bytes_needed = get_total_size(self.files_to_fetch) + self.file_count * DERIVED_BYTES_PER_IMAGE
        # Object storage reports no capacity.
        self.bytes_free = (
            None if math.isinf(free_bytes := storage.get_free_bytes()) else max(int(free_bytes), 0)
        )

    @property
    def is_noop(self) -> bool:
        hides_items = self.diff.also_hidden or (self.job.withhold_missing and self.diff.missing)
        return not (
            self.plan.has_blocking_issues or self.new_count or self.changed or self.file_count or hides_items
        )

    @property
    def issues(self) -> list[ValidationIssue]:
        """The plan's issues and the preview's warnings, except for missing files already imported."""
        existing_files = {
            (item_diff.planned_item.row, get_normalized_basename(image.name))
            for item_diff in self.diff.item_diffs
            for image in item_diff.images
        }
        issues = [
            issue
            for issue in self.plan.issues
            if (issue.row, get_normalized_basename(issue.missing_file)) not in existing_files
        ]
        if self._creates_empty_items():
            message = (
                f"This sheet has only numbers, prices or stock, and would create {self.new_count:,} records "
                "that have nothing else. To create none, choose to update only (--update-only)."
            )
            issues.insert(0, ValidationIssue(message))
        free_bytes = self.bytes_free
        if self.file_count and free_bytes is not None and self.bytes_needed > free_bytes:
            needed, free = filesizeformat(self.bytes_needed), filesizeformat(free_bytes)
            message = f"This needs {needed} and {free} is free, so it will pause when the disk is full."
            issues.insert(0, ValidationIssue(message))
        return issues

    def _creates_empty_items(self) -> bool:
        is_stock_sheet = {column.target_field for column in self.plan.columns} <= _STOCK_SHEET_FIELDS
        return bool(self.collection and self.new_count and is_stock_sheet and not self.file_count)

    def suggest_collections(self) -> list[str]:
        """If the target collection is new, return existing ones with a similar name or matching item keys."""
        if self.collection:
            return []
        names = Collection.objects.values_list("name", flat=True)
        similar_names = [
            name for name in names if normalize_text(name) == normalize_text(self.job.collection_name)
        ]
        keys = [item.key for item in self.plan.items[:_KEY_SAMPLE_SIZE]]
        matching_items = Item.objects.filter(key__in=keys, collection__in=list(Collection.objects.all()))
        counts = matching_items.values_list("collection__name").annotate(count=Count("pk")).order_by("-count")
        return list(dict.fromkeys([*similar_names, *(name for name, _ in counts)]))[
            :_MAX_SUGGESTED_COLLECTIONS
        ]


def build_detected_schema(plan: ImportPlan) -> dict[str, Any]:
    """Return the plan summary stored on a job, so that forms and later imports need not read the source."""
    return {
        "layout": plan.layout,
        "columns": [[column.name, column.target_field] for column in plan.columns],
        "levels": [level.target_field for level in plan.directory_levels],
        "key": plan.key_column,
        "catalogues_inside": plan.metadata_file_candidates,
    }


def save_detected_schema(job: ImportJob, plan: ImportPlan) -> None:
    job.detected_schema = build_detected_schema(plan)
    in_preview = ImportJob.objects.filter(pk=job.pk, state=ImportJob.State.IN_PREVIEW)
    in_preview.update(detected_schema=job.detected_schema, options=job.options)


def build_preview(job: ImportJob, plan: ImportPlan, lock: bool = False) -> ImportPreview:
    collection = Collection.objects.filter(name=job.collection_name).first()
    return ImportPreview(
        job, plan, compute_import_diff(job, plan, collection.pk if collection else None, lock), collection
    )
