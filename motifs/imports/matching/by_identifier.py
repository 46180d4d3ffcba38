"""Match files to items by an identifier in the file's path, and report ambiguous matches."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from motifs.fields.text import SAMPLE_COUNT, format_truncated_list, normalize_text
from motifs.imports.matching.by_name import get_path_suffixes, split_normalized_path, strip_image_suffix
from motifs.imports.matching.directory_fields import DirectoryFieldMapper
from motifs.imports.matching.identity import RowEntry
from motifs.imports.plan import PlannedFile
from motifs.imports.sources.listing import FileListing

# A run of digits, or of anything but digits, spaces and punctuation. 2372 is thus never found inside 23721.
TOKEN = re.compile(r"\d+|[^\d\s!-/:-@\[-`{-~‐-―]+")
MAX_VIEW_NUMBER_LENGTH = 3


def _tokenize_path(text: str) -> list[str]:
    return TOKEN.findall("/".join(split_normalized_path(text)))


def build_identifier_prefilter(paths: Iterable[str]) -> Callable[[str], bool]:
    """Return a fast predicate that rejects only identifiers that `IdentifierIndex` cannot find in `paths`."""
    path_tokens = {token for path in paths for token in _tokenize_path(path)}
    return lambda identifier: bool(identifier) and path_tokens.issuperset(_tokenize_path(identifier))


class IdentifierIndex:
    """An index from identifiers to the caller's entry indices."""

    def __init__(self, identifiers: Iterable[tuple[int, str]]) -> None:
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._by_tokens: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for entry_index, identifier in identifiers:
            if normalized := "/".join(split_normalized_path(identifier)):
                self._exact[normalized].append(entry_index)
                self._by_tokens[tuple(TOKEN.findall(normalized))].append(entry_index)
        self._lengths = sorted({len(tokens) for tokens in self._by_tokens if tokens}, reverse=True)

    def find_by_path(self, path: str) -> list[int]:
        """Return the entry indices for the longest identifier that ends `path` or its stem."""
        parts = split_normalized_path(path) or [""]
        for subpath in get_path_suffixes(parts):
            if entry_indices := self._exact.get(subpath) or self._exact.get(strip_image_suffix(subpath)):
                return entry_indices
        return []

    def find_by_directory(self, directory: str) -> list[int]:
        return self.find_by_path(directory) or self._by_tokens.get(tuple(_tokenize_path(directory)), [])

    def find_in_file_name(self, name: str) -> list[int]:
        """Return the entry indices for the identifiers in `name`, except any inside a longer one."""
        stem = strip_image_suffix("".join(split_normalized_path(name)))
        token_matches = list(TOKEN.finditer(stem))
        tokens = [token[0] for token in token_matches]
        matches: list[list[int]] = []
        last_match_end = 0
        for start in range(len(tokens)):
            for end in (start + length for length in self._lengths):
                entry_indices = (
                    self._by_tokens.get(tuple(tokens[start:end]))
                    if last_match_end < end <= len(tokens)
                    else None
                )
                if entry_indices and _is_complete_identifier(
                    stem, token_matches[start].start(), token_matches[end - 1].end()
                ):
                    matches.append(entry_indices)
                    last_match_end = end
        return (
            matches[0]
            if len(matches) == 1
            else list(
                dict.fromkeys(entry_index for entry_indices in matches for entry_index in entry_indices[:5])
            )
        )


def _is_complete_identifier(stem: str, start: int, end: int) -> bool:
    before, inside, after = stem[:start], stem[start:end], stem[end:]
    # 69.46 and 69.46.31 are different identifiers, and the 1 in 9999_1 is a view number.
    is_part_of_number = re.search(r"\d\.$", before) or re.match(r"\.\d", after)
    is_view = len(inside) <= MAX_VIEW_NUMBER_LENGTH and re.search(r"\d[\W_]*$", before)
    return not is_part_of_number and not is_view


@dataclass
class IdentifierMatches:
    attached: list[tuple[RowEntry, PlannedFile]] = field(default_factory=list)
    # Ambiguous files, each with the reason.
    ambiguous: dict[PlannedFile, str] = field(default_factory=dict)
    unmatched: list[PlannedFile] = field(default_factory=list)


def match_files_by_identifier(
    files: list[PlannedFile],
    entries: list[RowEntry],
    column: str,
    listing: FileListing,
    directory_mapper: DirectoryFieldMapper,
) -> IdentifierMatches:
    index = IdentifierIndex(
        (entry_index, value)
        for entry_index, entry in enumerate(entries)
        for value in entry.identifiers.get(column, ())
    )
    matches = IdentifierMatches()
    files_by_stem: dict[tuple[int, str], list[tuple[tuple[str, ...], PlannedFile]]] = defaultdict(list)
    for file in files:
        directories = list(zip(listing.get_directory_names(file), directory_mapper.overrides, strict=False))
        entry_indices, directory_matches = _find_candidate_entries(file, directories, index)
        # A file name may contain the identifiers of both a product and its variant.
        entry_indices = list(dict.fromkeys(entry_indices))
        if len(entry_indices) == 1:
            stem = strip_image_suffix("".join(split_normalized_path(file.name)[-1:]))
            directory_key = (
                ()
                if directory_matches
                else tuple(normalize_text(name) for name, override in directories if override != "view")
            )
            files_by_stem[entry_indices[0], stem].append((directory_key, file))
        elif entry_indices:
            descriptions = format_truncated_list(
                _describe_entry(entries[entry_index]) for entry_index in entry_indices[: SAMPLE_COUNT + 1]
            )
            matches.ambiguous[file] = (
                f"It could belong to any of {descriptions}. Name it in a column of files."
            )
        else:
            matches.unmatched.append(file)
    for (entry_index, _), located_files in files_by_stem.items():
        if len({directory_key for directory_key, _ in located_files}) == 1:
            matches.attached += [(entries[entry_index], file) for _, file in located_files]
            continue
        reason = (
            f"Files of this name in several folders could belong to {_describe_entry(entries[entry_index])}. "
            "Give the path in a column of files, or say that those folders are views."
        )
        matches.ambiguous |= {file: reason for _, file in located_files}
    return matches


def _find_candidate_entries(
    file: PlannedFile, directories: list[tuple[str, str]], index: IdentifierIndex
) -> tuple[list[int], bool]:
    """Return the candidate entry indices for `file`, and whether a directory name matched.

    `directories` pairs each directory name with its target field override.
    """
    identifier_directories = [name for name, override in directories if override == "identifier"]
    candidates = identifier_directories or [name for name, override in directories if not override]
    directory, directory_matches = next(
        (
            (candidate, entry_indices)
            for candidate in reversed(candidates)
            if (entry_indices := index.find_by_directory(candidate))
        ),
        ("", []),
    )
    if identifier_directories:
        return directory_matches, True
    name = file.name.rpartition("/")[2]
    path_matches = index.find_by_path(file.name)
    if path_matches and directory_matches and not normalize_text(name).startswith(normalize_text(directory)):
        # 12/1.jpg is ambiguous: view 1 of item 12, or item 1 in box 12.
        return list(dict.fromkeys(path_matches[:SAMPLE_COUNT] + directory_matches[:SAMPLE_COUNT])), True
    if path_matches or directory_matches:
        return path_matches or directory_matches, bool(directory_matches)
    return index.find_in_file_name(name), False


def _describe_entry(entry: RowEntry) -> str:
    return f"row {entry.item.row}" if entry.item.row else f'the record "{entry.item.key}"'
