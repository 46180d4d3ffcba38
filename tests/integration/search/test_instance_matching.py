"""Search with a photo of a room: ROI detection, the best match, and the results derived from it."""

import html
import re

from motifs.models import Image, Item, SearchSession
from retrieval import colours
from tests.support.actions import (
    PUBLIC_SAMPLES,
    build_upload,
    get_result_files,
    parse_checked_ids,
    parse_item_ids,
    post_api_feedback,
    post_api_search,
    run_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    place_on_backdrop,
    render_room_scene,
    write_files,
    write_sample_images,
)

LATTICE, COLOURWAYS = PUBLIC_SAMPLES[3], (PUBLIC_SAMPLES[8], PUBLIC_SAMPLES[13])
ROOM_PHOTO = encode_test_jpeg(render_room_scene(LATTICE.pixels))


def get_item_id(cloth):
    return Image.objects.get(name=get_sample_path(cloth)).item_id


def find_link_url(page, text):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{text}', page.text)[1])


def test_instance_match_ranks_first_then_its_colourways(visitor):
    body = post_api_search(visitor, ROOM_PHOTO).json()
    assert get_result_files(body)[0] == get_sample_path(LATTICE)
    assert body["results"][0]["same_cloth"]
    assert set(get_result_files(body)[1:5]) >= set(map(get_sample_path, COLOURWAYS))
    assert not body["nothing_close"]
    [(_, top, _, _)] = body["cloth_boxes"]
    assert top > 0.5


def test_other_colours_filter_uses_matched_item(visitor):
    page = visitor.post("/search", {"image": build_upload(ROOM_PHOTO), "only": "other-colours"}, follow=True)
    assert set(parse_item_ids(page)[:4]) >= set(map(get_item_id, COLOURWAYS))
    assert get_item_id(LATTICE) not in parse_item_ids(page)


def test_best_match_keeps_rank_when_sold_out(visitor):
    # Too blurred to pass geometric verification.
    blurred = encode_test_jpeg(LATTICE.pixels.resize((40, 40)).resize((448, 448)))
    first = post_api_search(visitor, blurred).json()["results"][0]
    Item.objects.filter(pk=first["item"]).update(stock=0)
    try:
        sold_out = post_api_search(visitor, blurred).json()["results"][0]
    finally:
        Item.objects.filter(pk=first["item"]).update(stock=None)
    assert sold_out == first | {"sold_out": True}


def test_moving_roi_adds_round_and_preserves_judgments_and_previous_rounds(visitor):
    other = PUBLIC_SAMPLES[2]
    body = post_api_search(visitor, encode_test_jpeg(render_room_scene(LATTICE.pixels, other.pixels))).json()
    irrelevant_id = get_item_id(PUBLIC_SAMPLES[0])
    post_api_feedback(visitor, body, irrelevant=[irrelevant_id])
    session_url = SearchSession.objects.get().get_absolute_url()
    before = visitor.get(f"{session_url}2")
    roi_url = find_link_url(before, "Move the box")

    for number, (cloth, left, right) in enumerate([(other, 60, 96), (LATTICE, 4, 40)], 3):
        box = {"left": left, "top": 63, "right": right, "bottom": 96, "crop": ""}
        moved = visitor.post(roi_url, box, follow=True)
        assert moved.request["PATH_INFO"] == f"{session_url}{number}"
        assert parse_item_ids(moved)[0] == get_item_id(cloth)
        assert parse_checked_ids(moved, "wrong") == {irrelevant_id}
        assert f'x="{left}.0%"' in moved.text

    assert parse_item_ids(visitor.get(f"{session_url}2")) == parse_item_ids(before)


def test_explanation_lists_score_components_of_each_result(visitor):
    page = visitor.post("/search", {"image": build_upload(ROOM_PHOTO)}, follow=True)
    links = [html.unescape(href) for href in re.findall(r'href="([^"]*/why/[^"]*)"', page.text)]
    best, similar = visitor.get(links[0]).text, visitor.get(links[-1]).text
    assert "is result 1." in best
    assert "The pattern lines up" in best
    assert "Likeness to the cloth that was found" in similar
    assert "The pattern lines up" not in similar


def test_colour_filter_ignores_background(visitor, tmp_path):
    indigo = next(cloth for cloth in get_cloth_samples(30, seed=4) if cloth.name.startswith("indigo"))
    files = {"on-green.jpg": encode_test_jpeg(place_on_backdrop(indigo.pixels, "#20a030"))}
    collection = run_import(write_files(tmp_path, files), publish=True).collection
    colour_names = colours.get_dominant_colour_names(Image.objects.get(name="on-green.jpg").file.palette)
    assert parse_item_ids(visitor.get("/browse", {"collection": collection.pk, "colour": colour_names[0]}))
    assert not parse_item_ids(visitor.get("/browse", {"collection": collection.pk, "colour": "green"}))


def test_visitor_style_prediction_excludes_private_images(visitor, curator, tmp_path):
    dots = [cloth for cloth in get_cloth_samples(60, seed=21) if cloth.style == "dots"]
    public = run_import(
        write_sample_images(tmp_path / "public", dots[:6]), "Unlabelled", publish=True, labels=False
    ).collection
    run_import(write_sample_images(tmp_path / "private", dots[6:11]), "Vault")
    photo = encode_test_jpeg(dots[11].pixels)

    assert post_api_search(visitor, photo, collection=public.name).json()["styles"] == []

    staff_body = post_api_search(curator, photo).json()
    assert staff_body["styles"][0]["name"] == "dots"
    curator.post(f"/searches/{staff_body['session']}/keep", {"shared": "on"})
    assert visitor.get(f"/api/sessions/{staff_body['session']}").json()["styles"] == []
