"""Translated labels of filters and their options."""

from django.utils.translation import gettext_lazy as _

TITLES = {
    "colour": _("Colour"),
    "collection": _("Collection"),
    "style": _("Style"),
    "motif": _("Motif"),
    "technique": _("Technique"),
    "material": _("Material"),
    "region": _("Region"),
    "object_type": _("Object type"),
    "culture": _("Culture"),
    "date": _("Date"),
    "from": _("From"),
    "to": _("To"),
    "only": _("Only"),
    "price_from": _("Lowest price"),
    "price_to": _("Highest price"),
}
COLOURS = {
    "red": _("Red"),
    "orange": _("Orange"),
    "yellow": _("Yellow"),
    "green": _("Green"),
    "blue": _("Blue"),
    "purple": _("Purple"),
    "pink": _("Pink"),
    "brown": _("Brown"),
    "cream": _("Cream"),
    "white": _("White"),
    "grey": _("Grey"),
    "black": _("Black"),
}
FLAGS = {
    "in-stock": _("In stock"),
    "other-colours": _("In other colours"),
    # These are offered to staff only.
    "no-style": "Has no style",
    "no-image": "Has no image",
    "draft": "Drafts",
}
SORTS = {
    "": _("Best match"),
    "price": _("Price: low to high"),
    "-price": _("Price: high to low"),
    "date": _("Date: oldest first"),
    "-date": _("Date: latest first"),
    "newest": _("Recently added"),
}
