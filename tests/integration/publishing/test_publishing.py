"""Tiles, IIIF, permalinks, citations and the sitemap."""

import io
import json
import math
import os
import re
import threading
from decimal import Decimal
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pytest
from django.conf import settings
from django.test import override_settings
from django.utils.html import strip_tags
from PIL import Image as Pillow

from motifs.access import COMMAND_LINE_VIEWER, Viewer
from motifs.browse import search_documents
from motifs.catalogue import editing, merging, sets
from motifs.core import files, image_decoding
from motifs.models import Collection, Image, Item, QueryImage, SearchSession, StoredFile, Term, User
from motifs.operations import stored_files
from motifs.publishing import capped_images, iiif_presentation, pyramid_cache
from motifs.publishing.views import sitemaps
from retrieval.decoding import UnreadableImageError
from tests.support.helpers import encode_test_jpeg
from tests.support.s3_server import build_s3_environment, run_s3_server

pytestmark = pytest.mark.no_workers

SCAN_SIZE = (2400, 1700)


def add_scan(item, seed=0):
    """Add to `item` an image of grey noise, which any downscaling would blur."""
    pixels = Pillow.fromarray(
        np.random.default_rng(seed).integers(0, 256, SCAN_SIZE[::-1], np.uint8)
    ).convert("RGB")
    file = StoredFile.objects.create(
        sha256=f"{seed:064}", size=1, format="JPEG", width=SCAN_SIZE[0], height=SCAN_SIZE[1]
    )
    files.write_original(file.sha256, io.BytesIO(encode_test_jpeg(pixels)))
    files.write_rendition(file.sha256, "thumbnail", pixels)
    image = Image.objects.create(item=item, file=file, name="store/scan 17.jpg")
    search_documents.refresh_search_documents([item.pk])
    return image, pixels


@pytest.fixture
def scan(sample_items):
    return add_scan(sample_items["1"])


def decode_response_image(response):
    assert response.status_code == 200
    return Pillow.open(io.BytesIO(response.content))


def get_tile(client, image, region="1024,512,512,512", size="512,512"):
    return client.get(f"/iiif/{image.pk}/{region}/{size}/0/default.jpg")


def update_item(item, **values):
    Item.objects.filter(pk=item.pk).update(**values)


def test_tiles_have_full_resolution_and_allow_all_origins(scan, visitor):
    image, pixels = scan
    assert decode_response_image(get_tile(visitor, image, "full", "200,")).size == (200, 142)
    assert not pyramid_cache.find_pyramid(image.file)

    response = get_tile(visitor, image)

    expected = np.asarray(pixels.crop((1024, 512, 1536, 1024)), float)
    assert np.abs(np.asarray(decode_response_image(response)) - expected).mean() < 10
    assert response["Access-Control-Allow-Origin"] == "*"
    assert visitor.options(f"/iiif/{image.pk}/info.json")["Access-Control-Allow-Origin"] == "*"
    image_info = visitor.get(f"/iiif/{image.pk}", follow=True).json()
    assert image_info["tiles"] == [{"width": 512, "height": 512, "scaleFactors": [1, 2, 4, 8]}]
    for factor in image_info["tiles"][0]["scaleFactors"]:
        left, top = (length - length % (512 * factor) for length in SCAN_SIZE)
        size = math.ceil((SCAN_SIZE[0] - left) / factor), math.ceil((SCAN_SIZE[1] - top) / factor)
        assert (
            decode_response_image(
                get_tile(visitor, image, f"{left},{top},9999,9999", f"{size[0]},{size[1]}")
            ).size
            == size
        )
    for path in (
        "9999,0,1,1/max/0/default.jpg",
        "full/^max/0/default.jpg",
        "full/max/45/default.jpg",
        "full/max/0/a.b",
    ):
        assert visitor.get(f"/iiif/{image.pk}/{path}").status_code == 400

    update_item(image.item, hidden_reason="curator")
    assert get_tile(visitor, image).status_code == 404
    assert get_tile(visitor, image)["Access-Control-Allow-Origin"] == "*"


