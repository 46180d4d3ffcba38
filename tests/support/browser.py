"""Launch Chromium and drive its pages."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from django.conf import settings
from playwright.sync_api import expect, sync_playwright

PHONE_VIEWPORT = {"width": 390, "height": 844}
# The Chromium on PATH, or else Playwright's bundled one.
_LAUNCH_OPTIONS = {
    "executable_path": shutil.which("chromium") or shutil.which("google-chrome"),
    "args": ["--disable-background-networking"],
}


@contextmanager
def launch_chromium(profile_directory=None, **context_options):
    """Yield a browser, or with `profile_directory` a browser context that uses that profile."""
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        launcher = playwright.chromium
        if profile_directory:
            yield launcher.launch_persistent_context(profile_directory, **_LAUNCH_OPTIONS, **context_options)
        else:
            yield launcher.launch(**_LAUNCH_OPTIONS)


def collect_console_errors(page, errors):
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", errors.append)


@contextmanager
def open_authenticated_page(base_url, client, path):
    """Yield a page with the session of `client`. The test cannot use the database inside the block."""
    cookie_name = settings.SESSION_COOKIE_NAME
    with launch_chromium() as browser:
        page = browser.new_page(base_url=base_url)
        page.context.add_cookies(
            [{"name": cookie_name, "value": client.cookies[cookie_name].value, "url": base_url}]
        )
        page.goto(path)
        yield page


def wait_for_htmx(page):
    expect(page.locator(".htmx-settling, .htmx-request")).to_have_count(0)


def submit_password(page, button):
    for field in page.locator("[type=password]").all():
        field.fill("warp and weft 7")
    page.get_by_role("button", name=button).click()
    expect(page.get_by_role("link", name="Workbench")).to_be_visible()


def wait_for_page(page, heading):
    """Wait for `heading`, and assert no horizontal overflow and no serious accessibility violation."""
    expect(page.get_by_role("heading", level=1)).to_contain_text(heading)
    expect(page.locator(".htmx-request:not([data-polling], [data-quiet]), .htmx-settling")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    violations = Axe().run(page).response["violations"]
    assert [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    ] == []


def click_by_role(page, role, name):
    page.get_by_role(role, name=name).first.click()
