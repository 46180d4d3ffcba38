import pytest
from django.test import Client
from django.urls import reverse

from motifs.accounts import users
from motifs.catalogue import collections
from motifs.models import Item, QueryImage, User
from tests.support.actions import (
    get_result_item_ids,
    parse_item_ids,
    post_api_feedback,
    post_api_search,
    run_import,
)
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, write_files

HIDDEN_CLOTHS = [cloth for cloth in get_cloth_samples(30, seed=3) if cloth.style == "ikat"]
PHOTO = encode_test_jpeg(HIDDEN_CLOTHS[0].pixels)


@pytest.fixture
def collection_to_hide(tmp_path):
    scans = {
        f"hush/hush-{number}.jpg": encode_test_jpeg(cloth.pixels)
        for number, cloth in enumerate(HIDDEN_CLOTHS)
    }
    return run_import(write_files(tmp_path, scans), "Hush", publish=True).collection


@pytest.mark.parametrize("hide_method", ["private collection", "withheld items"])
def test_hidden_item_is_absent_from_all_pages_and_stored_searches(
    visitor, curator, collection_to_hide, hide_method
):
    stored_search = post_api_search(visitor, PHOTO).json()
    item, image = stored_search["results"][0]["item"], stored_search["results"][0]["image"]
    assert stored_search["results"][0]["file"] == "hush/hush-0.jpg"
    post_api_feedback(visitor, stored_search, relevant=[item])
    query_image = QueryImage.objects.get(session=stored_search["session"])
    explanation_url = reverse("why", args=[stored_search["session"], query_image.pk, image])
    similar_search_url = visitor.post("/search/like", {"image": image}).url
    similar_query_image = QueryImage.objects.get(session=similar_search_url.split("/")[2])
    item_urls = [
        f"/items/{item}",
        *(f"/images/{image}/{name}" for name in ("thumbnail.jpg", "page.jpg", "zoom.jpg", "part")),
        explanation_url,
        f"{explanation_url}/result.png",
        similar_query_image.image_url,
        similar_query_image.full_image_url,
    ]
    assert {visitor.get(url).status_code for url in item_urls} == {200}
    hidden_item_ids = set(collection_to_hide.items.values_list("pk", flat=True))

    if hide_method == "private collection":
        collections.set_collection_public(collection_to_hide, False)
    else:
        collection_to_hide.items.update(hidden_reason="curator")

    assert {visitor.get(url).status_code for url in [*item_urls, f"/images/{image}/original"]} == {404}
    assert {curator.get(url).status_code for url in item_urls} == {200}
    assert visitor.post("/search/like", {"image": image}).status_code == 404
    assert post_api_feedback(visitor, stored_search, relevant=[item]).status_code == 400
    new_search = post_api_search(visitor, PHOTO)
    api_responses = [
        new_search,
        visitor.get(f"/api/sessions/{stored_search['session']}"),
        post_api_feedback(visitor, stored_search),
    ]
    round_urls = [
        f"/searches/{stored_search['session']}/1",
        f"/searches/{stored_search['session']}/2?right={item}",
        similar_search_url,
    ]
    listing_urls = [
        "/",
        "/browse",
        f"/browse?collection={collection_to_hide.pk}",
        new_search.json()["results"][0]["url"],
    ]
    pages = [visitor.get(url) for url in round_urls + listing_urls]
    for response in api_responses + pages:
        assert response.status_code == 200
        assert "hush" not in response.text.lower()
        assert f"/images/{image}/" not in response.text
    assert not hidden_item_ids & {
        item_id for api_response in api_responses for item_id in get_result_item_ids(api_response.json())
    }
    assert len(new_search.json()["results"]) == 20
    assert parse_item_ids(visitor.get("/browse?q=hush")) == []
    assert get_result_item_ids(post_api_search(curator, PHOTO).json())[0] == item


def test_user_search_is_private_until_shared_and_then_read_only(visitor, curator, admin):
    result = post_api_search(curator, PHOTO).json()
    session = f"/searches/{result['session']}/"
    urls = [f"{session}1", f"/api/sessions/{result['session']}", QueryImage.objects.last().image_url]
    assert {client.get(url).status_code for client in (visitor, admin) for url in urls} == {404}

    curator.post(f"{session}keep", {"shared": "on"})

    for client in (visitor, admin):
        assert {client.get(url).status_code for url in urls} == {200}
        assert {client.post(session + action).status_code for action in ("1/refine", "keep", "delete")} == {
            403
        }
    curator.post(f"{session}delete")
    assert curator.get(urls[0]).status_code == 404


def test_import_publish_and_delete_require_admin(visitor, curator, admin):
    item = Item.objects.first()
    collection, job = item.collection, item.collection.imports.get()
    read_urls = ["/imports/", *(f"/imports/{job.pk}{page}" for page in ("", "/failures.csv", "/report.csv"))]
    write_urls = ["/imports/", "/imports/sample", f"/imports/{job.pk}/undo"]
    write_urls += [f"/collections/{collection.pk}/{action}" for action in ("publish", "delete")]
    staff_read_urls = [f"/collections/{collection.pk}/export.csv", f"/images/{item.images.get().pk}/original"]

    for client in (visitor, curator):
        assert {client.get(url).status_code for url in read_urls} == {403}
        assert {client.post(url).status_code for url in write_urls} == {403}
    assert {admin.get(url).status_code for url in read_urls} == {200}
    assert {visitor.get(url).status_code for url in staff_read_urls} == {403}
    assert {curator.get(url).status_code for url in staff_read_urls} == {200}


@pytest.mark.no_workers
def test_extra_fields_are_staff_only_until_made_public(visitor, curator, admin, tmp_path):
    write_files(tmp_path, {"rows.csv": "id,title,valuation,shelf mark\n1,Shawl,9000 guilders,B-12\n"})
    collection = run_import(tmp_path / "rows.csv", publish=True).collection
    url = collection.items.get().get_absolute_url()

    assert "guilders" in curator.get(url).text
    assert "Shawl" in visitor.get(url).text
    assert "B-12" not in visitor.get(url).text
    assert parse_item_ids(visitor.get("/browse?q=guilders")) == []

    assert (
        curator.post(f"/collections/{collection.pk}/extra-fields", {"public": "shelf mark"}).status_code
        == 403
    )
    admin.post(f"/collections/{collection.pk}/extra-fields", {"public": "shelf mark"})

    assert "B-12" in visitor.get(url).text
    assert "guilders" not in visitor.get(url).text


@pytest.mark.no_workers
def test_first_admin_link_is_single_use(visitor):
    link = reverse("first-admin", args=[users.get_first_admin_token()])
    form = {"username": "keeper", "password1": "warp and weft 7", "password2": "warp and weft 7"}
    assert visitor.post("/welcome/guess", form).status_code == 404

    visitor.post(link, form)

    assert User.objects.get().is_admin
    assert visitor.get("/imports/").status_code == 200
    assert Client().post(link, form | {"username": "second"}).status_code == 404
    assert Client().post("/sign-in", {"username": "keeper", "password": "warp and weft 7"}).status_code == 302


@pytest.mark.no_workers
def test_form_post_requires_csrf_token():
    assert Client(enforce_csrf_checks=True).post("/search/like", {"image": 1}).status_code == 403
