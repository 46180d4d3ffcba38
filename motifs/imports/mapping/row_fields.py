"""Convert a row's cells to normalised item fields."""

import re
from functools import lru_cache
from urllib.parse import quote

from motifs.fields import cell_values
from motifs.fields.cell_values import FIELD_PARSERS
from motifs.fields.dates import derive_year_fields
from motifs.fields.definitions import EXTRA_PREFIX, FIELDS
from motifs.fields.text import (
    HyperlinkCell,
    has_html,
    html_to_text,
    is_placeholder,
    normalize_text,
    unescape_entities,
)
from motifs.imports.mapping.column_names import match_column_name
from motifs.imports.mapping.columns import FIELD_SEPARATORS, ColumnMapping
from motifs.imports.mapping.image_references import is_image_reference
from motifs.imports.mapping.layouts import IIIF, SHOPIFY, WOOCOMMERCE
from motifs.imports.mapping.pricing import PARENT_STOCK, PricingResolver
from motifs.imports.options import ImportOptions
from motifs.imports.plan import Row, Table, ValidationIssue

YEAR_FIELDS = ("year_from", "year_to")
PUBLIC_DOMAIN = "Public domain"
LINK_PLACEHOLDER_PATTERN = re.compile(r"\{([^{}]+)\}")


class RowFieldParser:
    def __init__(self, table: Table, mapping: ColumnMapping, options: ImportOptions) -> None:
        self.issues: list[ValidationIssue] = []
        self._mapping, self._is_export = mapping, table.is_export
        self._pricing_resolver = PricingResolver(table, mapping, options, self.issues)
        self._parse_year_fields = lru_cache(maxsize=None)(derive_year_fields)
        self._mapped_year_fields = set(mapping.target_fields.values()) & set(YEAR_FIELDS)
        self._public_domain_columns = [
            name for name in mapping.get_columns_for("rights") if "public_domain" in match_column_name(name)
        ]
        self._field_columns = [
            name
            for name in mapping.get_columns_for(*FIELDS, "sale_price")
            if name not in self._public_domain_columns
        ]
        self._name_columns = mapping.get_columns_for("title", "identifier")
        self._consumed_columns = {*self._field_columns, *mapping.get_columns_for("image", "ignore")}
        self._link_pattern = options.link_pattern.strip()
        self._pattern_columns = _resolve_pattern_columns(self._link_pattern, mapping)

    def get_provided_fields(self) -> set[str]:
        """Return the fields that the metadata file provides. An empty cell clears such a field."""
        names = set(self._mapping.target_fields.values())
        if "date" in names or self._mapped_year_fields:
            names |= set(YEAR_FIELDS)
        if names & {"price", "sale_price"} and not self._is_export:
            names |= {"price", "former_price"}
        if self._link_pattern:
            names.add("link")
        if "sold_out" in self._mapping.roles:
            names.add("stock")
        return names & set(FIELDS)

    def parse_row(self, row: Row) -> tuple[dict[str, str], dict[str, str]]:
        """Return the fields and extra fields of `row`. An unparseable value becomes an extra field."""
        fields: dict[str, str] = {}
        extra: dict[str, str] = {}
        for column in self._field_columns:
            if column in row.cells and not self._add_cell_value(fields, column, row):
                extra[column] = row.cells[column]
        for column, cell in row.cells.items():
            if column not in self._consumed_columns:
                extra[column.removeprefix(EXTRA_PREFIX) if self._is_export else column] = cell
        self._pricing_resolver.resolve_price_and_stock(fields, row)
        if (link := self._build_link_from_pattern(row)) or (
            "link" not in fields and (link := self._get_name_hyperlink(row))
        ):
            fields["link"] = link
        if any(cell_values.is_true_value(row.cells.get(name, "")) for name in self._public_domain_columns):
            fields.setdefault("rights", PUBLIC_DOMAIN)
        short_description = self._mapping.get_role_cell(row.cells, "short_description")
        if (
            short_description
            and "description" not in fields
            and (text := self._clean_text("description", "", short_description))
        ):
            fields["description"] = text
        if not self._is_export:
            self._resolve_year_range(fields, extra, row)
        return fields, extra

    def _add_cell_value(self, fields: dict[str, str], column: str, row: Row) -> bool:
        """Add the cell in `column` to `fields`. Return False if it must be kept as an extra field instead."""
        name, value = self._mapping.target_fields[column], row.cells[column]
        if name in FIELD_PARSERS:
            if is_placeholder(value) or (name == "stock" and normalize_text(value) == PARENT_STOCK):
                return True
            parser, expected = FIELD_PARSERS[name]
            if not (value := parser(value)):
                message = (
                    f'"{row.cells[column]}" under {column} is not {expected}. It is kept as an extra field.'
                )
                self.issues.append(ValidationIssue(message, row.number))
                return False
        elif not self._is_export:
            value = self._clean_text(name, column, value)
        if not value or fields.setdefault(name, value) == value:
            return True
        if name in FIELD_SEPARATORS:
            separator = FIELD_SEPARATORS[name]
            parts = [*fields[name].split(separator), *value.split(separator)]
            fields[name] = separator.join(dict.fromkeys(parts))
        return name in FIELD_SEPARATORS or name == "stock"

    def _clean_text(self, name: str, column: str, text: str) -> str:
        layout = self._mapping.layout
        if name == "identifier":
            return "" if is_placeholder(text) else cell_values.strip_leading_apostrophe(text)
        is_html = "html" in column.lower() or has_html(text)
        if name == "description" and (is_html or layout is WOOCOMMERCE):
            # WooCommerce writes a line break as a backslash and an n.
            text = re.sub(r"\r?\n?(?<!\\)\\n", "\n", text).replace("\\\\n", "\\n").strip()
        # The IIIF parser has already handled HTML.
        if layout is not IIIF:
            text = html_to_text(text) if is_html else unescape_entities(text)
        return _normalize_motif_list(text) if name == "motifs" else text

    def _build_link_from_pattern(self, row: Row) -> str:
        values = {name: row.cells.get(column, "") for name, column in self._pattern_columns.items()}
        if not values or not all(values.values()):
            return ""
        return cell_values.parse_link(
            LINK_PLACEHOLDER_PATTERN.sub(
                lambda match: quote(cell_values.strip_leading_apostrophe(values[match[1]])),
                self._link_pattern,
            )
        )

    def _get_name_hyperlink(self, row: Row) -> str:
        """Return the title or identifier cell's hyperlink, which often targets the item's page."""
        texts = (row.cells.get(name) for name in self._name_columns)
        targets = (text.target for text in texts if isinstance(text, HyperlinkCell))
        return next(
            (cell_values.parse_link(target) for target in targets if not is_image_reference(target)), ""
        )

    def _resolve_year_range(self, fields: dict[str, str], extra: dict[str, str], row: Row) -> None:
        explicit_years = {name: int(fields.pop(name)) for name in YEAR_FIELDS if name in fields}
        # The Met writes 0 for a year that it does not know.
        if 0 in explicit_years.values() and not 0 < max(map(abs, explicit_years.values())) < 1000:
            explicit_years = {name: year for name, year in explicit_years.items() if year}
        date = fields.get("date", "")
        # A single year column can only come from an explicit mapping, and sets both ends of the range.
        if explicit_years and explicit_years.keys() == self._mapped_year_fields:
            start, end = (explicit_years.get(name, max(explicit_years.values())) for name in YEAR_FIELDS)
            if start <= end:
                fields.update(year_from=str(start), year_to=str(end))
                return
            message = f"The years run backwards, from {start} to {end}."
        elif years := self._parse_year_fields(date):
            fields.update(years)
            message = ""
        elif explicit_years:
            message = "It has only one end of its range of years, so it gets no years. Fill in the other."
        elif any(map(str.isdigit, date)):
            message = (
                f'No years can be read from the date "{date}". Write them in full, as in "c. 1850–1875".'
            )
        else:
            return
        extra |= {
            name: row.cells[name]
            for name in self._mapping.get_columns_for(*explicit_years)
            if name in row.cells
        }
        if message:
            self.issues.append(ValidationIssue(message, row.number))


