"""Build an `ImportPlan` from a source and `ImportOptions`."""

import os
from functools import partial
from pathlib import Path

from motifs.fields.text import escape_unprintable, format_truncated_list, is_url
from motifs.imports.mapping.columns import count_known_names
from motifs.imports.mapping.image_references import add_download_files
from motifs.imports.matching.directory_fields import DirectoryFieldMapper
from motifs.imports.matching.file_assignment import FileAssigner
from motifs.imports.matching.identity import RowEntry, build_items_from_files
from motifs.imports.matching.row_entries import build_row_entries
from motifs.imports.options import ImportOptions
from motifs.imports.parsers.grid import HeaderDetector
from motifs.imports.parsers.metadata_files import (
    METADATA_FILE_SUFFIXES,
    SPREADSHEET_SUFFIXES,
    read_listed_metadata_file,
    read_metadata_file,
)
from motifs.imports.plan import (
    ExistingItemLoader,
    ImportPlan,
    PlannedItem,
    PlanningError,
    SkippedInput,
    Table,
    ValidationIssue,
)
from motifs.imports.sources.archives import list_archive
from motifs.imports.sources.directories import list_directory, list_single_file, read_file_header
from motifs.imports.sources.errors import FetchError
from motifs.imports.sources.listing import FileListing

# Close to the size limit of a Postgres index entry.
MAX_KEY_BYTES = 2000
MAX_METADATA_FILE_CANDIDATES = 20


def build_plan(
    source: Path | str | None, options: ImportOptions, load_existing_items: ExistingItemLoader = tuple
) -> ImportPlan:
    """Read `source` (a directory, ZIP archive, image or metadata file) and return its import plan.

    Files that match no row are attached by identifier to the items from `load_existing_items`. Rows with a
    duplicate key keep their previously assigned keys.
    """
    options.validate()
    # List the source.
    listing, metadata_file = _open_source(source, options)
    plan = ImportPlan(metadata_file_candidates=_list_metadata_file_candidates(listing) if listing else [])

    # Parse the metadata file, map its columns, and give each row a key.
    entries: list[RowEntry] = []
    table = _read_metadata_table(listing, metadata_file, options)
    if table:
        plan.issues, plan.skipped, plan.is_incomplete = table.issues, table.skipped, table.is_incomplete
        entries = build_row_entries(table, options, load_existing_items, plan)
    is_export = bool(table and table.is_export)

    # Match files to rows, then to existing items. Each remaining file becomes an item.
    source_has_files = listing is not None
    listing = listing or _list_metadata_directory(metadata_file, entries, options)
    directory_mapper = DirectoryFieldMapper(listing, options)
    assigner = FileAssigner(listing, directory_mapper, plan)
    download = options.download_missing or not source_has_files
    assigner.assign_by_name(entries, download)
    if source_has_files:
        assigner.assign_by_identifier(entries, _get_identifier_columns(entries))
        plan.directory_levels = directory_mapper.levels
    # Ignore directory names for an export, where an empty style means that the item has none.
    _add_row_items(entries, directory_mapper if source_has_files and not is_export else None, download, plan)
    if source_has_files:
        listing.skipped[:] = [
            skipped
            for skipped in listing.skipped
            if not _is_metadata_file(skipped.file, source, metadata_file, options)
        ]
        file_only_items = _add_unmatched_files(
            assigner, load_existing_items, directory_mapper, options, bool(table), plan
        )
        _hide_possible_leaks(file_only_items, entries, load_existing_items, plan)
        _add_listing_issues(listing, bool(table), plan)
    plan.issues += [
        ValidationIssue(
            "Its key is too long to be one. Choose another key column.", item.row, is_blocking=True
        )
        for item in plan.items
        if len(item.key.encode()) > MAX_KEY_BYTES
    ]
    plan.issues.sort(key=lambda issue: (not issue.is_blocking, issue.row or 0))
    return plan


