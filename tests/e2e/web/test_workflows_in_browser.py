"""End-to-end workflows in headless Chromium, starting from an empty data directory."""

import base64
import io
import re
import time

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.browser import (
    PHONE_VIEWPORT,
    click_by_role,
    submit_password,
    wait_for_page,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    simulate_photo_jpeg,
    write_files,
    write_sample_images,
)

CLOTH = get_cloth_samples(3)[2]
PHOTO = {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": simulate_photo_jpeg(CLOTH)}
DISPATCH_FILE_SCRIPT = """([kind, data]) => {
    const files = new DataTransfer();
    files.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], "photo.jpg"));
    const options = { bubbles: true, dataTransfer: files, clipboardData: files };
    document.body.dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, options));
}"""


def drag_mouse(page, selector, start, end):
    bounds = page.locator(selector).bounding_box()
    for (x, y), mouse_action in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(bounds["x"] + x * bounds["width"], bounds["y"] + y * bounds["height"])
        mouse_action()


def perform_pinch(page, selector, start, end):
    """Move two touch points along the element's diagonal, from inset fraction `start` to `end`."""
    bounds, cdp_session = page.locator(selector).bounding_box(), page.context.new_cdp_session(page)
    for kind, inset in (("touchStart", start), ("touchMove", (start + end) / 2), ("touchMove", end)):
        points = [
            {
                "id": touch_id,
                "x": bounds["x"] + fraction * bounds["width"],
                "y": bounds["y"] + fraction * bounds["height"],
            }
            for touch_id, fraction in enumerate((inset, 1 - inset))
        ]
        cdp_session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    cdp_session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def perform_swipe(page, selector, start, end):
    """Move a touch point along the element's diagonal from fraction `start` to `end`; release in motion."""
    bounds, cdp_session = page.locator(selector).bounding_box(), page.context.new_cdp_session(page)
    start_time = time.time()
    for step, kind in enumerate(["touchStart", *["touchMove"] * 5, "touchEnd"]):
        fraction = start + (end - start) * step / 5
        touch_point = {
            "x": bounds["x"] + fraction * bounds["width"],
            "y": bounds["y"] + fraction * bounds["height"],
        }
        points = [] if kind == "touchEnd" else [touch_point]
        event = {"type": kind, "touchPoints": points, "timestamp": start_time + step / 100}
        cdp_session.send("Input.dispatchTouchEvent", event)


def get_result_names(page):
    return page.locator("ol.grid .name").all_inner_texts()


@pytest.mark.parametrize("javascript_enabled", [True, False], ids=["with scripts", "without"])
def test_visitor_searches_judges_refines_and_navigates_back(open_page, javascript_enabled):
    page = open_page(viewport=PHONE_VIEWPORT, java_script_enabled=javascript_enabled)
    page.locator("[type=file]").first.set_input_files(PHOTO)
    if not javascript_enabled:
        page.get_by_role("button", name="Search", exact=True).click()
    expect(page.locator(".card").first).to_contain_text("Same cloth")
    first = get_result_names(page)
    assert first[0] == CLOTH.name

    expect(page.locator(".refine")).to_be_hidden()
    page.locator("[name=wrong]").nth(1).check()
    page.locator("[name=right]").nth(12).check()
    if javascript_enabled:
        page.locator(".face").nth(12).scroll_into_view_if_needed()
        y_offset = page.locator(".face").nth(12).bounding_box()["y"]
        page.locator(".face").nth(12).click()
        expect(page.get_by_role("heading", name="Similar pieces")).to_be_visible()
        page.go_back()
        expect(page.locator("[name=right]").nth(12)).to_be_checked()
        page.wait_for_load_state()
        assert page.locator(".face").nth(12).bounding_box()["y"] == pytest.approx(y_offset, abs=2)
    page.get_by_role("button", name="Refine").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Refined by your marks")
    assert first[12] in get_result_names(page)[:2]
    assert first[1] not in get_result_names(page)
    assert page.locator("html").bounding_box()["width"] == 390

    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Closest cloths")
    assert get_result_names(page) == first
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("Page 2")
    third = get_result_names(page)[2]
    page.locator(".more").nth(2).click()
    page.get_by_role("button", name="More like this").click()
    expect(page.locator(".query figcaption")).to_contain_text(third)


def test_photo_drop_paste_and_region_selection(open_page):
    page = open_page()
    page.evaluate(DISPATCH_FILE_SCRIPT, ["drop", base64.b64encode(b"not a photo").decode()])
    expect(page.get_by_role("alert")).to_contain_text("not an image")
    page.evaluate(DISPATCH_FILE_SCRIPT, ["paste", base64.b64encode(PHOTO["buffer"]).decode()])
    page.get_by_role("link", name="Move the box").click()

    page.wait_for_function("() => document.querySelector('#box-picker .box')?.style.inset")
    page.wait_for_function("() => document.querySelector('#box-picker img').complete")
    drag_mouse(page, "#box-picker", (0.9, 0.9), (0.1, 0.2))
    edges = [float(field.input_value()) for field in page.locator(".edges input").all()]
    assert edges == pytest.approx([10, 20, 90, 90], abs=0.5)
    page.get_by_label("Right edge").fill("11")
    page.get_by_role("button", name="Find this motif").click()
    expect(page.get_by_role("alert")).to_contain_text("too small")
    expect(page.get_by_label("Right edge")).to_have_value("11")
    page.get_by_label("Right edge").fill("90")
    page.get_by_role("button", name="Find this motif").click()

    expect(page.locator(".query figcaption")).to_contain_text("Part of your photo")
    assert CLOTH.style in get_result_names(page)[0]


def test_mobile_visitor_captures_photo_adjusts_roi_and_filters(open_page):
    page = open_page(viewport=PHONE_VIEWPORT, has_touch=True, is_mobile=True)
    wait_for_page(page, "Find a cloth")
    table = Image.new("RGB", (4000, 3000), "tan")
    table.paste(Image.open(io.BytesIO(PHOTO["buffer"])).resize((2400, 2400)), (1400, 300))
    post_requests = []
    page.on("request", lambda request: request.method == "POST" and post_requests.append(request))

    page.locator("[capture]").set_input_files(PHOTO | {"buffer": encode_test_jpeg(table)})

    wait_for_page(page, "Closest cloths")
    assert int(post_requests[0].all_headers()["content-length"]) < len(encode_test_jpeg(table)) / 2
    expect(page.locator(".card").first).to_contain_text(re.compile(f"Same cloth.*{CLOTH.name}", re.S))
    expect(page.locator(".card .caption").first).to_be_in_viewport(ratio=1)
    page.locator("[name=right]").nth(1).tap()
    page.get_by_role("link", name="Move the box").tap()
    wait_for_page(page, "Where is the cloth?")
    page.wait_for_function("() => document.querySelector('#box-picker img').complete")
    perform_pinch(page, "#box-picker", 0.4, 0.1)
    edges = [float(field.input_value()) for field in page.locator(".edges input").all()]
    assert edges == pytest.approx([10, 10, 90, 90], abs=1)
    perform_swipe(page, "#box-picker", 0.3, 0.9)
    page.get_by_role("button", name="Search for this cloth").tap()
    wait_for_page(page, "Refined by your marks")
    click_by_role(page, "button", "In other colours")
    expect(page.locator(".chips")).to_contain_text("In other colours")
    wait_for_page(page, "Refined by your marks")
    assert CLOTH.name not in get_result_names(page)
    click_by_role(page, "button", "More filters")
    wait_for_page(page, "Filter the results")
    click_by_role(page, "button", "Dots")
    expect(page.locator(".chips")).to_contain_text("Style: dots")
    assert all("dots" in name for name in get_result_names(page))
    page.locator(".chip", has_text="In other colours").click()
    expect(page.locator(".chip")).to_have_text([re.compile("Style: dots")])

    first = get_result_names(page)[0]
    page.locator(".face").first.click()
    wait_for_page(page, first)
    page.locator("[data-zoom]").click()
    click_by_role(page, "button", "Zoom in")
    expect(page.locator("#zoom canvas").first).to_be_attached()
    click_by_role(page, "button", "Close")
    click_by_role(page, "link", "Browse")
    wait_for_page(page, "Browse")
    click_by_role(page, "link", "Recent")
    wait_for_page(page, "Your searches")
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_role("heading", name="No searches yet")).to_be_visible()


