"""Template filters for prices, and for boxes, which are given in [0, 1] and shown as percentages."""

from django.http import QueryDict
from django.template import Library
from django.utils.html import format_html
from django.utils.translation import gettext as _

from motifs.browse.cards import format_price
from retrieval.regions import Box

register = Library()
register.filter("price", format_price)

EDGE_NAMES = ("left", "top", "right", "bottom")
_DEFAULT_BOX = (0.25, 0.25, 0.75, 0.75)


@register.filter
def format_edges(box: Box | None) -> list[tuple[str, str]]:
    return [(name, f"{100 * edge:.1f}") for name, edge in zip(EDGE_NAMES, box or _DEFAULT_BOX, strict=True)]


@register.filter
def get_edge_label(name: str) -> str:
    return {
        "left": _("Left edge"),
        "top": _("Top edge"),
        "right": _("Right edge"),
        "bottom": _("Bottom edge"),
    }[name]


@register.filter
def format_svg_rect(box: Box) -> str:
    left, top, right, bottom = box
    percentages = (f"{100 * fraction:.1f}" for fraction in (left, top, right - left, bottom - top))
    return format_html('x="{}%" y="{}%" width="{}%" height="{}%"', *percentages)


@register.filter
def get_query_value(data: QueryDict, name: str) -> str:
    return data.get(name, "")
