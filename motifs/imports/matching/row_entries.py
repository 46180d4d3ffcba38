"""Convert a table's rows to entries with keys and fields, before files are assigned."""

from dataclasses import replace

from motifs.catalogue.export_format import GROUP_COLUMN, WITHHELD_COLUMN
from motifs.fields.cell_values import FALSE_VALUES, PRICE_KINDS
from motifs.fields.definitions import EXTRA_PREFIX
from motifs.fields.text import get_sample_values, is_placeholder, normalize_text
from motifs.imports.mapping.columns import ColumnMapping, map_columns
from motifs.imports.mapping.image_references import extract_image_references
from motifs.imports.mapping.layouts import WOOCOMMERCE
from motifs.imports.mapping.row_fields import RowFieldParser
from motifs.imports.matching.identity import (
    RowEntry,
    assign_keys,
    find_duplicate_keys,
)
from motifs.imports.matching.product_variants import group_rows_by_product, merge_product_variants
from motifs.imports.matching.row_rules import RowRule, build_unpublished_rule, validate_rule_matches
from motifs.imports.options import ImportOptions
from motifs.imports.plan import (
    ExistingItemLoader,
    ImportPlan,
    PlannedItem,
    Row,
    SkippedInput,
    Table,
    ValidationIssue,
)

# The number of distinct values per column used to infer its target field.
COLUMN_SAMPLE_SIZE = 30


def build_row_entries(
    table: Table, options: ImportOptions, load_existing_items: ExistingItemLoader, plan: ImportPlan
) -> list[RowEntry]:
    """Return the entries for `table`, including skipped rows, whose files must be skipped too."""
    column_samples = {
        name: get_sample_values((row.cells.get(name, "") for row in table.rows), COLUMN_SAMPLE_SIZE)
        for name in table.columns
    }
    mapping = map_columns(column_samples, options)
    builder = _EntryBuilder(table, mapping, options)
    entries = [builder.build_product_entry(rows) for rows in group_rows_by_product(table.rows, mapping)]
    builder.update_plan(plan)
    if not (options.update_only or table.is_export):
        _report_unmapped_columns(entries, mapping, plan)

    _report_key_issues([entry for entry in entries if not entry.is_skipped], options, plan)
    if options.duplicate_key_policy == "views":
        entries = _merge_duplicate_key_rows(entries, plan.issues)
        for is_skipped in (False, True):
            assign_keys([entry for entry in entries if entry.is_skipped == is_skipped], load_existing_items)
    else:
        # Skipped rows count here, so that a colourway's key does not change when its sibling is skipped.
        assign_keys(entries, load_existing_items)
    return entries + builder.skipped_variants