def test_results_stay_in_viewport_with_four_photos_in_hindi(open_page):
    page = open_page(viewport=PHONE_VIEWPORT, has_touch=True, is_mobile=True, locale="hi-IN")
    page.locator("[type=file]").first.set_input_files(
        [PHOTO | {"buffer": simulate_photo_jpeg(cloth)} for cloth in get_cloth_samples(4)]
    )

    wait_for_page(page, "सबसे मिलते कपड़े")
    expect(page.locator(".card .caption").first).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Español").tap()
    wait_for_page(page, "Telas más parecidas")


def test_form_survives_session_expiry_and_submits_after_sign_in(open_page, admin_state):
    page = open_page(storage_state=admin_state)
    page.goto("/users/")
    page.get_by_label("Username").fill("dyer")
    page.context.clear_cookies(name="sessionid")

    click_by_role(page, "button", "Make their link")
    with page.context.expect_page() as opened:
        click_by_role(page, "link", "Sign in on a new tab")
    opened.value.get_by_label("Username").fill("keeper")
    submit_password(opened.value, "Sign in")
    click_by_role(page, "button", "Make their link")

    expect(page.locator("main")).to_contain_text("dyer")
    expect(page.locator("#secret")).to_be_visible()


def test_search_and_feedback_are_keyboard_accessible(open_page):
    def focus_by_tabbing(selector):
        for _ in range(200):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        raise AssertionError(f"{selector} cannot be reached.")

    page = open_page()
    focus_by_tabbing("[type=file]")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files(PHOTO)
    wait_for_page(page, "Closest cloths")
    first = get_result_names(page)
    focus_by_tabbing(".card:nth-child(2) [name=wrong]")
    page.keyboard.press("Space")
    focus_by_tabbing(".refine button")
    page.keyboard.press("Enter")

    wait_for_page(page, "Refined by your marks")
    assert first[1] not in get_result_names(page)


