"""Result cards, their order, and the form of the results page."""

import html
import re

import pytest

from motifs.browse import search_documents
from motifs.models import Image, Item, SearchRound
from tests.support.actions import (
    PUBLIC_SAMPLES,
    build_upload,
    get_result_item_ids,
    parse_checked_ids,
    parse_item_ids,
    post_api_search,
    run_import,
)
from tests.support.helpers import get_sample_path, simulate_photo_jpeg, write_files

CLOTH = PUBLIC_SAMPLES[2]


def get_item_id(cloth):
    return Image.objects.get(name=get_sample_path(cloth)).item_id


def search_by_photos(client, *cloths, **fields):
    photos = [build_upload(simulate_photo_jpeg(cloth)) for cloth in cloths or [CLOTH]]
    return client.post("/search", {"image": photos, **fields}, follow=True)


def get_final_path(page):
    return page.redirect_chain[-1][0].partition("?")[0]


def parse_cards(page):
    """Return the item ids of each card, with the displayed item first."""
    cards = page.text.partition("</ol>")[0].split('<li class="card">')[1:]
    return [[int(item) for item in dict.fromkeys(re.findall(r'href="/items/(\d+)', card))] for card in cards]


@pytest.fixture
def update_items():
    def apply_update(items, **values):
        Item.objects.filter(pk__in=items).update(**values)
        search_documents.refresh_search_documents(items)

    yield apply_update
    apply_update(list(Item.objects.values_list("pk", flat=True)), price=None, group="")


def test_colourways_share_best_match_card_but_are_separate_in_api(visitor, update_items):
    colourways = {get_item_id(cloth) for cloth in PUBLIC_SAMPLES if cloth.design == CLOTH.design}
    update_items(list(colourways), price=1200)

    page = search_by_photos(visitor)

    assert parse_cards(page)[0][0] == get_item_id(CLOTH)
    assert colourways <= set(parse_cards(page)[0])
    assert colourways <= set(get_result_item_ids(post_api_search(visitor, simulate_photo_jpeg(CLOTH)).json()))
    assert colourways <= set(parse_item_ids(visitor.get(get_final_path(page), {"apart": 1})))
    cards = parse_cards(page) + (
        parse_cards(visitor.get(get_final_path(page), {"page": 2})) if "Next" in page.text else []
    )
    assert sorted(item for card in cards for item in card) == sorted(map(get_item_id, PUBLIC_SAMPLES))


def test_card_truncates_colourways_and_links_to_all(visitor, update_items):
    update_items(list(map(get_item_id, PUBLIC_SAMPLES)), group="one product")

    page = search_by_photos(visitor)

    [card] = parse_cards(page)
    assert len(card) == 9
    assert f">+{len(PUBLIC_SAMPLES) - 4}<" in page.text
    assert "Show each colour" in page.text.partition('id="colourways-')[2].partition("</div>")[0]


def test_product_group_shares_card_unless_judged_relevant(visitor, update_items):
    page = search_by_photos(visitor)
    one, other = [card[0] for card in parse_cards(page)[-2:]]
    update_items([one, other], group="SKU-1")

    assert any({one, other} <= set(card) for card in parse_cards(visitor.get(get_final_path(page))))
    refined_page = visitor.post(f"{get_final_path(page)}/refine", {"right": [one, other]}, follow=True)
    assert set(parse_item_ids(refined_page)[:2]) == {one, other}


def test_results_sort_and_filter_by_price_with_best_match_first(visitor, update_items):
    for number, cloth in enumerate(PUBLIC_SAMPLES):
        update_items([get_item_id(cloth)], price=1000 - 7 * number)
    prices, url = dict(Item.objects.values_list("pk", "price")), get_final_path(search_by_photos(visitor))

    first, *rest = parse_item_ids(visitor.post(f"{url}/refine", {"filters": "sort=price"}, follow=True))
    price_filtered_page = visitor.post(f"{url}/refine", {"filters": "", "price_to": "800"}, follow=True)
    chip_removed = {"filters": "", "price_to": "800", "price_from": "", "words": ""}
    visitor.post(f"{get_final_path(price_filtered_page)}/refine", chip_removed)

    assert first == get_item_id(CLOTH)
    assert rest == sorted(rest, key=prices.get)
    assert max(prices[item] for card in parse_cards(price_filtered_page) for item in card) <= 800
    assert SearchRound.objects.last().filters == []


