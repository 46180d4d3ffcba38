"""Keyboard shortcuts of the style review page, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.actions import get_stored_values, run_import
from tests.support.browser import (
    open_authenticated_page,
    wait_for_htmx,
)
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, wait_until, write_files


def press_key(page, key, expected_heading):
    page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text(expected_heading)
    wait_for_htmx(page)


def import_scans(directory, *names):
    """Import one ikat image per name. A directory in a name sets the item's style."""
    ikats = [cloth for cloth in get_cloth_samples(5 * len(names), seed=32) if cloth.style == "ikat"]
    scans = {f"{name}.jpg": encode_test_jpeg(cloth.pixels) for name, cloth in zip(names, ikats, strict=True)}
    return list(run_import(write_files(directory, scans)).collection.items.order_by("pk"))


@pytest.mark.no_workers
def test_typed_and_suggested_styles_are_undone_in_reverse_order(live_server_url, curator, tmp_path):
    # The one labelled image provides the suggestion for the key "1".
    scans = import_scans(tmp_path, "a", "b", "c", "ikat/labelled")
    first, second, third = items = [candidate for candidate in scans if str(candidate) != "labelled"]

    with open_authenticated_page(live_server_url, curator, "/review/") as page:
        for style, next_item in (("kawung", second), ("parang", third)):
            page.keyboard.press("t")
            page.keyboard.type(style)
            press_key(page, "Enter", str(next_item))
    assert [get_stored_values(item).get("style") for item in items] == ["kawung", "parang", None]

    with open_authenticated_page(live_server_url, curator, "/review/") as page:
        press_key(page, "u", str(second))
        press_key(page, "u", str(first))
        press_key(page, "1", str(second))
        press_key(page, "1", str(third))
        press_key(page, "u", str(second))
        press_key(page, "u", str(first))
        expect(page.locator("[data-keys] [data-key=u]")).to_have_count(0)
    assert [get_stored_values(item).get("style") for item in items] == [None, None, None]


def test_doubtful_style_decisions_can_be_undone(live_server_url, curator, tmp_path):
    item = next(
        candidate
        for candidate in import_scans(tmp_path, "stripes/wrong", "ikat/right")
        if str(candidate) == "wrong"
    )
    wait_until(lambda: "being checked" not in curator.get("/review/doubtful").text)

    with open_authenticated_page(live_server_url, curator, "/review/doubtful") as page:
        for key in ("1", "k"):
            press_key(page, key, "Nothing to review")
            press_key(page, "u", "wrong")
            expect(page.get_by_text("1 to review")).to_be_visible()

    assert get_stored_values(item)["style"] == "stripes"
    assert "confirmed_style" not in get_stored_values(item)