class _EntryBuilder:
    def __init__(self, table: Table, mapping: ColumnMapping, options: ImportOptions) -> None:
        self._table, self._mapping, self._options = table, mapping, options
        self._is_export = table.is_export
        self._field_parser = RowFieldParser(table, mapping, options)
        self._skip_rule = RowRule("skip", options.skip_rules, mapping)
        self._hide_rule = RowRule("withhold", options.hide_rules, mapping)
        self._unpublished_rule = build_unpublished_rule(table.rows, mapping)
        self._image_columns = mapping.get_columns_for("image")
        self._identifying_columns = mapping.get_identifier_columns()
        self._identifier_column = next(iter(mapping.get_columns_for("identifier")), "")
        self._skipped: list[SkippedInput] = []
        # The skipped variants of products that are imported.
        self.skipped_variants: list[RowEntry] = []

    def build_product_entry(self, rows: list[Row]) -> RowEntry:
        """Build one entry from a product's `rows`. In a layout without variants, a product is one row."""
        main_row = rows[0]
        entries = [self._build_row_entry(row) for row in rows]
        for row, entry in zip(rows, entries, strict=True):
            if reason := self._get_skip_reason(row, main_row):
                entry.is_skipped = True
                self._skipped.append(SkippedInput(reason, row.number))
        if not all(entry.is_skipped for entry in entries):
            self.skipped_variants += [
                RowEntry(
                    PlannedItem("", row=variant.item.row),
                    variant.references,
                    dict(variant.identifiers),
                    is_skipped=True,
                    is_variant=True,
                )
                for variant in entries
                if variant.is_skipped
            ]
        matches_hide_rule = any(
            self._hide_rule.find_matching_column(self._inherit_product_cells(row, main_row)) for row in rows
        )
        entries[0].item.is_hidden |= matches_hide_rule or bool(
            self._unpublished_rule.find_matching_column(main_row)
        )
        if not self._mapping.layout.has_variants:
            return entries[0]
        return merge_product_variants(list(zip(rows, entries, strict=True)), self._mapping)

    def _inherit_product_cells(self, row: Row, main_row: Row) -> Row:
        """Return `row` with its empty cells filled from `main_row`."""
        return row if row is main_row else Row(row.number, main_row.cells | row.cells)

    def _get_skip_reason(self, row: Row, main_row: Row) -> str:
        has_parent = row is not main_row and self._mapping.layout is WOOCOMMERCE
        candidates = [main_row, row] if has_parent else [self._inherit_product_cells(row, main_row)]
        for candidate in candidates:
            if column := self._skip_rule.find_matching_column(candidate):
                return f'Its {column} is "{candidate.cells.get(column, "")}".'
        is_disabled = self._unpublished_rule.find_matching_column(
            row
        ) and not self._unpublished_rule.find_matching_column(main_row)
        return "It is a variant that is not published." if is_disabled else ""

    def _build_row_entry(self, row: Row) -> RowEntry:
        fields, extra = self._field_parser.parse_row(row)
        cells = row.cells | {self._identifier_column: fields.get("identifier", "")}
        identifiers = {
            name: cells[name] for name in self._identifying_columns if not is_placeholder(cells.get(name, ""))
        }
        key_column = self._mapping.key
        key = (cells if self._is_export else identifiers).get(key_column, "") if key_column else ""
        item = PlannedItem(str(key), fields, extra, row=row.number)
        if self._is_export:
            item.group = cells.get(GROUP_COLUMN, "")
            item.is_hidden = normalize_text(cells.get(WITHHELD_COLUMN, "no")) not in FALSE_VALUES
        references = extract_image_references(row.cells, self._image_columns)
        return RowEntry(item, references, {name: [value] for name, value in identifiers.items()})

    def update_plan(self, plan: ImportPlan) -> None:
        mapping, rows = self._mapping, self._table.rows
        plan.columns, plan.key_column, plan.layout = (
            mapping.describe_columns(),
            mapping.key,
            mapping.layout.name,
        )
        explicit_matches = self._skip_rule.count_matches(rows) + self._hide_rule.count_matches(rows)
        plan.rule_matches = explicit_matches + [
            replace(element, is_default=True) for element in self._unpublished_rule.count_matches(rows)
        ]
        plan.provided_fields = self._field_parser.get_provided_fields()
        if self._is_export or self._options.hide_rules or mapping.get_columns_for("published"):
            plan.provided_fields.add("withheld")
        if not self._is_export:
            plan.provided_fields |= {
                EXTRA_PREFIX + element.name for element in plan.columns if element.target_field != "ignore"
            }
        plan.skipped += self._skipped
        skipped_rows = {skipped.row for skipped in self._skipped}
        plan.issues += mapping.issues + validate_rule_matches(explicit_matches, mapping, self._options)
        plan.issues += [issue for issue in self._field_parser.issues if issue.row not in skipped_rows]
        if not mapping.key and {column.target_field for column in plan.columns} <= {
            "extra",
            "ignore",
            "published",
        }:
            message = "No column has a name that is known. If this is a catalogue, say what its columns mean."
            plan.issues.append(ValidationIssue(message, is_blocking=True))


