"""Serve visitors' pages inside another site's iframe, and let that site call the API.

A framed page is the ordinary page under the prefix /embed/, which all of its links keep. The request's
cookies are removed, and the response sets none. So it works where third-party cookies are blocked, it is
never authenticated, and it needs no CSRF check, since a forged request would carry no credentials.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode, urlsplit

from corsheaders.signals import check_request_enabled
from django.conf import settings
from django.contrib.messages.storage.cookie import CookieStorage
from django.db import DatabaseError
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import get_script_prefix, set_script_prefix
from django.utils.csp import CSP, build_policy

from motifs import access
from motifs.core.errors import ForbiddenError, NotFoundError
from motifs.shop import site_settings
from motifs.web.context_processors import get_request_site
from motifs.web.decorators import is_visitor_view
from motifs.web.error_responses import build_error_response

# An optional language code follows, in place of the language cookie.
_EMBED_PREFIX_PATTERN = re.compile(rf"/embed(?:/({'|'.join(code for code, _ in settings.LANGUAGES)}))?(?=/)")
# Messages for the next page are passed in its query string, signed as they are in their cookie.
_MESSAGES_COOKIE_NAME = CookieStorage.cookie_name


class FrameMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not (prefix := _EMBED_PREFIX_PATTERN.match(request.path_info)):
            return self.get_response(request)
        request.path_info = request.path_info.removeprefix(prefix[0])
        request.META[access.FRAMED_META_KEY] = True
        request._dont_enforce_csrf_checks = True  # type: ignore[attr-defined]
        _replace_cookies(request, prefix[1])
        original_prefix = get_script_prefix()
        set_script_prefix(original_prefix.rstrip("/") + prefix[0])
        try:
            response = self.get_response(request)
        finally:
            set_script_prefix(original_prefix)
        _move_cookies_to_redirect_url(response)
        if origins := _get_allowed_origins(request):
            # Django's middleware keeps a header that is already set, and cannot merge directives.
            policy: dict[str, Any] = settings.SECURE_CSP | {"frame-ancestors": origins}
            response[str(CSP.HEADER_ENFORCE)] = build_policy(policy)
            response.xframe_options_exempt = True
        return response

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        if access.is_framed(request):
            if not is_visitor_view(view):
                return build_error_response(
                    request, NotFoundError("This page cannot be shown inside another site.")
                )
        elif request.headers.get("Sec-Fetch-Dest") == "iframe" and request.method == "GET":
            # A site that embeds a visitor's page in its own iframe is redirected to the framed page.
            if is_visitor_view(view):
                return HttpResponseRedirect(f"/embed{request.get_full_path()}")
        elif _is_api_call_from_unknown_site(request):
            return build_error_response(
                request, ForbiddenError("An admin must allow this site before it calls the API.")
            )
        return None


def _get_allowed_origins(request: HttpRequest) -> list[str]:
    try:
        return site_settings.get_allowed_origins(get_request_site(request))
    except DatabaseError:
        # The response is the error page for an unavailable database.
        return settings.EMBED_ORIGINS


def _replace_cookies(request: HttpRequest, language: str | None) -> None:
    query = request.GET.copy()
    cookies = {
        settings.LANGUAGE_COOKIE_NAME: language,
        _MESSAGES_COOKIE_NAME: query.pop(_MESSAGES_COOKIE_NAME, [""])[0],
    }
    request.COOKIES = {name: value for name, value in cookies.items() if value}
    if cookies[_MESSAGES_COOKIE_NAME]:
        request.GET, request.META["QUERY_STRING"] = query, query.urlencode()  # type: ignore[assignment]


def _move_cookies_to_redirect_url(response: HttpResponse) -> None:
    cookies = {name: cookie.value for name, cookie in response.cookies.items()}
    response.cookies.clear()
    if "Location" not in response:
        return
    target = urlsplit(response["Location"])
    if language := cookies.get(settings.LANGUAGE_COOKIE_NAME):
        target = target._replace(path=_EMBED_PREFIX_PATTERN.sub(f"/embed/{language}", target.path, count=1))
    if messages := cookies.get(_MESSAGES_COOKIE_NAME):
        target = target._replace(
            query=f"{target.query}&{urlencode({_MESSAGES_COOKIE_NAME: messages})}".lstrip("&")
        )
    response["Location"] = target.geturl()


@receiver(check_request_enabled)
def _is_api_call_from_allowed_site(request: HttpRequest, **_: Any) -> bool:
    if not (request.path_info.startswith("/api/") and "Origin" in request.headers):
        return False
    return request.headers["Origin"] in _get_allowed_origins(request)


def _is_api_call_from_unknown_site(request: HttpRequest) -> bool:
    """Detect a cross-origin API call to reject.

    CORS only hides the response, so the search would still run.
    """
    origin = request.headers.get("Origin")
    # Non-browser clients send no Origin, and a browser extension with a token sends its own.
    if not (origin and request.path_info.startswith("/api/")) or "Authorization" in request.headers:
        return False
    return origin.partition("://")[2] != request.get_host() and not _is_api_call_from_allowed_site(request)
