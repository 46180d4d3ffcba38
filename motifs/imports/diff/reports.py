"""Build an import's report: the lists of changes and issues that an admin may need to act on."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TextIO

from motifs.catalogue.export_format import write_csv_rows
from motifs.history import item_values
from motifs.imports.diff.comparison import ItemDiff
from motifs.imports.diff.previews import ImportPreview
from motifs.models import Item

# (row number, item or file name, detail).
ReportLine = tuple[int | None, str, str]
# Report lines by section heading.
ImportReport = dict[str, list[ReportLine]]

# A small metadata file for a large collection makes every other item missing.
_MAX_ITEMS_LISTED = 20_000


def build_report(preview: ImportPreview) -> ImportReport:
    plan, import_diff = preview.plan, preview.diff
    item_diffs = import_diff.item_diffs
    sections: dict[str, Iterable[ReportLine]] = {
        "Problems": ((issue.row, issue.file, issue.message) for issue in preview.issues),
        "No longer withheld": (
            _build_line(item_diff)
            for item_diff in preview.changed
            if item_diff.updates.get(item_values.HIDDEN_FIELD) == ""
        ),
        "Withheld until a curator shows them": chain(
            (
                _build_line(item_diff, item_diff.hide_explanation)
                for item_diff in item_diffs
                if item_diff.hide_explanation
            ),
            _iter_item_lines(sorted(import_diff.also_hidden)),
        ),
        "Changed records": (
            _build_line(item_diff, _format_changes(item_diff)) for item_diff in preview.changed
        ),
        "Replaced pictures": (
            (item_diff.planned_item.row, file.name, f"in “{item_diff.item}”")
            for item_diff in item_diffs
            for file in item_diff.replaced
        ),
        "Added beside an image of the same path": (
            (None, file.name, "")
            for item_diff in item_diffs
            for file in item_diff.planned_item.files
            if file in import_diff.path_conflicts and file not in item_diff.replaced
        ),
        "Curators' edits kept": (
            _build_line(item_diff, _format_conflict(conflict))
            for item_diff in item_diffs
            for conflict in item_diff.conflicts
        ),
        "Records that stay in the bin": (
            _build_line(item_diff)
            for item_diff in item_diffs
            if item_diff.item and item_diff.item.is_deleted and not item_diff.item.merged_into_id
        ),
        "Rows of merged records": (
            _build_line(item_diff, "Its files go to the record that was kept, and its values do not.")
            for item_diff in item_diffs
            if item_diff.item and item_diff.item.merged_into_id
        ),
        "Records missing from this catalogue": _iter_item_lines(import_diff.missing),
        "Rows without files": (
            (
                item_diff.planned_item.row,
                item_diff.planned_item.key,
                item_diff.planned_item.fields.get("title", ""),
            )
            for item_diff in item_diffs
            if item_diff.planned_item.row is not None
            and not item_diff.planned_item.files
            and not item_diff.images
        ),
        "Files without rows": ((None, name, "") for name in plan.files_without_rows),
    }
    return {heading: section_lines for heading, lines in sections.items() if (section_lines := list(lines))}


def build_preview_report(preview: ImportPreview) -> ImportReport:
    """Return the report with a "Skipped" section.

    A started import stores skipped inputs as entries instead.
    """
    skipped = [
        (skipped_input.row, skipped_input.file, skipped_input.reason) for skipped_input in preview.skipped
    ]
    return build_report(preview) | ({"Skipped": skipped} if skipped else {})


def _build_line(item_diff: ItemDiff, detail: str = "") -> ReportLine:
    return item_diff.planned_item.row, str(item_diff.item or item_diff.planned_item.key), detail


def _format_conflict(conflict: item_values.FieldConflict) -> str:
    name, *values = conflict
    current, incoming = (item_values.format_value(name, value) for value in values)
    return f"{name} stays “{current}”, though the file says “{incoming}”"


def _format_changes(item_diff: ItemDiff) -> str:
    old_values = item_values.get_item_values(item_diff.item) if item_diff.item else {}
    changes = (
        (
            name,
            item_values.format_value(name, old_values.get(name, "")),
            item_values.format_value(name, value),
        )
        for name, value in item_diff.updates.items()
    )
    return "; ".join(
        f"{name}: {old or '(empty)'} → {new or '(empty)'}" for name, old, new in changes if old != new
    )


def _iter_item_lines(ids: Sequence[int]) -> Iterator[ReportLine]:
    items = Item.objects.filter(pk__in=ids[:_MAX_ITEMS_LISTED]).only("key", "identifier", "title")
    for item in items.order_by("pk"):
        yield None, item.key, str(item)
    if (omitted_count := len(ids) - _MAX_ITEMS_LISTED) > 0:
        yield None, "", f"There are {omitted_count:,} more."


def write_report_csv(report: ImportReport, stream: TextIO) -> None:
    lines = ((heading, *line) for heading, lines in report.items() for line in lines)
    write_csv_rows(stream, chain([("list", "row", "name", "detail")], lines))
