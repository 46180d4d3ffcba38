from motifs.models import ImportJob
from tests.support.actions import (
    build_upload,
    wait_for_import,
)
from tests.support.helpers import encode_test_jpeg, get_cloth_samples
from tests.support.staff_actions import create_token_client


def test_token_can_dry_run_start_and_undo_import(admin):
    api_client, [cloth] = create_token_client(admin, "admin"), get_cloth_samples(1, seed=41)
    files = {
        "files": [build_upload(encode_test_jpeg(cloth.pixels)), build_upload(b"torn")],
        "paths": ["banded/a.jpg", "plain/b.jpg"],
    }

    preview = api_client.post("/api/imports", {"collection": "Sent", "dry_run": True, **files}).json()

    url = f"/api/imports/{preview['id']}"
    assert (preview["state"], preview["counts"]["files"]) == ("draft", 2)
    api_client.post(f"{url}/start")
    wait_for_import(ImportJob.objects.get(pk=preview["id"]))
    finished_job = api_client.get(url).json()
    assert (
        finished_job["counts"]["searchable"],
        [failure["name"] for failure in finished_job["failures"]],
    ) == (1, ["plain/b.jpg"])
    assert api_client.get("/api/items?collection=Sent").json()["items"][0]["fields"] == {"style": "banded"}
    assert (
        api_client.post(f"{url}/undo").json()["state"]
        == api_client.get("/api/imports").json()[0]["state"]
        == "undone"
    )
    assert api_client.post("/api/imports", {"collection": "Sent", "url": "/etc"}).status_code == 400
