"""Reuse the options of a collection's previous imports."""

from collections.abc import Callable

from django.db.models import QuerySet

from motifs.catalogue.export_format import KEY_COLUMN
from motifs.fields.text import normalize_text
from motifs.imports.options import (
    NO_KEY,
    ImportOptions,
    filter_rules_by_columns,
    format_rules,
    merge_rules,
)
from motifs.models import ImportJob

_RULE_FIELDS = ("skip_rules", "hide_rules")
# These options describe the export format, so they also apply to the next export.
_FORMAT_FIELDS = (
    "key_column",
    "duplicate_key_policy",
    "decimal_separator",
    "default_currency",
    "download_missing",
    "link_pattern",
)


def get_previous_imports(job: ImportJob) -> QuerySet[ImportJob]:
    """Return the other started, not undone imports into the collection of `job`, newest first."""
    started = ImportJob.objects.filter(collection__name=job.collection_name).exclude(pk=job.pk or 0)
    return started.exclude(state=ImportJob.State.UNDONE).order_by("-change__created_at", "-pk")


def _list_previous_options(job: ImportJob) -> list[ImportOptions]:
    """Return the options of previous metadata file imports, excluding imports of our own export format."""
    return [
        options
        for options in map(
            ImportOptions.from_json, get_previous_imports(job).values_list("options", flat=True)
        )
        if options.key_column != KEY_COLUMN
        and (
            options.column_overrides
            or any(getattr(options, name) for name in (*_RULE_FIELDS, *_FORMAT_FIELDS))
        )
    ]


def record_previous_rules(job: ImportJob) -> None:
    """Store the rules of previous imports in `job.options`, so that they stay valid if they match no row."""
    options = ImportOptions.from_json(job.options)
    options.saved_rules = merge_rules(
        *(getattr(previous, name) for previous in _list_previous_options(job) for name in _RULE_FIELDS)
    )
    job.options = options.to_json()


def merge_newer_rules(job: ImportJob) -> None:
    """Add the rules of imports that started while `job` was in preview."""
    options = ImportOptions.from_json(job.options)
    known_rules = set(map(normalize_text, format_rules(options.saved_rules)))
    for previous in _list_previous_options(job):
        for name in _RULE_FIELDS:
            new_rules = (
                {column: [value]}
                for column, values in getattr(previous, name).items()
                for value in values
                if normalize_text(f"{column}={value}") not in known_rules
            )
            setattr(options, name, merge_rules(getattr(options, name), *new_rules))
    job.options = options.to_json()
    record_previous_rules(job)


def apply_saved_options(job: ImportJob, read_columns: Callable[[ImportJob], set[str]]) -> None:
    """Fill unset `job.options` from previous imports. `read_columns` is called only if any could apply."""
    options, previous_imports = ImportOptions.from_json(job.options), get_previous_imports(job)
    if not options.directory_fields and options.infer_styles:
        same_source = previous_imports.filter(source=job.source).values_list("options", flat=True).first()
        options.directory_fields = ImportOptions.from_json(same_source or {}).directory_fields
    job.follow_price |= bool(
        previous_imports.exclude(options__key="").values_list("follow_price", flat=True).first()
    )
    previous_options = _list_previous_options(job)
    if previous_options and (columns := read_columns(job)) and KEY_COLUMN not in columns:
        _reuse_mapping(options, previous_options, columns)
    job.options = options.to_json()


def _reuse_mapping(options: ImportOptions, previous_options: list[ImportOptions], columns: set[str]) -> None:
    # An update-only file has only some of the columns, so prefer the options of a full import.
    candidates = [previous for previous in previous_options if not previous.update_only] or previous_options
    base = next((previous for previous in candidates if previous.key_column in columns), candidates[0])
    newer_options = previous_options[: previous_options.index(base)]
    for previous in (*newer_options, base):
        overrides = {name: field for name, field in previous.column_overrides.items() if name in columns}
        options.column_overrides = overrides | options.column_overrides
    for name in _RULE_FIELDS:
        # Keep a rule of `base` even if its column is absent. That blocks the import, so no row is published
        # by accident.
        newer_rules = (filter_rules_by_columns(getattr(newer, name), columns) for newer in newer_options)
        setattr(options, name, merge_rules(getattr(base, name), *newer_rules, getattr(options, name)))
    if base.key_column in ("", NO_KEY, *columns):
        for name in _FORMAT_FIELDS:
            setattr(options, name, getattr(options, name) or getattr(base, name))
