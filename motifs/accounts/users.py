"""Staff accounts, their password links and their API tokens."""

import secrets

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.tokens import default_token_generator
from django.contrib.sessions.models import Session
from django.db import transaction
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from motifs.core import locks
from motifs.core.errors import ConflictError, MotifsError, NotFoundError
from motifs.models import ApiToken, User


def has_admin() -> bool:
    return User.objects.filter(role=User.Role.ADMIN).exists()


def get_first_admin_token() -> str:
    return salted_hmac("first-admin", "", algorithm="sha256").hexdigest()[:32]


def check_first_admin_token(token: str) -> None:
    if not constant_time_compare(token, get_first_admin_token()) or has_admin():
        raise NotFoundError("This link has been used or is not valid.")


@transaction.atomic
def create_first_admin(token: str, user: User) -> None:
    locks.acquire_transaction_lock(locks.MIGRATION)
    check_first_admin_token(token)
    user.role = User.Role.ADMIN
    user.save()


def get_user(user_id: int) -> User:
    for user in User.objects.filter(pk=user_id):
        return user
    raise NotFoundError("There is no such user.")


@transaction.atomic
def invite_user(user: User) -> str:
    """Save `user` without a password, and return the path of their set-password link."""
    locks.acquire_transaction_lock(locks.MIGRATION)
    # This is not a database constraint, because older sites may hold names that differ only in case.
    for name in User.objects.values_list("username", flat=True):
        if name.casefold() == user.username.casefold():
            raise ConflictError(f"There is already a user named “{name}”.")
    user.set_unusable_password()
    user.save()
    return _build_password_link(user)


@transaction.atomic
def reset_password(user: User) -> str:
    """Revoke the password, sessions, tokens and links of `user`, and return a new link's path."""
    locks.acquire_transaction_lock(locks.MIGRATION)
    user.set_unusable_password()
    user.save(update_fields=["password"])
    _revoke_access(user)
    _require_active_admin()
    return _build_password_link(user)


def _build_password_link(user: User) -> str:
    return reverse("choose-password", args=[user.pk, default_token_generator.make_token(user)])


def get_user_for_password_link(user_id: int, token: str) -> User:
    user = User.objects.filter(pk=user_id, is_active=True).first()
    if user is None or not default_token_generator.check_token(user, token):
        raise NotFoundError("This link has been used, or has expired: ask an admin for another.")
    return user


@transaction.atomic
def set_role(user: User, role: str, is_active: bool) -> None:
    if role not in User.Role.values:
        raise MotifsError("A user is a curator or an admin.")
    # Prevent two admins from demoting each other concurrently.
    locks.acquire_transaction_lock(locks.MIGRATION)
    user.refresh_from_db()
    # Revoke on reactivation too: a user deactivated by an older release still has sessions and tokens.
    if is_active != user.is_active:
        _revoke_access(user)
        if not user.has_usable_password():
            # A new random value invalidates any unused password link.
            user.set_unusable_password()
    user.role, user.is_active = role, is_active
    user.save(update_fields=["role", "is_active", "password"])
    _require_active_admin()


def _revoke_access(user: User) -> None:
    user.tokens.all().delete()
    # Only staff have rows in this table, so it is small.
    for session in Session.objects.iterator():
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()


def _require_active_admin() -> None:
    admins = User.objects.filter(role=User.Role.ADMIN, is_active=True)
    if not any(admin.has_usable_password() for admin in admins):
        raise MotifsError(
            "The site needs one admin who can sign in: first make someone who has a password an admin."
        )


def issue_token(user: User, name: str) -> str:
    secret = f"motifs_{secrets.token_urlsafe(32)}"
    ApiToken.objects.create(user=user, name=name, digest=ApiToken.hash_secret(secret))
    return secret
