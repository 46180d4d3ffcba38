"""A backup from release 0.1.0 restores without data loss.

Only commands and HTTP are used, as in a real upgrade.

The tests share one restored site. Read-only tests come first, and the others modify disjoint items.
"""

import csv
import io
import json
import os
import re
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from filelock import FileLock
from PIL import Image

from benchmarks.installation import get_page_url
from tests.support.helpers import (
    create_installation,
    encode_test_jpeg,
    simulate_phone_photo,
    wait_until,
    write_files,
)
from tests.support.static_server import serve_directory

PRINT_DESCRIPTOR_IDS = "print(sorted(Descriptor.objects.values_list('pk', flat=True)))"


class Release:
    """One release's fixture directory, with the values that the release reported when it wrote the backup."""

    def __init__(self, version):
        self.version = version
        self.directory = Path(__file__).parent / version
        self.facts = json.loads((self.directory / "facts.json").read_text())
        # Item id by item number.
        self.ids = {int(number): item for number, item in self.facts["ids"].items()}
        self.items = {item["item"]: item for item in self.facts["records"]}


@pytest.fixture(scope="module", params=["0.1.0", "0.2.0"])
def release(request):
    return Release(request.param)


@pytest.fixture
def ids(release):
    return release.ids


@pytest.fixture
def format_2_facts(release):
    if release.version == "0.1.0":
        pytest.skip("The 0.1.0 fixture predates this feature.")
    return release.facts


@pytest.fixture(scope="module")
def installation(release, tmp_path_factory):
    site = create_installation(tmp_path_factory.mktemp("restored"), MOTIFS_ALLOW_PRIVATE_DOWNLOADS="1")
    site.run_command("restore", release.directory / "backup.zip")
    return site


@pytest.fixture(scope="module")
def visitor(installation):
    with installation.run_server() as server:
        wait_until_searchable(server)
        yield server


@pytest.fixture(scope="module")
def curator(visitor, release):
    """A client with a session for the pages and the release's token for the API."""
    user = sign_in(visitor, "curator", release.facts["password"])
    user.client.headers["Authorization"] = f"Bearer {release.facts['token']}"
    return user


@pytest.fixture
def admin(visitor, format_2_facts):
    user = sign_in(visitor, "admin", format_2_facts["password"])
    user.client.headers["Authorization"] = f"Bearer {format_2_facts['admin_token']}"
    return user


@contextmanager
def serve_shop(facts, directory, files):
    """Serve `files` on the port that the backup's URLs name. The lock serializes concurrent test runs."""
    port = facts["shop_port"]
    with (
        FileLock(Path(tempfile.gettempdir(), f"motifs-tests-{os.geteuid()}-port-{port}.lock")),
        serve_directory(write_files(directory, files), port=port),
    ):
        yield


def get_items_by_title(user, collection):
    items = get_page(user, f"/api/items?collection={collection}").json()["items"]
    return {item["fields"]["title"]: item for item in items}


def sign_in(server, username, password):
    user = replace(server, client=httpx.Client(base_url=server.url, timeout=120, trust_env=False))
    submit_form(user, "/sign-in", username=username, password=password)
    return user


def wait_until_searchable(server):
    def is_searchable():
        health = server.client.get("/healthz")
        return health.status_code == 200 and health.json().get("pending", 0) == 0

    wait_until(is_searchable)


def get_page(user, path):
    return user.client.get(path, follow_redirects=True).raise_for_status()


def submit_form(user, path, **fields):
    return user.submit_form(path, fields).raise_for_status()


def get_item_status(user, item_id):
    return user.client.get(f"/api/items/{item_id}").status_code


def get_item(user, item_id):
    return get_page(user, f"/api/items/{item_id}").json()


def get_file_names(record):
    return [image["file"] for image in record["images"]]


def parse_item_ids(html):
    return [int(item) for item in re.findall(r'class="face" href="/items/(\d+)', html)]


def get_page_item_ids(page):
    return parse_item_ids(page.text)


def download_original(curator, item_id):
    return get_page(curator, f"/images/{get_item(curator, item_id)['images'][0]['image']}/original").content


def get_top_result(user, original):
    photo = encode_test_jpeg(simulate_phone_photo(Image.open(io.BytesIO(original)), seed=1))
    return user.search_by_image(photo).raise_for_status().json()["results"][0]