def test_tiles_are_generated_from_original_in_bucket(sample_items, visitor, tmp_path):
    with run_s3_server(tmp_path / "s3", "site") as s3:
        endpoint = s3.meta.client.meta.endpoint_url
        bucket = {
            "BACKEND": "motifs.core.s3_storage.BucketStorage",
            "OPTIONS": {"bucket_name": "site", "endpoint_url": endpoint},
        }
        with (
            mock.patch.dict(os.environ, build_s3_environment(endpoint, "site")),
            override_settings(STORAGES=settings.STORAGES | {"default": bucket}),
        ):
            image, _ = add_scan(sample_items["1"])

            assert np.asarray(decode_response_image(get_tile(visitor, image))).std() > 60
            assert not (settings.FILES_DIR / "originals").exists()


def test_resolution_cap_applies_to_every_route_for_visitors_only(scan, visitor, curator):
    image, _ = scan
    Collection.objects.update(max_public_image_size=600)
    session = SearchSession.objects.create(page_size=1)
    query_image = QueryImage.objects.create(session=session, image=image, box=[0, 0, 0.5, 1])

    for url in (
        image.page_url,
        image.zoom_url,
        f"/iiif/{image.pk}/full/max/0/default.jpg",
        query_image.full_image_url,
    ):
        assert decode_response_image(visitor.get(url)).size == (600, 425), url
    assert decode_response_image(visitor.get(query_image.image_url)).size == (300, 425)
    uncropped_query_image = QueryImage.objects.create(session=session, image=image)
    assert 'data-width="600"' in visitor.get(f"{uncropped_query_image.compare_url_prefix}{image.pk}").text
    assert visitor.get(f"/iiif/{image.pk}/info.json").json()["width"] == 600
    assert visitor.get(f"/items/{image.item_id}/manifest.json").json()["items"][0]["width"] == 600
    assert 'data-width="600"' in visitor.get(f"/items/{image.item_id}").text
    assert get_tile(visitor, image, "0,0,100,100", "400,400").status_code == 400
    assert visitor.get(f"/images/{image.pk}/original").status_code == 403
    assert decode_response_image(curator.get(image.zoom_url)).size == SCAN_SIZE


def test_pyramids_respect_quota_and_are_deleted_with_their_file(sample_items, visitor, monkeypatch):
    first, second = (add_scan(sample_items[number], seed)[0] for seed, number in enumerate("12"))
    monkeypatch.setattr(pyramid_cache, "QUOTA_BYTES", 2 * math.prod(SCAN_SIZE))

    for image in (first, second):
        decode_response_image(get_tile(visitor, image))
    assert not pyramid_cache.find_pyramid(first.file)
    assert pyramid_cache.find_pyramid(second.file)

    second.delete()
    stored_files.delete_unreferenced_files()
    assert not pyramid_cache.find_pyramid(second.file)


def test_slow_requests_over_limit_return_503_while_cached_tiles_are_served(
    sample_items, visitor, monkeypatch
):
    ready, new = (add_scan(sample_items[number], seed)[0] for seed, number in enumerate("12"))
    decode_response_image(get_tile(visitor, ready))
    monkeypatch.setattr(capped_images, "_slow_request_semaphore", threading.Semaphore(0))

    assert get_tile(visitor, new).status_code == 503
    assert get_tile(visitor, ready).status_code == 200


def test_original_over_decoding_limits_is_attempted_once(scan, visitor, monkeypatch):
    write, calls = image_decoding.write_pyramid, []

    def fail_first_call(content, target):
        calls.append(target)
        if len(calls) == 1:
            raise UnreadableImageError("Too costly.")
        write(content, target)

    monkeypatch.setattr(image_decoding, "write_pyramid", fail_first_call)

    assert [get_tile(visitor, scan[0]).status_code for _ in range(3)] == [200] * 3
    assert len(calls) == 2


