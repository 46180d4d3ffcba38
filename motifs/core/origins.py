"""Normalise a site's URL to the value that browsers send in the Origin header."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from motifs.core.errors import MotifsError

_DEFAULT_PORTS = {"http": 80, "https": 443}
# An origin goes into a Content-Security-Policy header, which has no way to name an IPv6 address.
_HOST_PATTERN = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)*")


def parse_origin(url: str) -> str:
    """Return the origin of `url`, which may be any page of a site. A bare host name implies HTTPS."""
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"https://{url}")
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme in _DEFAULT_PORTS and _HOST_PATTERN.fullmatch(host) and parts.username is None:
            port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
            return f"{parts.scheme}://{host}{port}"
    raise MotifsError(f"“{url}” is not the address of one site, such as https://shop.example.")
