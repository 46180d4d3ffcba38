"""The data that an import's stages pass to each other: the parsed table and the plan."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from motifs.catalogue.export_format import KEY_COLUMN
from motifs.core.errors import MotifsError

MAX_ROWS = 2_000_000


class PlanningError(MotifsError):
    """The source cannot be imported with the given options."""


class ExistingItem(NamedTuple):
    """The identifying fields of an item that is already in the collection."""

    key: str
    identifier: str
    # Used to identify the item's row if a later import has several rows with this key.
    link: str = ""
    title: str = ""


# Each call returns a new iterator over the collection's items, so they are never all in memory.
ExistingItemLoader = Callable[[], Iterable[ExistingItem]]


@dataclass(frozen=True, slots=True)
class PlannedFile:
    name: str
    # The `location` argument of `fetch_file`.
    location: str
    # Size in bytes; 0 for a URL, whose size is unknown before the download.
    size: int
    fingerprint: str
    # Excluded from equality, since two rows may give one file different captions.
    caption: str = field(default="", compare=False)


def get_total_size(files: Iterable[PlannedFile]) -> int:
    """Return the total size of `files` in bytes, counting each location once."""
    return sum({file.location: file.size for file in files}.values())


@dataclass(slots=True)
class PlannedItem:
    key: str
    # Only the fields that have a value.
    fields: dict[str, str] = field(default_factory=dict)
    extra: dict[str, str] = field(default_factory=dict)
    group: str = ""
    is_hidden: bool = False
    row: int | None = None
    files: list[PlannedFile] = field(default_factory=list)
    # True if this only adds files to an existing item and must not change its fields.
    attach_only: bool = False


@dataclass(frozen=True, slots=True)
class ValidationIssue:
    message: str
    row: int | None = None
    file: str = ""
    is_blocking: bool = False
    # Set to the file name if the issue is a missing file.
    missing_file: str = ""

    def __str__(self) -> str:
        location = f"Row {self.row}" if self.row else self.file
        return f"{location}: {self.message}" if location else self.message


@dataclass(frozen=True, slots=True)
class SkippedInput:
    reason: str
    row: int | None = None
    file: str = ""


class Row(NamedTuple):
    number: int
    # Non-empty cells by column name.
    cells: dict[str, str]


@dataclass
class Table:
    """A parsed metadata file of any format. `parsers` builds it, and `mapping` interprets it."""

    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    issues: list[ValidationIssue] = field(default_factory=list)
    skipped: list[SkippedInput] = field(default_factory=list)
    is_incomplete: bool = False

    @property
    def is_export(self) -> bool:
        return KEY_COLUMN in self.columns

    def add_row(self, number: int, cells: dict[str, str]) -> None:
        if len(self.rows) >= MAX_ROWS:
            raise PlanningError(f"The catalogue has more than {MAX_ROWS:,} rows. Split it.")
        if nonempty_cells := {name: value for name, value in cells.items() if value}:
            self.rows.append(Row(number, nonempty_cells))

    def infer_columns(self) -> Table:
        self.columns = list(dict.fromkeys(name for row in self.rows for name in row.cells))
        return self


@dataclass(frozen=True)
class ColumnInfo:
    name: str
    target_field: str
    samples: list[str]
    # "price", "link", "date" or "image", for an unmatched column whose name or values suggest one.
    guessed_type: str = ""


@dataclass(frozen=True)
class RuleMatch:
    """The number of rows that match one value of a row rule."""

    # "skip" or "withhold".
    action: str
    column: str
    value: str
    row_count: int
    # True for a built-in rule, such as withholding drafts.
    is_default: bool = False


@dataclass(frozen=True)
class DirectoryLevel:
    target_field: str
    samples: list[str]
    directory_count: int


@dataclass
class ImportPlan:
    items: list[PlannedItem] = field(default_factory=list)
    issues: list[ValidationIssue] = field(default_factory=list)
    skipped: list[SkippedInput] = field(default_factory=list)
    rows_without_files: list[int] = field(default_factory=list)
    files_without_rows: list[str] = field(default_factory=list)
    columns: list[ColumnInfo] = field(default_factory=list)
    directory_levels: list[DirectoryLevel] = field(default_factory=list)
    # Name of the metadata file's layout, such as "Shopify", or "" if none was detected.
    layout: str = ""
    # Fields that an empty cell clears. Includes "withheld" if the rows specify visibility.
    provided_fields: set[str] = field(default_factory=set)
    rule_matches: list[RuleMatch] = field(default_factory=list)
    # Files referenced only by skipped rows.
    files_of_skipped_rows: list[PlannedFile] = field(default_factory=list)
    # True if a skipped row has no file, or references a missing one.
    has_skipped_rows_without_files: bool = False
    # Paths in the source directory or ZIP archive that could be its metadata file.
    metadata_file_candidates: list[str] = field(default_factory=list)
    key_column: str = ""
    # The number of key values that occur in more than one row.
    duplicate_key_count: int = 0
    # True if part of the source was unreadable, so an absent item may not have been removed from it.
    is_incomplete: bool = False

    def get_blocking_issue(self) -> ValidationIssue | None:
        return next((issue for issue in self.issues if issue.is_blocking), None)

    @property
    def has_blocking_issues(self) -> bool:
        return self.get_blocking_issue() is not None

    @property
    def hidden_count(self) -> int:
        return sum(item.is_hidden for item in self.items)

    @property
    def skipped_row_count(self) -> int:
        return sum(skipped.row is not None for skipped in self.skipped)

    @property
    def styles(self) -> dict[str, int]:
        """The number of items per style name, sorted by name."""
        counts = Counter(item.fields["style"] for item in self.items if "style" in item.fields)
        return dict(sorted(counts.items()))
