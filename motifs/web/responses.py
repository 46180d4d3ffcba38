"""Responses that several views share."""

import io
import re
import tempfile
from collections.abc import Callable
from typing import Any, TextIO

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.cache import add_never_cache_headers, patch_cache_control
from django.utils.http import url_has_allowed_host_and_scheme

from motifs.models import ChangeSet


def get_origin(request: HttpRequest) -> str:
    return f"{request.scheme}://{request.get_host()}"


def build_catalogue_image_response(content: bytes) -> HttpResponse:
    response = HttpResponse(content, content_type="image/jpeg")
    # A shared cache would go on serving an image after it was hidden.
    patch_cache_control(response, private=True, max_age=3600)
    return response


def build_search_image_response(content: bytes, content_type: str = "image/jpeg") -> HttpResponse:
    """Return a search photo or a derived image, uncacheable so that no copy outlives the search."""
    response = HttpResponse(content, content_type=content_type)
    add_never_cache_headers(response)
    return response


def build_csv_response(filename: str, write: Callable[[TextIO], None]) -> FileResponse:
    """Return the output of `write` as a download, buffered in a temporary file to bound memory use."""
    stream = io.TextIOWrapper(tempfile.TemporaryFile(), encoding="utf-8", newline="")  # noqa: SIM115
    write(stream)
    file = stream.detach()
    file.seek(0)
    # FileResponse would keep only what follows the last slash.
    name = re.sub(r"[/\\]", "-", filename)
    return FileResponse(file, as_attachment=True, filename=name, content_type="text/csv; charset=utf-8")


def get_page(request: HttpRequest, rows: Any, page_size: int, total: int | None = None) -> Page:
    """Return the requested page of `rows`. Passing `total` avoids a count query."""
    paginator = Paginator(rows, page_size)
    if total is not None:
        paginator.count = total
    return paginator.get_page(request.GET.get("page"))


def redirect_back(request: HttpRequest, fallback_url: str) -> HttpResponse:
    """Redirect to the local path in the form's `back` field, or to `fallback_url`."""
    requested_url = request.POST.get("back", "")
    is_local = (
        requested_url.startswith("/")
        and requested_url.isprintable()
        and url_has_allowed_host_and_scheme(requested_url, None)
    )
    return redirect(requested_url if is_local else fallback_url)


def add_undo_message(request: HttpRequest, change: ChangeSet, message: str) -> None:
    """Add a flash message with an Undo button. Its `extra_tags` holds the id of `change`."""
    if change.pk:
        messages.success(request, message, extra_tags=str(change.pk))
    else:
        messages.success(request, "Nothing needed changing.")
