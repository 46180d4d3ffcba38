"""Counters of visitors' searches and clicks."""

from datetime import timedelta

import pytest
from django.utils import timezone

from motifs.access import COMMAND_LINE_VIEWER
from motifs.models import AnalyticsCounter, Item
from motifs.operations.tasks import run_cleanup
from motifs.shop import analytics
from tests.support.actions import (
    PUBLIC_SAMPLES,
    build_upload,
    get_result_item_ids,
    post_api_feedback,
    post_api_search,
    run_import,
)
from tests.support.helpers import encode_test_jpeg, write_files


def build_monthly_report():
    return analytics.build_report(COMMAND_LINE_VIEWER, 30)


def test_search_is_counted_once_and_report_lists_sold_out_items(visitor, curator, admin, tmp_path):
    AnalyticsCounter.objects.all().delete()
    photo = encode_test_jpeg(PUBLIC_SAMPLES[2].pixels)
    rows = "title,price,was,currency,stock,link,image\nRed ikat,49.90,60,EUR,0,https://shop.example/7,7.jpg"
    directory = write_files(tmp_path, {"rows.csv": rows, "7.jpg": photo})
    item = run_import(
        directory / "rows.csv", "Shop", publish=True, columns={"was": "former_price"}
    ).collection.items.get()

    body = post_api_search(visitor, photo, price_from="49.9", price_to="50").json()
    post_api_feedback(visitor, body, relevant=get_result_item_ids(body))
    visitor.post(
        "/embed/search", {"image": build_upload(photo), "collection": item.collection_id}, follow=True
    )
    post_api_search(curator, photo)
    assert post_api_search(visitor, photo, price_to="49").json()["results"] == []

    (result,) = body["results"]
    pricing = [result[name] for name in ("price", "former_price", "currency", "link")]
    assert pricing == [49.9, 60, "EUR", "https://shop.example/7"]
    assert build_monthly_report().totals == {"search": 3, "found": 2, "nothing": 1, "click": 0}
    assert build_monthly_report().found == build_monthly_report().sold_out == [(item, 2)]
    assert admin.get("/demand/").text.count("Red ikat") == 2
    Item.objects.filter(pk=item.pk).update(stock=3)
    assert build_monthly_report().sold_out == []


@pytest.mark.no_workers
def test_visitor_clicks_are_counted_and_attributed_to_merge_target(sample_items, visitor, curator):
    Item.objects.update(link="https://shop.example/1")
    for client, number in ((visitor, "1"), (visitor, "2"), (curator, "1")):
        assert client.post("/shop-clicks", {"item": sample_items[number].pk}).status_code == 204
    Item.objects.filter(identifier="2").update(merged_into=sample_items["1"], is_deleted=True)

    assert visitor.post("/shop-clicks", {"item": sample_items["2"].pk}).status_code == 404
    assert build_monthly_report().clicked == [(sample_items["1"], 2)]


@pytest.mark.no_workers
def test_zero_result_phrases_are_capped_expire_and_exclude_personal_data(
    sample_items, visitor, curator, monkeypatch
):
    monkeypatch.setattr(analytics, "MAX_PHRASES_PER_DAY", 2)
    personal_queries = ("me@home.example", "call 98765 43210")
    for text_query in (*personal_queries, "mantle", "Lehenga", "dupatta", "kurta", " lehenga "):
        visitor.get("/browse", {"q": text_query})
    curator.get("/browse", {"q": "lehenga"})

    assert build_monthly_report().not_found == [("lehenga", 2), ("dupatta", 1)]
    assert build_monthly_report().totals == {"search": 7, "found": 0, "nothing": 6, "click": 0}

    AnalyticsCounter.objects.filter(text_query="dupatta").update(
        day=timezone.localdate() - timedelta(analytics.RETENTION_DAYS)
    )
    run_cleanup()
    assert set(AnalyticsCounter.objects.values_list("text_query", flat=True)) == {"", "lehenga"}
