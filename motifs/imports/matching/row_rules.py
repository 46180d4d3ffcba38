"""Rules that skip or withhold rows, from `ImportOptions` and from the publication status columns."""

from collections import Counter

from motifs.fields.cell_values import is_unpublished, normalize_cell
from motifs.fields.text import format_truncated_list, normalize_text
from motifs.imports.mapping.columns import ColumnMapping
from motifs.imports.options import ImportOptions
from motifs.imports.plan import Row, RuleMatch, ValidationIssue


def _normalize_rule_value(value: str) -> str:
    return " ".join(normalize_cell(value).split())


class RowRule:
    """Selects rows by their column values."""

    def __init__(self, action: str, values_by_column: dict[str, list[str]], mapping: ColumnMapping) -> None:
        self._action, self._samples = action, mapping.samples
        self._values: dict[str, dict[str, str]] = {}
        for name, values in values_by_column.items():
            if column := mapping.resolve_column(name):
                self._values.setdefault(column, {}).update(
                    {_normalize_rule_value(value): value for value in values}
                )

    def find_matching_column(self, row: Row) -> str:
        matching_columns = (
            name
            for name, values in self._values.items()
            if _normalize_rule_value(row.cells.get(name, "")) in values
        )
        return next(matching_columns, "")

    def count_matches(self, rows: list[Row]) -> list[RuleMatch]:
        rule_matches = []
        for column, values in self._values.items():
            counts = Counter(_normalize_rule_value(row.cells.get(column, "")) for row in rows)
            rule_matches += [
                RuleMatch(self._action, column, value, counts[key]) for key, value in values.items()
            ]
        return rule_matches


def validate_rule_matches(
    matches: list[RuleMatch], mapping: ColumnMapping, options: ImportOptions
) -> list[ValidationIssue]:
    """Return a blocking issue for each new rule value that matches no row.

    A mistyped value would publish rows that should be hidden. Values in `options.saved_rules` may match
    nothing.
    """
    saved_values = {
        (normalize_text(name), _normalize_rule_value(value))
        for name, values in options.saved_rules.items()
        for value in values
    }
    return [
        ValidationIssue(
            f'No row has "{match.value}" under {match.column}, so nothing would be '
            f"{'skipped' if match.action == 'skip' else 'withheld'}. Correct the rule or remove it. "
            f"The column has: {format_truncated_list(mapping.samples[match.column]) or 'no values'}.",
            is_blocking=True,
        )
        for match in matches
        if not match.row_count
        and (normalize_text(match.column), _normalize_rule_value(match.value)) not in saved_values
    ]


def build_unpublished_rule(rows: list[Row], mapping: ColumnMapping) -> RowRule:
    """Return a rule that withholds draft, private and archived rows."""
    values = {
        name: sorted(filter(is_unpublished, {row.cells.get(name, "") for row in rows}))
        for name in mapping.get_columns_for("published")
    }
    return RowRule("withhold", values, mapping)
