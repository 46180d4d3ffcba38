"""Error responses: JSON for API clients, and for browsers a page that preserves the submitted form data."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import SuspiciousOperation, ValidationError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.middleware.csrf import get_token
from django.template.loader import render_to_string
from django.utils.translation import gettext as _

from motifs.core.errors import ForbiddenError, MotifsError, NotFoundError

# These make htmx keep the page and its URL, and swap the error into the page's notice element.
_HTMX_ERROR_HEADERS = {
    "HX-Retarget": "#refusal",
    "HX-Reselect": ".notice",
    "HX-Reswap": "innerHTML show:none",
    "HX-Push-Url": "false",
}


def _get_same_origin_referrer(request: HttpRequest) -> str:
    """Return the Referer header if it has this site's origin, otherwise ""."""
    referrer = request.headers.get("Referer", "")
    with suppress(ValueError, SuspiciousOperation):
        parts = urlsplit(referrer)
        if (parts.scheme, parts.netloc) == (request.scheme, request.get_host()):
            return referrer
    return ""


def _get_resubmittable_fields(request: HttpRequest) -> list[tuple[str, str]]:
    """Return the POST fields to offer for resubmission.

    Never those of a cross-site form, which would enable CSRF.
    """
    # A request that was rejected before it reached a view may be too large to read.
    if request.method == "POST" and request.resolver_match and _get_same_origin_referrer(request):
        with suppress(SuspiciousOperation):
            if not any("password" in name for name in request.POST):
                fields = ((name, value) for name, values in request.POST.lists() for value in values)
                return [(name, value) for name, value in fields if name != "csrfmiddlewaretoken"]
    return []


def _render_error(request: HttpRequest, message: str, status: int) -> HttpResponse:
    # Modules that do not use Django raise messages too, so those without values are translated here.
    # A message may quote a file's name, which can hold characters that UTF-8 cannot encode.
    message = _(message.encode(errors="replace").decode())
    preferred_type = request.get_preferred_type(["text/html", "application/json"])
    if request.path_info.startswith("/api/") or preferred_type == "application/json":
        return JsonResponse({"detail": message}, status=status)
    # Rendering without the request avoids a database query for the user.
    template_request = request if status < 500 and hasattr(request, "user") else None
    context: dict[str, Any] = {
        "message": message,
        "status": status,
        # This also renews a lost cookie, so that the next try can succeed.
        "csrf_token": get_token(request),
        "show_sign_in_link": status == 403 and template_request and not request.user.is_authenticated,
    }
    if "HX-Request" in request.headers:
        notice = render_to_string("web/partials/error_notice.html", context, template_request)
        return HttpResponse(notice, status=status, headers=_HTMX_ERROR_HEADERS)
    submitted_fields = _get_resubmittable_fields(request)
    context |= {
        "referrer": _get_same_origin_referrer(request),
        "submitted_fields": submitted_fields,
        "submitted_text_query": dict(submitted_fields).get("words", ""),
        "show_search_form": request.path_info == "/search",
    }
    return HttpResponse(render_to_string("web/error.html", context, template_request), status=status)


def build_error_response(request: HttpRequest, error: MotifsError) -> HttpResponse:
    response = _render_error(request, str(error), error.status)
    if error.retry_after:
        response["Retry-After"] = error.retry_after
    return response


def handle_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _render_error(
        request, _("The request is malformed, holds too much, or names a host that is not allowed."), 400
    )


def handle_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return build_error_response(request, NotFoundError(_("There is no page at this address.")))


def handle_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return build_error_response(
        request, ForbiddenError(_("This form had expired, or cookies are off: send it again."))
    )


def handle_server_error(request: HttpRequest) -> HttpResponse:
    return _render_error(request, _("Something went wrong on our side, and has been logged."), 500)


@contextmanager
def convert_to_validation_error() -> Iterator[None]:
    """Re-raise `MotifsError` as `ValidationError`, so that a form shows it beside the field."""
    try:
        yield
    except MotifsError as error:
        raise ValidationError(str(error)) from error
