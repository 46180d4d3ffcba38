"""Sign-in, password and first-admin pages."""

from typing import Any

from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.forms import SetPasswordForm, UserCreationForm
from django.contrib.auth.views import LoginView, PasswordChangeView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from motifs import access
from motifs.accounts import users
from motifs.core import rate_limits
from motifs.models import User


class NewUserForm(UserCreationForm):
    class Meta:
        model = User
        fields = ["username"]
        help_texts = {"username": ""}


@require_http_methods(["GET", "POST"])
def create_first_admin(request: HttpRequest, token: str) -> HttpResponse:
    users.check_first_admin_token(token)
    form = NewUserForm(request.POST or None)
    if form.is_valid():
        user = form.save(commit=False)
        users.create_first_admin(token, user)
        login(request, user)
        messages.success(request, "Your admin account is ready.")
        return redirect("home")
    return render(
        request,
        "web/form.html",
        {"form": form, "heading": "Create the admin account", "submit_label": "Create account"},
    )


@require_http_methods(["GET", "POST"])
def set_password(request: HttpRequest, user_id: int, token: str) -> HttpResponse:
    user = users.get_user_for_password_link(user_id, token)
    form = SetPasswordForm(user, request.POST or None)
    if form.is_valid():
        login(request, form.save())
        messages.success(request, f"You are signed in as {user}.")
        return redirect("home")
    return render(
        request,
        "web/form.html",
        {"form": form, "heading": f"Choose a password for {user}", "submit_label": "Save it"},
    )


class ChangePasswordView(PasswordChangeView):
    template_name = "web/form.html"
    extra_context = {"heading": "Change your password", "submit_label": "Change it"}
    success_url = "/"

    def form_valid(self, form: Any) -> HttpResponse:
        messages.success(self.request, "Your password is changed.")
        return super().form_valid(form)


class SignInView(LoginView):
    template_name = "web/form.html"
    extra_context = {"heading": "Staff sign-in", "submit_label": "Sign in"}

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        rate_limits.limit_sign_in_rate(access.get_viewer(request), request.POST.get("username", ""))
        return super().post(request, *args, **kwargs)
