import random
import re
from collections import Counter

import pytest
from PIL import Image as Pillow

from motifs.access import Viewer
from motifs.browse import facet_counts
from motifs.catalogue import sets
from motifs.models import Collection, Image, Item, Term, User
from tests.support.actions import (
    PUBLIC_SAMPLES,
    build_upload,
    get_result_files,
    get_result_item_ids,
    parse_facet_counts,
    parse_item_ids,
    post_api_search,
    run_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    simulate_photo_jpeg,
    write_files,
    write_sample_images,
)


def get_listed_identifiers(page, records):
    identifier_by_id = {item.pk: identifier for identifier, item in records.items()}
    return "".join(sorted(identifier_by_id[item] for item in parse_item_ids(page)))


@pytest.fixture
def get_browse_page(visitor, sample_items):
    def get_page(status=200, **params):
        page = visitor.get("/browse", {"collection": sample_items["1"].collection_id, **params})
        assert page.status_code == status
        return page

    return get_page


@pytest.mark.no_workers
def test_facet_counts_equal_linked_result_counts(visitor, sample_items, get_browse_page):
    page = get_browse_page()

    counts = parse_facet_counts(page)
    expected = {
        "Wari": 2,
        "Bird": 2,
        "Cotton": 2,
        "Camelid hair": 2,
        "Feathers (macaw, parrot)": 1,
        "Peru": 3,
        "600–699": 2,
        "Has no style": None,
        "Has no image": None,
    }
    assert {label: counts.get(label) for label in expected} == expected
    links = re.findall(r'class="choice" href="([^"]+)" rel="nofollow">.*?<small>(\d+)<', page.text, re.S)
    assert len(links) > 12
    for link, count in links:
        assert len(parse_item_ids(visitor.get("/browse" + link.replace("&amp;", "&")))) == int(count)


@pytest.mark.no_workers
def test_filters_combine_with_text_query_and_tolerate_accents_and_typos(sample_items, get_browse_page):
    cases = [
        ({"material": ["cotton", "CAMELID HAIR"]}, "1"),
        ({"from": 50, "to": 649}, "23"),
        ({"to": 0}, "2"),
        ({"style": "Nazca"}, ""),
        ({"q": "tunica"}, "1"),
        ({"q": "TU\u0301NICA feline"}, "1"),
        ({"q": "lowicz"}, "4"),
        ({"q": "birds of peru"}, "12"),
        ({"q": "embro"}, "2"),
        ({"q": "mantel"}, "2"),
        ({"q": "tapsetry"}, "1"),
        ({"q": "camelid", "style": "paracas"}, "2"),
        ({"q": "xylophone"}, ""),
        ({"q": "'); & | !\\ :* \0"}, ""),
    ]
    assert [
        (params, get_listed_identifiers(get_browse_page(**params), sample_items)) for params, _ in cases
    ] == cases
    assert "must be one of" in get_browse_page(400, colour="plaid").text
    assert "must be a whole number" in get_browse_page(400, **{"from": "soon"}).text


@pytest.mark.no_workers
def test_facet_counts_exclude_hidden_items(curator, sample_items, get_browse_page):
    assert parse_item_ids(get_browse_page(q="aprn")) == [sample_items["4"].pk]
    assert {"Poland", "Wool"} <= parse_facet_counts(get_browse_page()).keys()

    Item.objects.filter(pk=sample_items["4"].pk).update(hidden_reason="curator")

    assert parse_facet_counts(get_browse_page())["Cotton"] == 2
    assert not {"Poland", "Wool"} & parse_facet_counts(get_browse_page()).keys()
    assert parse_item_ids(get_browse_page(q="aprn")) == parse_item_ids(get_browse_page(q="apron")) == []
    assert parse_facet_counts(curator.get("/browse"))["Poland"] == 1


@pytest.mark.no_workers
def test_private_items_do_not_affect_spelling_correction(sample_items, get_browse_page, tmp_path):
    rows = "id,title\n" + "".join(f"{letter},mantel{letter}\n" for letter in "abcfghjkmnop")
    run_import(write_files(tmp_path, {"private.csv": rows}) / "private.csv", "Vault")

    assert parse_item_ids(get_browse_page(q="mantel")) == [sample_items["2"].pk]


@pytest.mark.no_workers
def test_former_price_is_struck_through_on_every_page(curator, sample_items):
    reduced, unchanged = sample_items["1"], sample_items["2"]
    Item.objects.filter(pk=reduced.pk).update(price=45, former_price=1200.5, currency="EUR")
    Item.objects.filter(pk=unchanged.pk).update(price=45, former_price=45, currency="EUR")
    owner = Viewer(User.objects.get(), is_staff=True)
    set_url = sets.add_to_set(owner, "Sale", [reduced.pk, unchanged.pk])[0].get_absolute_url()

    for url in ("/browse", reduced.get_absolute_url(), set_url, f"{set_url}sheet"):
        assert re.findall(r"€45 <s .*?</span>(.*?)</s>", curator.get(url).text) == ["€1,200.50"], url


