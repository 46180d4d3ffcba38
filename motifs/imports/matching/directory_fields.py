"""Derive item fields from directory names."""

import re

from motifs.fields.dates import derive_year_fields
from motifs.fields.definitions import FIELDS
from motifs.fields.text import clean_text, get_sample_values
from motifs.imports.options import DIRECTORY_TARGET_FIELDS, ImportOptions
from motifs.imports.plan import DirectoryLevel, PlannedFile, PlanningError
from motifs.imports.sources.listing import FileListing

DATE_FIELDS = ("date", "year_from", "year_to")
STORAGE_WORDS = (
    "album|bag|batch|bin|boite|boîte|box|cabinet|caja|card|carton|case|cd|day|disc|disk|doos|drawer|dvd|"
    "export|folder|img|item|karton|kotak|lot|object|part|rack|reel|roll|room|scan|shelf|shoot|sku|tray|vol|"
    "volume|week"
)
STORAGE_NAME_PATTERN = re.compile(
    rf"""
    [\W\d_]+ (s|[a-z]{{1,2}})?                                    # 12, 2019, 1920s, 69.46.30.A
    | [a-z]{{1,4}} [\W_]* \d [\W\d_]{{2,}} [a-z]{{0,2}}           # aa200944, T.12-1950
    | ({STORAGE_WORDS})(e?s)? [\W_]* (no|nr)? [\W_]* \d .*        # Box 1, scans_2019
    | ({STORAGE_WORDS}) [\W_]+ ([a-z]\d*|[ivx]+)                  # Drawer B, Box IV
    | dcim | \d{{3}}(canon|nikon|apple|_fuji|_pana|olymp|msdcf|andro|media)  # a camera's own folders
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_storage_name(name: str) -> bool:
    """Return whether the directory `name` is a number, year, storage location or accession code."""
    return STORAGE_NAME_PATTERN.fullmatch(clean_text(name)) is not None


class DirectoryFieldMapper:
    def __init__(self, listing: FileListing, options: ImportOptions) -> None:
        for target_field in options.directory_fields:
            if target_field and target_field not in DIRECTORY_TARGET_FIELDS:
                raise PlanningError(
                    f'A folder level cannot mean "{target_field}". Choose from: '
                    f"{', '.join(DIRECTORY_TARGET_FIELDS)}."
                )
        self._listing = listing
        paths = list(dict.fromkeys(tuple(listing.get_directory_names(file)) for file in listing.files))
        depth_count = max(map(len, paths), default=0)
        self.overrides = [*options.directory_fields, *[""] * depth_count][:depth_count]
        self.levels = []
        for depth, override in enumerate(self.overrides):
            names = list(dict.fromkeys(path[depth] for path in paths if len(path) > depth))
            contains_images = any(len(path) == depth + 1 for path in paths)
            has_descriptive_names = 2 * sum(map(is_storage_name, names)) <= len(names)
            default = (
                "style" if options.infer_styles and contains_images and has_descriptive_names else "ignore"
            )
            self.levels.append(DirectoryLevel(override or default, get_sample_values(names), len(names)))

    def get_file_fields(self, file: PlannedFile) -> dict[str, str]:
        """Return the fields derived from the path of `file`.

        If two levels map to one field, the inner one wins.
        """
        fields = {}
        for name, level, override in zip(
            self._listing.get_directory_names(file), self.levels, self.overrides, strict=False
        ):
            if level.target_field in FIELDS and clean_text(name) and (override or not is_storage_name(name)):
                fields[level.target_field] = clean_text(name)
        return fields | derive_year_fields(fields.get("date", ""))

    def fill_missing_fields(self, row_fields: dict[str, str], file: PlannedFile) -> dict[str, str]:
        """Return `row_fields`, with missing values derived from the path of `file`."""
        fields = self.get_file_fields(file)
        if not row_fields.keys().isdisjoint(DATE_FIELDS):
            fields = {name: value for name, value in fields.items() if name not in DATE_FIELDS}
        return fields | row_fields

    def get_item_directory(self, file: PlannedFile) -> str:
        """Return the path of the directory that provides the identifier of `file`, or ""."""
        directories = self._listing.get_directory_names(file)
        depths = [
            depth
            for depth, override in enumerate(self.overrides[: len(directories)])
            if override == "identifier"
        ]
        return self._listing.root_prefix + "/".join(directories[: depths[-1] + 1]) if depths else ""
