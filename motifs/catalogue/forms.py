"""Forms that edit one item, edit items in bulk, or set the shared fields of new drafts."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django import forms
from django.urls import reverse

from motifs.catalogue import collections, terms, validation
from motifs.core.errors import MotifsError
from motifs.fields import rights, vocabulary
from motifs.fields.definitions import EXTRA_PREFIX, FIELDS, SHOP_FIELDS, get_field_label
from motifs.fields.text import UNSTORABLE_CHARACTERS, clean_text, normalize_text
from motifs.history import item_values
from motifs.history.item_values import HIDDEN_FIELD, FieldConflict, ItemValues
from motifs.models import Collection, Item, Term
from motifs.web.error_responses import convert_to_validation_error

_TERM_KIND_BY_FIELD = {vocabulary.get_field_name(kind): kind for kind in Term.Kind.values}
_HELP_TEXTS = {
    "motifs": "Separate several with semicolons.",
    "date": "As you would write it, such as “c. 1850–1875”. The years follow from it.",
    "former_price": "Shown struck through, beside the price.",
    "stock": "0 is sold out.",
    "currency": "A code, such as EUR.",
    "rights": "Choose a standard statement, or write your own.",
    "notice": "Such as the text of a Local Contexts label. It is shown wherever the item is.",
}
_SECTIONS = {
    "": (
        "title",
        "identifier",
        "style",
        "technique",
        "region",
        "object_type",
        "motifs",
        "material",
        "culture",
        "maker",
        "date",
        "dimensions",
        "description",
    ),
    "Years, credit and rights": ("year_from", "year_to", "credit", "rights"),
    "Community notice": ("notice", "notice_link"),
    "Shop": (*SHOP_FIELDS, "link"),
}
SHARED_FIELDS = (
    "object_type",
    "style",
    "technique",
    "material",
    "region",
    "culture",
    "maker",
    "date",
    "credit",
    "rights",
    "notice",
    "notice_link",
)


def _get_form_field_name(name: str) -> str:
    """Hash an extra field's name, which may contain characters that are invalid in a form field name."""
    return (
        f"extra-{hashlib.sha256(name.encode()).hexdigest()[:16]}" if name.startswith(EXTRA_PREFIX) else name
    )


def build_term_input(kind: str, name: str, **attributes: Any) -> forms.TextInput:
    """Build an autocomplete input. The field template adds the datalist, which htmx fills on input."""
    autocomplete_attributes = {
        "list": f"{name}-terms",
        "autocomplete": "off",
        "hx-get": reverse("term-options", args=[kind]),
        "hx-trigger": "focus once, input changed delay:150ms",
        "hx-target": f"#{name}-terms",
        "hx-swap": "innerHTML",
        "hx-sync": "this:replace",
        "data-quiet": True,
    }
    return forms.TextInput(autocomplete_attributes | attributes)


class ValueField(forms.CharField):
    """An unchanged value is not validated, since an import may have accepted more than a form does."""

    def __init__(self, name: str, stored_value: str = "", target_field: str = "", label: str = "") -> None:
        self._name, self._stored_value = target_field or name, stored_value
        self.options = [statement.label for statement in rights.STATEMENTS] if name == "rights" else []
        widget: forms.Widget = forms.TextInput({"autocomplete": "off"})
        if name in ("description", "notice") or "\n" in stored_value:
            widget = forms.Textarea({"rows": 3})
        elif self._name in _TERM_KIND_BY_FIELD:
            widget = build_term_input(_TERM_KIND_BY_FIELD[self._name], name)
        elif self.options:
            widget.attrs["list"] = f"{name}-options"
        label = label or get_field_label(self._name)
        super().__init__(
            required=False,
            label=label,
            initial=stored_value,
            widget=widget,
            help_text=_HELP_TEXTS.get(self._name, ""),
        )

    def clean(self, value: Any) -> str:
        if clean_text(value or "") == clean_text(self._stored_value):
            return self._stored_value
        with convert_to_validation_error():
            return validation.parse_field_value(self._name, value or "")


class _FieldsForm(forms.Form):
    def __init__(self, data: Any, names: Iterable[str]) -> None:
        super().__init__(data, label_suffix="")
        self.names = list(names)
        self.fields |= {
            _get_form_field_name(name): ValueField(_get_form_field_name(name), target_field=name)
            for name in self.names
        }

    def get_value_fields(self) -> list[forms.BoundField]:
        return [self[_get_form_field_name(name)] for name in self.names]

    def get_non_empty_values(self) -> ItemValues:
        return {
            name: value for name in self.names if (value := self.cleaned_data[_get_form_field_name(name)])
        }