def test_invited_curator_catalogues_reviews_and_bulk_edits(open_page, admin_state):
    admin = open_page(storage_state=admin_state)
    admin.goto("/users/")
    admin.get_by_label("Username").fill("weaver")
    click_by_role(admin, "button", "Make their link")
    page = open_page()
    page.goto(admin.locator("#secret").inner_text())
    submit_password(page, "Save it")
    click_by_role(page, "link", "Workbench")
    wait_for_page(page, "Catalogue new pieces")
    photos = {"a.jpg": get_cloth_samples(5, seed=2)[4].pixels, "b.jpg": CLOTH.pixels.rotate(90)}

    page.locator("[name=files]").first.set_input_files(
        [PHOTO | {"name": n, "buffer": encode_test_jpeg(p)} for n, p in photos.items()]
    )
    page.get_by_label("Collection", exact=True).fill("Bequest")
    page.get_by_label("Credit").fill("A bequest")
    click_by_role(page, "button", "Make the drafts")
    expect(page.locator("#selection")).to_be_visible()
    wait_for_page(page, "Drafts for Bequest")
    click_by_role(page, "link", "Catalogue 2 drafts")
    wait_for_page(page, "a")
    page.keyboard.type("Spotted kerchief")
    page.get_by_label("Style", exact=True).press_sequentially("lat")
    expect(page.locator("#style-terms option").first).to_have_attribute("value", "lattice")
    click_by_role(page, "button", "Use “dots”")
    page.keyboard.press("Enter")
    expect(page.locator(".held")).to_contain_text(CLOTH.name)
    wait_for_page(page, "b")
    click_by_role(page, "button", "Save and next")
    expect(page.get_by_role("heading", name="No drafts are left")).to_be_visible()

    click_by_role(page, "link", "Styles to review")
    for key, heading in (("", "b"), ("1", "Nothing to review"), ("u", "b"), ("s", "That was the last")):
        page.keyboard.type(key)
        wait_for_page(page, heading)
    click_by_role(page, "link", "Duplicates")
    wait_for_page(page, "Duplicates")
    page.locator(".copy", has_text="b.jpg").get_by_role("button", name="different pieces").click()
    expect(page.locator(".message")).to_contain_text("stay apart")

    page.goto("/browse?q=bequest")
    page.locator("[data-select-page]").check()
    page.get_by_role("button", name="Edit", exact=True).click()
    wait_for_page(page, "Edit 2 items")
    page.get_by_label("Region", exact=True).fill("Gujarat")
    click_by_role(page, "button", "Change 2 items")
    wait_for_page(page, "Browse")
    click_by_role(page, "link", "Spotted kerchief")
    expect(page.locator(".record")).to_contain_text(re.compile("Gujarat.*dots.*A bequest", re.S))
    click_by_role(page, "link", "History")
    wait_for_page(page, "History of Spotted kerchief")
    for section, heading in (
        ("Terms", "Terms"),
        ("Sets", "Your sets"),
        ("Changes", "Changes"),
        ("Bin", "Bin"),
    ):
        page.get_by_label("Workbench").get_by_role("link", name=section).click()
        wait_for_page(page, heading)


def test_admin_imports_publishes_and_undoes_import(open_page, admin_state, tmp_path):
    directory = write_files(
        write_sample_images(tmp_path / "Gift", get_cloth_samples(4, seed=2)),
        {"dots/torn.jpg": PHOTO["buffer"][:900]},
    )
    page = open_page(storage_state=admin_state)
    click_by_role(page, "link", "Admin")
    wait_for_page(page, "Status")
    click_by_role(page, "link", "Methods and indexes")
    wait_for_page(page, "Methods")
    for section in ("Feeds", "Users", "API tokens", "Import"):
        page.get_by_label("Admin").get_by_role("link", name=section).click()
        wait_for_page(page, section)

    page.locator("[webkitdirectory]").set_input_files(directory)
    expect(page.locator("#chosen-files")).to_have_text("5 files chosen")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_label("Folder level 1")).to_have_value("style")
    wait_for_page(page, "Gift")
    page.get_by_role("button", name="Start the import").click()

    expect(page.locator("#import-state")).to_have_text("Done.")
    expect(page.locator(".totals")).to_have_text(re.compile(r"4 searchable.*1 failed.*5 in all", re.S))
    expect(page.locator("#progress .lines")).to_contain_text("dots/torn.jpg")
    wait_for_page(page, "Gift")
    job_url = page.url
    click_by_role(page, "link", "Collections")
    wait_for_page(page, "Collections")
    page.get_by_label("Gift").get_by_role("button", name="Publish").click()
    expect(page.locator(".message")).to_contain_text("Gift is now public")

    page.goto(job_url)
    page.get_by_role("link", name="Undo this import").click()
    page.get_by_role("button", name="Undo it").click()
    expect(page.locator("#import-state")).to_have_text("Undone.")
