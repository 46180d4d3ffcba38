"""Compute the changes that a plan would make to a collection, without writing."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from motifs.catalogue import visibility
from motifs.catalogue.export_format import KEY_COLUMN, WITHHELD_COLUMN
from motifs.catalogue.visibility import HiddenReason
from motifs.fields.definitions import EXTRA_PREFIX, SHOP_FIELDS
from motifs.history import item_values
from motifs.history.item_values import HIDDEN_FIELD, FieldConflict, ItemValues
from motifs.imports.diff.existing import ExistingImage, ExistingItemIndex
from motifs.imports.diff.hidden_images import HiddenImageGuard
from motifs.imports.diff.remapping import ColumnRemapping, get_value_name
from motifs.imports.matching.identity import is_unmatched_file
from motifs.imports.options import ImportOptions, filter_rules_by_columns
from motifs.imports.plan import ImportPlan, PlannedFile, PlannedItem, SkippedInput
from motifs.models import ImportJob, Item


@dataclass
class ItemDiff:
    """The changes that importing one planned item would make."""

    planned_item: PlannedItem
    item: Item | None
    # `incoming` has the source's values, and `updates` the subset to write.
    incoming: ItemValues = field(default_factory=dict)
    updates: ItemValues = field(default_factory=dict)
    conflicts: list[FieldConflict] = field(default_factory=list)
    # Existing images by planned file: those with identical content, and those to be replaced.
    unchanged: dict[PlannedFile, ExistingImage] = field(default_factory=dict)
    replaced: dict[PlannedFile, ExistingImage] = field(default_factory=dict)
    # The item's existing images.
    images: Sequence[ExistingImage] = ()
    # Why a new item is hidden although it matches no rule.
    hide_explanation: str = ""

    @property
    def is_hidden(self) -> bool:
        return bool(self.updates.get(HIDDEN_FIELD, self.item and self.item.hidden_reason))


@dataclass
class ImportDiff:
    remapping: ColumnRemapping
    item_diffs: list[ItemDiff] = field(default_factory=list)
    # Rows and files in the plan that the import skips.
    skipped: list[SkippedInput] = field(default_factory=list)
    # IDs of the items whose rows are no longer in the source.
    missing: Sequence[int] = ()
    # The reason to hide each other item that contains the images of a newly hidden row, by item id.
    also_hidden: dict[int, Item.HiddenReason] = field(default_factory=dict)
    # New files that have the path of an image from another source.
    path_conflicts: set[PlannedFile] = field(default_factory=set)


def compute_import_diff(
    job: ImportJob, plan: ImportPlan, collection_id: int | None, lock: bool = False
) -> ImportDiff:
    return _DiffBuilder(job, plan, collection_id, lock).build_diff()


class _DiffBuilder:
    def __init__(self, job: ImportJob, plan: ImportPlan, collection_id: int | None, lock: bool) -> None:
        self._job, self._plan, self._collection_id = job, plan, collection_id
        self._options = ImportOptions.from_json(job.options)
        self._existing_items = ExistingItemIndex(job, plan, collection_id, lock)
        self._matcher = self._existing_items.matcher
        self._hidden_image_guard = HiddenImageGuard(plan, collection_id, self._existing_items.files)
        self._remapping = ColumnRemapping(job, plan)
        self._cleared_values = _get_cleared_values(plan, self._options)
        self._file_only_owner_ids: set[int] = set()
        self._result = ImportDiff(self._remapping, path_conflicts=self._existing_items.files.path_conflicts)

    def build_diff(self) -> ImportDiff:
        for planned_item in self._plan.items:
            item = self._existing_items.find_item(planned_item)
            item_diff = (
                self._diff_existing_item(planned_item, item) if item else self._diff_new_item(planned_item)
            )
            if item_diff:
                self._result.item_diffs.append(item_diff)
        listed_ids = {
            diff.item.pk
            for diff in self._result.item_diffs
            if diff.item and diff.planned_item.row is not None
        }
        self._result.missing = self._find_missing_item_ids(listed_ids)
        self._result.also_hidden |= dict.fromkeys(
            self._file_only_owner_ids - listed_ids - self._result.also_hidden.keys(),
            HiddenReason.POSSIBLE_COPY,
        )
        return self._result

    def _skip_item(self, planned_item: PlannedItem, reason: str) -> None:
        rows = [SkippedInput(reason, planned_item.row)] if planned_item.row else []
        self._result.skipped += rows + [SkippedInput(reason, file=file.name) for file in planned_item.files]

    def _diff_new_item(self, planned_item: PlannedItem) -> ItemDiff | None:
        reason = ""
        if self._matcher.has_ambiguous_identifier(planned_item):
            reason = (
                f"The item number {planned_item.fields['identifier']} is repeated, or is only one variant's."
            )
        elif self._options.update_only:
            reason = "No record matches it, and this import only updates."
        elif is_unmatched_file(planned_item):
            reason = self._hidden_image_guard.check_previously_skipped(planned_item.files[0])
        if reason:
            self._skip_item(planned_item, reason)
            return None
        incoming = _get_planned_values(planned_item)
        hide_explanation = self._explain_hiding(planned_item)
        # Like a curator's edit, these values are not part of `incoming`, so later imports do not revert them.
        updates = incoming | (self._job.draft_values or {})
        if hide_explanation:
            updates |= visibility.build_hiding_values(None, HiddenReason.POSSIBLE_COPY)
        self._hide_other_image_owners(planned_item, None)
        return ItemDiff(planned_item, None, incoming, updates, hide_explanation=hide_explanation)

    def _explain_hiding(self, planned_item: PlannedItem) -> str:
        # A draft is shown only when a curator finishes it.
        if planned_item.is_hidden or self._job.draft_values is not None:
            return ""
        if planned_item.row is None:
            reasons = (self._hidden_image_guard.check_unmatched_file(file) for file in planned_item.files)
        else:
            # If the metadata file also lists the hidden item, it determines the visibility of both.
            reasons = (
                self._hidden_image_guard.check_hidden_duplicate(file, self._matcher.matched_ids)
                for file in planned_item.files
            )
        return next(filter(None, reasons), "")

    def _diff_existing_item(self, planned_item: PlannedItem, item: Item) -> ItemDiff:
        current = item_values.get_item_values(item)
        item_diff = ItemDiff(
            planned_item,
            item,
            self._get_incoming_values(planned_item, item),
            images=self._existing_items.get_item_images(item),
        )
        item_diff.updates, item_diff.conflicts = item_values.merge_values(
            current, item.imported_values, item_diff.incoming, SHOP_FIELDS if self._job.follow_price else ()
        )
        self._matcher.matched_ids.add(item.pk)
        for file in planned_item.files:
            self._match_file(item_diff, file)
        if planned_item.row is None and not item_diff.is_hidden:
            self._exclude_hidden_images(item_diff)
        if item_diff.updates.get(HIDDEN_FIELD):
            self._hide_other_image_owners(planned_item, item)
        return item_diff

    def _get_incoming_values(self, planned_item: PlannedItem, item: Item) -> ItemValues:
        incoming = _get_planned_values(planned_item)
        if planned_item.row is None:
            # Row values take precedence over directory fields, and only a row can withhold an existing item.
            is_described = item.has_metadata_row or (
                item.pk in self._matcher.matched_ids and is_unmatched_file(planned_item)
            )
            return {} if is_described else _omit_key(incoming, HIDDEN_FIELD)
        remapped_values = self._remapping.get_cleared_values(item.imported_values, incoming)
        incoming = visibility.resolve_row_values(item, self._cleared_values | remapped_values | incoming)
        return _omit_key(incoming, "group") if self._options.update_only else incoming

    def _match_file(self, item_diff: ItemDiff, file: PlannedFile) -> None:
        previous_versions = self._existing_items.files.get_previous_versions(file)
        candidates = [
            image for image in item_diff.images if image in previous_versions or image.name == file.name
        ]
        if identical_image := next(
            (image for image in candidates if self._existing_items.files.has_same_content(file, image)), None
        ):
            item_diff.unchanged[file] = identical_image
        # Names such as front.jpg are common, so a file from another source replaces an image only if a row
        # references it.
        elif replaced_image := next(
            (image for image in candidates if item_diff.planned_item.row or image in previous_versions), None
        ):
            item_diff.replaced[file] = replaced_image

    def _exclude_hidden_images(self, item_diff: ItemDiff) -> None:
        """Drop hidden or skipped images from `item_diff`, so a name match cannot make them visible."""
        for file in item_diff.planned_item.files:
            if file not in item_diff.unchanged:
                reason = self._hidden_image_guard.check_hidden_duplicate(
                    file
                ) or self._hidden_image_guard.check_previously_skipped(file)
                if reason:
                    self._result.skipped.append(SkippedInput(reason, file=file.name))
                    item_diff.replaced.pop(file, None)
                    files = [other for other in item_diff.planned_item.files if other != file]
                    item_diff.planned_item = replace(item_diff.planned_item, files=files)

    def _hide_other_image_owners(self, planned_item: PlannedItem, item: Item | None) -> None:
        """Hide the other items that hold a hidden row's images: file-only items and its merge target."""
        if planned_item.is_hidden and planned_item.row:
            self._file_only_owner_ids |= {
                other.pk
                for other in self._existing_items.get_file_owners(planned_item)
                if not other.has_metadata_row
            }
            if item and item.merged_into_id:
                self._result.also_hidden[self._existing_items.get_merge_target_id(item)] = HiddenReason.MERGE

    def _find_missing_item_ids(self, listed_ids: set[int]) -> Sequence[int]:
        has_rows = any(planned_item.row is not None for planned_item in self._plan.items)
        if not has_rows or self._plan.is_incomplete or self._options.update_only:
            return ()
        items_with_rows = Item.objects.filter(
            collection=self._collection_id or 0, has_metadata_row=True, is_deleted=False
        )
        ids = items_with_rows.order_by("pk").values_list("pk", flat=True).iterator()
        return array("q", (pk for pk in ids if pk not in listed_ids))