class ItemForm(forms.Form):
    # The item's values when the form was rendered, so that only modified fields are saved.
    seen = forms.CharField(widget=forms.HiddenInput, strip=False)
    withheld = forms.BooleanField(required=False, label="Withhold from visitors")

    def __init__(self, current: ItemValues, item: Item, data: Any = None) -> None:
        super().__init__(
            data, initial={"seen": json.dumps(current), "withheld": HIDDEN_FIELD in current}, label_suffix=""
        )
        self.base_values = _parse_base_values(data.get("seen", "")) if data else current
        self._item, collection = item, item.collection
        added = [EXTRA_PREFIX + name for name in collection.added_extra_fields]
        extras = [*added, *sorted(name for name in self.base_values if name.startswith(EXTRA_PREFIX))]
        self._target_fields = {_get_form_field_name(name): name for name in (*FIELDS, *extras)}
        for field, name in self._target_fields.items():
            self.fields[field] = ValueField(field, self.base_values.get(name, ""), name)
            if name in extras:
                is_public = name.removeprefix(EXTRA_PREFIX) in collection.public_extra_fields
                self.fields[field].help_text = "Visitors see this." if is_public else "Staff only."
        self.fields["title"].widget.attrs["autofocus"] = item.is_draft

    def get_sections(self) -> list[tuple[str, list[forms.BoundField], bool]]:
        """Return (title, fields, is_open) tuples.

        A section is open if it has an error or an admin-added field.
        """
        extras = [field for field in self._target_fields if field not in FIELDS]
        sections = {
            title: [self[name] for name in names]
            for title, names in {**_SECTIONS, "Extra fields": extras}.items()
        }
        added = {
            _get_form_field_name(EXTRA_PREFIX + name) for name in self._item.collection.added_extra_fields
        }
        return [
            (title, fields, any(bound_field.errors or bound_field.name in added for bound_field in fields))
            for title, fields in sections.items()
            if fields
        ]

    def get_edits(self) -> ItemValues:
        submitted = {
            name: self.cleaned_data[field]
            for field, name in self._target_fields.items()
            if field in self.data
        }
        hidden_reason = self.base_values.get(HIDDEN_FIELD) or Item.HiddenReason.CURATOR
        submitted[HIDDEN_FIELD] = hidden_reason if self.cleaned_data["withheld"] else ""
        return {
            name: value
            for name, value in submitted.items()
            if not item_values.are_values_equal(name, value, self.base_values.get(name, ""))
        }

    @classmethod
    def from_unsaved_edits(cls, current: ItemValues, item: Item, edits: ItemValues) -> ItemForm:
        """Return a form bound to `current` with `edits` applied."""
        data = {_get_form_field_name(name): value for name, value in (current | edits).items()}
        return cls(current, item, data | {"seen": json.dumps(current)})

    def rebase_edits(self, current: ItemValues, conflicts: Iterable[FieldConflict]) -> ItemForm:
        """Return a form with the same edits on top of `current` and an error for each conflict.

        Submitting that form overwrites the conflicting values.
        """
        rebased_form = self.from_unsaved_edits(current, self._item, self.get_edits())
        fields = {name: field for field, name in rebased_form._target_fields.items()}
        for conflict in conflicts:
            conflict_description = (
                f"changed this to “{conflict.current_value}”" if conflict.current_value else "cleared this"
            )
            rebased_form.add_error(fields.get(conflict.field), f"Someone else has {conflict_description}.")
        return rebased_form


def _parse_base_values(text: str) -> ItemValues:
    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        base_values = json.loads(text)
        if all(
            isinstance(part, str) and not UNSTORABLE_CHARACTERS.search(part)
            for part in (*base_values, *base_values.values())
        ):
            return base_values
    raise MotifsError("This form is damaged: reload the page and try again.")


class BulkEditForm(_FieldsForm):
    visibility = forms.ChoiceField(
        required=False,
        choices=[
            ("", "Leave as it is"),
            ("show", "Show to visitors, and finish any drafts"),
            ("withhold", "Withhold from visitors"),
        ],
    )
    cleared = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)

    def __init__(self, data: Any, extra_names: Iterable[str]) -> None:
        super().__init__(data, (*SHARED_FIELDS, *SHOP_FIELDS, *(EXTRA_PREFIX + name for name in extra_names)))
        self.fields["cleared"].choices = [(name, get_field_label(name)) for name in self.names]  # type: ignore[attr-defined]
        for name in ("add", "remove"):
            self.fields[name] = ValueField(name, target_field="motifs", label=f"{name.capitalize()} motifs")

    def get_edits(self) -> ItemValues:
        return dict.fromkeys(self.cleaned_data["cleared"], "") | self.get_non_empty_values()

    @property
    def is_hidden(self) -> bool | None:
        return {"show": False, "withhold": True}.get(self.cleaned_data["visibility"])


class NewItemsBaseForm(_FieldsForm):
    collection = forms.CharField(
        max_length=200,
        widget=forms.TextInput({"list": "collection-names", "autocomplete": "off"}),
        help_text="A new name starts a private collection.",
    )

    def clean_collection(self) -> str:
        """Resolve the name to an existing collection's, ignoring letter case."""
        with convert_to_validation_error():
            name = collections.validate_collection_name(self.cleaned_data["collection"])
        names = list(Collection.objects.values_list("name", flat=True))
        return (
            name
            if name in names
            else next(
                (
                    existing_name
                    for existing_name in names
                    if normalize_text(existing_name) == normalize_text(name)
                ),
                name,
            )
        )


class NewItemForm(NewItemsBaseForm):
    def __init__(self, data: Any = None) -> None:
        super().__init__(data, ("title", "identifier"))


class AnnotationForm(forms.Form):
    note = forms.CharField(required=False, max_length=2000, widget=forms.Textarea({"rows": 2}))
    no_box = forms.BooleanField(required=False, label="No box: it is all over the cloth")

    def __init__(self, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.fields["motif"] = forms.RegexField(
            r"^[^;]+\Z",
            max_length=vocabulary.MAX_NAME_LENGTH,
            strip=True,
            widget=build_term_input(Term.Kind.MOTIF, "motif"),
            error_messages={"invalid": "Mark one motif at a time."},
        )


class RenameTermForm(forms.Form):
    def __init__(self, kind: str, old_name: str, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self._kind = kind
        self.fields["name"] = forms.CharField(
            label="New name", initial=old_name, widget=build_term_input(kind, "name")
        )

    def clean_name(self) -> str:
        with convert_to_validation_error():
            return terms.validate_term_name(self._kind, self.cleaned_data["name"])


class StyleForm(forms.Form):
    def __init__(self) -> None:
        super().__init__(label_suffix="")
        self.fields["typed"] = forms.CharField(
            label="Another style",
            widget=build_term_input(Term.Kind.STYLE, "typed", **{"data-key": "t"}),
        )
