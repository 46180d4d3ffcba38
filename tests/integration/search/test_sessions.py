"""Saving, sharing and deleting search sessions."""

import re

import pytest
from django.test import Client

from motifs.core.storage import storage
from motifs.models import Image, SearchSession, User
from tests.support.actions import PUBLIC_SAMPLES, build_upload, post_api_feedback, post_api_search, run_import
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, simulate_photo_jpeg, write_files

PHOTO = simulate_photo_jpeg(PUBLIC_SAMPLES[2])
BOX = {"left": 10, "top": 10, "right": 90, "bottom": 90}


def get_session_from_url(url):
    return SearchSession.objects.get(pk=url.split("/")[2])


def start_search(client, **fields):
    return get_session_from_url(client.post("/search", {"image": build_upload(PHOTO), **fields}).url)


def submit_box(client, session, **button):
    region_url = f"{session.get_absolute_url()}examples/{session.query_images.last().pk}/part"
    return get_session_from_url(client.post(region_url, BOX | button).url)


def post_session_action(client, session, action, **fields):
    return client.post(session.get_absolute_url() + action, fields, follow=True)


def get_session_page(client, session):
    return client.get(session.get_absolute_url(), follow=True)


def get_checked_options(client, session):
    return re.findall(r'name="(saved|shared)" checked', get_session_page(client, session).text)


def test_search_started_before_sign_in_is_saved_with_submitted_options(visitor):
    session = start_search(visitor)
    visitor.force_login(User.objects.create(username="ana"))
    assert 'name="shared"' in get_session_page(visitor, session).text
    assert get_checked_options(visitor, session) == []

    for options, status in ((["saved"], 404), (["shared"], 200), ([], 404)):
        post_session_action(visitor, session, "keep", **dict.fromkeys(options, "on"))

        assert get_checked_options(visitor, session) == options
        assert get_session_page(Client(), session).status_code == status


@pytest.mark.parametrize("started_from", ["on the page", "by the API"])
def test_others_can_refine_but_not_delete_or_save_visitor_search(visitor, curator, started_from):
    if started_from == "on the page":
        session = start_search(visitor)
    else:
        session = SearchSession.objects.get(pk=post_api_search(visitor, PHOTO).json()["session"])

    for other in (Client(), curator):
        assert post_api_feedback(other, {"session": session.pk}).status_code == 200
        assert post_session_action(other, session, "1/refine").status_code == 200
        assert "Delete this search" not in get_session_page(other, session).text
        assert post_session_action(other, session, "delete").status_code == 403
        assert post_session_action(other, session, "keep", saved="on").status_code == 403

    assert "Delete this search" in get_session_page(visitor, session).text
    post_session_action(visitor, session, "delete")
    assert get_session_page(visitor, session).status_code == 404


def test_deleting_search_deletes_photo_after_cropping(visitor):
    unrelated, session = start_search(visitor), start_search(visitor)
    assert submit_box(visitor, submit_box(visitor, session, crop="")) == session
    [photo] = set(session.query_images.values_list("photo", flat=True))
    assert storage.exists(photo)

    post_session_action(visitor, session, "delete")

    assert list(SearchSession.objects.all()) == [unrelated]
    assert not storage.exists(photo)


def test_read_only_viewer_cannot_move_roi(visitor, curator):
    shared = start_search(curator)
    post_session_action(curator, shared, "keep", shared="on")
    assert "Move the box" not in get_session_page(visitor, shared).text
    assert (
        post_session_action(
            visitor, shared, f"examples/{shared.query_images.get().pk}/part", crop="", **BOX
        ).status_code
        == 403
    )


def test_query_photo_and_derived_responses_are_no_store(visitor):
    session = submit_box(visitor, start_search(visitor))
    query_image, results = session.query_images.last(), get_session_page(visitor, session)
    explanation_url = re.search(r'href="([^"]*/why/\d+)\?', results.text)[1]

    for url in (
        results.request["PATH_INFO"],
        query_image.image_url,
        query_image.full_image_url,
        explanation_url,
        f"{explanation_url}/query.png",
    ):
        response = visitor.get(url)
        assert response.status_code == 200, url
        assert "no-store" in response["Cache-Control"], url


def test_shared_search_hides_filters_matching_only_private_items(visitor, curator, tmp_path):
    run_import(
        write_files(
            tmp_path, {"hushed/sacred.jpg": encode_test_jpeg(get_cloth_samples(1, seed=5)[0].pixels)}
        ),
        "Vault",
    )
    private, public = start_search(curator, style="hushed", q="sacred"), start_search(curator, style="dots")
    for session in (private, public):
        post_session_action(curator, session, "keep", shared="on")
    assert "Style: hushed" in get_session_page(curator, private).text

    pages = [
        get_session_page(visitor, private),
        visitor.get(f"{private.get_absolute_url()}1/filters"),
    ]

    for response in pages:
        assert response.status_code == 200
        assert not re.search("hushed|sacred", response.text, re.IGNORECASE)
    assert "Style: dots" in get_session_page(visitor, public).text


def test_visitor_sees_own_filter_without_matches(visitor):
    page = visitor.post("/search/like", {"image": Image.objects.first().pk, "style": "tartan"}, follow=True)

    assert "Style: tartan" in page.text
