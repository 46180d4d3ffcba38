"""Stored rounds, their query counts, and rows that are deleted during a search."""

import re
from itertools import count

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from motifs.models import Image, QueryImage, SearchSession
from motifs.search import sessions
from tests.support.actions import (
    PUBLIC_SAMPLES,
    build_upload,
    parse_checked_ids,
    parse_item_ids,
    post_api_search,
    run_import,
)
from tests.support.helpers import encode_test_jpeg, simulate_photo_jpeg, write_files

BOOSTED_HEADERS = {"HX-Request": "true", "HX-Boosted": "true"}


def capture_queries(request):
    with CaptureQueriesContext(connection) as captured:
        assert request().status_code == 200
    return [query["sql"] for query in captured]


def test_a_stored_round_is_read_from_json(visitor):
    first, second, third = Image.objects.all()[:3]
    session = SearchSession.objects.create(page_size=20)
    match = {"image": first.pk, "kind": "same cloth", "strength": 0.5, "outline": [[0, 0], [1, 0], [1, 1]]}
    query_image = session.query_images.create(image=third, descriptor=b"", matches=[match])
    session.rounds.create(
        number=1,
        query_image_ids=[query_image.pk],
        hits=[
            {"item": first.item_id, "image": first.pk, "tier": 3, "score": 0.5, "box": None},
            {"item": second.item_id, "image": second.pk, "tier": 0, "score": 0.5, "box": [0, 0, 0.5, 1]},
        ],
        judgments=[[third.item_id, third.pk, False]],
        styles=[[first.item.style_id, 0.75]],
    )

    body = visitor.get(f"/api/sessions/{session.pk}").json()

    assert [
        (result["image"], result["score"], result["same_cloth"], result["outline"])
        for result in body["results"]
    ] == [
        (first.pk, 2.5, True, match["outline"]),
        (second.pk, 0.5, False, [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]),
    ]
    assert body["styles"] == [{"name": first.item.style.name, "probability": 0.75}]
    assert parse_checked_ids(visitor.get(f"/searches/{session.pk}/1"), "wrong") == {third.item_id}


def test_showing_round_takes_at_most_seven_queries(visitor):
    for limit in (1, 45):
        session = post_api_search(visitor, simulate_photo_jpeg(PUBLIC_SAMPLES[2]), limit=limit).json()[
            "session"
        ]
        for url in (f"/api/sessions/{session}", f"/searches/{session}/1", f"/searches/{session}/1?page=3"):
            assert len(capture_queries(lambda url=url: visitor.get(url))) <= 7, url


def test_new_round_is_rendered_without_reloading_it(visitor):
    form = {"image": Image.objects.first().pk}

    queries = capture_queries(lambda: visitor.post("/search/like", form, headers=BOOSTED_HEADERS))

    assert not [sql for sql in queries if re.search('FROM "motifs_(searchround|queryimage)"', sql)]
    assert len([sql for sql in queries if sql not in ("BEGIN", "COMMIT")]) <= 12


def collect_statuses_with_injected_deletion(prepare):
    """Return the status of a request for each position at which a deletion can precede one of its queries.

    `prepare` returns two callables: the request and the deletion.
    """
    statuses = []
    for step in count():
        request, delete = prepare()
        queries = count()

        def inject_deletion(execute, *arguments, step=step, queries=queries, delete=delete):
            if next(queries) == step:
                delete()
            return execute(*arguments)

        with connection.execute_wrapper(inject_deletion):
            status = request().status_code
        if next(queries) <= step:
            break
        statuses.append(status)
    return statuses


@pytest.mark.parametrize("action", ["more like this", "other colours", "refine", "item page"])
def test_search_tolerates_concurrent_image_deletion(visitor, tmp_path, action):
    copies = {f"{number}.jpg": encode_test_jpeg(PUBLIC_SAMPLES[2].pixels) for number in range(24)}
    job = run_import(write_files(tmp_path, copies), publish=True)
    images = iter(Image.objects.filter(item__collection=job.collection))

    def prepare_request():
        image = next(images)
        url, form = "/search/like", {"image": image.pk, "only": "other-colours" * (action == "other colours")}
        if action == "item page":
            return lambda: visitor.get(image.item.get_absolute_url()), image.item.delete
        if action == "refine":
            url, form = f"{visitor.post(url, form).url}/refine", {"right": image.item_id}
        return lambda: visitor.post(url, form, headers=BOOSTED_HEADERS), image.item.delete

    statuses = collect_statuses_with_injected_deletion(prepare_request)

    assert len(statuses) > 4
    assert set(statuses) <= {200, 400, 404}
    assert len(parse_item_ids(visitor.get("/browse"))) == 40
    assert visitor.get("/searches/").status_code == 200


@pytest.mark.parametrize("action", ["1/refine", "examples/{}/part", "examples/{}/why/{}"])
def test_request_tolerates_concurrent_session_deletion(visitor, action):
    image = Image.objects.first()

    def prepare_request():
        url = visitor.post("/search", {"image": build_upload(simulate_photo_jpeg(PUBLIC_SAMPLES[2]))}).url
        query_image = QueryImage.objects.get(session=url.split("/")[2])
        url = url.removesuffix("1") + action.format(query_image.pk, image.pk)
        form = {"left": 0, "top": 0, "right": 50, "bottom": 50} if "part" in action else {}
        return (
            lambda: visitor.get(url) if "why" in action else visitor.post(url, form, headers=BOOSTED_HEADERS),
            lambda: sessions.delete_sessions_with_photos([query_image.session]),
        )

    statuses = collect_statuses_with_injected_deletion(prepare_request)

    assert len(statuses) > 3
    assert set(statuses) <= {200, 404, 409}
