"""The site's name, logo and accent colour, and the origins that may frame it or call its API."""

import io
import re

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext, override_settings
from PIL import Image

from motifs.models import Collection, User
from motifs.shop import site_settings
from tests.support.actions import build_upload
from tests.support.image_files import encode_image

pytestmark = pytest.mark.no_workers

SHOP_ORIGIN = "https://shop.example"


def post_site_settings(admin, **fields):
    return admin.post("/site/", {"name": "Kala Sarees", "accent": "#24335f", "origins": SHOP_ORIGIN} | fields)


def get_frame_ancestors(response):
    return re.search(r"frame-ancestors ([^;]+)", response["Content-Security-Policy"])[1].split()


def test_a_framed_page_keeps_every_other_csp_directive(admin, visitor):
    post_site_settings(admin)
    framed, direct = (visitor.get(path)["Content-Security-Policy"] for path in ("/embed/", "/"))

    assert "default-src 'self'" in direct
    assert framed == direct.replace("frame-ancestors 'none'", f"frame-ancestors {SHOP_ORIGIN}")


def test_pages_show_site_settings_without_database_query(admin, visitor):
    logo = build_upload(encode_image(Image.new("RGBA", (2000, 400), (200, 0, 0, 128)), "PNG"), "logo.png")
    post_site_settings(
        admin, name="Kala <b>", introduction="Since 1962", contact="hi@shop.example", new_logo=logo
    )

    with CaptureQueriesContext(connection) as queries:
        page = visitor.get("/").text

    assert not [query for query in queries if "motifs_site" in query["sql"]]
    assert "Kala &lt;b&gt;</title>" in page
    assert "Since 1962" in page
    assert "mailto:hi@shop.example" in page
    served = Image.open(io.BytesIO(visitor.get(re.search(r'"(/logo.png[^"]+)', page)[1]).content))
    assert (served.size, served.getpixel((9, 9))[3]) == ((640, 128), 128)

    post_site_settings(admin)
    assert visitor.get("/logo.png").status_code == 200
    post_site_settings(admin, remove_logo="on")
    assert "/logo.png" not in visitor.get("/").text


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"new_logo": build_upload(b"<svg/>", "logo.svg")}, "an SVG drawing, which is not supported"),
        (
            {"new_logo": build_upload(encode_image(Image.new("RGB", (9, 9)), "BMP"), "logo.bmp")},
            "must be a PNG, JPEG",
        ),
        (
            {"new_logo": build_upload(encode_image(Image.new("1", (9000, 5000)), "PNG"), "logo.png")},
            "limit of 40 megapixels",
        ),
        (
            {"new_logo": build_upload(encode_image(Image.new("RGB", (9, 9)), "PNG")[:44], "logo.png")},
            "cut short or damaged",
        ),
        ({"accent": "red;}"}, "as #rrggbb"),
        ({"origins": "*"}, "not the address of one site"),
    ],
)
def test_invalid_form_preserves_input_and_saves_nothing(admin, fields, message):
    page = post_site_settings(admin, introduction="Since 1962", **fields)

    assert page.status_code == 400
    assert message in page.text
    assert "Since 1962" in page.text
    assert site_settings.get_cached_site().name == "Motif Search"


def test_light_accent_is_darkened_and_dark_accent_is_unchanged(admin, visitor):
    def get_accent_stylesheet(accent):
        post_site_settings(admin, accent=accent)
        return visitor.get(re.search(r'"(/accent.css[^"]+)', visitor.get("/").text)[1]).text

    assert "#7a1f3d" in get_accent_stylesheet("#7A1F3D")
    assert "#6d6d00" in get_accent_stylesheet("#ffff00")


def test_only_visitor_pages_can_be_framed_by_allowed_origins(admin, visitor):
    assert get_frame_ancestors(visitor.get("/embed/")) == ["'none'"]
    post_site_settings(admin)

    with override_settings(EMBED_ORIGINS=["http://localhost:3000"]):
        framed = visitor.get("/embed/browse")
    assert get_frame_ancestors(framed) == ["http://localhost:3000", SHOP_ORIGIN]
    assert "X-Frame-Options" not in framed
    assert visitor.get("/browse?q=a", headers={"Sec-Fetch-Dest": "iframe"}).url == "/embed/browse?q=a"
    for path in ("/site/", "/drafts/", "/sign-in", "/password", "/api/items"):
        assert admin.get(f"/embed{path}").status_code == 404
        page = admin.get(path, headers={"Sec-Fetch-Dest": "iframe"})
        assert (get_frame_ancestors(page), page["X-Frame-Options"]) == (["'none'"], "DENY")


def test_framed_page_is_anonymous_and_links_keep_embed_prefix(admin, sample_items):
    item = sample_items["1"]
    page = admin.get(f"/embed/items/{item.pk}")
    links = re.findall(r'<(?:a|form) (?![^>]*target=)[^>]*(?:href|action)="(/[^"]*)', page.text)

    assert not page.cookies
    assert links
    assert [link for link in links if not link.startswith("/embed/")] == []
    assert "Workbench" not in page.text
    Collection.objects.update(is_public=False)
    assert admin.get(f"/items/{item.pk}").status_code == 200
    assert admin.get(f"/embed/items/{item.pk}").status_code == 404


def test_framed_forms_skip_csrf_check_and_run_anonymously():
    staff = Client(enforce_csrf_checks=True)
    staff.force_login(user := User.objects.create(username="keeper"))
    user.searches.create(page_size=20)

    assert staff.post("/searches/delete").status_code == 403
    response = staff.post("/embed/searches/delete", follow=True)

    assert user.searches.count() == 1
    assert "are deleted" in response.text
    assert "messages" not in staff.cookies


def test_language_switch_works_in_frame(visitor):
    response = visitor.post("/embed/es/language", {"language": "hi", "next": "/embed/es/browse"}, follow=True)

    assert response.redirect_chain == [("/embed/hi/browse", 302)]
    assert response["Content-Language"] == "hi"
    assert not visitor.cookies
    assert '"embed/id/"' in visitor.get("/embed.js?language=id").text


def test_staff_pages_and_api_are_not_translated(admin):
    languages = {
        path: admin.get(path, headers={"Accept-Language": "es"})["Content-Language"]
        for path in ("/browse", "/site/", "/password", "/api/items")
    }
    assert languages == {"/browse": "es", "/site/": "en", "/password": "en", "/api/items": "en"}


def test_api_accepts_only_allowed_origins(admin, visitor):
    post_site_settings(admin)
    allowed = visitor.get("/api/items", headers={"Origin": SHOP_ORIGIN})
    preflight = {"Origin": SHOP_ORIGIN, "Access-Control-Request-Method": "POST"}
    other = visitor.post("/api/search", {"words": "silk"}, headers={"Origin": "https://other.example"})

    assert (allowed.status_code, allowed["Access-Control-Allow-Origin"]) == (200, SHOP_ORIGIN)
    assert "Access-Control-Allow-Credentials" not in allowed
    assert "POST" in visitor.options("/api/search", headers=preflight)["Access-Control-Allow-Methods"]
    assert other.status_code == 403
    assert "Access-Control-Allow-Origin" not in other
    assert "Access-Control-Allow-Origin" not in admin.get("/site/", headers={"Origin": SHOP_ORIGIN})
    same_origin_headers = {"Origin": "http://localhost", "Host": "localhost"}
    assert visitor.get("/api/items", headers=same_origin_headers).status_code == 200