def read_column_names(source: str, options: ImportOptions) -> set[str]:
    """Return the metadata file's column names, or an empty set if there is no metadata file.

    A directory or ZIP archive is listed only if it contains the metadata file.
    """
    options.validate()
    listing, metadata_file = None, options.metadata_file
    if not metadata_file and (
        options.metadata_file_in_source or is_url(source) or not _is_directory_or_zip(Path(source))
    ):
        listing, metadata_file = _open_source(source, options)
    table = _read_metadata_table(listing, metadata_file, options)
    return set(table.columns) if table else set()


def _read_metadata_table(
    listing: FileListing | None, metadata_file: Path | str | None, options: ImportOptions
) -> Table | None:
    detector = HeaderDetector(partial(count_known_names, options=options), options.header_row)
    if metadata_file:
        return read_metadata_file(metadata_file, options, detector)
    if not (listing and options.metadata_file_in_source):
        return None
    if options.metadata_file_in_source not in listing.other_files:
        raise PlanningError(f"The folder or ZIP holds no catalogue named {options.metadata_file_in_source}.")
    return read_listed_metadata_file(listing.other_files[options.metadata_file_in_source], options, detector)


def _list_metadata_file_candidates(listing: FileListing) -> list[str]:
    """List spreadsheets first, since a JSON or XML file often describes a single image."""
    names = [name for name in listing.other_files if name.lower().endswith(METADATA_FILE_SUFFIXES)]
    names.sort(key=lambda name: (not name.lower().endswith(SPREADSHEET_SUFFIXES), name.count("/"), name))
    return names[:MAX_METADATA_FILE_CANDIDATES]


def _is_metadata_file(
    name: str, source: Path | str | None, metadata_file: Path | str | None, options: ImportOptions
) -> bool:
    return (
        Path(source or "", name) == Path(metadata_file)
        if metadata_file
        else name == options.metadata_file_in_source
    )


def _is_directory_or_zip(path: Path) -> bool:
    return os.path.isdir(path) or path.suffix.lower() == ".zip"  # noqa: PTH112 - this never raises


def _open_source(
    source: Path | str | None, options: ImportOptions
) -> tuple[FileListing | None, Path | str | None]:
    """Return the file listing and the metadata file of `source`. At most one of them is None."""
    if not source:
        if not options.metadata_file:
            raise PlanningError("Name a folder, a ZIP or a catalogue to import.")
        return None, options.metadata_file
    name = escape_unprintable(str(source))
    listing = None if is_url(name) else _list_source_files(Path(source), name, options)
    if listing is None and options.metadata_file:
        raise PlanningError(f"{name} is not a folder, a ZIP or an image, so it cannot go with a catalogue.")
    if (
        listing
        and not listing.files
        and not (
            options.metadata_file
            or options.metadata_file_in_source
            or _list_metadata_file_candidates(listing)
        )
    ):
        cause = f" {listing.issues[0]}" if listing.issues else ""
        raise PlanningError(f"No images were found in {name}.{cause}")
    return listing, options.metadata_file if listing else source


def _list_source_files(path: Path, name: str, options: ImportOptions) -> FileListing | None:
    """List the files at `path`, or return None if it can only be a metadata file."""
    try:
        if path.is_dir():
            return list_directory(path, options.allow_outside_links)
        if not path.is_file():
            raise PlanningError(f"There is no file or folder at {name}.")
        if path.suffix.lower() in METADATA_FILE_SUFFIXES:
            return None
        if path.suffix.lower() == ".zip" or read_file_header(path).startswith(b"PK"):
            return list_archive(path, options.encoding)
    except (OSError, FetchError) as error:
        raise PlanningError(f"{name} cannot be read. Check its permissions.") from error
    listing = list_single_file(path)
    return listing if listing.files else None


def _list_metadata_directory(
    metadata_file: Path | str | None, entries: list[RowEntry], options: ImportOptions
) -> FileListing:
    has_file_references = any(not reference.url for entry in entries for reference in entry.references)
    if metadata_file and has_file_references and not is_url(str(metadata_file)):
        return list_directory(Path(metadata_file).parent, options.allow_outside_links)
    return FileListing()


def _get_identifier_columns(entries: list[RowEntry]) -> list[str]:
    return list(dict.fromkeys(column for entry in entries for column in entry.identifiers))