def _get_planned_values(planned_item: PlannedItem) -> ItemValues:
    values = {
        **item_values.normalize_numbers(planned_item.fields),
        **{EXTRA_PREFIX + name: value for name, value in planned_item.extra.items()},
        "group": planned_item.group,
        **visibility.build_source_values(planned_item.is_hidden),
    }
    return {name: value for name, value in values.items() if value}


def _omit_key(values: ItemValues, name: str) -> ItemValues:
    return {key: value for key, value in values.items() if key != name}


def _get_cleared_values(plan: ImportPlan, options: ImportOptions) -> ItemValues:
    """Return "" for each field that an empty cell clears. Fields without a column are left unchanged."""
    extras = (
        get_value_name(column.name, "extra") for column in plan.columns if column.target_field == "extra"
    )
    cleared_values = dict.fromkeys([*plan.provided_fields, *extras], "")
    return cleared_values if _can_unhide_items(plan, options) else _omit_key(cleared_values, HIDDEN_FIELD)


def _can_unhide_items(plan: ImportPlan, options: ImportOptions) -> bool:
    """Return whether the metadata file has every column by which its items may have been withheld."""
    columns = [column.name for column in plan.columns]
    if KEY_COLUMN in columns:
        return WITHHELD_COLUMN in columns
    if options.update_only and not (options.hide_rules or plan.layout):
        # The Status column of a stock sheet need not be the one that withheld them.
        return False
    return filter_rules_by_columns(options.hide_rules, columns) == options.hide_rules
