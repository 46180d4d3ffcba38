"""Match the file names in a metadata file to the source's files."""

from collections import defaultdict
from typing import NamedTuple

from motifs.fields.text import SAMPLE_COUNT, format_truncated_list, normalize_text
from motifs.imports.mapping.image_references import ImageReference
from motifs.imports.matching.identity import RowEntry
from motifs.imports.plan import PlannedFile, ValidationIssue
from motifs.imports.sources.listing import FileListing, has_image_suffix


class FileMatch(NamedTuple):
    files: list[PlannedFile]
    # True if the name matches files at several paths.
    is_ambiguous: bool = False
    # True if the name matched only after leading directories were removed.
    is_shortened: bool = False


def split_normalized_path(path: str) -> list[str]:
    """Split `path` into normalised components. ".." is kept, so that a path containing it matches no file."""
    return [part.strip() for part in normalize_text(path).split("/") if part not in ("", ".")]


def strip_image_suffix(name: str) -> str:
    # The last component of an identifier such as 69.46.30.A is not a file suffix.
    return name.rpartition(".")[0] if has_image_suffix(name) else name


def get_path_suffixes(parts: list[str]) -> list[str]:
    """Return the trailing subpaths of `parts`, longest first: a/b/c, b/c and c."""
    return ["/".join(parts[start:]) for start in range(len(parts))]


class _PathIndex:
    """An index of files by full path and by trailing subpath."""

    def __init__(self) -> None:
        self.by_full_path: dict[str, list[PlannedFile]] = defaultdict(list)
        self.by_path_suffix: dict[str, dict[str, list[PlannedFile]]] = defaultdict(dict)

    def add_file(self, parts: list[str], file: PlannedFile, has_root_prefix: bool) -> None:
        paths = get_path_suffixes(parts)
        for path in paths[: 1 + has_root_prefix]:
            self.by_full_path[path].append(file)
        for path in paths[1:]:
            self.by_path_suffix[path].setdefault(paths[0], []).append(file)

    def find_by_path(self, parts: list[str]) -> FileMatch | None:
        """Match if either path is a suffix of the other, so "Box 2/001.tif" never matches "Box 1/001.tif"."""
        path, *suffixes = get_path_suffixes(parts)
        if path in self.by_full_path:
            return FileMatch(self.by_full_path[path])
        if files_by_path := self.by_path_suffix.get(path):
            return FileMatch(
                [file for files in files_by_path.values() for file in files], len(files_by_path) > 1
            )
        return next(
            (
                FileMatch(self.by_full_path[suffix], is_shortened=True)
                for suffix in suffixes
                if suffix in self.by_full_path
            ),
            None,
        )


class FileIndex:
    def __init__(self, listing: FileListing) -> None:
        self._exact: dict[str, list[PlannedFile]] = defaultdict(list)
        self._names, self._stems, self._directories = _PathIndex(), _PathIndex(), _PathIndex()
        self._match_cache: dict[str, FileMatch] = {}
        has_root_prefix = bool(listing.root_prefix)
        for file in listing.files:
            self._exact[file.name].append(file)
            *directories, name = split_normalized_path(file.name) or [""]
            self._names.add_file([*directories, name], file, has_root_prefix)
            self._stems.add_file([*directories, strip_image_suffix(name)], file, has_root_prefix)
            self._directories.add_file(directories, file, has_root_prefix)

    def find_files(self, name: str) -> FileMatch:
        if name not in self._match_cache:
            self._match_cache[name] = self._match_name(name)
        return self._match_cache[name]

    def _match_name(self, name: str) -> FileMatch:
        if exact := self._exact.get(name.replace("\\", "/")):
            return FileMatch(exact)
        parts = split_normalized_path(name)
        if not parts:
            return FileMatch([])
        if match := self._names.find_by_path(parts):
            return match._replace(is_ambiguous=len(match.files) > 1)
        # The name may have a different suffix from the file (TIFF for JPEG), have no suffix, or be a
        # directory.
        stem = [*parts[:-1], strip_image_suffix(parts[-1])]
        return self._stems.find_by_path(stem) or self._directories.find_by_path(parts) or FileMatch([])


def match_file_references(entries: list[RowEntry], listing: FileListing) -> dict[ImageReference, FileMatch]:
    references = dict.fromkeys(reference for entry in entries for reference in entry.references)
    if not references or not listing.files:
        return dict.fromkeys(references, FileMatch([]))
    index = FileIndex(listing)
    matches = {reference: index.find_files(reference.name) for reference in references}
    # "Box 1/001.tif" and "Box 2/001.tif" both shorten to "001.tif", and many URLs end in "1.jpg". A file that
    # several such references match is ambiguous for all of them.
    claims: dict[tuple[PlannedFile, bool], set[str]] = defaultdict(set)
    for reference, match in matches.items():
        if match.files and not match.is_ambiguous:
            claims[match.files[0], bool(reference.url)].add(reference.url or normalize_text(reference.name))
    for reference, match in matches.items():
        is_partial_match = match.is_shortened or reference.url
        if is_partial_match and match.files and len(claims[match.files[0], bool(reference.url)]) > 1:
            matches[reference] = match._replace(is_ambiguous=True)
    return matches


def build_ambiguous_name_issue(
    entry: RowEntry, reference: ImageReference, match: FileMatch
) -> ValidationIssue:
    names = format_truncated_list(file.name for file in match.files[: SAMPLE_COUNT + 1])
    explanation = (
        f"could be any of {names}" if len(match.files) > 1 else f"is one of several that could mean {names}"
    )
    return ValidationIssue(
        f'"{reference.name}" {explanation}. Give its path within the imported folder.', entry.item.row
    )