def _add_row_items(
    entries: list[RowEntry], directory_mapper: DirectoryFieldMapper | None, download: bool, plan: ImportPlan
) -> None:
    claimed_files = {file for entry in entries if not entry.is_skipped for file in entry.item.files}
    for entry in entries:
        item = entry.item
        item.files = list(dict.fromkeys(item.files))
        if entry.is_skipped:
            excluded_files = [file for file in item.files if file not in claimed_files]
            plan.skipped += [
                SkippedInput(f"It belongs to row {item.row}, which is skipped.", file=file.name)
                for file in excluded_files
            ]
            claimed_files.update(excluded_files)
            plan.files_of_skipped_rows += excluded_files
            plan.has_skipped_rows_without_files |= _has_missing_files(entry)
            continue
        if item.files and directory_mapper:
            item.fields = directory_mapper.fill_missing_fields(item.fields, item.files[0])
        if download:
            item.files = add_download_files(item.files, entry.references)
        if not item.files and item.row:
            plan.rows_without_files.append(item.row)
        plan.items.append(item)


def _add_unmatched_files(
    assigner: FileAssigner,
    load_existing_items: ExistingItemLoader,
    directory_mapper: DirectoryFieldMapper,
    options: ImportOptions,
    has_rows: bool,
    plan: ImportPlan,
) -> list[PlannedItem]:
    """Add the files that match no row to `plan`, and return the new items created for them."""
    keys = {item.key for item in plan.items}
    attached = assigner.assign_to_existing_items(
        item for item in load_existing_items() if item.key not in keys
    )
    plan.items += attached
    if has_rows:
        plan.files_without_rows = [file.name for file in assigner.unassigned_files]
    if has_rows and not options.import_files_without_rows:
        plan.skipped += [SkippedInput("No row describes it.", file=name) for name in plan.files_without_rows]
        return []
    file_only_items = build_items_from_files(
        assigner.unassigned_files, directory_mapper, keys | {item.key for item in attached}
    )
    plan.items += file_only_items
    return file_only_items


def _has_missing_files(entry: RowEntry) -> bool:
    """Return whether an unmatched file could belong to `entry`."""
    found_files = [file for file in entry.item.files if not is_url(file.location)]
    # A variant often has no image of its own.
    return entry.has_missing_file or not (found_files or (entry.is_variant and not entry.references))


def _hide_possible_leaks(
    file_only_items: list[PlannedItem],
    entries: list[RowEntry],
    load_existing_items: ExistingItemLoader,
    plan: ImportPlan,
) -> None:
    """Withhold new `file_only_items` if a withheld or skipped row has a missing file.

    If that row's file name is mistyped, its image is among the unmatched files.
    """
    hidden_entries = [
        entry for entry in entries if (entry.is_skipped or entry.item.is_hidden) and _has_missing_files(entry)
    ]
    if not (hidden_entries and file_only_items):
        return
    new_items = {item.key: item for item in file_only_items}
    for existing in load_existing_items():
        new_items.pop(existing.key, None)
    for item in new_items.values():
        item.is_hidden = True
    if new_items:
        message = (
            f"Withheld or skipped rows lack a file (row "
            f"{format_truncated_list(str(entry.item.row) for entry in hidden_entries)}). "
            f"Their pictures may be among the files without rows, so those are withheld: "
            f"{format_truncated_list(new_items)}."
        )
        plan.issues.append(ValidationIssue(message))


def _add_listing_issues(listing: FileListing, has_metadata_file: bool, plan: ImportPlan) -> None:
    plan.skipped += listing.skipped
    plan.issues += listing.issues + listing.notes
    plan.is_incomplete |= bool(listing.issues)
    first_candidate = next(iter(plan.metadata_file_candidates), "")
    if not has_metadata_file and (
        first_candidate.lower().endswith(SPREADSHEET_SUFFIXES) or not listing.files
    ):
        message = "This was not read. Name it as the catalogue if it describes the images."
        plan.issues.append(ValidationIssue(message, file=first_candidate, is_blocking=not listing.files))
