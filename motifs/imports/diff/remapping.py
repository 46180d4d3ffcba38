"""Clear the field that a column previously filled when the column is mapped to another target field."""

from motifs.fields.definitions import EXTRA_PREFIX, FIELDS
from motifs.history.item_values import ItemValues
from motifs.imports.options import ImportOptions
from motifs.imports.plan import ImportPlan
from motifs.imports.saved_options import get_previous_imports
from motifs.models import ImportJob

# Fields that are derived from another field, and are cleared with it.
_DERIVED_FIELDS = {"date": ("year_from", "year_to"), "price": ("former_price", "currency")}


def get_value_name(column: str, target_field: str) -> str:
    """Return the name of the item value that `column` fills as `target_field`, or "" if there is none."""
    if target_field == "extra":
        return EXTRA_PREFIX + column.removeprefix(EXTRA_PREFIX)
    return target_field if target_field in FIELDS else ""


class ColumnRemapping:
    def __init__(self, job: ImportJob, plan: ImportPlan) -> None:
        # The column that most recently filled each field.
        source_columns: dict[str, str] = {}
        for detected_schema in get_previous_imports(job).reverse().values_list("detected_schema", flat=True):
            target_fields = dict(detected_schema.get("columns", ()))
            source_columns = {
                field: column for field, column in source_columns.items() if column not in target_fields
            }
            source_columns |= {
                get_value_name(column, target_field): column for column, target_field in target_fields.items()
            }
        # An empty column is left unmapped, which does not count as a remapping.
        current_fields = {
            column.name: get_value_name(column.name, column.target_field)
            for column in plan.columns
            if column.samples
        }
        filled_fields = {"", *current_fields.values(), *plan.provided_fields}
        # Maps each field that lost its column to that column's new field.
        self.moves = {
            old: current_fields[column]
            for old, column in source_columns.items()
            if column in current_fields and old not in filled_fields
        }
        # The fields to clear on each item that the metadata file lists.
        self._cleared_fields = {
            name for old in self.moves for name in (old, *_DERIVED_FIELDS.get(old, ()))
        } - filled_fields
        overrides = ImportOptions.from_json(job.options).column_overrides
        self._extra_names = [
            get_value_name(name, "extra") for name in overrides if overrides[name] == "extra"
        ]

    def get_cleared_values(self, base_values: ItemValues, incoming: ItemValues) -> ItemValues:
        """Return "" for each field of a listed item whose column is now mapped to another field."""
        # Release 0.1.0 did not store its column mapping, so no migration can supply it: match by value too.
        moved_texts = {incoming[name] for name in self._extra_names if name in incoming.keys() - base_values}
        moved_fields = (name for name in FIELDS if base_values.get(name) in moved_texts)
        return dict.fromkeys([*self._cleared_fields, *moved_fields], "")

    def get_missing_item_values(self, base_values: ItemValues) -> ItemValues:
        """Return the remapped values of an unlisted item, where remapping hides them from visitors."""
        incoming: ItemValues = {}
        for old, new in self.moves.items():
            if old in base_values and old in FIELDS and new not in FIELDS:
                incoming |= dict.fromkeys(self._cleared_fields & {old, *_DERIVED_FIELDS.get(old, ())}, "")
                incoming |= {new: base_values[old]} if new else {}
        return incoming
