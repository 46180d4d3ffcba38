import html
import re

import pytest

from motifs.catalogue import collections
from motifs.models import Item
from tests.support.actions import parse_facet_counts, parse_item_ids

pytestmark = pytest.mark.no_workers


@pytest.fixture
def collection(sample_items):
    return sample_items["1"].collection


def parse_link_counts(page):
    matches = re.findall(r'href="(/browse\?[^"]+)"(?:(?!</a>).)*?<small>(\d+)', page.text, re.DOTALL)
    return {html.unescape(link): int(count) for link, count in matches}


def test_each_count_links_to_that_many_items(visitor, collection):
    page = visitor.get(f"/collections/{collection.pk}/")

    links = parse_link_counts(page)
    assert parse_facet_counts(page)["Peru"] == 3
    assert links[f"/browse?collection={collection.pk}&from=500&to=749"] == 2
    assert links[f"/browse?collection={collection.pk}&from=-250&to=-1"] == 1
    assert {link: len(parse_item_ids(visitor.get(link))) for link in links} == links


def test_visitor_counts_include_only_public_items(visitor, curator, collection, sample_items):
    url = f"/collections/{collection.pk}/"
    curator.post("/selection", {"item": sample_items["4"].pk, "confirmed": "", "visibility": "withhold"})
    assert Item.objects.get(pk=sample_items["4"].pk).is_hidden

    for text in ("Poland", "1750–1999", "4 items"):
        assert text in curator.get(url).text
        assert text not in visitor.get(url).text

    collections.set_collection_public(collection, False)
    pages = ("", "map", "map/points.json", "map/preview")
    assert {visitor.get(url + page).status_code for page in pages} == {404}
    assert {curator.get(url + page).status_code for page in pages} == {200}


def test_completeness_page_links_staff_to_incomplete_items(visitor, curator, collection):
    url = f"/collections/{collection.pk}/completeness"

    links = parse_link_counts(curator.get(url))

    assert links[f"/browse?collection={collection.pk}&missing=technique"] == 1
    assert links[f"/browse?collection={collection.pk}&only=no-image"] == 4
    assert {link: len(parse_item_ids(curator.get(link))) for link in links} == links
    assert visitor.get(url).status_code == 403


def test_introduction_is_escaped_and_rejects_stale_edit(visitor, curator, admin, collection):
    page, url = f"/collections/{collection.pk}/", f"/collections/{collection.pk}/introduction"
    assert visitor.post(url, {"introduction": "Mine"}).status_code == 403

    curator.post(url, {"introduction": "<b>Wari</b>\r\n\r\nParacas", "seen": ""})
    stale_response = admin.post(url, {"introduction": "Nasca", "seen": ""})

    assert "<p>&lt;b&gt;Wari&lt;/b&gt;</p>\n\n<p>Paracas</p>" in visitor.get(page).text
    assert stale_response.status_code == 400
    assert "Nasca</textarea>" in stale_response.text
    admin.post(url, {"introduction": "Nasca", "seen": "<b>Wari</b>\r\n\r\nParacas"})
    assert "<p>Nasca</p>" in visitor.get(page).text


def test_admin_sets_and_clears_resolution_cap(curator, admin, collection):
    def post_resolution_cap(client, pixels):
        client.post(f"/collections/{collection.pk}/resolution", {"pixels": pixels})
        collection.refresh_from_db()
        return collection.max_public_image_size

    assert post_resolution_cap(curator, 1000) is None
    assert post_resolution_cap(admin, 1200) == 1200
    assert post_resolution_cap(admin, 100) == 1200
    assert post_resolution_cap(admin, "") is None
