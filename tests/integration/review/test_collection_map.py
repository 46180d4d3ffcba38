import io

import pytest
from PIL import Image, ImageColor

from motifs.core import locks
from motifs.models import CollectionMap, Item
from motifs.review import map_rendering
from motifs.review.tasks import RENDER_MAP_JOB
from tests.support.actions import run_import
from tests.support.helpers import get_cloth_samples, wait_until, write_sample_images


@pytest.fixture
def collection(tmp_path):
    return run_import(
        write_sample_images(tmp_path, get_cloth_samples(10, seed=5)), "Mapped", publish=True
    ).collection


def get_map_data(client, collection):
    return client.get(f"/collections/{collection.pk}/map/points.json").json()


def wait_for_map(client, collection):
    return wait_until(lambda: (map_data := get_map_data(client, collection))["state"] == "ready" and map_data)


def get_map_item_ids(map_data):
    return {point[1] for point in map_data["points"]}


def build_sprites_url(collection, map_data):
    return f"/collections/{collection.pk}/map/sprites.jpg?version={map_data['version']}&sheet=0"


def test_map_is_built_on_request_and_rebuilt_when_images_change(curator, collection):
    assert not collection.maps.exists()
    first = wait_for_map(curator, collection)

    assert get_map_item_ids(first) == set(collection.items.values_list("pk", flat=True))
    sheet = Image.open(io.BytesIO(curator.get(build_sprites_url(collection, first)).content))
    for sprite, *_, colour in first["points"]:
        mean = sheet.resize((1, 1), Image.Resampling.BOX, (48 * sprite, 0, 48 * sprite + 48, 48)).getpixel(
            (0, 0)
        )
        assert mean == pytest.approx(ImageColor.getrgb(colour), abs=8)

    item = first["points"][0][1]
    curator.post("/selection", {"item": item, "confirmed": "", "technique": "Tritik"})
    relabelled = get_map_data(curator, collection)
    [technique] = [scheme for scheme in relabelled["colour_schemes"] if scheme["name"] == "technique"]
    assert relabelled["points"] == first["points"]
    assert [technique["legend"][index][0] for index in technique["legend_indices"]] == ["Tritik"] + [
        "None"
    ] * 9

    curator.post("/selection", {"item": item, "action": "delete"})
    outdated_map = get_map_data(curator, collection)
    assert outdated_map["state"] == "outdated"
    assert (
        get_map_item_ids(outdated_map)
        == get_map_item_ids(wait_for_map(curator, collection))
        == get_map_item_ids(first) - {item}
    )


def test_visitor_map_is_independent_of_hidden_items(visitor, curator, collection):
    before, staff_map = wait_for_map(visitor, collection), wait_for_map(curator, collection)
    hidden_item_id = before["points"][0][1]
    assert visitor.get(build_sprites_url(collection, before)).status_code == 200

    Item.objects.filter(pk=hidden_item_id).update(hidden_reason="curator")

    assert visitor.get(build_sprites_url(collection, before)).status_code == 404
    assert get_map_data(visitor, collection) == {"state": "drawing"}
    assert (
        "/images/" not in visitor.get(f"/collections/{collection.pk}/map/preview?item={hidden_item_id}").text
    )
    after = wait_for_map(visitor, collection)
    assert get_map_item_ids(after) == get_map_item_ids(before) - {hidden_item_id}
    assert visitor.get(build_sprites_url(collection, staff_map)).status_code == 404
    assert hidden_item_id in get_map_item_ids(get_map_data(curator, collection))

    Item.objects.filter(pk=hidden_item_id).delete()
    map_rendering.delete_maps_of_deleted_images()
    assert list(collection.maps.values_list("is_for_staff", flat=True)) == [False]
    assert wait_for_map(curator, collection) == after


def test_large_collection_is_sampled(visitor, collection, monkeypatch):
    monkeypatch.setattr(map_rendering, "MAX_POINTS", 6)
    job_type = RENDER_MAP_JOB
    # Holding the lock stops the worker processes, where `MAX_POINTS` is not patched, from building the map.
    with locks.acquire_lock(job_type.get_lock(0)):
        job_type.handler(CollectionMap.objects.create(collection=collection, is_for_staff=False).pk)

    map_data = get_map_data(visitor, collection)

    assert map_data["state"] == "ready"
    assert len(map_data["points"]) == 6
    assert map_data["total"] == 10
