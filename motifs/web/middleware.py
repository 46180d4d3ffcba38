"""Middleware for language selection, upload size limits, error responses and POST-only URLs."""

import logging
import threading
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.locale import LocaleMiddleware
from django.shortcuts import redirect
from django.urls import get_script_prefix, is_valid_path
from django.utils import translation
from psycopg.errors import ForeignKeyViolation

from motifs import access
from motifs.core.errors import ConflictError, MotifsError, TooLargeError, UnavailableError
from motifs.search import queries
from motifs.web.decorators import is_visitor_view
from motifs.web.error_responses import build_error_response

# The largest photo plus the form's other fields. Only import requests may be larger.
MAX_BODY_BYTES = settings.MAX_PHOTO_BYTES + 10**5
# The environ key under which `motifs.wsgi` stores an error from reading the request body.
BODY_ERROR_KEY = "motifs.body_error"
_IMPORT_PATHS = ("/imports/", "/drafts/", "/api/imports")
# Each large upload occupies a Django thread until it has been received.
_large_upload_semaphore = threading.BoundedSemaphore(4)
_logger = logging.getLogger(__name__)


class LanguageMiddleware(LocaleMiddleware):
    """Serves public pages in the visitor's language, and staff pages and the API in English."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> None:
        if not is_visitor_view(view):
            translation.activate(settings.LANGUAGE_CODE)

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        response = super().process_response(request, response)
        translation.deactivate()
        return response


class ErrorResponseMiddleware:
    """Converts `MotifsError` to a response, and limits the size of uploads, which Django does not."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if BODY_ERROR_KEY in request.META:
            return build_error_response(request, request.META[BODY_ERROR_KEY])
        if get_content_length(request.META) <= MAX_BODY_BYTES:
            return self.get_response(request)
        try:
            _acquire_large_upload_permit(request)
        except MotifsError as error:
            return build_error_response(request, error)
        try:
            return self.get_response(request)
        finally:
            _large_upload_semaphore.release()

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        cause = exception.__cause__
        if isinstance(exception, ObjectDoesNotExist) or isinstance(cause, ForeignKeyViolation):
            _logger.warning("A row was deleted while %s used it", request.path, exc_info=exception)
            exception = ConflictError("Something that this needs was deleted a moment ago: reload the page.")
        elif isinstance(exception, OperationalError | InterfaceError):
            cause = exception
            exception = UnavailableError("The database is not answering: try again in a moment.")
        if isinstance(exception, UnavailableError) and cause:
            _logger.warning("%s (%s)", exception, cause)
        return build_error_response(request, exception) if isinstance(exception, MotifsError) else None


class PostOnlyRedirectMiddleware:
    """Redirects a browser's GET of a POST-only URL, caused by Back or reload, to the nearest parent URL."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        accepts_html = request.method == "GET" and "text/html" in request.headers.get("Accept", "")
        if response.status_code != 405 or not accepts_html or request.path_info.startswith("/api/"):
            return response
        parent_paths = (
            f"{parent}{suffix}" for parent in PurePosixPath(request.path_info).parents for suffix in ("", "/")
        )
        return redirect(get_script_prefix() + next(filter(is_valid_path, parent_paths)).lstrip("/"))


def get_content_length(environ: dict[str, Any]) -> int:
    header = environ.get("CONTENT_LENGTH", "")
    return int(header) if header.isdecimal() else 0


def _acquire_large_upload_permit(request: HttpRequest) -> None:
    if not (request.path.startswith(_IMPORT_PATHS) and access.get_viewer(request).is_staff):
        raise queries.build_photo_too_large_error()
    if get_content_length(request.META) > settings.MAX_IMPORT_UPLOAD_BYTES:
        limit = settings.MAX_IMPORT_UPLOAD_BYTES // 10**9
        raise TooLargeError(f"One upload can hold {limit} GB: use `motifs import` for more.")
    if not _large_upload_semaphore.acquire(blocking=False):
        raise UnavailableError("Several large uploads are arriving already: try again when one has finished.")
