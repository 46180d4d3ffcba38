"""Drag-and-drop upload, unsaved form text and item selection, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from motifs.models import Collection, Item
from tests.support.actions import get_stored_values, run_import
from tests.support.browser import (
    open_authenticated_page,
    wait_for_htmx,
)
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, write_files


def drop_files(page, *paths):
    """Dispatch native drag events, like a drag from a file manager."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 400, "y": 300, "data": data})


def click_and_wait(page, name, role="button"):
    page.get_by_role(role, name=name).first.click()
    wait_for_htmx(page)


def test_dropped_files_become_drafts_and_undo_reopens_draft(live_server_url, curator, sample_items, tmp_path):
    new = get_cloth_samples(5, seed=31)
    write_files(
        tmp_path, {"a.jpg": encode_test_jpeg(new[3].pixels), "more/b.jpg": encode_test_jpeg(new[4].pixels)}
    )

    with open_authenticated_page(live_server_url, curator, "/drafts/") as page:
        title = page.get_by_label("Title")
        drop_files(page, tmp_path / "a.jpg")
        expect(page.locator("#chosen-files")).to_have_text("1 file chosen")
        expect(page.get_by_label("Collection", exact=True)).to_have_value("")
        drop_files(page, tmp_path / "more")
        expect(page.locator("#chosen-files")).to_have_text("2 files chosen")
        page.get_by_label("Collection", exact=True).fill("andes")
        click_and_wait(page, "Make the drafts")
        expect(page.locator("#batch")).not_to_contain_text("Reading the photos")
        click_and_wait(page, "Catalogue 2 drafts", "link")
        title.fill("First")
        click_and_wait(page, "Save and next")
        expect(page.get_by_text("1 draft left")).to_be_visible()
        expect(title).to_be_focused()
        page.keyboard.type("Second")
        click_and_wait(page, "Undo")
        expect(title).to_have_value("First")
        click_and_wait(page, "Save and next")
        expect(title).to_have_value("Second")
        click_and_wait(page, "Save and next")
        expect(page.get_by_text("No drafts are left")).to_be_visible()

    assert {"First", "Second"} <= {item.title for item in Collection.objects.get(name="Andes").items.all()}
    assert not Item.objects.filter(is_draft=True).exists()


@pytest.mark.no_workers
def test_unsaved_text_persists_after_navigation_and_session_expiry(live_server_url, curator, sample_items):
    path = f"/items/{sample_items['1'].pk}/edit"

    with open_authenticated_page(live_server_url, curator, path) as page:
        maker = page.get_by_label("Maker")
        expect(page.get_by_text("is not saved yet")).to_be_hidden()
        maker.fill("A weaver")
        click_and_wait(page, "Add images", "link")
        page.go_back()
        expect(maker).to_have_value("A weaver")
        expect(page.get_by_text("is not saved yet")).to_be_visible()
        click_and_wait(page, "Discard it", "link")
        expect(maker).to_have_value("")

        maker.fill("A dyer")
        cookies = page.context.cookies()
        page.context.clear_cookies(name="sessionid")
        with page.expect_response(re.compile("/edit")):
            click_and_wait(page, "Save")
        page.context.add_cookies(cookies)
        page.goto(path)
        expect(maker).to_have_value("A dyer")
        click_and_wait(page, "Save")
        click_and_wait(page, "Undo")
        page.goto(path)
        expect(maker).to_have_value("")

    assert "maker" not in get_stored_values(sample_items["1"])


@pytest.mark.no_workers
def test_selection_persists_across_pages(live_server_url, curator, tmp_path):
    rows = "id,title\n" + "".join(f"{number},Cloth {number}\n" for number in range(100))
    run_import(write_files(tmp_path, {"rows.csv": rows}) / "rows.csv")

    with open_authenticated_page(live_server_url, curator, "/browse") as page:
        page.locator("input.select").first.check()
        click_and_wait(page, "Next", "link")
        expect(page.get_by_text("1 selected, 1 on other pages")).to_be_visible()
        page.locator("input.select").first.check()
        click_and_wait(page, "Delete")
        expect(page.get_by_text("2 items moved to the bin.")).to_be_visible()
        expect(page.get_by_text("Select this page")).to_be_visible()

    assert Item.objects.filter(is_deleted=True).count() == 2