def parse_rows_by_key(content):
    return {row["motifs:key"]: row for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig")))}


def test_all_items_are_preserved(curator, release):
    restored = {record["item"]: record for record in get_page(curator, "/api/items").json()["items"]}

    assert restored.keys() == release.items.keys()
    for item, released in release.items.items():
        for name in ("collection", "is_private", "fields", "extra", "marked_motifs"):
            assert restored[item][name] == released[name]
        assert get_file_names(restored[item]) == get_file_names(released)
        for image in restored[item]["images"]:
            assert get_page(curator, image["thumbnail"]).headers["Content-Type"] == "image/jpeg"


def test_user_passwords_and_roles_are_preserved(visitor, curator, release):
    admin = sign_in(visitor, "admin", release.facts["password"])

    assert "Stock list" in get_page(admin, "/tokens/").text
    assert curator.client.get("/changes/").status_code == 200
    assert curator.client.get("/users/").status_code == 403


def test_item_visibility_is_preserved(visitor, release, ids):
    public = {item for item, record in release.items.items() if not record["is_private"]}

    assert set(get_page_item_ids(get_page(visitor, "/browse"))) == public
    assert get_item_status(visitor, ids[8]) == 404
    assert get_item(visitor, ids[1])["extra"] == {}


def test_text_search_and_filters_return_restored_items(visitor, ids):
    assert get_page_item_ids(get_page(visitor, "/browse?q=zapaska")) == [ids[2]]
    assert get_page_item_ids(get_page(visitor, "/browse?q=resist")) == [ids[7]]
    assert set(get_page_item_ids(get_page(visitor, "/browse?material=Alpaca"))) == {ids[7], ids[10]}


def test_photo_search_returns_same_item(visitor, curator, ids):
    top_result = get_top_result(visitor, download_original(curator, ids[4]))

    assert top_result["item"] == ids[4]
    assert top_result["same_cloth"]


def test_shared_set_is_preserved(visitor, curator, release, ids):
    assert "Loan" in get_page(curator, "/sets/").text
    assert set(get_page_item_ids(get_page(curator, release.facts["set"]))) == {ids[1], ids[4], ids[8]}
    assert set(get_page_item_ids(get_page(visitor, release.facts["set"]))) == {ids[1], ids[4]}


def test_history_shows_authors_and_diffs(curator, ids):
    history = get_page(curator, f"/items/{ids[2]}/history").text

    for text in ("by curator", "<del>Łowicz apron</del>", "<ins>Zapaska</ins>", "<ins>Mazovia</ins>"):
        assert text in history


def test_export_matches_released_export(curator, release):
    released = parse_rows_by_key((release.directory / "export.csv").read_bytes())

    exported = parse_rows_by_key(get_page(curator, "/collections/1/export.csv").content)

    assert exported.keys() == released.keys()
    for key, row in released.items():
        assert {column: exported[key].get(column) for column in row} == row


def test_saved_search_can_be_viewed_and_refined(visitor, curator, release, ids):
    search = release.facts["search"]
    session_url = f"/searches/{search['session']}/"
    assert "Lattices for the spring show" in get_page(curator, "/searches/").text
    assert visitor.client.get(session_url + "2").status_code == 404
    assert get_page_item_ids(get_page(curator, session_url + "1"))[0] == ids[4]
    page = get_page(curator, session_url + "2")
    expected = [result["item"] for result in search["results"]]
    results = get_page(curator, f"/api/sessions/{search['session']}").json()["results"]
    assert [result["item"] for result in results] == expected
    # The page shows one card for each group of colourways.
    assert get_page_item_ids(page)[:2] == expected[:2]
    assert f'name="right" value="{ids[7]}" checked' in page.text
    photo = re.search(rf'src="({session_url}examples/[^"]+)"', page.text)[1]
    assert get_page(curator, photo).headers["Content-Type"] == "image/jpeg"

    refined = submit_form(curator, session_url + "2/refine", right=[ids[7], ids[1]], wrong=[ids[10], ids[11]])

    assert get_page_url(refined) == session_url + "3"
    assert set(get_page_item_ids(refined)[:3]) == {ids[1], ids[4], ids[7]}
    assert not {ids[10], ids[11]} & set(get_page_item_ids(refined))


def test_paper_method_ranks_as_released(admin, ids, format_2_facts):
    response = admin.submit_form("/methods/compare", files={"image": download_original(admin, ids[4])})

    section = response.raise_for_status().text.split('<section class="compared">')[-1]
    assert "Colour moments and LBP, cascade network" in section
    assert format_2_facts["comparison"]["style"] in section
    assert parse_item_ids(section) == format_2_facts["comparison"]["items"]


def test_no_image_is_extracted_again(installation, admin, format_2_facts):
    descriptor_ids = installation.run_command("shell", "-c", PRINT_DESCRIPTOR_IDS).stdout.splitlines()[-1]
    index_versions = re.findall(r"version (\d+), fitted", get_page(admin, "/methods/").text)

    assert json.loads(descriptor_ids) == format_2_facts["descriptor_ids"]
    assert index_versions == format_2_facts["index_versions"]


def test_feed_imports_changed_rows(admin, format_2_facts, tmp_path):
    rows = format_2_facts["shop_files"]["feed.csv"].replace(",100,", ",90,") + "S3,Linen saree,60,INR\n"

    with serve_shop(format_2_facts, tmp_path, {"feed.csv": rows}):
        submit_form(admin, f"/feeds/{format_2_facts['feed_collection']}/run")
        wait_until(lambda: "1 new, 1 changed, 0 no longer listed." in get_page(admin, "/feeds/").text)

    prices = {key: item["fields"]["price"] for key, item in get_items_by_title(admin, "Sarees").items()}
    assert prices == {"Silk saree": "90", "Cotton saree": "40", "Linen saree": "60"}


def test_import_in_preview_starts_with_its_options(admin, format_2_facts, tmp_path):
    path = f"/api/imports/{format_2_facts['preview']['id']}"

    with serve_shop(format_2_facts, tmp_path, format_2_facts["shop_files"]):
        preview = get_page(admin, path).json()
        admin.client.post(f"{path}/start").raise_for_status()
        wait_until(lambda: get_page(admin, path).json()["state"] == "done")

    for name in ("state", "columns", "records"):
        assert preview[name] == format_2_facts["preview"][name]
    items = get_items_by_title(admin, "Auction")
    assert items.keys() == {"Indigo wrapper", "Ceremonial cloth"}
    assert get_page(admin, path).json()["records"]["withheld"] == 1
    expected = {"currency": "CHF", "link": "https://auction.example/lots/L1"}
    assert items["Indigo wrapper"]["fields"].items() >= expected.items()


def test_image_move_is_reverted_with_its_caption(curator, format_2_facts):
    move = format_2_facts["move"]

    submit_form(curator, move["change"] + "/revert")

    for item in (move["source"], move["target"]):
        assert get_file_names(get_item(curator, item["item"])) == get_file_names(item)
    assert "Reverse side" in get_page(curator, f"/items/{move['source']['item']}/images").text


def test_released_export_imports_to_same_items(installation, curator, release):
    installation.run_command("import", release.directory / "export.csv", "--collection", "Copy")

    copies = get_page(curator, "/api/items?collection=Copy").json()["items"]

    originals = [record for record in release.items.values() if record["collection"] == "Cloths"]
    assert {item["fields"]["identifier"]: (item["fields"], item["extra"]) for item in copies} == {
        item["fields"]["identifier"]: (item["fields"], item["extra"]) for item in originals
    }


def test_released_edit_can_be_reverted(curator, release, ids):
    submit_form(curator, release.facts["edit"] + "/revert")

    fields = get_item(curator, ids[4])["fields"]
    assert fields["price"] == "45"
    assert "maker" not in fields


def test_released_merge_can_be_reverted(visitor, curator, release, ids):
    assert get_item_status(visitor, ids[6]) == 404

    submit_form(curator, release.facts["merge"] + "/revert")

    merge_target, merged = get_item(visitor, ids[5]), get_item(visitor, ids[6])
    assert get_file_names(merge_target) == ["5.jpg"]
    assert get_file_names(merged) == ["6.jpg"]
    assert merge_target["fields"]["motifs"] == "spot"
    assert "date" not in merge_target["fields"]
    assert merged["fields"]["date"] == "650–1000"


def test_released_term_rename_can_be_reverted(curator, release, ids):
    submit_form(curator, release.facts["rename"] + "/revert")

    assert get_item(curator, ids[7])["fields"]["material"] == "Cotton, camelid hair"
    assert get_item(curator, ids[7])["marked_motifs"] == release.items[ids[7]]["marked_motifs"]


def test_trashed_item_can_be_restored(visitor, curator, ids):
    assert get_item_status(curator, ids[9]) == 404
    assert "Lattice offcut" in get_page(curator, "/bin/").text

    submit_form(curator, "/bin/", item=ids[9])

    assert get_file_names(get_item(visitor, ids[9])) == ["9.jpg"]


def test_import_undo_preserves_curator_edit(installation, visitor, curator, release, ids):
    replacement = download_original(curator, ids[3])

    installation.run_command("imports", "undo", 2)

    assert get_item_status(curator, ids[11]) == 404
    assert get_item_status(curator, ids[12]) == 404
    shawl, apron = get_item(curator, ids[1]), get_item(curator, ids[2])
    assert shawl["fields"] == release.items[ids[1]]["fields"] | {"title": "Striped shawl", "price": "120"}
    assert shawl["extra"] == {"Shelf": "A1"}
    assert apron["fields"] == release.items[ids[2]]["fields"] | {"region": "Poland"}
    assert download_original(curator, ids[3]) != replacement
    wait_until_searchable(visitor)
    assert get_top_result(visitor, download_original(curator, ids[3]))["item"] == ids[3]


def test_audit_reports_no_issues(installation, visitor):
    wait_until_searchable(visitor)

    assert "No faults" in installation.run_command("audit", "--dry-run").stdout
