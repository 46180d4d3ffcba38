"""Request every URL of the site, with one private item whose text fields all contain markup."""

import csv
import io
import re
from html import escape
from unittest import mock
from urllib.parse import urlencode

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver, get_resolver

from motifs.access import Viewer
from motifs.catalogue import editing, sets
from motifs.core import raw_sql
from motifs.fields.definitions import FIELDS
from motifs.models import ChangeSet, Item, ItemRedirect, QueryImage, SearchSession, User
from motifs.review import duplicates
from motifs.web.decorators import is_visitor_view
from tests.support.actions import PUBLIC_SAMPLES, post_api_search, run_import
from tests.support.helpers import encode_test_jpeg, get_sample_path, wait_until, write_files

SECRET = "zqhush"
MARKUP = f"<zq x=\"'>{SECRET}"
PRIVATE_PARAMETER_PATTERN = r"\b(item_id|image_id|collection_id|job_id|change_id|pair_id|user_id|number)>"
STAFF_URL_PATTERN = (
    r"/(drafts|selection|review|duplicates|terms|changes|bin|sets/$|items/\d+/(?!manifest)"
    r"|images/\d+/original|collections/\d+/(export|completeness|introduction))"
)
ADMIN_URL_PATTERN = (
    r"/(imports|status|users|tokens|methods|site/|feeds|demand|bin/empty"
    r"|collections/($|\d+/(publish|delete|resolution|extra-fields)))"
)
API_AND_ACCOUNT_PATHS = r"/(api/|password|welcome/|sign-in|sign-out)"
REJECTED_STATUSES = (401, 403, 404, 405)


def iter_routes(patterns, prefix="/"):
    """Yield each route with the dotted path of its view."""
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from iter_routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern), pattern.callback


@pytest.fixture
def urls_by_route(admin, curator, tmp_path):
    """A concrete URL for each route. The search session and the set that contain the item are shared."""
    text_fields = [
        name
        for name in FIELDS
        if name not in ("year_from", "year_to", "price", "former_price", "currency", "stock", "link")
    ]
    rows = io.StringIO()
    csv.writer(rows).writerows(
        [[*text_fields, "image", MARKUP], [*[MARKUP] * len(text_fields), f"{MARKUP}.jpg", MARKUP]]
    )
    write_files(
        tmp_path, {"rows.csv": rows.getvalue(), f"{MARKUP}.jpg": encode_test_jpeg(PUBLIC_SAMPLES[2].pixels)}
    )
    job = run_import(tmp_path / "rows.csv", MARKUP)
    job.draft_values = {}
    job.save()
    item, owner = job.collection.items.get(), Viewer(User.objects.get(username="curator"), is_staff=True)
    image = item.images.get()
    curator.post(
        f"/items/{item.pk}/motifs",
        {"motif": MARKUP, "note": MARKUP, "left": 0, "top": 0, "right": 50, "bottom": 50},
    )
    session = post_api_search(curator, encode_test_jpeg(PUBLIC_SAMPLES[2].pixels)).json()["session"]
    SearchSession.objects.update(is_shared=True)
    item_set, _ = sets.add_to_set(owner, "A set", [item.pk])
    item_set.is_shared = True
    item_set.save()
    wait_until(lambda: not duplicates.request_comparisons())
    route_arguments = {
        "item_id": item.pk,
        "image_id": image.pk,
        "collection_id": job.collection_id,
        "job_id": job.pk,
        "change_id": ChangeSet.objects.exclude(kind=ChangeSet.Kind.SET).latest("pk").pk,
        "pair_id": duplicates.get_open_pairs(owner)
        .get(newer=image, older__name=get_sample_path(PUBLIC_SAMPLES[2]))
        .pk,
        "user_id": owner.user.pk,
        "session_id": session,
        "query_image_id": QueryImage.objects.get().pk,
        "set_id": item_set.pk,
        "round_number": 1,
        "size": "thumbnail",
        "name": "result",
        "kind": "style",
        "queue": "unlabelled",
        "action": "undo",
        "token": "guess",
        "number": ItemRedirect.objects.create(pk=10**9, identifier="P.1", merged_into=item).identifier,
        "region": "full",
        "dimensions": "100,",
        "rotation": 0,
        "filename": "default.jpg",
    }
    all_routes = sorted(dict(iter_routes(get_resolver().url_patterns)), key=len)
    urls = {
        route: re.sub(r"<(?:\w+:)?(\w+)>", lambda match: str(route_arguments[match[1]]), route)
        for route in all_routes
    }
    return urls | {
        "/terms/<slug:kind>/describe": "/terms/style/describe?term=ikat",
        "/compare?<item_id>": f"/compare?item={item.pk}",
        "/compare?<image_id>": f"/compare?image={image.pk}",
    }


