import pytest
from django.test import Client

from motifs.models import ApiToken, User
from tests.support.actions import (
    get_stored_values,
)
from tests.support.staff_actions import create_token_client, parse_secret

PASSWORD_FORM = dict.fromkeys(["new_password1", "new_password2"], "warp and weft 7")


@pytest.mark.no_workers
def test_invitation_and_reset_links_are_single_use(admin):
    link, new_user_client = (
        parse_secret(admin.post("/users/", {"username": "newcomer", "role": "curator"})),
        Client(),
    )

    new_user_client.post(link, PASSWORD_FORM)

    assert [new_user_client.get(url).status_code for url in ("/drafts/", "/users/", link)] == [200, 403, 404]
    user = User.objects.get(username="newcomer")
    admin.post(f"/users/{user.pk}", {"role": "admin", "active": "on"})
    assert new_user_client.get("/users/").status_code == 200
    stale, fresh = (parse_secret(admin.post(f"/users/{user.pk}/reset")) for _ in range(2))
    assert [new_user_client.get(url).status_code for url in ("/drafts/", stale, fresh)] == [403, 404, 200]


@pytest.mark.no_workers
def test_last_admin_cannot_be_demoted_or_deactivated(admin):
    url = f"/users/{User.objects.get().pk}"

    for form in ({"role": "curator", "active": "on"}, {"role": "admin"}):
        assert "needs one admin" in admin.post(url, form).text
    assert admin.get("/users/").status_code == 200


@pytest.mark.no_workers
def test_token_can_edit_items_until_revoked(admin, curator, visitor, sample_items):
    api_client, item = create_token_client(admin, "curator"), sample_items["4"]
    url = f"/api/items/{item.pk}"

    def patch_item(client, **body):
        return client.patch(url, body, content_type="application/json")

    base_values = visitor.get(url).json()["fields"]
    assert (
        patch_item(api_client, fields={"title": "Apron", "stock": 3}, seen=base_values, withheld=True).json()[
            "fields"
        ]["stock"]
        == "3"
    )
    assert patch_item(api_client, fields={"title": "Skirt"}, seen=base_values).status_code == 409
    assert "“deleted”" in patch_item(api_client, fields={"deleted": "yes"}).json()["detail"]
    assert patch_item(curator, fields={"title": "By cookie"}).status_code == 401
    assert get_stored_values(item)["title"] == "Apron"
    assert "by curator" in curator.get(f"/items/{item.pk}/history").text
    assert [
        client.get("/api/items", {"material": "wool"}).json()["count"] for client in (api_client, visitor)
    ] == [1, 0]
    assert [api_client.delete(url).status_code, api_client.get(url).status_code] == [204, 404]
    assert api_client.post(f"{url}/restore").json()["item"] == item.pk
    assert api_client.get("/api/imports").status_code == api_client.get("/drafts/").status_code == 403

    admin.post("/tokens/", {"revoke": ApiToken.objects.get().pk})
    assert api_client.get(url).status_code == 401