def _report_unmapped_columns(entries: list[RowEntry], mapping: ColumnMapping, plan: ImportPlan) -> None:
    """Report unmapped columns that appear to contain a field which the items lack."""
    present_fields = {name for entry in entries for name in entry.item.fields} | set(
        mapping.target_fields.values()
    )
    missing_fields = {"link", "image"} - present_fields | (
        set() if present_fields & {"date", "year_from"} else {"date"}
    )
    # Even with a mapped price, another column may be the selling price. Known shop layouts have no such
    # column.
    if not mapping.layout.has_variants or present_fields.isdisjoint(PRICE_KINDS):
        missing_fields.add("price")
    if mapping.layout.has_variants:
        missing_fields.discard("date")
    for column in plan.columns:
        if column.guessed_type in missing_fields:
            message = (
                f'The column "{column.name}" is kept as an extra field, but "{column.samples[0][:80]}" looks '
                f"like {'an' if column.guessed_type == 'image' else 'a'} {column.guessed_type}. "
                "If it is one, say what the column means."
            )
            plan.issues.append(ValidationIssue(message))
    if mapping.layout.link_path and "link" not in present_fields:
        message = (
            f"This {mapping.layout.name} export has no links to the shop. "
            f"Give a link pattern, such as https://shop.example/{mapping.layout.link_path}."
        )
        plan.issues.append(ValidationIssue(message))


def _report_key_issues(entries: list[RowEntry], options: ImportOptions, plan: ImportPlan) -> None:
    fallback_text = "will be known again by its link, image or title"
    if not plan.key_column:
        plan.issues.append(
            ValidationIssue(f"No column identifies the rows, so each {fallback_text}. Choose a key column.")
        )
        return
    plan.issues += [
        ValidationIssue(f"It has no {plan.key_column}, so it {fallback_text}.", entry.item.row)
        for entry in entries
        if not entry.item.key
    ]
    duplicates = find_duplicate_keys(entries)
    plan.duplicate_key_count = len(duplicates)
    if duplicates and not options.duplicate_key_policy:
        key, (first, second, *_) = next(iter(duplicates.items()))
        message = (
            f"{sum(map(len, duplicates.values())):,} rows share their {plan.key_column} with another, "
            f"as rows "
            f'{first.item.row} and {second.item.row} share "{key}". They are kept as separate, linked '
            "items. Say so if they are more views of one item instead."
        )
        plan.issues.append(ValidationIssue(message))


def _merge_duplicate_key_rows(entries: list[RowEntry], issues: list[ValidationIssue]) -> list[RowEntry]:
    """Merge the entries that share a key into one entry with all their images."""
    first_entries: dict[tuple[str, bool], RowEntry] = {}
    merged = []
    for entry in entries:
        item = entry.item
        first = first_entries.setdefault((item.key, entry.is_skipped), entry) if item.key else entry
        if first is entry:
            merged.append(entry)
            continue
        first.references += entry.references
        first.identifiers = entry.identifiers | first.identifiers
        first.item.is_hidden |= item.is_hidden
        for name, value in item.extra.items():
            _append_extra_value(first.item.extra, name, value)
        if stocks := [
            int(fields.pop("stock")) for fields in (first.item.fields, item.fields) if "stock" in fields
        ]:
            first.item.fields["stock"] = str(max(stocks))
        if first.item.fields.get("price") not in (None, item.fields.get("price")):
            # This former price belongs to a different price from the retained one.
            _append_extra_value(first.item.extra, "other former_price", item.fields.pop("former_price", ""))
        for name, value in item.fields.items():
            if first.item.fields.setdefault(name, value) != value and not entry.is_skipped:
                _append_extra_value(first.item.extra, f"other {name}", value)
                message = f'Its {name} differs from row {first.item.row}\'s, and is kept as "other {name}".'
                issues.append(ValidationIssue(message, item.row))
    return merged


def _append_extra_value(extra: dict[str, str], name: str, value: str) -> None:
    if value and f"; {value}; " not in f"; {extra.setdefault(name, value)}; ":
        extra[name] += f"; {value}"
