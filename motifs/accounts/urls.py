"""URL patterns for signing in, passwords, users and API tokens."""

from django.contrib.auth.views import LogoutView
from django.urls import path

from motifs.accounts.views import authentication, user_admin

urlpatterns = [
    path("password", authentication.ChangePasswordView.as_view(), name="change-password"),
    path("password/<int:user_id>/<slug:token>", authentication.set_password, name="choose-password"),
    path("welcome/<slug:token>", authentication.create_first_admin, name="first-admin"),
    path("sign-in", authentication.SignInView.as_view(), name="sign-in"),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
    path("users/", user_admin.list_users, name="users"),
    path("users/<int:user_id>", user_admin.update_user, name="change-user"),
    path("users/<int:user_id>/reset", user_admin.reset_password, name="reset-password"),
    path("tokens/", user_admin.manage_tokens, name="tokens"),
]
