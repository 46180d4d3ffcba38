"""An error response preserves the submitted form data, and Back or reload never returns 405."""

import pytest
from django.test import Client

pytestmark = pytest.mark.no_workers

SAME_ORIGIN_HEADERS = {"Referer": "http://testserver/sets/"}
SESSION_PATH = "/searches/7d8a3c1e-0000-4000-8000-000000000000"


def test_htmx_error_returns_notice_without_replacing_page(visitor):
    response = visitor.post("/selection", {"action": "edit"}, headers={"HX-Request": "true"})

    assert response.status_code == 403
    assert (response["HX-Retarget"], response["HX-Push-Url"]) == ("#refusal", "false")
    assert "Sign in on a new tab" in response.text


def test_error_page_offers_form_resubmission_without_javascript(visitor):
    page = visitor.post("/selection", {"note": "Two hours of <work>"}, headers=SAME_ORIGIN_HEADERS).text

    assert 'name="note" rows="2">Two hours of &lt;work&gt;</textarea>' in page
    assert 'href="http://testserver/sets/">Back to the page' in page


@pytest.mark.parametrize(
    ("fields", "headers"),
    [({}, {"Referer": "http://elsewhere.example/"}), ({}, {}), ({"password": "x"}, SAME_ORIGIN_HEADERS)],
    ids=["another site's form", "no sender", "a password"],
)
def test_cross_origin_and_password_forms_are_not_offered_for_resubmission(fields, headers):
    response = Client(enforce_csrf_checks=True).post("/selection", fields | {"note": "Sent"}, headers=headers)

    assert response.status_code == 403
    assert "Send it again" not in response.text


@pytest.mark.parametrize(
    ("url", "expected_url"),
    [
        (f"{SESSION_PATH}/1/refine", f"{SESSION_PATH}/1"),
        (f"{SESSION_PATH}/keep", f"{SESSION_PATH}/"),
        ("/changes/4/revert", "/changes/4"),
        ("/sign-out", "/"),
    ],
)
def test_get_on_post_only_url_redirects_to_parent_page(curator, url, expected_url):
    assert curator.get(url, headers={"Accept": "text/html"}).url == expected_url
