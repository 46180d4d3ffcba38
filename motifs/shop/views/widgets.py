"""The embed script, the site's logo and accent stylesheet, and the endpoint that counts shop clicks."""

import json

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import translation
from django.utils.translation import gettext
from django.views.decorators.cache import cache_control
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe

from motifs import access
from motifs.core.errors import NotFoundError
from motifs.models import Site
from motifs.shop import analytics, site_settings
from motifs.web.context_processors import get_request_site
from motifs.web.decorators import visitor_view
from motifs.web.parameters import get_int

# The URLs of these assets change with their content.
_cache_versioned_asset = cache_control(public=True, max_age=30 * 24 * 3600)


@visitor_view
@require_safe
@cache_control(public=True, max_age=600)
def serve_embed_script(request: HttpRequest) -> HttpResponse:
    language = request.GET.get("language", "")
    language = language if language in dict(settings.LANGUAGES) else ""
    with translation.override(language or translation.get_language()):
        options = {
            "path": f"embed/{language}/" if language else "embed/",
            "open": gettext("Search by photo"),
            "close": gettext("Close"),
        }
    context = {"options": json.dumps(options)}
    return render(request, "shop/embed.js", context, content_type="text/javascript; charset=utf-8")


@visitor_view
@require_safe
@_cache_versioned_asset
def serve_accent_stylesheet(request: HttpRequest) -> HttpResponse:
    """Serve the accent colour as a stylesheet, because the Content-Security-Policy forbids inline styles."""
    accent = get_request_site(request).accent
    rule = f":root:root {{ --accent: {site_settings.darken_for_contrast(accent)}; }}\n" if accent else ""
    return HttpResponse(rule, content_type="text/css")


@visitor_view
@require_safe
@_cache_versioned_asset
def serve_logo(request: HttpRequest) -> HttpResponse:
    if not (png := Site.objects.values_list("logo", flat=True).first()):
        raise NotFoundError("This site has no logo of its own.")
    return HttpResponse(png, content_type="image/png")


# A forged request could only increment a counter, which anyone can do.
@visitor_view
@csrf_exempt
@require_POST
def record_click(request: HttpRequest) -> HttpResponse:
    viewer = access.get_viewer(request)
    analytics.record_click(viewer, access.get_item(viewer, get_int(request.POST, "item") or 0))
    return HttpResponse(status=204)
