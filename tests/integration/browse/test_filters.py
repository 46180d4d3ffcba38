import random
from collections import Counter

import pytest
from django.db.models import Q
from django.http import QueryDict

from motifs import access
from motifs.access import COMMAND_LINE_VIEWER, Viewer
from motifs.browse import facet_counts, facet_panel, facets, filtering, item_lists
from motifs.browse.filtering import FilterSet
from motifs.browse.tasks import COMPACT_COUNTS_JOB, REFRESH_DOCUMENTS_JOB
from motifs.catalogue import persistence
from motifs.core.errors import MotifsError
from motifs.models import Collection, FacetCount, Item
from tests.support.released_database import ReleasedDatabase

pytestmark = pytest.mark.no_workers


def parse_filters(query="", viewer=None):
    return FilterSet(viewer or Viewer(), filtering.parse_filter_params(QueryDict(query)))


def get_matching_keys(query):
    key_by_id = dict(Item.objects.values_list("pk", "key"))
    return "".join(key_by_id[pk] for pk in item_lists.get_ordered_item_ids(parse_filters(query), 0))


def get_facet_options(panel):
    return {group.name: {option.label: option.count for option in group.options} for group in panel.groups}


@pytest.fixture
def shop_item_ids():
    collection = Collection.objects.create(name="Shop", is_public=True)
    rows = {
        "a": {
            "price": "900",
            "currency": "INR",
            "object_type": "Saree",
            "year_from": "1950",
            "year_to": "1950",
        },
        "b": {"price": "45.5", "currency": "USD", "object_type": "Saree", "culture": "Tamil"},
        "c": {
            "price": "50",
            "currency": "INR",
            "object_type": "Shawl",
            "year_from": "1850",
            "year_to": "1860",
        },
        "d": {"object_type": "Shawl", "maker": "Workshop"},
    }
    persistence.save_items((Item(collection=collection, key=key), values) for key, values in rows.items())
    return {item.key: item.pk for item in collection.items.all()}


def test_prices_are_filtered_and_sorted_in_one_currency(shop_item_ids):
    cases = {
        "price_to=100": "c",
        "price_to=100&currency=USD": "b",
        "price_from=50&price_to=900": "ac",
        "price_from=0": "ac",
        "currency=USD": "abcd",
        "sort=price": "cabd",
        "sort=-price": "acbd",
        "sort=price&currency=USD": "bcad",
        "sort=date": "cabd",
        "sort=-date": "acbd",
        "sort=newest": "dcba",
        "object_type=saree&culture=tamil": "b",
        "missing=maker": "abc",
    }
    assert {query: get_matching_keys(query) for query in cases} == cases
    assert facet_panel.build_facet_panel(parse_filters("price_to=100")).currencies == ["INR", "USD"]
    chips = facet_panel.build_active_options(parse_filters("price_to=125000&sort=price"))
    assert [chip.label for chip in chips] == ["Highest price: ₹1,25,000"]
    assert item_lists.sort_item_ids(parse_filters("sort=date"), [shop_item_ids[key] for key in "dabc"]) == [
        shop_item_ids[key] for key in "cadb"
    ]
    assert item_lists.sort_item_ids(parse_filters("sort=date"), []) == []
    for invalid_query in ("price_to=1,5", "price_from=-1", "price_to=NaN", "sort=title"):
        with pytest.raises(MotifsError):
            parse_filters(invalid_query)


