import re

import pytest
from django.test import Client

from motifs.accounts import users
from motifs.models import User

pytestmark = pytest.mark.no_workers

ACTIVE_CURATOR_FORM = {"role": "curator", "active": "on"}


def create_api_client(user):
    return Client(headers={"Authorization": f"Bearer {users.issue_token(user, 'Sync')}"})


def invite_user(admin, name, role="curator"):
    page = admin.post("/users/", {"username": name, "role": role})
    return re.search(r'id="secret">http://testserver([^<]+)', page.text)[1]


@pytest.mark.parametrize("deactivation_method", ["on the page", "by an older version"])
def test_reactivating_user_does_not_restore_sessions_or_tokens(admin, curator, deactivation_method):
    user = User.objects.get(username="curator")
    api_client, admin_api_client = (
        create_api_client(user),
        create_api_client(User.objects.get(username="admin")),
    )
    admin.post(f"/users/{user.pk}", ACTIVE_CURATOR_FORM)
    assert curator.get("/drafts/").status_code == 200
    assert api_client.get("/api/items").status_code == 200

    if deactivation_method == "on the page":
        admin.post(f"/users/{user.pk}", {"role": "curator"})
    else:
        User.objects.filter(pk=user.pk).update(is_active=False)
    admin.post(f"/users/{user.pk}", ACTIVE_CURATOR_FORM)

    assert User.objects.get(pk=user.pk).is_active
    assert curator.get("/drafts/").status_code == 403
    assert api_client.get("/api/items").status_code == 401
    assert admin_api_client.get("/api/items").status_code == 200
    assert admin.get("/users/").status_code == 200


def test_reactivating_user_does_not_restore_password_link(admin, visitor):
    link = invite_user(admin, "ana")
    assert visitor.get(link).status_code == 200

    for form in ({"role": "curator"}, ACTIVE_CURATOR_FORM):
        admin.post(f"/users/{User.objects.get(username='ana').pk}", form)

    assert visitor.get(link).status_code == 404


def test_password_reset_revokes_tokens(admin, curator):
    user = User.objects.get(username="curator")
    api_client = create_api_client(user)

    assert admin.post(f"/users/{user.pk}/reset").status_code == 200

    assert api_client.get("/api/items").status_code == 401


def test_admin_without_password_cannot_replace_last_admin(admin):
    link, own_user_url = invite_user(admin, "ana", "admin"), f"/users/{User.objects.get(username='admin').pk}"

    for form in (ACTIVE_CURATOR_FORM, {"role": "admin"}):
        assert "needs one admin" in admin.post(own_user_url, form).text
    assert admin.get("/users/").status_code == 200

    Client().post(link, dict.fromkeys(["new_password1", "new_password2"], "warp and weft 7"))
    admin.post(own_user_url, ACTIVE_CURATOR_FORM)
    assert admin.get("/users/").status_code == 403


@pytest.mark.parametrize("name", ["Ana", "ANA", "\uff21na"])
def test_invitation_rejects_case_insensitive_duplicate_username(admin, name):
    invite_user(admin, "ana")

    page = admin.post("/users/", {"username": name, "role": "curator"})

    assert page.status_code == 400
    assert "already a user named “ana”" in page.text
    assert User.objects.count() == 2


def test_legacy_usernames_differing_only_in_case_can_sign_in(admin):
    for name in ("ana", "Ana"):
        user = User.objects.create_user(name, password=f"warp and weft {name}")
        assert admin.post(f"/users/{user.pk}", ACTIVE_CURATOR_FORM).status_code == 302

    for name in ("ana", "Ana"):
        page = Client().post("/sign-in", {"username": name, "password": f"warp and weft {name}"}, follow=True)
        assert f"Sign out {name}" in page.text
