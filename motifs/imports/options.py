"""The options of an import, and the text form of its row rules."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

from motifs.core.errors import MotifsError
from motifs.fields.definitions import FIELDS, SHOP_FIELDS
from motifs.fields.text import normalize_text
from motifs.imports.plan import PlanningError
from retrieval.serialization import StoredKey, deserialize, serialize

# "published" is a column that says whether a row is public, a draft, private or archived.
COLUMN_TARGET_FIELDS = (*FIELDS, "sale_price", "published", "image", "extra", "ignore")
# Fields that are item-specific or need their own parser cannot come from directory names.
NON_DIRECTORY_FIELDS = {"year_from", "year_to", "dimensions", "link", "notice_link", *SHOP_FIELDS}
DIRECTORY_TARGET_FIELDS = (*(name for name in FIELDS if name not in NON_DIRECTORY_FIELDS), "view", "ignore")
DUPLICATE_KEY_POLICIES = ("separate", "views")
# Value of `ImportOptions.key_column` for "no key column". An empty value selects a column automatically.
NO_KEY = "(none)"

# The values that select rows, by column name.
RowRules = dict[str, list[str]]


@dataclass
class ImportOptions:
    """Options for one import. Empty values are inferred from the source.

    The stored keys are also the names of the command's flags and of the form and API fields.
    """

    metadata_file: Annotated[Path | str | None, StoredKey("catalogue")] = None
    # One of `ImportPlan.metadata_file_candidates`; read if `metadata_file` is unset.
    metadata_file_in_source: Annotated[str, StoredKey("catalogue_inside")] = ""
    infer_styles: Annotated[bool, StoredKey("labels")] = True
    # One of DIRECTORY_TARGET_FIELDS per directory level, outermost first; "" selects the default.
    directory_fields: Annotated[list[str], StoredKey("levels")] = field(default_factory=list)
    # Maps a column name to one of COLUMN_TARGET_FIELDS.
    column_overrides: Annotated[dict[str, str], StoredKey("columns")] = field(default_factory=dict)
    # A column's name, or NO_KEY.
    key_column: Annotated[str, StoredKey("key")] = ""
    # One of DUPLICATE_KEY_POLICIES.
    duplicate_key_policy: Annotated[str, StoredKey("repeats")] = ""
    skip_rules: Annotated[RowRules, StoredKey("skip")] = field(default_factory=dict)
    hide_rules: Annotated[RowRules, StoredKey("withhold")] = field(default_factory=dict)
    # Column name -> the rule values that a previous import used. Any other value must match a row.
    saved_rules: Annotated[RowRules, StoredKey("saved_rules")] = field(default_factory=dict)
    # URL template with column names in braces, such as https://shop.example/products/{Handle}.
    link_pattern: Annotated[str, StoredKey("link_pattern")] = ""
    # Update existing items only, and create none.
    update_only: Annotated[bool, StoredKey("update_only")] = False
    # The decimal mark in prices, "." or ",".
    decimal_separator: Annotated[str, StoredKey("decimal")] = ""
    # The ISO 4217 code for prices that name no currency, or only "$".
    default_currency: Annotated[str, StoredKey("currency")] = ""
    # Of the metadata file, and of ZIP member names that are not flagged as UTF-8.
    encoding: Annotated[str, StoredKey("encoding")] = ""
    sheet_name: Annotated[str, StoredKey("sheet")] = ""
    header_row: Annotated[int | None, StoredKey("header_row")] = None
    import_files_without_rows: Annotated[bool, StoredKey("import_files_without_rows")] = True
    # For a directory or ZIP source, download the image URL of each row that has no file in the source.
    download_missing: Annotated[bool, StoredKey("download_missing")] = False
    allow_private: Annotated[bool, StoredKey("allow_private")] = False
    # Follow symlinks that point outside the source directory. Always False for imports requested over HTTP.
    allow_outside_links: Annotated[bool, StoredKey("allow_outside_links")] = False
    # True if the files were copied to shared storage, for workers that cannot access the source.
    is_staged: Annotated[bool, StoredKey("is_sent")] = False

    def to_json(self) -> dict[str, Any]:
        return deepcopy(serialize(self)) | {
            "catalogue": str(self.metadata_file) if self.metadata_file else None
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return deserialize(cls, data)

    def validate(self) -> None:
        if self.duplicate_key_policy not in ("", *DUPLICATE_KEY_POLICIES):
            choices = " or ".join(DUPLICATE_KEY_POLICIES)
            raise PlanningError(f'Repeated keys can mean {choices}, not "{self.duplicate_key_policy}".')
        if self.decimal_separator not in ("", ".", ","):
            raise PlanningError(f'The decimal mark can be "." or ",", not "{self.decimal_separator}".')
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError) as error:
            raise PlanningError(
                f'"{self.encoding}" is not an encoding. Try utf-8 or windows-1250.'
            ) from error
        if not re.fullmatch("([A-Za-z]{3})?", self.default_currency):
            raise PlanningError(f'"{self.default_currency}" is not a currency code such as USD or INR.')


def parse_rules(lines: Iterable[str]) -> RowRules:
    """Parse `lines` of the form `column = value`."""
    rules: RowRules = {}
    for line in lines:
        column, equals, value = line.partition("=")
        if not equals:
            raise MotifsError(f"Write “{line}” as column=value.")
        rules.setdefault(column.strip(), []).append(value.strip())
    return rules


def parse_column_overrides(lines: Iterable[str]) -> dict[str, str]:
    """Parse `lines` of the form `column = target_field`. The last line for a column wins."""
    return {column: target_fields[-1] for column, target_fields in parse_rules(lines).items()}


def format_rules(rules: RowRules) -> list[str]:
    return [f"{column}={value}" for column, values in rules.items() for value in values]


def filter_rules_by_columns(rules: RowRules, columns: Iterable[str]) -> RowRules:
    """Return the `rules` whose column is in `columns`, ignoring case."""
    present = set(map(normalize_text, columns))
    return {column: values for column, values in rules.items() if normalize_text(column) in present}


def merge_rules(*rule_sets: RowRules) -> RowRules:
    """Return the union of `rule_sets`, comparing columns and values case-insensitively."""
    spellings: dict[str, str] = {}
    merged: dict[str, dict[str, str]] = {}
    for rules in rule_sets:
        for column, values in rules.items():
            merged_values = merged.setdefault(spellings.setdefault(normalize_text(column), column), {})
            merged_values |= {normalize_text(value): value for value in values}
    return {column: list(values.values()) for column, values in merged.items()}
