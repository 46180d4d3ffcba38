"""Template context processors."""

from django.conf import settings
from django.http import HttpRequest

from motifs import access
from motifs.models import Site
from motifs.shop import site_settings

_SITE_META_KEY = "motifs.site"


def get_request_site(request: HttpRequest) -> Site:
    """Return the `Site`, cached on `request`."""
    if _SITE_META_KEY not in request.META:
        request.META[_SITE_META_KEY] = site_settings.get_cached_site()
    return request.META[_SITE_META_KEY]


def is_poll_request(request: HttpRequest) -> bool:
    """Return whether `request` is a poll.

    Only a fragment of its response is shown, so it must not consume flash messages.
    """
    return "X-Poll" in request.headers


def get_site_context(request: HttpRequest) -> dict[str, object]:
    return {
        "site": get_request_site(request),
        "is_framed": access.is_framed(request),
        "is_poll": is_poll_request(request),
        "max_photo_megabytes": settings.MAX_PHOTO_BYTES // 10**6,
    }