def test_manifest_contains_public_metadata_notice_and_annotations(scan, visitor, curator):
    image, _ = scan
    item, aat = image.item, "http://vocab.getty.edu/aat/300061981"
    extra = {"Provenance": "<b>Gift</b>", "Location": "Store B"}
    update_item(
        item, rights="CC BY 4.0", notice="Ask first.", notice_link="https://example.org/tk", extra=extra
    )
    Collection.objects.update(public_extra_fields=["Provenance"])
    Term.objects.filter(name="Tapestry").update(authority=aat)
    Image.objects.update(caption="Front")
    box = {"left": 25, "top": 0, "right": 50, "bottom": 50}
    curator.post(f"/items/{item.pk}/motifs", {"motif": "feline", "note": "Spotted", **box})

    manifest = visitor.get(f"/items/{item.pk}/manifest.json").json()

    metadata = {next(iter(row["label"].values()))[0]: row["value"]["none"][0] for row in manifest["metadata"]}
    assert metadata["Technique"] == f'<span><a href="{aat}">Tapestry</a></span>'
    assert metadata["Provenance"] == "<span>&lt;b&gt;Gift&lt;/b&gt;</span>"
    assert "Store B" not in curator.get(f"/items/{item.pk}/manifest.json").text
    assert manifest["rights"] == "http://creativecommons.org/licenses/by/4.0/"
    assert "<p>Ask first.</p>" in manifest["requiredStatement"]["value"]["none"][0]
    (canvas,) = manifest["items"]
    assert canvas["label"] == {"none": ["Front"]}
    (annotation,) = canvas["annotations"][0]["items"]
    assert annotation["target"] == canvas["id"] + "#xywh=600,0,600,850"
    assert annotation["body"]["value"] == "feline: Spotted"
    body = canvas["items"][0]["items"][0]["body"]
    assert decode_response_image(visitor.get(body["id"])).size == (body["width"], body["height"])

    page = visitor.get(f"/items/{item.pk}").text
    for text in ("Ask first.", "Front", aat, "Provenance", "CC BY 4.0"):
        assert text in page
    for text in ("Store B", "scan 17", "Not stated"):
        assert text not in page
    assert "Store B" in curator.get(f"/items/{item.pk}").text


def test_iiif_collections_and_sitemap_paginate_public_items(sample_items, visitor, curator, monkeypatch):
    for number in "123":
        add_scan(sample_items[number], int(number))
    update_item(sample_items["2"], hidden_reason="curator")
    owner = Viewer(User.objects.get(), is_staff=True)
    item_set, _ = sets.add_to_set(owner, "Loans", [item.pk for item in sample_items.values()])
    assert visitor.get(f"/sets/{item_set.pk}/collection.json").status_code == 404
    item_set.is_shared = True
    item_set.save()

    def list_manifest_urls(url):
        members = visitor.get(url).json()["items"]
        return [
            entry_url
            for member in members
            for entry_url in (
                list_manifest_urls(member["id"]) if member["type"] == "Collection" else [member["id"]]
            )
        ]

    def list_sitemap_urls(url):
        root = ElementTree.fromstring(curator.get(url).content)
        urls = [entry[0].text for entry in root]
        return (
            urls
            if root.tag.endswith("urlset")
            else [entry_url for part in urls for entry_url in list_sitemap_urls(part)]
        )

    public_urls = [f"http://testserver/items/{sample_items[number].pk}" for number in "134"]
    for part_size in (100, 1):
        monkeypatch.setattr(iiif_presentation, "MANIFESTS_PER_PART", part_size)
        monkeypatch.setattr(sitemaps, "URLS_PER_PART", part_size)
        for url in (f"/collections/{sample_items['1'].collection_id}", f"/sets/{item_set.pk}"):
            assert list_manifest_urls(f"{url}/collection.json") == [
                f"{page}/manifest.json" for page in public_urls[:2]
            ]
            assert visitor.get(f"{url}/collection.json?part=9").status_code == 404
        assert list_sitemap_urls("/sitemap.xml") == public_urls
    assert "Sitemap: http://testserver/sitemap.xml" in visitor.get("/robots.txt").text


