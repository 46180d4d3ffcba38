from tests.support.actions import (
    PUBLIC_SAMPLES,
    post_api_search,
)
from tests.support.helpers import simulate_photo_jpeg, wait_until


def test_api_returns_saliency_maps(visitor):
    response_body = post_api_search(visitor, simulate_photo_jpeg(PUBLIC_SAMPLES[2])).json()
    url = f"/api/sessions/{response_body['session']}/saliency/{response_body['results'][1]['image']}"

    first = visitor.get(url).json()

    assert ([saliency_map["name"] for saliency_map in first["maps"]], first["occlusion"]) == (
        ["query", "result"],
        None,
    )
    assert visitor.get(first["maps"][1]["overlay"])["Content-Type"] == "image/png"
    assert visitor.post(url).status_code == 202
    wait_until(lambda: visitor.get(url).json()["occlusion"] == "done")
    assert len(visitor.get(url).json()["maps"][-1]["grid"]) == 8
