"""The search iframe on a cross-origin shop page, in Chromium with all cookies blocked."""

import json
import re

import pytest
from django.test import override_settings
from playwright.sync_api import expect

from motifs.models import AnalyticsCounter, QueryImage
from tests.support.actions import run_import
from tests.support.browser import (
    PHONE_VIEWPORT,
    collect_console_errors,
    launch_chromium,
    wait_for_page,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    simulate_photo_jpeg,
    wait_until,
    write_files,
)
from tests.support.static_server import serve_directory

CLOTH = get_cloth_samples(47)[46]
STOREFRONT_HTML = """<!doctype html><html lang="en"><title>Shop</title>
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'self'; script-src {site}; frame-src {site}">
<main><h1>{heading}</h1>
<form role="search"><input type="search" name="q" aria-label="Words"><button>Go</button></form></main>
<script src="{site}/embed.js" defer></script>"""


@pytest.fixture
def shop_url(live_server_url, tmp_path):
    pages = {"index.html": "Our shop", "ikat.html": "Buy this ikat"}
    directory = write_files(
        tmp_path / "shop",
        {name: STOREFRONT_HTML.format(site=live_server_url, heading=text) for name, text in pages.items()},
    )
    # Use another host name, since cookies are not isolated by port.
    with (
        serve_directory(directory) as server_url,
        override_settings(EMBED_ORIGINS=[server_url.replace("127.0.0.1", "localhost")]),
    ):
        url = server_url.replace("127.0.0.1", "localhost")
        rows = f"id,title,price,currency,link,image\n1,Shop ikat,125000,INR,{url}/ikat.html,1.jpg\n"
        write_files(directory, {"rows.csv": rows, "1.jpg": encode_test_jpeg(CLOTH.pixels), "favicon.ico": ""})
        run_import(directory / "rows.csv", "Shop", publish=True)
        yield url


def open_search(page):
    page.get_by_role("button", name="Search by photo").tap()
    return page.frame_locator("iframe")


def wait_for_frame_page(page, heading):
    expect(page.frame_locator("iframe").get_by_role("heading", level=1)).to_contain_text(heading)
    page.frames[-1].wait_for_load_state()
    wait_for_page(page.frames[-1], heading)


def search_refine_and_open_product(page, shop_url):
    page.goto(shop_url)
    wait_for_page(page, "Our shop")
    frame = open_search(page)
    wait_for_frame_page(page, "")
    photo = {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": simulate_photo_jpeg(CLOTH)}
    frame.locator("[type=file]").first.set_input_files(photo)
    wait_for_frame_page(page, "Closest cloths")
    expect(frame.locator(".card .name").first).to_have_text("Shop ikat")

    frame.locator("label.wrong").nth(1).tap()
    frame.get_by_role("button", name="Refine").tap()
    wait_for_frame_page(page, "Refined")
    frame.locator("a[href*='/part']").first.tap()
    wait_for_frame_page(page, "Where is the cloth?")
    bounds = frame.locator("#box-picker").bounding_box()
    for fraction, mouse_action in ((0.02, page.mouse.down), (0.2, page.mouse.up)):
        page.mouse.move(bounds["x"] + fraction * bounds["width"], bounds["y"] + fraction * bounds["height"])
        mouse_action()
    frame.get_by_role("button", name="Search for this cloth").tap()
    wait_for_frame_page(page, "Refined")
    assert page.frames[-1].url.endswith("/3")
    page.evaluate("history.back()")
    wait_for_frame_page(page, "Where is the cloth?")
    page.evaluate("history.back()")
    wait_for_frame_page(page, "Refined")

    frame.locator("a[data-shop-item]").first.tap()
    wait_for_page(page, "Buy this ikat")
    page.evaluate("history.back()")
    wait_for_frame_page(page, "Refined")


def press_escape_in_frame(page):
    page.frame_locator("iframe").locator(".brand").focus()
    page.keyboard.down("Escape")
    # Playwright would hang while sending the key release to a frame that is being removed.
    expect(page.locator("iframe")).to_have_count(0)
    page.keyboard.up("Escape")


def check_all_close_methods(page, shop_url):
    page.goto(f"{shop_url}/ikat.html")
    page.goto(shop_url)
    open_search(page).get_by_role("link", name="Browse", exact=True).tap()
    for close in (
        lambda: page.get_by_role("button", name="Close").tap(),
        lambda: press_escape_in_frame(page),
        lambda: page.evaluate("history.back()"),
    ):
        expect(page.frame_locator("iframe").locator(".card").first).to_be_visible()
        page.frames[-1].wait_for_url(re.compile("/embed/browse"))
        close()
        expect(page.locator("iframe")).to_have_count(0)
        page.wait_for_function("() => !history.state?.motifSearch")
        open_search(page)
    page.get_by_role("button", name="Close").tap()
    page.wait_for_function("() => !history.state?.motifSearch")
    page.evaluate("history.back()")
    wait_for_page(page, "Buy this ikat")


def test_embedded_search_works_without_cookies(live_server_url, shop_url, tmp_path):
    no_cookies = {"profile": {"default_content_setting_values": {"cookies": 2}}}
    profile = write_files(tmp_path / "profile", {"Default/Preferences": json.dumps(no_cookies)})
    AnalyticsCounter.objects.all().delete()
    console_errors = []
    with launch_chromium(profile, viewport=PHONE_VIEWPORT, has_touch=True) as context:
        page = context.new_page()
        collect_console_errors(page, console_errors)
        page.goto(live_server_url)
        assert context.cookies() == []

        search_refine_and_open_product(page, shop_url)
        check_all_close_methods(page, shop_url)
        assert console_errors == []

        with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            page.goto(shop_url.replace("localhost", "127.0.0.1"))
            open_search(page)

    detected_roi, moved_roi = QueryImage.objects.values_list("roi", flat=True)
    assert moved_roi != detected_roi
    assert pytest.approx(0.2, abs=0.02) in moved_roi
    wait_until(AnalyticsCounter.objects.filter(kind="click", count=1).exists)
