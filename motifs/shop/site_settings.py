"""The site's name, logo, colour and allowed origins, which every page needs."""

import hashlib
from contextlib import suppress

from django.conf import settings
from django.core.cache import cache
from PIL import ImageColor
from redis import RedisError

from motifs.models import Site

_CACHE_KEY = "site"
# Saving replaces the cached copy. This bounds the delay if Redis missed that, or a backup was restored.
_CACHE_TTL_SECONDS = 60
# WCAG's level AA for text, against a shade just darker than any background that the accent is written on.
MIN_CONTRAST = 4.5
DARKEST_BACKGROUND = "#efeae0"


def load_site() -> Site:
    return Site.objects.defer("logo").first() or Site(pk=1)


def get_cached_site() -> Site:
    with suppress(RedisError):
        return cache.get_or_set(_CACHE_KEY, load_site, _CACHE_TTL_SECONDS)  # type: ignore[return-value]
    return load_site()


def save_site(site: Site) -> None:
    site.save()
    with suppress(RedisError):
        cache.set(_CACHE_KEY, load_site(), _CACHE_TTL_SECONDS)


def get_allowed_origins(site: Site) -> list[str]:
    return list(dict.fromkeys([*settings.EMBED_ORIGINS, *site.origins]))


def set_logo(site: Site, png: bytes) -> None:
    site.logo, site.logo_hash = png, hashlib.sha256(png).hexdigest()[:16] if png else ""


def _compute_luminance(colour: str) -> float:
    levels = (level / 255 for level in ImageColor.getrgb(colour))
    red, green, blue = (x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in levels)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def darken_for_contrast(colour: str) -> str:
    """Return the lightest shade of `colour` that meets `MIN_CONTRAST`, as text and behind white text."""
    max_luminance = (_compute_luminance(DARKEST_BACKGROUND) + 0.05) / MIN_CONTRAST - 0.05
    shades = (
        "#" + bytes(level * percent // 100 for level in ImageColor.getrgb(colour)).hex()
        for percent in range(100, -1, -1)
    )
    return next(shade for shade in shades if _compute_luminance(shade) <= max_luminance)
