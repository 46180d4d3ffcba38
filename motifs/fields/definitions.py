"""The names and labels of item fields."""

FIELDS = (
    "identifier",
    "title",
    "description",
    "style",
    "motifs",
    "technique",
    "material",
    "region",
    "culture",
    "maker",
    "date",
    "year_from",
    "year_to",
    "dimensions",
    "credit",
    "rights",
    "link",
    "price",
    "currency",
    "stock",
    "former_price",
    "object_type",
    "notice",
    "notice_link",
)
PRICE_FIELDS = ("price", "former_price")
# These change from week to week in a shop's export.
SHOP_FIELDS = (*PRICE_FIELDS, "currency", "stock")
# Prefix of the names of a collection's extra fields.
EXTRA_PREFIX = "extra:"

_LABELS = {
    "identifier": "Item number",
    "object_type": "Object type",
    "notice": "Community notice",
    "notice_link": "Notice's link",
    "year_from": "First year",
    "year_to": "Last year",
    "former_price": "Former price",
    "sale_price": "Sale price",
    "published": "Published or draft",
    "confirmed_style": "Confirmed style",
    "other_names": "Other names",
}


def get_field_label(name: str) -> str:
    unprefixed = name.removeprefix(EXTRA_PREFIX)
    return _LABELS.get(name) or unprefixed[:1].upper() + unprefixed[1:]
