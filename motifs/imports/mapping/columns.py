"""Map a metadata file's columns to item fields, using its layout, column names and sample values."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from motifs.catalogue import export_format
from motifs.fields import cell_values
from motifs.fields.cell_values import PRICE_KINDS
from motifs.fields.dates import parse_years
from motifs.fields.definitions import FIELDS
from motifs.fields.prices import parse_column_currency, parse_price
from motifs.fields.text import SAMPLE_COUNT, is_placeholder, normalize_text
from motifs.imports.mapping.column_names import (
    NameMatch,
    find_columns_by_name,
    get_base_column_name,
    is_cost_column,
    match_column_name,
    split_words,
)
from motifs.imports.mapping.image_references import contains_url, is_image_reference
from motifs.imports.mapping.layouts import (
    GENERIC_LAYOUT,
    LAYOUTS,
    WOOCOMMERCE,
    WOOCOMMERCE_COLUMN_ORDER,
    ColumnLayout,
)
from motifs.imports.options import COLUMN_TARGET_FIELDS, NO_KEY, ImportOptions
from motifs.imports.plan import ColumnInfo, ValidationIssue

# Fields that concatenate several columns, each with its separator.
FIELD_SEPARATORS = {"description": "\n\n", "region": ", "} | dict.fromkeys(
    ("motifs", "technique", "material", "culture", "maker", "dimensions", "credit", "rights"), "; "
)
# Column kinds that are not item fields, each with its target field.
TARGET_FIELD_BY_KIND = {
    "sale_price": "sale_price",
    "availability": "stock",
    "country": "region",
    "public_domain": "rights",
    "published": "published",
    "status": "published",
}
# Column kinds that affect how other columns are parsed. Their values become extra fields.
AUXILIARY_KINDS = (
    "backorders",
    "sold_out",
    "on_sale",
    "sale_start",
    "sale_end",
    "sale_period",
    "short_description",
)
# In order of priority for claiming columns.
COLUMN_KINDS = (
    *AUXILIARY_KINDS,
    *dict.fromkeys(("identifier", "credit", "sale_price", "price", *FIELDS, *TARGET_FIELD_BY_KIND)),
)
# For these kinds the last aliases are weak evidence, so "accessionnum" outranks an exact "id".
KINDS_RANKED_BY_ALIAS = ("identifier", "date", "price")
IMAGE_SIZE = re.compile(r"full|original|web|display", re.IGNORECASE)
BIOGRAPHY_WORDS = {"bio", "biography", "nationality"}
MAX_SAMPLE_LENGTH = 10_000
SMALL_IMAGE = re.compile(r"thumb|small|square|medium|icon|preview|miniatur|logo|avatar", re.IGNORECASE)
PRICE_WORD = re.compile(r"price|preis|prix|prijs|pre[cçz]+i?o|harga|tarif|discount|rabat", re.IGNORECASE)
DATE_WORD = re.compile(r"(?<!up)date|datum|datie|fecha|year|jahr|tahun|period|centur", re.IGNORECASE)
IMAGE_WORD = re.compile(r"image|img|photo|foto|picture|thumb|iiif|media", re.IGNORECASE)
TIME_OF_DAY = re.compile(r"\d:\d\d")

Samples = Mapping[str, Sequence[str]]


def count_known_names(names: Iterable[str], options: ImportOptions) -> int:
    configured_names = {
        *options.column_overrides,
        *options.skip_rules,
        *options.hide_rules,
        options.key_column,
    } - {""}
    return len({name for name in names if name in configured_names or match_column_name(name)})


@dataclass
class ColumnMapping:
    """The target field of each column, after applying the overrides in `ImportOptions.column_overrides`."""

    samples: Samples
    layout: ColumnLayout = GENERIC_LAYOUT
    target_fields: dict[str, str] = field(default_factory=dict)
    # The column for each of AUXILIARY_KINDS and for each of the layout's "own_" kinds.
    roles: dict[str, str] = field(default_factory=dict)
    key: str = ""
    issues: list[ValidationIssue] = field(default_factory=list)

    def describe_columns(self) -> list[ColumnInfo]:
        used = {*self.target_fields, *self.roles.values(), self.key}
        return [
            ColumnInfo(
                name,
                self.target_fields.get(name, "extra"),
                list(values[:SAMPLE_COUNT]),
                "" if name in used else _guess_column_type(name, values),
            )
            for name, values in self.samples.items()
        ]

    def get_columns_for(self, *target_fields: str) -> list[str]:
        return [name for name, target_field in self.target_fields.items() if target_field in target_fields]

    def get_role_cell(self, row_cells: Mapping[str, str], role: str) -> str:
        return row_cells.get(self.roles.get(role, ""), "")

    def get_identifier_columns(self) -> list[str]:
        """Return all columns that may identify a row.

        Museums often name files by database id and objects by accession number.
        """
        unmapped_columns = [
            name for name in _rank_columns(self.samples, "identifier") if name not in self.target_fields
        ]
        return list(
            dict.fromkeys(filter(None, [*self.get_columns_for("identifier"), self.key, *unmapped_columns]))
        )

    def resolve_column(self, requested_name: str, is_blocking: bool = True) -> str:
        """Return the column that matches `requested_name`, or record an issue and return ""."""
        matches = [name for name in self.samples if normalize_text(name) == normalize_text(requested_name)]
        if requested_name in self.samples or len(matches) == 1:
            return requested_name if requested_name in self.samples else matches[0]
        message = f'The catalogue has no column "{requested_name}". It has: {", ".join(self.samples)}.'
        self.issues.append(ValidationIssue(message, is_blocking=is_blocking))
        return ""


def map_columns(samples: Samples, options: ImportOptions) -> ColumnMapping:
    """Build a `ColumnMapping`. `samples` has some distinct values for every column, in file order."""
    mapping = ColumnMapping(samples)
    for requested_name, target_field in options.column_overrides.items():
        if target_field not in COLUMN_TARGET_FIELDS:
            message = (
                f'A column cannot mean "{target_field}". Choose from: {", ".join(COLUMN_TARGET_FIELDS)}.'
            )
            mapping.issues.append(ValidationIssue(message, is_blocking=True))
        elif name := mapping.resolve_column(
            requested_name, is_blocking=target_field not in ("extra", "ignore")
        ):
            mapping.target_fields[name] = target_field
    if export_format.KEY_COLUMN in samples:
        export_fields = {name: name for name in FIELDS} | dict.fromkeys(
            export_format.RESERVED_COLUMNS, "ignore"
        )
        export_fields |= {export_format.FILES_COLUMN: "image", export_format.CAPTIONS_COLUMN: "ignore"}
        mapping.target_fields = {
            name: export_fields[name] for name in samples if name in export_fields
        } | mapping.target_fields
        default_keys = [export_format.KEY_COLUMN]
    else:
        _map_columns_by_alias(mapping)
        exact_keys = [name for name in _rank_columns(samples, "key") if _is_exact_match(name, "key")]
        default_keys = [*exact_keys, *mapping.get_columns_for("identifier"), ""]
    if options.key_column != NO_KEY:
        mapping.key = mapping.resolve_column(options.key_column) if options.key_column else default_keys[0]
    return mapping


def _detect_layout(samples: Samples) -> tuple[ColumnLayout, dict[str, list[str]]]:
    """Return the detected layout, and its columns by kind."""
    if positional_columns := _detect_woocommerce_by_position(samples):
        return WOOCOMMERCE, positional_columns
    candidates = (
        candidate
        for candidate in LAYOUTS
        if all(find_columns_by_name(samples, names) for names in candidate.required)
    )
    layout = next(candidates, GENERIC_LAYOUT)
    return layout, {kind: find_columns_by_name(samples, names) for kind, names in layout.names.items()}


def _detect_woocommerce_by_position(samples: Samples) -> dict[str, list[str]]:
    """Detect a full WooCommerce export by column order and values, since its header is translated."""
    names, kinds = list(samples), WOOCOMMERCE_COLUMN_ORDER.split()
    for order in (kinds, [*kinds[:3], "-", *kinds[3:]]):
        columns = dict(zip(order, names, strict=False))
        if (
            len(names) >= len(order)
            and {"simple", "variable", "variation"} & set(map(normalize_text, samples[columns["own_type"]]))
            and {"taxable", "shipping", "none"} & set(map(normalize_text, samples[columns["tax_status"]]))
            and "(" in columns["weight"]
            and "(" in columns["height"]
        ):
            return {kind: [name] for kind, name in columns.items()}
    return {}


def _map_columns_by_alias(mapping: ColumnMapping) -> None:
    samples, target_fields = mapping.samples, mapping.target_fields
    overridden_fields = set(target_fields.values())
    if "price" in overridden_fields:
        # An explicit price column is the final price, so no sale price is inferred.
        overridden_fields.add("sale_price")
    mapping.layout, layout_columns = _detect_layout(samples)
    mapping.roles = {
        kind: names[0] for kind, names in layout_columns.items() if names and kind.startswith("own_")
    }

    def filter_unmapped(names: Iterable[str]) -> list[str]:
        role_columns = {column for kind, column in mapping.roles.items() if kind != "own_id"}
        return [
            name for name in names if samples[name] and name not in target_fields and name not in role_columns
        ]

    unmatched = {name: samples[name] for name in filter_unmapped(samples)}
    target_fields |= dict.fromkeys(
        _detect_image_columns(unmatched, layout_columns.get("image", []), "image" in overridden_fields),
        "image",
    )
    for kind in COLUMN_KINDS:
        target_field = TARGET_FIELD_BY_KIND.get(kind, kind)
        columns = filter_unmapped(
            dict.fromkeys([*layout_columns.get(kind, []), *_rank_columns(samples, kind)])
        )
        if not columns or (target_field in overridden_fields and target_field != "published"):
            continue
        if kind in AUXILIARY_KINDS:
            mapping.roles[kind] = columns[0]
        elif target_field == "published":
            target_fields |= dict.fromkeys(columns, target_field)
        elif target_field in FIELD_SEPARATORS:
            numbered_columns = (
                name
                for name in filter_unmapped(samples)
                if get_base_column_name(name) == get_base_column_name(columns[0])
            )
            target_fields |= dict.fromkeys(numbered_columns, target_field)
        else:
            target_fields[columns[0]] = target_field
    _resolve_dependent_columns(mapping, overridden_fields, filter_unmapped(samples))


def _resolve_dependent_columns(
    mapping: ColumnMapping, overridden_fields: set[str], unmapped_columns: list[str]
) -> None:
    """Map the columns whose target field depends on which other columns exist."""
    target_fields, columns_for = mapping.target_fields, mapping.get_columns_for
    if not columns_for("price") and "former_price" not in overridden_fields:
        target_fields |= dict.fromkeys(columns_for("former_price"), "price")
    if (short_description_column := mapping.roles.get("short_description")) and not columns_for(
        "description"
    ):
        target_fields[short_description_column] = "description"
    if not columns_for("stock"):
        statuses = (name for name in unmapped_columns if "status" in match_column_name(name))
        target_fields |= {
            name: "stock" for name in statuses if all(map(cell_values.is_stock_word, mapping.samples[name]))
        }
    years = {target_fields[name]: name for name in columns_for("year_from", "year_to")}
    if len(years) == 1 and overridden_fields.isdisjoint(years):
        del target_fields[years.popitem()[1]]


def _detect_image_columns(
    unmapped_samples: Samples, layout_columns: list[str], is_overridden: bool
) -> list[str]:
    # Exclude boolean "Image" columns, but keep numeric values, which may be file names.
    unmapped_samples = {
        name: values
        for name, values in unmapped_samples.items()
        if not all(_is_boolean(value) and not value.isdigit() for value in values)
    }
    name_matches = _rank_columns(unmapped_samples, "image")
    preferred_columns = [
        name
        for name, values in unmapped_samples.items()
        if name in layout_columns
        or _is_exact_match(get_base_column_name(name), "image")
        or (name in name_matches and not is_overridden and not IMAGE_SIZE.search(name))
    ]
    if is_overridden or any(
        _is_majority_match(_is_image_or_url, unmapped_samples[name]) for name in preferred_columns
    ):
        return preferred_columns
    value_matches = [
        name
        for name, values in unmapped_samples.items()
        if _is_majority_match(is_image_reference, values)
        and (not preferred_columns or _is_majority_match(contains_url, values))
    ]
    # Other image columns are often other sizes of the same images, so select only one.
    other_columns = [name for name in name_matches + value_matches if name not in preferred_columns]
    best_column = min(other_columns, key=lambda name: bool(SMALL_IMAGE.search(name)), default="")
    return preferred_columns + [
        name for name in other_columns if get_base_column_name(name) == get_base_column_name(best_column)
    ]


def _is_exact_match(name: str, kind: str) -> bool:
    return kind in match_column_name(name) and not match_column_name(name)[kind].is_word_match


def _rank_columns(samples: Samples, kind: str) -> list[str]:
    name_matches = [name for name, values in samples.items() if values and kind in match_column_name(name)]
    candidates = [
        name
        for name in name_matches
        if _has_compatible_values(kind, samples[name], _is_exact_match(name, kind))
    ]
    if kind in ("year_from", "year_to") and any(BIOGRAPHY_WORDS & set(split_words(name)) for name in samples):
        # Beside a maker's biography, "BeginDate" and "EndDate" are the years of birth and death.
        candidates = [name for name in candidates if _is_exact_match(name, kind)]

    def get_sort_key(name: str) -> tuple[bool, NameMatch]:
        match = match_column_name(name)[kind]
        return bool(match.extra_word_count) and kind not in KINDS_RANKED_BY_ALIAS, match

    return sorted(candidates, key=get_sort_key)


def _has_compatible_values(kind: str, values: Sequence[str], is_exact: bool) -> bool:
    """Return whether `values` suit `kind`.

    An exact alias is trusted; a word match also needs valid values.
    """
    if kind == "status":
        return any(normalize_text(value) in cell_values.STATUS_WORDS for value in values) or all(
            map(_is_boolean, values)
        )
    if kind == "sold_out":
        return all(map(_is_boolean, values))
    if kind in ("published", "public_domain", "on_sale"):
        return any(
            cell_values.normalize_cell(value)
            in cell_values.TRUE_VALUES | cell_values.UNPUBLISHED_VALUES | cell_values.STATUS_WORDS
            for value in values
        )
    if is_exact:
        return True
    validators: dict[str, Callable[[str], object]] = {
        "image": _is_image_or_url,
        "link": cell_values.parse_link,
        "date": _is_date,
        "rights": lambda value: not _is_boolean(value),
        "identifier": lambda value: not contains_url(value),
        **dict.fromkeys(("year_from", "year_to"), partial(cell_values.parse_year, end=0)),
        **dict.fromkeys(PRICE_KINDS, parse_price),
        **dict.fromkeys(("stock", "availability"), cell_values.parse_stock),
    }
    return _is_majority_match(validators.get(kind, _is_free_text), values)


def _is_majority_match(predicate: Callable[[str], object], values: Sequence[str]) -> bool:
    nonempty_values = [value for value in values if not is_placeholder(value)]
    return 2 * sum(
        len(value) <= MAX_SAMPLE_LENGTH and bool(predicate(value)) for value in nonempty_values
    ) > len(nonempty_values)


def _is_boolean(value: str) -> bool:
    return cell_values.is_true_value(value) or cell_values.is_false_value(value)


def _is_image_or_url(value: str) -> bool:
    return is_image_reference(value) or contains_url(value)


def _is_date(value: str) -> bool:
    # A time of day indicates a database timestamp, not the object's date.
    return bool(parse_years(value)) and not TIME_OF_DAY.search(value)


def _is_free_text(value: str) -> bool:
    return not (cell_values.parse_link(value) or value.isdigit() or _is_boolean(value))


def _guess_column_type(name: str, values: Sequence[str]) -> str:
    if _is_majority_match(is_image_reference, values) or (
        IMAGE_WORD.search(name) and _is_majority_match(contains_url, values)
    ):
        return "image"
    if _is_majority_match(cell_values.parse_link, values):
        return "link"
    prices = [parse_price(value.rstrip("%")) for value in values if not is_placeholder(value)]
    is_named_price = PRICE_WORD.search(name) or parse_column_currency(name)
    are_prices = prices and all(price and (is_named_price or price.currency) for price in prices)
    if are_prices and not is_cost_column(name):
        return "price"
    is_named_date = DATE_WORD.search(name) and _is_majority_match(_is_date, values)
    return "date" if is_named_date or (not any(prices) and _is_majority_match(_is_short_date, values)) else ""


def _is_short_date(value: str) -> bool:
    return len(split_words(value)) <= 3 and bool(re.search(r"\b1\d{3}|centur", value)) and _is_date(value)
