"""An item's metadata as label and value rows, shared by the item page, comparisons and IIIF manifests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from motifs import access
from motifs.access import Viewer
from motifs.fields import vocabulary
from motifs.models import Item, Term

# In the order of a museum's label.
_FIELD_LABELS = {
    "object_type": _("Object type"),
    "maker": _("Maker"),
    "culture": _("Culture"),
    "region": _("Region"),
    "date": _("Date"),
    "style": _("Style"),
    "motif": _("Motifs"),
    "technique": _("Technique"),
    "material": _("Material"),
    "dimensions": _("Dimensions"),
    "identifier": _("Item number"),
    "credit": _("Credit"),
    "rights": _("Rights"),
}


@dataclass(frozen=True)
class ValueSegment:
    text: str
    link: str = ""
    # The term's URL in a published vocabulary.
    authority: str = ""


@dataclass(frozen=True)
class MetadataRow:
    # The field's name, or "" for an extra field.
    name: str
    label: str
    segments: Sequence[ValueSegment]
    is_for_staff: bool = False

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments)


def build_metadata_rows(viewer: Viewer, item: Item) -> list[MetadataRow]:
    """Return the non-empty rows of `item`, including the extra fields that `viewer` may see."""
    public_fields = item.collection.public_extra_fields
    rows = [
        MetadataRow(name, str(label), _build_segments(item, name)) for name, label in _FIELD_LABELS.items()
    ]
    rows += [
        MetadataRow("", name, [ValueSegment(value)], is_for_staff=name not in public_fields)
        for name, value in access.get_visible_extra_fields(viewer, item).items()
    ]
    return _add_authority_urls(item, [row for row in rows if row.text])


def _build_segments(item: Item, name: str) -> Sequence[ValueSegment]:
    if name == "rights" and (statement := item.rights_statement):
        return [ValueSegment(statement.label, statement.url)]
    if name == "style":
        return _build_term_list(name, [item.style.name] if item.style else [])
    if name == "motif":
        return _build_term_list(name, dict.fromkeys(motif.term.name for motif in item.motif_list))
    if name in vocabulary.TEXT_KINDS:
        segments = vocabulary.split_segments(getattr(item, name))
        return [
            _build_term_segment(name, text) if is_term else ValueSegment(text) for text, is_term in segments
        ]
    return [ValueSegment(getattr(item, name))]


def _build_term_list(kind: str, names: Iterable[str]) -> list[ValueSegment]:
    segments = [
        segment for name in names for segment in (ValueSegment("; "), _build_term_segment(kind, name))
    ]
    return segments[1:]


def _build_term_segment(kind: str, name: str) -> ValueSegment:
    return ValueSegment(name, f"{reverse('browse')}?{urlencode({kind: name})}")


def _add_authority_urls(item: Item, rows: list[MetadataRow]) -> list[MetadataRow]:
    terms = Term.objects.filter(pk__in=[*item.facets, item.style_id or 0]).exclude(authority="")
    authority_by_term = {(term.kind, vocabulary.normalize_term(term.name)): term.authority for term in terms}

    def add_authority_url(row: MetadataRow, segment: ValueSegment) -> ValueSegment:
        return replace(
            segment, authority=authority_by_term.get((row.name, vocabulary.normalize_term(segment.text)), "")
        )

    return [
        replace(row, segments=[add_authority_url(row, segment) for segment in row.segments]) for row in rows
    ]


def align_metadata_rows(
    rows_per_item: Sequence[Sequence[MetadataRow]],
) -> list[tuple[str, list[MetadataRow | None]]]:
    """Return each label that any item has, with every item's row for it, or None."""
    rows_by_key = [{(row.name, row.label): row for row in rows} for rows in rows_per_item]
    order = [*_FIELD_LABELS, ""]
    keys = sorted({key: None for rows in rows_by_key for key in rows}, key=lambda key: order.index(key[0]))
    return [(label, [rows.get((name, label)) for rows in rows_by_key]) for name, label in keys]