def _normalize_motif_list(text: str) -> str:
    # WooCommerce puts a backslash before a comma that is part of a tag.
    terms = re.split(r"[;|\n]" if re.search(r"[;|\n]", text) else r"(?<!\\),", text)
    return "; ".join(
        dict.fromkeys(filter(None, (" ".join(term.replace("\\,", ",").split()) for term in terms)))
    )


def _resolve_pattern_columns(pattern: str, mapping: ColumnMapping) -> dict[str, str]:
    """Map each placeholder in the link `pattern` to a column name."""
    names = LINK_PLACEHOLDER_PATTERN.findall(pattern)
    example = LINK_PLACEHOLDER_PATTERN.sub("x", pattern)
    if pattern and (not names or not cell_values.parse_link(example) or re.search("[{}]", example)):
        message = (
            f'The link pattern "{pattern}" must be an http or https address with a column\'s name in braces, '
            "as in https://shop.example/products/{Handle}."
        )
        mapping.issues.append(ValidationIssue(message, is_blocking=True))
        return {}
    # Shopify has renamed its Handle column to "URL handle".
    handle = mapping.roles.get("own_product")
    renamed = dict.fromkeys(("handle", "url handle"), handle) if mapping.layout is SHOPIFY else {}
    return {name: renamed.get(normalize_text(name)) or mapping.resolve_column(name) for name in names}
