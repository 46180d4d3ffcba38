import io
import re
from datetime import timedelta
from functools import partial

import numpy as np
import pytest
from django.core.files.storage import default_storage
from django.test import Client, override_settings
from django.utils import timezone
from PIL import Image as Pillow

from motifs.core import files
from motifs.indexing import backlog
from motifs.models import Descriptor, Image, Index, Item, QueryImage, SearchSession, Stage
from motifs.search import sessions
from motifs.web import middleware
from tests.support.actions import PUBLIC_SAMPLES, build_upload, parse_checked_ids, parse_item_ids, run_import
from tests.support.helpers import (
    encode_test_jpeg,
    get_sample_path,
    simulate_photo_jpeg,
    wait_until,
    write_files,
    write_sample_images,
)

CLOTH = PUBLIC_SAMPLES[2]


def search_by_photo(client, photo=None):
    page = client.post("/search", {"image": build_upload(photo or simulate_photo_jpeg(CLOTH))}, follow=True)
    return page.redirect_chain[-1][0], page


def test_each_round_retains_its_url_and_judgments(visitor):
    first_url, first = search_by_photo(visitor)
    relevant_id, irrelevant_id = parse_item_ids(first)[10], parse_item_ids(first)[1]

    second = visitor.post(f"{first_url}/refine", {"right": relevant_id, "wrong": irrelevant_id}, follow=True)

    assert second.redirect_chain[-1][0] == first_url[:-1] + "2"
    assert (parse_checked_ids(second, "right"), parse_checked_ids(second, "wrong")) == (
        {relevant_id},
        {irrelevant_id},
    )
    assert relevant_id in parse_item_ids(second)[:2]
    assert irrelevant_id not in parse_item_ids(second)
    reloaded = visitor.get(first_url)
    assert (parse_item_ids(reloaded), parse_checked_ids(reloaded, "right")) == (parse_item_ids(first), set())
    cleared_page = visitor.post(f"{first_url[:-1]}2/refine", {}, follow=True)
    assert parse_item_ids(cleared_page) == parse_item_ids(first)


def test_boosted_request_returns_redirect_target_page(curator):
    def check_boosted_post(path, fields):
        page = curator.post(path, fields, headers={"HX-Request": "true", "HX-Boosted": "true"})
        url = page["HX-Push-Url"]
        without_token = partial(re.sub, r'name="csrfmiddlewaretoken" value="\w+"', "")
        assert without_token(page.text) == without_token(curator.get(url).text)
        return url, parse_item_ids(page)

    url, items = check_boosted_post("/search", {"image": build_upload(simulate_photo_jpeg(CLOTH))})
    assert check_boosted_post(f"{url}/refine", {"wrong": items[1]})[0] == url[:-1] + "2"
    assert check_boosted_post(f"{url}/refine", {"filters": "colour=blue"})[0] == url[:-1] + "3"
    assert (
        items[0] not in check_boosted_post("/search/like", {"image": Image.objects.get(item=items[0]).pk})[1]
    )


def test_pagination_lists_each_item_once_and_preserves_pending_judgments(visitor):
    url, first = search_by_photo(visitor)
    relevant_id = parse_item_ids(first)[3]

    second = visitor.post(f"{url}/refine", {"right": relevant_id, "page": 2}, follow=True)

    assert parse_checked_ids(second, "right") == {relevant_id}
    listed_ids = [
        item for page in (1, 2, 3) for item in parse_item_ids(visitor.get(url, {"page": page, "apart": 1}))
    ]
    assert sorted(listed_ids) == sorted(Item.objects.values_list("pk", flat=True))


def test_more_like_this_returns_similar_items_excluding_source(visitor):
    image = Image.objects.get(name=get_sample_path(CLOTH))

    item_ids = parse_item_ids(visitor.post("/search/like?apart=1", {"image": image.pk}, follow=True))

    assert image.item_id not in item_ids
    assert {item.style.name for item in Item.objects.filter(pk__in=item_ids[:5])} == {CLOTH.style}


def test_item_with_multiple_images_has_one_card(visitor, tmp_path):
    views = {f"2372/{number}.jpg": encode_test_jpeg(CLOTH.pixels.rotate(90 * number)) for number in range(3)}
    job = run_import(write_files(tmp_path, views), publish=True, levels=["identifier"])

    item = job.collection.items.get()
    assert item.images.count() == 3
    assert parse_item_ids(search_by_photo(visitor)[1]).count(item.pk) == 1