def test_visitor_facets_omit_uninformative_options_and_colour_is_single_select(shop_item_ids):
    for key, colour in {"a": "red", "b": "red", "c": "blue"}.items():
        item = Item.objects.get(key=key)
        item.facets.append(facets.COLOURS[colour])
        item.availability = Item.Availability.NO_IMAGE if key == "b" else Item.Availability.AVAILABLE
        item.save()

    assert get_facet_options(facet_panel.build_facet_panel(parse_filters())) == {
        "colour": {"Red": 2, "Blue": 1},
        "object_type": {"Saree": 2, "Shawl": 2},
        "date": {"1800–1899": 1, "1900–1999": 1},
        "only": {"In stock": 3},
    }
    assert (
        get_facet_options(facet_panel.build_facet_panel(parse_filters(viewer=COMMAND_LINE_VIEWER)))["only"][
            "Has no style"
        ]
        == 4
    )
    assert get_facet_options(facet_panel.build_facet_panel(parse_filters(), with_images=True))["colour"] == {
        "Red": 1,
        "Blue": 1,
    }
    assert facet_panel.build_facet_panel(parse_filters("colour=red"), with_images=True).total == 1
    red, blue = facet_panel.build_facet_panel(parse_filters("colour=red")).groups[0].options
    assert (red.query, blue.query, blue.count) == ("", "colour=blue", 1)


@pytest.mark.parametrize("seed", range(2))
def test_stored_facet_counts_equal_recount_after_random_changes(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(facet_counts, "_MAX_UNMERGED_ROWS", 40)
    collections = [Collection.objects.create(name=name, is_public=name != "c") for name in "abc"]

    def generate_values():
        return {
            "collection": rng.choice(collections),
            "facets": rng.sample(range(1, 9), rng.randint(0, 4)),
            "extra": dict.fromkeys(rng.sample(["Store", "Condition", "Donor"], rng.randint(0, 3)), "x"),
            "availability": rng.choice(Item.Availability.values),
            "hidden_reason": "curator" if rng.random() < 0.2 else "",
            **{name: rng.random() < 0.2 for name in ("is_draft", "is_deleted")},
        }

    for step in range(40):
        Item.objects.bulk_create(Item(key=f"{step}.{n}", **generate_values()) for n in range(3))
        ids = list(Item.objects.values_list("pk", flat=True))
        Item.objects.filter(pk__in=rng.sample(ids, 3)).update(
            **dict(rng.sample(list(generate_values().items()), 2))
        )
        Item.objects.filter(pk=rng.choice(ids)).delete()
        Collection.objects.filter(name="b").update(is_public=rng.random() < 0.5)
        COMPACT_COUNTS_JOB.run_next_job()
        for viewer in (Viewer(), COMMAND_LINE_VIEWER):
            condition = access.build_visibility_filter(viewer) & rng.choice([Q(), Q(availability=0)])
            assert facet_counts.get_stored_counts(condition) == facet_counts.count_facets(
                Item.objects.filter(condition)
            )
        for collection in collections:
            names = Counter(name for item in collection.items.all() for name in item.extra)
            assert facet_counts.count_extra_fields(collection) == names
    assert FacetCount.objects.filter(is_merged=True).exists()
    assert FacetCount.objects.filter(is_merged=False).count() <= 40


def test_migrated_item_stays_searchable_and_counted_until_reindexed():
    database = ReleasedDatabase("0018_shops")
    apps = database.apps
    collection = apps.get_model("motifs", "Collection").objects.create(name="Andes", is_public=True)
    item = apps.get_model("motifs", "Item").objects.create(
        collection=collection,
        key="a",
        title="Tapestry платок",
        culture="Wari",
        facets=[facets.get_collection_facet(collection.pk)],
    )
    apps.get_model("motifs", "SearchText").objects.create(item=item, stems="tapestri:1A платок:2A wari:3")
    for stem in ("tapestri", "платок"):
        apps.get_model("motifs", "Word").objects.create(stem=stem)
    database.migrate_to_latest()

    assert facet_panel.build_facet_panel(parse_filters()).total == 1
    assert [get_matching_keys(query) for query in ("q=tapestry", "q=tapsetry", "q=платок")] == ["a"] * 3

    assert REFRESH_DOCUMENTS_JOB.run_next_job()
    assert not REFRESH_DOCUMENTS_JOB.get_due_keys()
    assert [get_matching_keys(query) for query in ("q=tapsetry", "q=палток", "q=andes", "culture=wari")] == [
        "a"
    ] * 4
    assert parse_filters().count_facets(1).terms["culture"] == [("Wari", 1)]
