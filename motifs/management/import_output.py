"""Terminal output for import previews and progress."""

import sys
import time
from collections.abc import Iterable

from django.db import InterfaceError, OperationalError, connection
from django.template.defaultfilters import filesizeformat
from django.utils.text import Truncator
from tqdm import tqdm

from motifs.core.errors import MotifsError
from motifs.imports import progress, transitions
from motifs.imports.diff import reports
from motifs.imports.diff.previews import ImportPreview
from motifs.imports.options import ImportOptions, format_rules
from motifs.imports.plan import ColumnInfo, ImportPlan
from motifs.management.terminal import print_line
from motifs.models import ImportEntry, ImportJob

_MAX_LINES = 5
_MAX_TTY_LINES = 20
_SAMPLE_LENGTH = 50


def _format_location(row: int | None, name: str) -> str:
    return ", ".join(filter(None, [f"Row {row}" if row else "", name]))


def _print_report_section(heading: str, lines: list[reports.ReportLine], limit: int | None) -> None:
    print_line(f"{heading} ({len(lines):,}):")
    for row, name, detail in lines[:limit]:
        print_line("  " + ": ".join(filter(None, [_format_location(row, name), detail])))
    if limit and len(lines) > limit:
        print_line(f"  and {len(lines) - limit:,} more (--dry-run > FILE lists them all)")


def _format_list(parts: Iterable[str]) -> str:
    return ", ".join(parts) or "none"


def _format_column(column: ColumnInfo) -> str:
    sample = Truncator(column.samples[0]).chars(_SAMPLE_LENGTH) if column.samples else ""
    hint = f" (it looks like: {column.guessed_type})" if column.guessed_type else ""
    return f"  {column.name} -> {column.target_field}{hint}" + (f": {sample}" if sample else "")


def _print_column_mapping(job: ImportJob, plan: ImportPlan) -> None:
    if plan.layout:
        print_line(f"Layout: {plan.layout}")
    print_line("Columns, each with its meaning and a value:")
    empty_columns = [
        column for column in plan.columns if column.target_field == "extra" and not column.samples
    ]
    for column in plan.columns:
        if column not in empty_columns:
            print_line(_format_column(column))
    if empty_columns:
        print_line("Empty columns: " + _format_list(column.name for column in empty_columns))
    print_line(f"Key column: {plan.key_column or 'none'}")
    options = ImportOptions.from_json(job.options)
    if options.link_pattern:
        print_line(f"Links: {options.link_pattern}")
    for action, rules in (("skip", options.skip_rules), ("withhold", options.hide_rules)):
        if lines := format_rules(rules):
            print_line(
                f"Rows to {action}: {_format_list(lines)} (kept for later imports, until --new-mapping)"
            )
    for match in plan.rule_matches:
        if match.is_default:
            print_line(
                f"Rows to {match.action} by default: {match.column}={match.value} ({match.row_count:,})"
            )


def _format_item_counts(counts: dict[str, int]) -> str:
    required_names = ("new", "changed", "unchanged")
    parts = (
        f"{count:,} {name.replace('_', ' ')}"
        for name, count in counts.items()
        if count or name in required_names
    )
    return f"Records: {_format_list(parts)}"


def print_preview(preview: ImportPreview, is_dry_run: bool) -> None:
    job, plan = preview.job, preview.plan
    is_public = job.publish or (preview.collection and preview.collection.is_public)
    visibility = "public" if is_public else "private; --public lets visitors see it"
    print_line(f"Collection: {job.collection_name} ({visibility})")
    for name in preview.suggest_collections():
        print_line(f"  It is new. If you meant “{name}”, give that as --collection.")
    for number, level in enumerate(plan.directory_levels, 1):
        print_line(f"Folder level {number} ({_format_list(level.samples[:3])}) means: {level.target_field}")
    if plan.columns:
        _print_column_mapping(job, plan)
    print_line("Styles: " + _format_list(f"{name} ({count:,})" for name, count in plan.styles.items()))
    print_line(_format_item_counts(preview.counts))
    print_line(f"Files: {preview.file_count:,} to read, {preview.existing_file_count:,} already held")
    downloads = f", plus {preview.download_count:,} downloads" if preview.download_count else ""
    print_line(f"Disk needed: {filesizeformat(preview.bytes_needed)}{downloads}")
    max_lines = _MAX_TTY_LINES if sys.stdout.isatty() else None
    for heading, lines in reports.build_preview_report(preview).items():
        _print_report_section(
            heading, lines, max_lines if is_dry_run or heading == "Problems" else _MAX_LINES
        )


def format_entry_counts(job: ImportJob) -> str:
    return _format_list(
        f"{count:,} {state}" for state, count in progress.get_import_progress(job).counts.items()
    )


def _wait_for_import(job: ImportJob) -> None:
    initial_progress = progress.get_import_progress(job)
    # A log file gets a new line each time the bar is drawn.
    interval = 0.2 if sys.stderr.isatty() else 10
    with tqdm(
        total=initial_progress.total,
        initial=initial_progress.finished,
        unit=" files",
        mininterval=interval,
        smoothing=0.05,
    ) as bar:
        while job.state == ImportJob.State.RUNNING:
            # Poll a large import less often, since counting its entries is slower.
            time.sleep(0.2 + min(initial_progress.total / 20_000, 2))
            try:
                job.refresh_from_db(fields=["state", "note"])
                bar.update(
                    initial_progress.total
                    - progress.get_entries_by_state(job, ImportEntry.State.PENDING).count()
                    - bar.n
                )
            except OperationalError, InterfaceError:
                connection.close()  # The database is restarting, and the import will go on after it.
            except ImportJob.DoesNotExist:
                raise MotifsError("The collection was deleted during the import.") from None


def follow_import(job: ImportJob) -> None:
    """Wait until `job` stops, and print each failure.

    Raise `MotifsError` if it is unfinished or any file failed.
    """
    resume_hint = f"`motifs imports resume {job.pk}` goes on from here."
    try:
        _wait_for_import(job)
    except KeyboardInterrupt:
        connection.close()
        transitions.cancel_import(job)
        print_line(f"Import {job.pk} is cancelled: {format_entry_counts(job)}. {resume_hint}")
        raise
    failed = progress.get_entries_by_state(job, ImportEntry.State.FAILED)
    for entry in failed.iterator():
        print_line(f"Failed: {_format_location(entry.row, entry.name)}: {entry.reason}", sys.stderr)
    print_line(f"Import {job.pk}: {format_entry_counts(job)}. {job.note}".strip())
    if job.state != ImportJob.State.DONE:
        raise MotifsError(f"The import is {job.state}. {resume_hint}")
    if failed.exists():
        raise MotifsError(
            f"Some files failed. Once they are corrected, `motifs imports retry {job.pk}` tries them again."
        )