def test_sitemap_becomes_an_index_only_above_the_part_size(sample_items, visitor, monkeypatch):
    def list_locations(url):
        return [entry[0].text for entry in ElementTree.fromstring(visitor.get(url).content)]

    item_urls = list_locations("/sitemap.xml")
    monkeypatch.setattr(sitemaps, "URLS_PER_PART", len(item_urls) - 1)

    assert sorted(item_urls) == sorted(f"http://testserver/items/{item.pk}" for item in sample_items.values())
    assert list_locations("/sitemap.xml") == [f"http://testserver/sitemap.xml?part={part}" for part in (1, 2)]
    assert list_locations("/sitemap.xml?part=2") == item_urls[-1:]


def test_permalinks_resolve_after_merge_and_trash_purge(sample_items, visitor):
    first, second, third = (sample_items[number] for number in "123")
    update_item(first, identifier="T.7/1924 a#b")
    permalink = re.search(r"http://testserver(/id/[^<]+)<", visitor.get(f"/items/{first.pk}").text)[1]
    assert visitor.get(permalink).url == first.get_absolute_url()

    for merge_target, merged in ((second, first), (third, second)):
        merging.merge_items(COMMAND_LINE_VIEWER, merge_target.pk, [merged.pk])
        for _ in range(2):
            assert visitor.get(permalink).url == merge_target.get_absolute_url()
            assert visitor.get(first.get_absolute_url()).url == merge_target.get_absolute_url()
            assert (
                visitor.get(f"/items/{first.pk}/manifest.json").url
                == f"/items/{merge_target.pk}/manifest.json"
            )
            editing.purge_trash(COMMAND_LINE_VIEWER)

    update_item(third, hidden_reason="curator")
    for url in (permalink, first.get_absolute_url(), "/id/%00", f"/items/{10**30}"):
        assert visitor.get(url).status_code == 404


def test_shared_identifier_lists_both_items_and_is_not_used_as_permalink(sample_items, visitor):
    update_item(sample_items["2"], identifier="1")

    assert "Embroidered mantle" in visitor.get("/id/1").text
    assert "/id/" not in visitor.get(sample_items["1"].get_absolute_url()).text


def test_item_page_has_structured_data_and_shop_link_unless_sold_out(sample_items, visitor):
    item = sample_items["4"]

    def update_and_get_page(**values):
        update_item(item, **values)
        text = visitor.get(item.get_absolute_url()).text
        return text, json.loads(re.search(r'ld\+json">(.*?)</script>', text)[1])

    text, data = update_and_get_page(link="https://shop.example/apron", title="</script> 50% & more", date="")
    assert "data-shop-item" in text
    assert data["@type"] == "VisualArtwork"
    assert data["name"] == "</script> 50% & more"
    assert r"50\% \&amp; more" in text
    text, data = update_and_get_page(price=Decimal(1200), currency="PLN", stock=0)
    assert "data-shop-item" not in text
    assert data["offers"]["price"] == "1200"
    assert data["offers"]["availability"].endswith("OutOfStock")


def test_comparison_aligns_metadata_and_suggests_items(sample_items, visitor):
    one, two, three, four = (sample_items[number].pk for number in "1234")
    update_item(sample_items["3"], hidden_reason="curator")

    page = visitor.get("/compare", {"item": [one, three, four, one], "q": "mantle"})

    rows = {
        label: [strip_tags(cell).strip() for cell in re.findall(r"<td>(.*?)</td>", cells, re.S)]
        for label, cells in re.findall(r'scope="row">(.*?)</th>(.*?)</tr>', page.text, re.S)
    }
    assert rows["Region"] == ["Peru", "Poland"]
    assert rows["Style"] == ["Wari", ""]
    assert "Feathered" not in page.text
    assert f'href="/compare?item={one}&amp;item={four}&amp;item={two}"' in page.text
    assert visitor.get("/compare", {"item": three}).status_code == 404
