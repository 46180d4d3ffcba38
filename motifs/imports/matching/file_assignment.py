"""Assign files to items, first by file name and then by identifier."""

from collections.abc import Iterable
from dataclasses import replace

from motifs.imports.matching.by_identifier import (
    IdentifierMatches,
    build_identifier_prefilter,
    match_files_by_identifier,
)
from motifs.imports.matching.by_name import build_ambiguous_name_issue, match_file_references
from motifs.imports.matching.directory_fields import DirectoryFieldMapper
from motifs.imports.matching.identity import RowEntry, get_path_key
from motifs.imports.plan import ExistingItem, ImportPlan, PlannedItem, SkippedInput, ValidationIssue
from motifs.imports.sources.listing import FileListing


class FileAssigner:
    """Assigns files in stages. Each stage removes the files that it matches from `unassigned_files`."""

    def __init__(
        self, listing: FileListing, directory_mapper: DirectoryFieldMapper, plan: ImportPlan
    ) -> None:
        self.unassigned_files = listing.files
        self._listing, self._directory_mapper, self._plan = listing, directory_mapper, plan

    def assign_by_name(self, entries: list[RowEntry], download: bool) -> None:
        """Assign the files that `entries` reference.

        If `download` is set, a row's URLs replace its missing files.
        """
        matches = match_file_references(entries, self._listing)
        for entry in entries:
            can_download = download and any(reference.url for reference in entry.references)
            for reference in entry.references:
                match = matches[reference]
                is_found = bool(match.files) and not match.is_ambiguous
                entry.has_missing_file |= not is_found and not reference.url
                if is_found:
                    entry.item.files += [replace(file, caption=reference.caption) for file in match.files]
                elif entry.is_skipped or can_download or (reference.url and not match.files):
                    continue
                elif match.files:
                    self._plan.issues.append(build_ambiguous_name_issue(entry, reference, match))
                else:
                    message = f'The file "{reference.name}" was not found.'
                    self._plan.issues.append(
                        ValidationIssue(message, entry.item.row, missing_file=reference.name)
                    )
        assigned_files = {file for entry in entries for file in entry.item.files}
        ambiguous_groups = {
            id(file_match.files): file_match.files
            for image_reference, file_match in matches.items()
            if file_match.is_ambiguous and not image_reference.url
        }
        ambiguous_files = {file for files in ambiguous_groups.values() for file in files} - assigned_files
        self._plan.skipped += [
            SkippedInput("It is not clear which row names it.", file=file.name)
            for file in self.unassigned_files
            if file in ambiguous_files
        ]
        self.unassigned_files = [
            file
            for file in self.unassigned_files
            if file not in assigned_files and file not in ambiguous_files
        ]

    def assign_by_identifier(self, entries: list[RowEntry], columns: list[str]) -> None:
        """Assign files by whichever of `columns` matches the most.

        A second column would only add false positives.
        """
        best_matches = IdentifierMatches(unmatched=self.unassigned_files)
        for column in columns:
            if best_matches.unmatched:
                matches = match_files_by_identifier(
                    self.unassigned_files, entries, column, self._listing, self._directory_mapper
                )
                best_matches = min(best_matches, matches, key=lambda candidate: len(candidate.unmatched))
        for entry, file in best_matches.attached:
            entry.item.files.append(file)
        for file, reason in best_matches.ambiguous.items():
            self._plan.issues.append(ValidationIssue(reason, file=file.name))
            self._plan.skipped.append(SkippedInput(reason, file=file.name))
        self.unassigned_files = best_matches.unmatched

    def assign_to_existing_items(self, existing_items: Iterable[ExistingItem]) -> list[PlannedItem]:
        """Assign files to `existing_items` by identifier, and return the planned items that received any."""
        path_keys = {get_path_key(file.name) for file in self.unassigned_files}
        may_match = build_identifier_prefilter(file.name for file in self.unassigned_files)
        identifiers = {
            item.key: item.identifier
            for item in (existing_items if self.unassigned_files else ())
            if item.key in path_keys or may_match(item.identifier)
        }
        entries = [
            RowEntry(PlannedItem(key, attach_only=True), [], {"identifier": [identifier]})
            for key, identifier in identifiers.items()
            if identifier
        ]
        # A file previously imported as a separate item remains a separate item.
        standalone_files = [file for file in self.unassigned_files if get_path_key(file.name) in identifiers]
        self.unassigned_files = [
            file for file in self.unassigned_files if get_path_key(file.name) not in identifiers
        ]
        self.assign_by_identifier(entries, ["identifier"] if entries else [])
        self.unassigned_files = sorted(self.unassigned_files + standalone_files, key=lambda file: file.name)
        return [entry.item for entry in entries if entry.item.files]