def get_response_text(response):
    content = b"".join(response) if response.streaming else response.content
    return content.decode(errors="ignore") + str(response.headers)


def test_every_url_enforces_access_and_escapes_markup(urls_by_route, visitor, curator, admin):
    item = Item.objects.get(title=MARKUP)
    form = {
        "item": item.pk,
        "image": item.images.get().pk,
        "action": "delete",
        "right": item.pk,
        "keep": "older",
    }
    query = {"q": SECRET[:-1], "style": "ikat", "term": "ikat"}
    views = dict(iter_routes(get_resolver().url_patterns))
    escaped_page_count, change_count = 0, ChangeSet.objects.count()
    for route, url in urls_by_route.items():
        is_staff_url, is_admin_url = re.match(STAFF_URL_PATTERN, url), re.match(ADMIN_URL_PATTERN, url)
        if route in views and not (is_visitor_view(views[route]) or re.match(API_AND_ACCOUNT_PATHS, url)):
            assert is_staff_url or is_admin_url, f"Say above who may use {url}."
        for response in (
            visitor.get(url),
            visitor.get(f"{url}{'&' if '?' in url else '?'}{urlencode(query)}"),
            visitor.post(url, form),
            visitor.delete(url),
            # In another site's frame, everyone is a visitor.
            admin.get(f"/embed{url}"),
        ):
            assert response.status_code < 500, url
            assert SECRET not in get_response_text(response), url
            assert not re.search(
                rf"/(images|iiif)/{form['image']}/", get_response_text(response).replace(url, "")
            ), url
            if re.search(PRIVATE_PARAMETER_PATTERN, route) or is_staff_url or is_admin_url:
                assert response.status_code in REJECTED_STATUSES, url

        if is_admin_url and url != "/imports/files":
            for response in (curator.get(url), curator.post(url, form)):
                assert response.status_code in (403, 405), url
        # Back and reload can ask a browser for any address.
        assert (
            url.startswith("/api/") or admin.get(url, headers={"Accept": "text/html"}).status_code != 405
        ), url
        for client in (curator, admin):
            response = client.get(url)
            assert response.status_code < 500, url
            if "html" in response.get("Content-Type", ""):
                assert "<zq" not in response.text, url
                escaped_page_count += escape(MARKUP) in response.text
            is_allowed = (client is admin and "<slug:name>" not in route) if is_admin_url else is_staff_url
            if is_allowed:
                assert response.status_code in (200, 405), url

    assert len(urls_by_route) > 115
    assert escaped_page_count > 40
    assert ChangeSet.objects.count() == change_count
    assert not Item.objects.get(pk=item.pk).is_deleted


def test_query_count_does_not_grow_with_row_count(urls_by_route, admin, tmp_path):
    owner = Viewer(User.objects.get(username="admin"), is_staff=True)
    item = Item.objects.get(title=MARKUP)

    def add_rows(count):
        rows = "".join(f"{count}-{n},style {count} {n},motif {n},{n % 2}.jpg\n" for n in range(count))
        scans = {f"{n}.jpg": encode_test_jpeg(PUBLIC_SAMPLES[n].pixels) for n in range(2)}
        directory = write_files(
            tmp_path / str(count), {"rows.csv": "id,style,motifs,image\n" + rows, **scans}
        )
        ids = list(
            run_import(directory / "rows.csv", f"More {count}").collection.items.values_list("pk", flat=True)
        )
        for number, pk in enumerate(ids):
            user = User.objects.create(username=f"user {pk}")
            user.tokens.create(name="token", digest=str(pk))
            editing.bulk_edit_items(
                Viewer(user, is_staff=True), [item.pk, pk], {"maker": f"{count} {number}"}, f"new {pk}"
            )
            sets.add_to_set(owner, f"Set {pk}", ids)
            admin.post("/search/like", {"image": item.images.get().pk})
        sets.add_to_set(Viewer(User.objects.get(username="curator"), is_staff=True), "A set", ids)
        editing.delete_items(owner, ids[::2])
        wait_until(lambda: not duplicates.request_comparisons())

    def count_queries():
        counts = {}
        for url in [*urls_by_route.values()] * 2:
            cursor_spy = mock.patch.object(raw_sql, "_open_cursor", wraps=raw_sql._open_cursor)
            with CaptureQueriesContext(connection) as captured, cursor_spy as cursors:
                get_response_text(admin.get(url))
            counts[url] = len(captured) + cursors.call_count
        return counts

    add_rows(2)
    baseline_counts = count_queries()
    add_rows(12)

    assert {
        url: (baseline_counts[url], count)
        for url, count in count_queries().items()
        if count > baseline_counts[url] + 1
    } == {}
