"""Deep zoom and comparisons, in headless Chromium."""

import io
import re

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from PIL import Image
from playwright.sync_api import expect

from tests.support.browser import (
    collect_console_errors,
)
from tests.support.helpers import (
    create_installation,
    encode_test_jpeg,
    get_cloth_samples,
    simulate_photo_jpeg,
    wait_until,
    write_files,
)

CLOTH, OTHER = get_cloth_samples(4)[2:]
METADATA_CSV = """\
id,title,image,culture,community notice
T.1,Scan,scan.jpg,,
T.2,Whole cloth,whole.jpg,Toba Batak,Ask before reuse.
T.3,Fragment,fragment.jpg,Karo,
T.4,Unrelated,other.jpg,,
"""


def create_scan():
    """Return an image of 1-pixel lines, which any downscaling blurs to grey, with a red top left corner."""
    pixels = np.zeros((3200, 4800, 3), np.uint8)
    pixels[:, ::2] = 255
    pixels[:800, :800] = (220, 0, 0)
    return Image.fromarray(pixels)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    images = {
        "scan.jpg": create_scan(),
        "whole.jpg": CLOTH.pixels,
        "fragment.jpg": Image.open(io.BytesIO(simulate_photo_jpeg(CLOTH))),
        "other.jpg": OTHER.pixels,
    }
    contents = {name: encode_test_jpeg(pixels) for name, pixels in images.items()}
    directory = write_files(tmp_path_factory.mktemp("museum"), contents | {"rows.csv": METADATA_CSV})
    site = create_installation(tmp_path_factory.mktemp("home"))
    with site.run_server() as server:
        site.run_command("import", directory / "rows.csv", "--collection", "Museum", "--public")
        yield server


@pytest.fixture
def page(browser, server):
    console_errors = []
    page = browser.new_page(base_url=server.url, has_touch=True)
    collect_console_errors(page, console_errors)
    yield page
    page.close()
    assert console_errors == []


def wait_for_stable_view(pane):
    """Wait until `pane` stops moving, and return its zoom level and centre."""
    expect(pane.locator("canvas").first).to_be_attached()
    read_view_script = """async (pane) => {
        const { map } = await pane.viewer;
        const now = () => [map.getZoom(), map.getCenter().lng, -map.getCenter().lat];
        const before = now();
        await new Promise((resolve) => setTimeout(resolve, 400));
        return String(before) === String(now()) && before;
    }"""
    return dict(zip(("zoom", "x", "y"), wait_until(lambda: pane.evaluate(read_view_script)), strict=True))


def capture_screenshot(pane):
    return np.asarray(Image.open(io.BytesIO(pane.screenshot())).convert("RGB"), float)


def locate_red_corner(pane):
    pixels = capture_screenshot(pane)
    rows, columns = np.nonzero(pixels[..., 0] - pixels[..., 1] > 150)
    return "top" if rows.mean() < len(pixels) / 2 else "bottom", "left" if columns.mean() < pixels.shape[
        1
    ] / 2 else "right"


def drag_horizontally(page, pane, offset_x):
    box = pane.bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 100 + offset_x, box["y"] + 100, steps=3)
    page.mouse.up()


def assert_accessible(page):
    violations = Axe().run(page).response["violations"]
    assert [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ] == []


