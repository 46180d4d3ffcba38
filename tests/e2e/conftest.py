"""Fixtures for tests that run the `motifs` command, each in its own data directory."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    collect_console_errors,
    launch_chromium,
    submit_password,
)
from tests.support.helpers import (
    create_installation,
    get_cloth_samples,
    wait_until,
    write_sample_images,
)


@pytest.fixture
def create_site(tmp_path):
    installations = []

    def add_installation(name="my home", **options):
        installations.append(create_installation(tmp_path / name, **options))
        return installations[-1]

    yield add_installation
    for site in installations:
        wait_until(lambda site=site: not site.find_processes())


@pytest.fixture
def scans_directory(tmp_path):
    return write_sample_images(tmp_path / "scans", get_cloth_samples(10))


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with create_installation(tmp_path_factory.mktemp("home")).run_server() as server:
        page = browser.new_page()
        page.goto(server.url)
        page.get_by_role("button", name="Add the sample collection").click()
        expect(page.locator(".swatches img")).to_have_count(12)
        yield server


@pytest.fixture
def open_page(browser, server):
    console_errors = []

    def open_with_options(**options):
        page = browser.new_page(base_url=server.url, **options)
        collect_console_errors(page, console_errors)
        # Playwright intercepts file choosers only after a delay, which would race with a key press.
        page.on("filechooser", lambda chooser: None)
        page.goto("/")
        return page

    yield open_with_options
    assert [text for text in console_errors if not re.search("status of 40[03]", str(text))] == []


@pytest.fixture(scope="module")
def admin_state(browser, server):
    page = browser.new_page()
    page.goto(server.read_admin_link())
    page.get_by_label("Username").fill("keeper")
    submit_password(page, "Create account")
    return page.context.storage_state()
