"""Forms for an import's source and options, for drafts and for feeds."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.core.validators import URLValidator

from motifs.catalogue.collections import validate_collection_name
from motifs.catalogue.forms import SHARED_FIELDS, NewItemsBaseForm
from motifs.fields.definitions import get_field_label
from motifs.imports import uploads
from motifs.imports.options import (
    COLUMN_TARGET_FIELDS,
    DIRECTORY_TARGET_FIELDS,
    NO_KEY,
    ImportOptions,
    parse_rules,
)
from motifs.models import Collection, Feed, ImportJob
from motifs.web.error_responses import convert_to_validation_error

_TARGET_FIELD_LABELS = {
    "image": "Image file or URL",
    "extra": "Extra field",
    "ignore": "Nothing",
    "view": "Views of one item",
}
_JOB_FIELDS = ("publish", "withhold_missing", "follow_price", "same_path")
_ROW_FIELDS = ("key", "repeats", "skip", "withhold", "decimal", "currency", "link_pattern")
_ROW_CHECKBOXES = (
    "update_only",
    "download_missing",
    "import_files_without_rows",
    "withhold_missing",
    "follow_price",
)
_PARSER_FIELDS = ("encoding", "sheet", "header_row")


def _build_choices(target_fields: tuple[str, ...]) -> list[tuple[str, str]]:
    return [
        (target_field, _TARGET_FIELD_LABELS.get(target_field) or get_field_label(target_field))
        for target_field in target_fields
    ]


def _build_collection_field(required: bool) -> forms.CharField:
    widget = forms.TextInput({"list": "collection-names", "autocomplete": "off"})
    return forms.CharField(max_length=200, required=required, widget=widget)


class ImportSourceForm(forms.Form):
    upload = forms.RegexField(uploads.UPLOAD_ID_PATTERN, widget=forms.HiddenInput)
    folder = forms.CharField(required=False, label="Or a folder, ZIP or catalogue on the server")
    url = forms.URLField(
        required=False,
        label="Or the address of a IIIF manifest or collection, or of a catalogue",
        assume_scheme="https",
    )
    collection = _build_collection_field(required=True)


class DraftsForm(NewItemsBaseForm):
    upload = forms.RegexField(uploads.UPLOAD_ID_PATTERN, widget=forms.HiddenInput)
    show = forms.BooleanField(
        required=False, label="In a public collection, show each piece once it is finished"
    )

    def __init__(self, data: Any = None) -> None:
        super().__init__(data, SHARED_FIELDS)


class RulesField(forms.CharField):
    """Lines of `column = value`."""

    widget = forms.Textarea({"rows": 2, "placeholder": "status = draft"})

    def prepare_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return "\n".join(
                f"{column} = {rule_value}".strip()
                for column, values in value.items()
                for rule_value in values
            )
        return value

    def clean(self, value: Any) -> dict[str, list[str]]:
        with convert_to_validation_error():
            return parse_rules(filter(str.strip, super().clean(value).splitlines()))


class ImportOptionsForm(forms.Form):
    """The options form of a preview.

    Its fields come from the job's detected schema, so validation reads no source.
    """

    collection = _build_collection_field(required=False)
    catalogue_inside = forms.ChoiceField(required=False, label="Catalogue, from among these files")
    same_path = forms.ChoiceField(
        required=False,
        label="A changed file with the path of an earlier image",
        choices=ImportJob.PathConflictPolicy.choices,
    )
    key = forms.ChoiceField(required=False, label="Column that identifies a row")
    repeats = forms.ChoiceField(
        required=False,
        label="Rows that share a key are",
        choices=[
            ("", "Not decided: separate for now"),
            ("separate", "Separate, linked items"),
            ("views", "More views of one item"),
        ],
    )
    skip = RulesField(required=False, label="Skip rows where", help_text="One “column = value” to a line.")
    withhold = RulesField(required=False, label="Withhold rows where", help_text="Only staff will see them.")
    decimal = forms.ChoiceField(
        required=False,
        label="Decimal mark in prices",
        choices=[("", "As the prices show"), (".", "Point"), (",", "Comma")],
    )
    currency = forms.CharField(required=False, max_length=3, label="Currency, where prices name none")
    link_pattern = forms.CharField(
        required=False,
        max_length=1000,
        label="Build each link from a pattern",
        help_text="Put a column's name in braces: https://shop.example/products/{Handle}",
    )
    update_only = forms.BooleanField(required=False, label="Only update records that exist, and create none")
    download_missing = forms.BooleanField(
        required=False, label="Download the image of a row that has no file here"
    )
    import_files_without_rows = forms.BooleanField(required=False, label="Import files that no row describes")
    withhold_missing = forms.BooleanField(
        required=False, label="Withhold records that this catalogue no longer lists"
    )
    follow_price = forms.BooleanField(
        required=False, label="Price and stock follow the file, even over a curator's edit"
    )

    encoding = forms.CharField(required=False, max_length=40, label="Text encoding")
    sheet = forms.CharField(required=False, max_length=100)
    header_row = forms.IntegerField(required=False, min_value=1, max_value=1000)
    publish = forms.BooleanField(required=False, label="Make the collection public")

    def __init__(self, job: ImportJob, data: Any = None) -> None:
        self._job = job
        self._columns: dict[str, str] = dict(job.detected_schema.get("columns", ()))
        self._directory_fields: list[str] = job.detected_schema.get("levels", [])
        initial = ImportOptions.from_json(job.options).to_json() | {
            name: getattr(job, name) for name in _JOB_FIELDS
        }
        initial |= {"key": job.detected_schema.get("key") or NO_KEY, "collection": job.collection_name}
        super().__init__(data, initial=initial, label_suffix="")
        self._set_choices("key", NO_KEY, self._columns)
        self._set_choices("catalogue_inside", "", job.detected_schema.get("catalogues_inside", []))
        for index, (name, target_field) in enumerate(self._columns.items()):
            self._add_choice_field(f"column-{index}", name, COLUMN_TARGET_FIELDS, target_field)
        for index, target_field in enumerate(self._directory_fields):
            self._add_choice_field(
                f"level-{index}", f"Folder level {index + 1}", DIRECTORY_TARGET_FIELDS, target_field
            )

    def _set_choices(self, field_name: str, empty_value: str, names: Iterable[str]) -> None:
        self.fields[field_name].choices = [(empty_value, "None"), *((name, name) for name in names)]  # type: ignore[attr-defined]

    def _add_choice_field(self, name: str, label: str, target_fields: tuple[str, ...], initial: str) -> None:
        self.fields[name] = forms.ChoiceField(
            label=label, choices=_build_choices(target_fields), initial=initial, required=False
        )

    def clean_collection(self) -> str:
        with convert_to_validation_error():
            return validate_collection_name(self.cleaned_data["collection"] or self._job.collection_name)

    def get_column_fields(self) -> list[forms.BoundField]:
        return [self[f"column-{index}"] for index in range(len(self._columns))]

    def get_level_fields(self) -> list[forms.BoundField]:
        return [self[f"level-{index}"] for index in range(len(self._directory_fields))]

    def get_row_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in _ROW_FIELDS]

    def get_row_checkboxes(self) -> list[forms.BoundField]:
        return [self[name] for name in _ROW_CHECKBOXES]

    def get_parser_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in _PARSER_FIELDS]

    def save(self) -> None:
        """Save all options but the collection and metadata file, which `update_job_selection` sets."""
        cleaned_data, options = self.cleaned_data, ImportOptions.from_json(self._job.options)
        displayed_fields = ["publish", "same_path", *_PARSER_FIELDS]
        # The page shows no row options until a metadata file has been read.
        if self._columns:
            displayed_fields += [*_ROW_FIELDS, *_ROW_CHECKBOXES]
            # Store only overrides, so that a later import may omit a column that was not overridden.
            options.column_overrides = {
                name: cleaned_data[field.name] or target_field
                for (name, target_field), field in zip(
                    self._columns.items(), self.get_column_fields(), strict=True
                )
                if cleaned_data[field.name] not in ("", target_field) or name in options.column_overrides
            }
            if cleaned_data["key"] in ("", self.initial["key"]) and options.key_column in (
                "",
                cleaned_data["key"],
            ):
                displayed_fields.remove("key")
        for name in set(displayed_fields).intersection(_JOB_FIELDS):
            setattr(self._job, name, cleaned_data[name])
        if (
            directory_fields := [cleaned_data[field.name] for field in self.get_level_fields()]
        ) != self._directory_fields:
            options.directory_fields = directory_fields
        # The other form fields are named after the options' stored keys.
        submitted_options = {name: cleaned_data[name] for name in displayed_fields if name not in _JOB_FIELDS}
        self._job.options = options.to_json() | submitted_options
        self._job.save(update_fields=["options", *_JOB_FIELDS])


class FeedForm(forms.Form):
    collection = forms.ModelChoiceField(Collection.objects.all(), empty_label="Choose one")
    address = forms.URLField(
        label="Address of its whole catalogue",
        max_length=2000,
        assume_scheme="https",
        validators=[URLValidator(["http", "https"])],
    )
    hours = forms.TypedChoiceField(
        label="How often", choices=Feed.Interval.choices, coerce=int, initial=Feed.Interval.DAILY
    )