@pytest.mark.no_workers
@pytest.mark.parametrize("seed", range(3))
def test_facet_counts_are_exact_across_chunks(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(facet_counts, "_ITEM_BATCH_SIZE", 7)
    ids = [2**24 - 1, *rng.sample(range(10**6, 2**24 - 1), 299)]
    terms = Term.objects.bulk_create(
        Term(pk=pk, kind=rng.choice(Term.Kind.values), name=f"t{pk:09}") for pk in ids
    )
    arrays = [rng.sample([*ids, *range(-200, 0)], rng.choice([0, 1, 10, 500])) for _ in range(40)]
    collection = Collection.objects.create(name="Counted")
    Item.objects.bulk_create(
        Item(collection=collection, key=n, facets=item_facets) for n, item_facets in enumerate(arrays)
    )

    counts = facet_counts.build_facet_counts(
        facet_counts.count_facets(collection.items.all()), terms_per_kind=9
    )

    expected = Counter(facet for item_facets in arrays for facet in item_facets)
    assert counts.builtin == {facet: count for facet, count in expected.items() if facet < 0}
    terms_by_frequency = sorted(terms, key=lambda term: (-expected[term.pk], term.name))
    assert counts.terms == {
        kind: [(term.name, expected[term.pk]) for term in terms_by_frequency if term.kind == kind][:9]
        for kind in Term.Kind.values
    }


def test_photo_search_with_selective_filter_returns_all_matching_items(visitor):
    dots = {get_sample_path(cloth) for cloth in PUBLIC_SAMPLES if cloth.style == "dots"}

    assert (
        set(
            get_result_files(
                post_api_search(visitor, simulate_photo_jpeg(PUBLIC_SAMPLES[2]), style="dots").json()
            )
        )
        == dots
    )
    assert (
        set(
            get_result_files(
                post_api_search(visitor, simulate_photo_jpeg(PUBLIC_SAMPLES[2]), q="dots").json()
            )
        )
        == dots
    )


def test_removing_filter_restores_excluded_instance_match(visitor):
    first = visitor.post(
        "/search",
        {"image": build_upload(simulate_photo_jpeg(PUBLIC_SAMPLES[2])), "filters": "style=dots"},
        follow=True,
    )
    assert "Same cloth" not in first.text
    assert len(parse_item_ids(visitor.get(first.redirect_chain[-1][0], {"apart": 1}))) == 9

    second = visitor.post(first.redirect_chain[-1][0] + "/refine", {"filters": ""}, follow=True)

    assert "Same cloth" in second.text
    assert parse_item_ids(second)[0] == Image.objects.get(name=get_sample_path(PUBLIC_SAMPLES[2])).item_id


def test_colour_and_other_colours_filters_restrict_results(visitor):
    cloth = next(cloth for cloth in PUBLIC_SAMPLES if cloth.name.startswith("indigo-dots"))
    image = Image.objects.get(name=get_sample_path(cloth))

    blue = get_result_files(post_api_search(visitor, encode_test_jpeg(cloth.pixels), colour="blue").json())
    other_colours_page = visitor.post(
        "/search/like", {"image": image.pk, "only": "other-colours"}, follow=True
    )

    assert blue[0] == get_sample_path(cloth)
    assert not any("madder" in name for name in blue)
    names = [str(Item.objects.get(pk=item)) for item in parse_item_ids(other_colours_page)]
    assert names[0].endswith(f"dots-{cloth.design + 1}")
    assert not any(name.startswith("indigo-dots") for name in names)
    assert "?colour=blue" in visitor.get(image.item.get_absolute_url()).text


def test_in_stock_items_rank_after_sold_out_instance_match(visitor, tmp_path):
    stock = get_cloth_samples(8, seed=11)
    rows = "".join(
        f"{n},{get_sample_path(c)},45.5,EUR,{int(n in (5, 6))},https://shop.example/{n}\n"
        for n, c in enumerate(stock)
    )
    write_files(
        write_sample_images(tmp_path, stock), {"rows.csv": "sku,image,price,currency,stock,link\n" + rows}
    )
    shop = run_import(tmp_path / "rows.csv", "Shop", publish=True).collection
    shop.items.filter(identifier="5").update(link="javascript:alert(1)")

    body = post_api_search(visitor, simulate_photo_jpeg(stock[2]), collection="Shop").json()

    results = body["results"]
    assert results[0]["file"] == get_sample_path(stock[2])
    assert results[0]["same_cloth"]
    assert [result["sold_out"] for result in results] == [True, False, False] + [True] * 5
    assert [result["score"] for result in results] == sorted((r["score"] for r in results), reverse=True)
    page = visitor.get(f"/searches/{body['session']}/1", {"apart": 1})
    assert parse_item_ids(page) == get_result_item_ids(body)
    assert "€45.50" in page.text
    assert 'href="https://shop.example/6"' in page.text
    assert "javascript:" not in page.text
    assert set(parse_item_ids(visitor.get("/browse", {"collection": shop.pk}))[:2]) == set(
        get_result_item_ids(body)[1:3]
    )


def test_recent_searches_are_scoped_to_browser(visitor):
    def list_search_urls(client):
        return re.findall(r'class="face" href="(/searches/[^"]+)"', client.get("/searches/").text)

    photo = encode_test_jpeg(Pillow.new("RGB", (64, 64), "teal"))
    urls = [visitor.post("/search", {"image": build_upload(photo)}).url[:-1] for _ in range(3)]
    assert (list_search_urls(visitor), list_search_urls(type(visitor)())) == (urls[::-1], [])

    visitor.post(urls[1] + "delete")
    assert list_search_urls(visitor) == [urls[2], urls[0]]
    visitor.post("/searches/delete")
    assert (list_search_urls(visitor), visitor.get(urls[0]).status_code) == ([], 404)