def test_pending_and_cleared_judgments_persist_through_filters_page(visitor):
    first = search_by_photos(visitor)
    cleared_id, irrelevant_id = parse_item_ids(first)[3:5]
    second = get_final_path(
        visitor.post(f"{get_final_path(first)}/refine", {"right": cleared_id}, follow=True)
    )

    filters_page = visitor.post(f"{second}/filters", {"wrong": irrelevant_id}, follow=True)
    hidden_inputs = re.findall(r'type="hidden" name="(right|wrong)" value="(\d+)"', filters_page.text)
    third = visitor.post(f"{second}/refine", dict(hidden_inputs) | {"filters": "colour=blue"}, follow=True)

    assert parse_checked_ids(third, "right") == set()
    assert parse_checked_ids(third, "wrong") == {irrelevant_id}


def test_unmatched_text_query_does_not_exclude_instance_match(visitor, monkeypatch):
    monkeypatch.setattr("motifs.search.search_context.supports_text_queries", lambda: False)

    unknown, known = search_by_photos(visitor, words="pink saree"), search_by_photos(visitor, words="dots")

    assert parse_item_ids(unknown)[0] == get_item_id(CLOTH)
    assert parse_item_ids(known)[0] == get_item_id(CLOTH)
    similar_ids = [
        item
        for item in parse_item_ids(known)[1:]
        if "Same pattern" not in known.text.split(f'/items/{item}"')[1][:900]
    ]
    assert Item.objects.get(pk=similar_ids[0]).style.name == "dots"


def test_explanation_link_uses_matching_query_image(visitor):
    page = search_by_photos(visitor, PUBLIC_SAMPLES[0], CLOTH)

    for query_image_id, cloth in zip(
        SearchRound.objects.get().query_image_ids, (PUBLIC_SAMPLES[0], CLOTH), strict=True
    ):
        assert (
            f"/examples/{query_image_id}/why/{Image.objects.get(name=get_sample_path(cloth)).pk}?"
            in page.text
        )


def test_shared_search_shows_link_and_export_filename_replaces_slash(curator):
    url = get_final_path(search_by_photos(curator))
    assert "Link to share" not in curator.get(url).text

    curator.post(url[:-1] + "keep", {"name": "Spring 2027/28", "shared": "on"})

    assert f'value="http://testserver{url}"' in curator.get(url).text
    assert "Spring 2027-28.csv" in curator.get(f"{url}/results.csv")["Content-Disposition"]


def test_deleting_all_searches_requires_confirmation(visitor):
    url = get_final_path(search_by_photos(visitor))

    assert "Delete your recent searches?" in visitor.get("/searches/delete").text
    assert visitor.get(url).status_code == 200
    visitor.post("/searches/delete")
    assert visitor.get(url).status_code == 404


@pytest.mark.no_workers
def test_card_has_shop_link_only_for_purchasable_items(visitor, tmp_path):
    rows = """\
id,title,price,currency,stock,link,culture,date
1,Priced,125000,INR,2,https://shop.example/1,,
2,Gone,900,INR,0,https://shop.example/2,,
3,Unpriced,,,,https://shop.example/3,,
2024.7,Mantle,,,,https://museum.example/4,Paracas,100 BCE
"""
    run_import(write_files(tmp_path, {"rows.csv": rows}) / "rows.csv", publish=True)

    page = visitor.get("/browse").text

    assert sorted(re.findall(r'class="shop" href="([^"]+)"', page)) == [
        f"https://shop.example/{n}" for n in (1, 3)
    ]
    assert "₹1,25,000" in page
    assert "<span>2024.7</span><span>Paracas</span><span>100 BCE</span>" in html.unescape(page)


@pytest.mark.no_workers
def test_language_follows_accept_language_until_switched(visitor):
    spanish = {"Accept-Language": "es-MX,es;q=0.9"}
    assert "Traducido por un modelo de lenguaje" in visitor.get("/", headers=spanish).text
    assert "No existe esa pieza" in visitor.get("/items/9", headers=spanish).text

    visitor.post("/language", {"language": "hi", "next": "/"})

    assert "फ़ोटो से कपड़ा ढूँढें" in visitor.get("/", headers=spanish).text
