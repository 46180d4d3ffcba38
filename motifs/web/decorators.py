"""Declare which views are for visitors."""

from collections.abc import Callable
from typing import Any

_VISITOR_ATTRIBUTE = "motifs_visitor_view"


def visitor_view[View: Callable[..., Any]](view: View) -> View:
    """Mark `view` as translated and allowed in another site's frame. Unmarked views are neither."""
    setattr(view, _VISITOR_ATTRIBUTE, True)
    return view


def is_visitor_view(view: Callable[..., Any]) -> bool:
    return getattr(view, _VISITOR_ATTRIBUTE, False)