def test_region_search_works_for_photo_and_catalogue_image(visitor, tmp_path):
    quilt = Pillow.new("RGB", (448, 448))
    for number, cloth in enumerate(
        [PUBLIC_SAMPLES[0], PUBLIC_SAMPLES[1], PUBLIC_SAMPLES[3], PUBLIC_SAMPLES[4]]
    ):
        quilt.paste(cloth.pixels.crop((0, 0, 224, 224)), (number % 2 * 224, number // 2 * 224))
    run_import(write_files(tmp_path, {"quilt.jpg": encode_test_jpeg(quilt)}), publish=True)
    quilt_image, dots = (
        Image.objects.get(name="quilt.jpg"),
        Image.objects.get(name=get_sample_path(PUBLIC_SAMPLES[4])),
    )
    corner = {"left": 0, "top": 0, "right": 50, "bottom": 50}

    from_catalogue = visitor.post(f"/images/{dots.pk}/part", corner, follow=True)
    region_url = re.findall(
        r'href="([^"]*/part)[?"]', search_by_photo(visitor, encode_test_jpeg(quilt))[1].text
    )[0]
    from_photo = visitor.post(region_url, {"left": 50, "top": 50, "right": 100, "bottom": 100}, follow=True)

    assert quilt_image.item_id in parse_item_ids(from_catalogue)[:3]
    assert dots.item_id in parse_item_ids(from_photo)[:3]
    assert visitor.post(region_url, corner | {"right": "-1"}).status_code == 400


def test_explanation_shows_attribution_maps_and_computes_occlusion_on_request(visitor, curator):
    explanation_url = re.findall(
        r'href="([^"]*/why/\d+)\?', visitor.get(search_by_photo(visitor)[0], {"apart": 1}).text
    )[1]

    def get_overlay_urls(client=visitor):
        return re.findall(r'src="([^"]*\.png)"', client.get(explanation_url).text)

    assert [url.rsplit("/", 1)[1] for url in get_overlay_urls()] == ["query.png", "result.png"]
    assert (
        "Waiting to start" in visitor.post(explanation_url, follow=True).text
        or "Working" in visitor.get(explanation_url).text
    )
    wait_until(lambda: len(get_overlay_urls(curator)) == 5)
    assert len(get_overlay_urls()) == 3
    for url in get_overlay_urls(curator):
        assert np.ptp(np.asarray(Pillow.open(io.BytesIO(visitor.get(url).content)))[..., 3]) > 100, url


def test_out_of_domain_query_shows_notice(visitor):
    y, x = np.indices((448, 448))
    sunset = np.dstack([255 - y // 4, 200 - y // 3, 90 + y // 8]).astype(np.uint8)
    sunset[np.hypot(x - 224, y - 260) < 60] = (255, 250, 220)
    sunset[320:] = (20, 40, 70)

    far, near = (
        search_by_photo(visitor, encode_test_jpeg(Pillow.fromarray(sunset)))[1],
        search_by_photo(visitor)[1],
    )

    assert "Nothing here is close" in far.text
    assert len(parse_item_ids(far)) > 10
    assert "Nothing here is close" not in near.text


def test_invalid_upload_shows_error_and_form(visitor):
    page = visitor.post("/search", {"image": build_upload(b"%PDF-1.7 and so on")})

    assert page.status_code == 400
    assert "PDF" in page.text
    assert 'id="photo-form"' in page.text
    assert "Choose a photo to search with" in visitor.post("/search").text


def test_form_on_413_page_has_valid_csrf_token(monkeypatch):
    monkeypatch.setattr(middleware, "MAX_BODY_BYTES", 10**6)
    browser = Client(enforce_csrf_checks=True)
    browser.get("/")
    with override_settings(MAX_PHOTO_BYTES=10**6):
        page = browser.post("/search", {"image": build_upload(bytes(2 * 10**6))})
    assert page.status_code == 413
    assert "the limit is 1 MB" in page.text

    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]

    assert (
        browser.post(
            "/search", {"image": build_upload(simulate_photo_jpeg(CLOTH)), "csrfmiddlewaretoken": token}
        ).status_code
        == 302
    )


def test_query_photo_is_stripped_of_metadata_and_expires_unless_saved(visitor, curator):
    exif = Pillow.Exif()
    exif[0x010F] = "Tell-tale camera"
    photo = encode_test_jpeg(CLOTH.pixels, exif=exif, comment="Tell-tale comment")
    unsaved_url, saved_url = search_by_photo(visitor, photo)[0], search_by_photo(curator, photo)[0]
    curator.post(saved_url[:-1] + "keep", {"saved": "on"})
    name = QueryImage.objects.get(session=unsaved_url.split("/")[2]).photo
    assert b"Tell-tale" not in files.read_file(name)

    SearchSession.objects.update(used_at=timezone.now() - timedelta(days=31))
    sessions.purge_expired_sessions()

    assert visitor.get(unsaved_url).status_code == 404
    assert not default_storage.exists(name)
    assert curator.get(saved_url).status_code == 200


@pytest.mark.no_workers
def test_pages_show_percent_searchable_during_reindexing(visitor, tmp_path):
    run_import(write_sample_images(tmp_path, PUBLIC_SAMPLES[:4]), publish=True)
    pending, indexed, *_ = Image.objects.all()
    url = visitor.post("/search/like", {"image": indexed.pk}).url
    assert "indexed again" not in visitor.get(url).text

    Descriptor.objects.filter(file=pending.file).delete()
    backlog.mark_pending(Stage.EXTRACTION, [pending.pk])
    Index.objects.update(is_partial=True)

    for page in ("/", url):
        assert "covers 75% of them" in visitor.get(page).text
    assert visitor.get(f"/api/sessions/{url.split('/')[2]}").json()["percent_searchable"] == 75
    assert "Similar pieces" in visitor.get(indexed.item.get_absolute_url()).text
    assert visitor.get(pending.item.get_absolute_url()).status_code == 200