def test_viewer_zooms_to_full_resolution_by_keys_wheel_and_pinch_and_rotates(page):
    page.goto("/id/T.1")
    page.locator("[data-zoom]").click()
    pane = page.locator("zoom-pane")
    initial_view = wait_for_stable_view(pane)
    assert locate_red_corner(pane) == ("top", "left")
    assert_accessible(page)

    page.keyboard.press("+")
    assert wait_for_stable_view(pane)["zoom"] == pytest.approx(initial_view["zoom"] + 1)
    page.keyboard.press("ArrowRight")
    assert wait_for_stable_view(pane)["x"] > initial_view["x"]
    page.mouse.move(640, 360)
    page.mouse.wheel(0, -100)
    before = wait_for_stable_view(pane)["zoom"]
    assert before > initial_view["zoom"] + 1
    cdp_session = page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 20), ("touchMove", 100), ("touchMove", 300)):
        touch_points = [{"x": 640 - gap, "y": 360}, {"x": 640 + gap, "y": 360}]
        cdp_session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touch_points})
    cdp_session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert wait_for_stable_view(pane)["zoom"] > max(before, 0)
    wait_until(lambda: capture_screenshot(pane)[300:400, 600:700].std() > 40)

    page.get_by_role("button", name="Show all of it").click()
    page.get_by_role("button", name="Turn").click()
    wait_for_stable_view(pane)
    assert locate_red_corner(pane) == ("top", "right")
    page.keyboard.press("Escape")
    expect(pane).to_be_hidden()


def test_items_are_selected_compared_synchronized_and_printed(page):
    page.goto("/id/T.2")
    page.get_by_text("Cite", exact=True).click()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name=re.compile("Copy.*Permanent address")).click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").endswith("/id/T.2")
    assert_accessible(page)
    assert len(re.findall(rb"/Type /Page\b", page.pdf())) == 1

    page.get_by_role("link", name="Compare", exact=True).click()
    page.locator(".offered a", has_text="Fragment").click()
    panes = page.locator("zoom-pane")
    expect(panes).to_have_count(2)
    page.get_by_role("searchbox", name="Title, words or item number").fill("T.4")
    page.get_by_role("button", name="Find", exact=True).click()
    expect(page.locator(".offered a")).to_have_count(1)
    expect(page.locator(".offered a")).to_be_in_viewport()
    page.locator(".offered a").click()
    expect(panes).to_have_count(3)
    expect(page.locator(".pane-matches")).to_have_text([f"Its pattern lines up with {n}" for n in (2, 1)])
    expect(page.locator(".leaflet-overlay-pane path")).to_have_count(4)
    expect(page.get_by_role("row", name="Culture").locator("td")).to_have_text(["Toba Batak", "Karo", ""])
    expect(page.get_by_role("note")).to_contain_text("Ask before reuse.")
    assert_accessible(page)
    pdf = page.pdf()
    assert len(re.findall(rb"/Type /Page\b", pdf)) == 1
    assert pdf.count(b"/Subtype /Image") >= 3

    first, second = panes.nth(0), panes.nth(1)
    start = wait_for_stable_view(second)
    drag_horizontally(page, first, 60)
    assert wait_for_stable_view(second) == start
    page.get_by_label("Move and zoom together").check()
    first.get_by_role("button", name="Zoom in").click()
    assert wait_for_stable_view(second)["zoom"] == pytest.approx(start["zoom"] + 1)
    start = wait_for_stable_view(first)
    drag_horizontally(page, second, 60)
    assert wait_for_stable_view(first)["x"] < start["x"]

    page.get_by_role("link", name=re.compile("Remove.*Unrelated")).click()
    expect(panes).to_have_count(2)
    page.go_back()
    expect(panes).to_have_count(3)
    wait_for_stable_view(panes.last)


def test_result_is_compared_with_query_photo(page, server):
    body = server.search_by_image(simulate_photo_jpeg(OTHER)).json()
    results_html = server.client.get(f"/searches/{body['session']}/", follow_redirects=True).text
    query_image_path = re.search(r"/searches/[\w-]+/examples/\d+", results_html)[0]

    page.goto(f"{query_image_path}/compare/{body['results'][0]['image']}")

    expect(page.locator(".panes figcaption")).to_contain_text(["Your picture", "Unrelated"])
    expect(page.locator(".leaflet-overlay-pane path").first).to_be_visible()
    photo = page.locator("zoom-pane").first
    wait_for_stable_view(photo)
    assert capture_screenshot(photo).std() > 20
    page.get_by_label("Show the matching parts").uncheck()
    expect(page.locator(".leaflet-overlay-pane path").first).to_be_hidden()
