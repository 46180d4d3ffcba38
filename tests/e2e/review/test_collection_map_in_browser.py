"""A collection's page and its map in headless Chromium."""

from playwright.sync_api import expect

from tests.support.browser import (
    PHONE_VIEWPORT,
    click_by_role,
    wait_for_page,
)
from tests.support.helpers import wait_until

IS_PAINTED_SCRIPT = """() => [...document.querySelectorAll(".map-view canvas")].some(
    (tile) => tile.getContext("2d").getImageData(0, 0, tile.width, tile.height).data.some(Boolean)
)"""


def open_map(page):
    page.goto("/collections/1/")
    wait_for_page(page, "")
    click_by_role(page, "link", "Explore the map")
    expect(page.locator(".map-view canvas").first).to_be_visible()
    wait_for_page(page, "Map of")
    wait_until(lambda: page.evaluate(IS_PAINTED_SCRIPT))


def draw_lasso(page, left, right):
    """Draw a lasso around the strip from `left` to `right`, as fractions of the map's width."""
    box = page.locator(".map-view").bounding_box()
    corners = [(right, 0.01), (right, 0.99), (left, 0.99), (left, 0.01)]
    start, *remaining_corners = [
        (box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in corners
    ]
    page.mouse.move(*start)
    page.mouse.down()
    for corner in remaining_corners:
        page.mouse.move(*corner, steps=3)
    page.mouse.up()


def get_selected_item_ids(page):
    return set(filter(None, page.locator("collection-map [name=item]").input_value().split(",")))


def test_curator_selects_cluster_by_lasso_edits_and_undoes(open_page, admin_state):
    page = open_page(storage_state=admin_state, viewport={"width": 1280, "height": 900})
    open_map(page)
    map_data = page.request.get("/collections/1/map/points.json").json()
    middle = (map_data["size"][0] - 1) / 2
    left_item_ids = {str(item) for _, item, _, column, *_ in map_data["points"] if column <= middle}

    page.get_by_label("Select", exact=True).check()
    draw_lasso(page, 0.001, 0.999)
    assert len(get_selected_item_ids(page)) == len(map_data["points"])
    page.get_by_label("Deselect").check()
    draw_lasso(page, 0.502, 0.999)
    assert get_selected_item_ids(page) == left_item_ids

    click_by_role(page, "button", "Edit")
    wait_for_page(page, f"Edit {len(left_item_ids)} items")
    page.go_back()
    expect(page.locator("[data-selected]")).to_have_text(str(len(left_item_ids)))
    click_by_role(page, "button", "Edit")
    page.get_by_label("Region", exact=True).fill("Sumba")
    click_by_role(page, "button", "Change")
    page.get_by_label("Colour by").select_option("Region")
    expect(page.locator(".map-key button").first).to_have_text(f"Sumba {len(left_item_ids)}")
    assert get_selected_item_ids(page) == set()

    click_by_role(page, "button", "Undo")
    expect(page.locator("[data-colouring] option", has_text="Region")).to_have_count(0)
    expect(page.locator(".map-view canvas").first).to_be_visible()
    expect(page.locator("[data-colouring] option", has_text="Region")).to_have_count(0)

    for key in "]]]]]] ":
        page.locator(".map-view").press(key)
    assert 0 < len(get_selected_item_ids(page)) < len(map_data["points"])
    page.keyboard.press("Delete")
    assert get_selected_item_ids(page) == set()


def test_visitor_opens_item_from_map_by_keyboard(open_page):
    page = open_page(viewport=PHONE_VIEWPORT)
    open_map(page)
    expect(page.get_by_role("button", name="Edit")).to_have_count(0)

    page.locator(".map-view").press("Enter")
    link = page.locator(".leaflet-popup a.face")
    expect(link).to_be_focused()
    name = link.inner_text()
    page.keyboard.press("Enter")

    wait_for_page(page, name)
