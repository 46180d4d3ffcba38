"""`sitemap.xml` and `robots.txt`.

django.contrib.sitemaps fails `test_sitemap_becomes_an_index_only_above_the_part_size`: one of its URLs is
either always an index or never, and it cannot serve the `?part=N` URLs that crawlers already have.
"""

from collections.abc import Iterable
from xml.sax.saxutils import escape

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_safe

from motifs import access
from motifs.core.errors import NotFoundError
from motifs.web.decorators import visitor_view
from motifs.web.parameters import get_int
from motifs.web.responses import get_origin

# The protocol allows 50,000 URLs in a file. A smaller file has a shorter response time.
URLS_PER_PART = 10_000
# Each of these paths has unbounded variants, or is expensive to render.
_DISALLOWED_PATHS = ("/compare", "/searches/", "/sets/", "/iiif/", "/api/", "/embed/")


@visitor_view
@require_safe
def serve_sitemap(request: HttpRequest) -> HttpResponse:
    """List the public items, whoever the viewer is. With several parts, return a sitemap index."""
    visitor, part = access.Viewer(), get_int(request.GET, "part")
    # With this ordering, a part at a large offset needs only an index scan.
    item_ids = access.get_visible_items(visitor).order_by("availability", "pk").values_list("pk", flat=True)
    paginator = Paginator(item_ids, URLS_PER_PART)
    if part is None and paginator.num_pages > 1:
        return _build_xml_response(
            request,
            "sitemapindex",
            "sitemap",
            (f"{request.path}?part={part_number}" for part_number in paginator.page_range),
        )
    if part is not None and part not in paginator.page_range:
        raise NotFoundError("There is no such part of the sitemap.")
    # Calling `reverse` for each of 10,000 URLs would dominate the response time.
    path_prefix = reverse("item", args=[0]).removesuffix("0")
    return _build_xml_response(
        request, "urlset", "url", (f"{path_prefix}{pk}" for pk in paginator.page(part or 1))
    )


def _build_xml_response(
    request: HttpRequest, root_tag: str, entry_tag: str, paths: Iterable[str]
) -> HttpResponse:
    origin = get_origin(request)
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<{root_tag} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">',
        *(f"<{entry_tag}><loc>{escape(origin + path)}</loc></{entry_tag}>" for path in paths),
        f"</{root_tag}>",
    ]
    return HttpResponse("\n".join(lines), content_type="application/xml; charset=utf-8")


@visitor_view
@require_safe
def serve_robots_txt(request: HttpRequest) -> HttpResponse:
    lines = [
        "User-agent: *",
        *(f"Disallow: {path}" for path in _DISALLOWED_PATHS),
        f"Sitemap: {get_origin(request)}{reverse('sitemap')}\n",
    ]
    return HttpResponse("\n".join(lines), content_type="text/plain; charset=utf-8")
