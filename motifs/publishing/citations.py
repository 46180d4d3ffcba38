"""Format an item as a citation and as schema.org structured data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext

from motifs.models import Item
from motifs.publishing.item_metadata import MetadataRow

_BIBTEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_"}
    | {"{": r"\textbraceleft{}", "}": r"\textbraceright{}", "\\": r"\textbackslash{}"}
    | {"~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)


@dataclass(frozen=True)
class Citation:
    item: Item
    site_name: str
    url: str

    @property
    def summary(self) -> str:
        """The text of a link preview. A community notice comes first, so that it is not truncated."""
        item = self.item
        details = _join_nonempty(
            item.object_type, item.maker or item.culture, item.date, item.collection.name
        )
        return _collapse_whitespace(f"{item.notice} {item.description or details}")

    @property
    def text(self) -> str:
        """The citation, in the order that the Chicago Manual gives for a work of art."""
        item = self.item
        accessed = gettext("Accessed %(date)s") % {"date": date_format(timezone.localdate(), "j F Y")}
        parts = (
            item.maker or item.culture,
            str(item),
            item.date,
            _join_nonempty(item.material, item.dimensions),
            _join_nonempty(self.site_name, item.collection.name, item.identifier),
            accessed,
        )
        return (
            "".join(f"{_collapse_whitespace(part).removesuffix('.')}. " for part in parts if part) + self.url
        )

    @property
    def bibtex(self) -> str:
        item = self.item
        texts = {
            "author": item.maker or item.culture,
            "title": str(item),
            "year": item.date,
            "howpublished": _join_nonempty(self.site_name, item.collection.name),
            "note": item.identifier,
        }
        # Inner braces keep capitals, and keep a name from being split into first and last.
        fields = {
            name: f"{{{_collapse_whitespace(text).translate(_BIBTEX_ESCAPES)}}}"
            for name, text in texts.items()
            if text
        }
        fields |= {"url": self.url, "urldate": timezone.localdate().isoformat()}
        lines = "".join(f",\n  {name} = {{{value}}}" for name, value in fields.items())
        return f"@misc{{item{item.pk}{lines}\n}}"


def _join_nonempty(*texts: str) -> str:
    return ", ".join(filter(None, texts))


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def build_structured_data(item: Item, rows: Sequence[MetadataRow], url: str, origin: str) -> dict[str, Any]:
    """Return a schema.org Product if `item` has a price, and otherwise a VisualArtwork."""
    data = {
        "@context": "https://schema.org",
        "name": str(item),
        "url": url,
        "identifier": item.identifier,
        "description": item.description,
        "image": [origin + image.page_url for image in item.image_list],
        "material": item.material,
        "keywords": [
            {"@type": "DefinedTerm", "name": segment.text, "sameAs": segment.authority}
            if segment.authority
            else segment.text
            for row in rows
            for segment in row.segments
            if segment.link and row.name != "rights"
        ],
    } | (_build_artwork_data(item) if item.price is None else _build_product_data(item, url))
    if item.notice or item.notice_url:
        notice = {"@type": "CreativeWork", "text": item.notice, "url": item.notice_url}
        data["usageInfo" if item.price is None else "subjectOf"] = _drop_empty_values(notice)
    return _drop_empty_values(data)


def _build_artwork_data(item: Item) -> dict[str, Any]:
    statement = item.rights_statement
    return {
        "@type": "VisualArtwork",
        "artform": item.object_type,
        "creator": item.maker,
        "temporal": item.date,
        "size": item.dimensions,
        "locationCreated": item.region and {"@type": "Place", "name": item.region},
        "creditText": item.credit,
        "license": statement and statement.url,
        "copyrightNotice": "" if statement else item.rights,
        "isPartOf": {"@type": "Collection", "name": item.collection.name},
        "sameAs": item.link_url,
    }


def _build_product_data(item: Item, url: str) -> dict[str, Any]:
    assert item.price is not None
    offer = {
        "@type": "Offer",
        "price": f"{item.price.normalize():f}",
        # A symbol such as "$" may be any of several currencies.
        "priceCurrency": item.currency if len(item.currency) == 3 and item.currency.isupper() else "",
        "availability": f"https://schema.org/{'OutOfStock' if item.stock == 0 else 'InStock'}",
        "url": item.link_url or url,
    }
    return {
        "@type": "Product",
        "sku": item.identifier,
        "category": item.object_type,
        "offers": _drop_empty_values(offer),
    }


def _drop_empty_values(data: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if value}
