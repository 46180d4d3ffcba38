import io
import re

import pytest
from django.test import override_settings
from PIL import Image

from motifs.models import SearchSession
from tests.support.actions import (
    PUBLIC_SAMPLES,
    get_result_files,
    get_result_item_ids,
    post_api_feedback,
    post_api_search,
    run_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    simulate_photo_jpeg,
    wait_until,
    write_sample_images,
)

CLOTH = PUBLIC_SAMPLES[2]
PHOTO = simulate_photo_jpeg(CLOTH)


def test_photo_search_ranks_matching_item_first_then_same_style(visitor):
    body = post_api_search(visitor, PHOTO).json()

    first = body["results"][0]
    assert (body["round"], len(body["results"])) == (1, 20)
    assert first["file"] == get_sample_path(CLOTH)
    assert first["same_cloth"]
    assert len(first["outline"]) >= 3
    assert {name.split("/")[0] for name in get_result_files(body)[:6]} == {CLOTH.style}
    assert body["styles"][0]["name"] == CLOTH.style
    assert CLOTH.name in visitor.get(first["url"]).text
    assert Image.open(io.BytesIO(visitor.get(first["thumbnail"]).content)).size == CLOTH.pixels.size


def test_feedback_accumulates_judgments_and_can_clear_them(visitor):
    first = post_api_search(visitor, PHOTO, limit=10).json()
    far, near, other = (
        get_result_item_ids(first)[9],
        get_result_item_ids(first)[1],
        get_result_item_ids(first)[2],
    )

    post_api_feedback(visitor, first, relevant=[far], irrelevant=[near])
    third = post_api_feedback(visitor, first, irrelevant=[other]).json()

    assert (third["round"], len(third["results"])) == (3, 10)
    assert far in get_result_item_ids(third)[:2]
    assert not {near, other} & set(get_result_item_ids(third))
    assert visitor.get(f"/api/sessions/{first['session']}").json() == third
    assert get_result_item_ids(
        post_api_feedback(visitor, first, unmarked=[far, near, other]).json()
    ) == get_result_item_ids(first)


def test_search_combines_multiple_photos(visitor):
    body = post_api_search(
        visitor, encode_test_jpeg(PUBLIC_SAMPLES[2].pixels), encode_test_jpeg(PUBLIC_SAMPLES[4].pixels)
    ).json()

    assert set(get_result_files(body)[:2]) == {
        get_sample_path(PUBLIC_SAMPLES[2]),
        get_sample_path(PUBLIC_SAMPLES[4]),
    }


def test_box_restricts_query_to_region(visitor):
    pair = Image.new("RGB", (896, 448))
    pair.paste(PUBLIC_SAMPLES[2].pixels, (0, 0))
    pair.paste(PUBLIC_SAMPLES[4].pixels, (448, 0))

    for box, cloth in (("0,0,0.5,1", PUBLIC_SAMPLES[2]), ("0.5,0,1,1", PUBLIC_SAMPLES[4])):
        assert get_result_files(post_api_search(visitor, encode_test_jpeg(pair), box=box).json())[
            0
        ] == get_sample_path(cloth)


def test_collection_parameter_restricts_results(visitor, tmp_path):
    collection_cloths = get_cloth_samples(3, seed=7)
    run_import(write_sample_images(tmp_path, collection_cloths), "Few", publish=True)

    assert sorted(get_result_files(post_api_search(visitor, PHOTO, collection="Few").json())) == sorted(
        map(get_sample_path, collection_cloths)
    )


@pytest.mark.parametrize(
    ("photos", "fields", "status", "expected_detail"),
    [
        ([b"plain words"], {}, 400, "not an image"),
        ([PHOTO[: len(PHOTO) // 2]], {}, 400, "cut short"),
        ([b""], {}, 400, "empty"),
        ([], {}, 400, "“image”"),
        ([PHOTO] * 9, {}, 400, "8 photos"),
        ([PHOTO], {"limit": 0}, 400, "“limit”"),
        ([PHOTO], {"limit": "many"}, 400, "“limit”"),
        ([PHOTO], {"box": "0.5,0,0.2,nan"}, 400, "A box needs"),
        ([PHOTO], {"box": "0,0,0.001,0.001"}, 400, "too small"),
        ([PHOTO], {"collection": "No\0where"}, 404, "no collection"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_search_returns_error_detail_and_creates_no_session(
    visitor, photos, fields, status, expected_detail
):
    session_count = SearchSession.objects.count()

    response = post_api_search(visitor, *photos, **fields)

    assert response.status_code == status
    assert expected_detail in response.json()["detail"]
    assert SearchSession.objects.count() == session_count


@pytest.mark.parametrize("size", [2 * 10**6 + 1, 3 * 10**6])
def test_oversized_photo_returns_413(visitor, size):
    with override_settings(MAX_PHOTO_BYTES=2 * 10**6):
        response = post_api_search(visitor, PHOTO.ljust(size))

    assert (response.status_code, response.json()["detail"]) == (
        413,
        "This photo is too large: the limit is 2 MB.",
    )


def test_invalid_feedback_returns_error_detail_and_creates_no_round(visitor):
    body = post_api_search(visitor, PHOTO).json()
    item = get_result_item_ids(body)[0]
    judgments_by_detail = {
        "both right and wrong": {"relevant": [item], "irrelevant": [item]},
        f"no item {10**30}": {"relevant": [10**30]},
        "“relevant”": {"relevant": ["first"]},
        "“relevent”": {"relevent": [item]},
    }

    for expected_detail, judgments in judgments_by_detail.items():
        response = post_api_feedback(visitor, body, **judgments)
        assert response.status_code == 400
        assert expected_detail in response.json()["detail"]
    url = f"/api/sessions/{body['session']}"
    assert visitor.post(f"{url}/feedback", "{", content_type="application/json").status_code == 400
    assert visitor.get(url).json()["round"] == 1
    assert "no such search" in visitor.get("/api/sessions/nonsense").json()["detail"]


def test_rate_limit_is_per_client_ip_and_exempts_staff(visitor, curator):
    def send_searches(client, client_ip):
        client.defaults["HTTP_X_FORWARDED_FOR"] = client_ip
        return [post_api_search(client, b"x") for _ in range(5)]

    with override_settings(SEARCHES_PER_MINUTE=2, PROXY_COUNT=1):
        # At least three of five requests fall in one minute, even across a minute boundary.
        rejected = [
            response for response in send_searches(visitor, "forged, one") if response.status_code == 429
        ]
        assert 1 <= int(rejected[0]["Retry-After"]) <= 60
        assert send_searches(visitor, "forged, two")[0].status_code == 400
        assert {response.status_code for response in send_searches(curator, "one")} == {400}


def test_api_docs_use_only_local_assets(visitor):
    page = visitor.get("/api/docs")

    assert page.status_code == 200
    assets = re.findall(r'(?:src|href)="([^"]+)"', page.text)
    assert any(asset.endswith(".js") for asset in assets)
    for asset in assets:
        assert asset.startswith("/static/")
        assert visitor.get(asset).status_code == 200
    assert "/api/search" in visitor.get("/api/openapi.json").json()["paths"]
    assert wait_until(lambda: visitor.get("/healthz").json() == {"status": "ready", "pending": 0})
