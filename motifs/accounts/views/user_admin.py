"""Admin pages for users and API tokens."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from motifs import access
from motifs.accounts import users
from motifs.core.errors import ConflictError, MotifsError
from motifs.models import ApiToken, User
from motifs.web.parameters import get_int


class InviteForm(forms.ModelForm):
    class Meta:
        model = User
        fields = ["username", "role"]
        help_texts = {"username": ""}


class TokenForm(forms.ModelForm):
    user = forms.ModelChoiceField(
        User.objects.filter(is_active=True).order_by("username"), label="Acts as", empty_label=None
    )

    class Meta:
        model = ApiToken
        fields = ["name", "user"]
        labels = {"name": "What it is for"}


def _render_password_link(request: HttpRequest, user: User, path: str) -> HttpResponse:
    context = {
        "heading": f"Send this link to {user}",
        "hint": "It lets them choose a password, works once, and lasts three days.",
        "secret": request.build_absolute_uri(path),
        "return_url_name": "users",
    }
    return render(request, "accounts/secret.html", context)


@never_cache
@require_http_methods(["GET", "POST"])
def list_users(request: HttpRequest) -> HttpResponse:
    access.get_admin_viewer(request)
    form = InviteForm(request.POST or None, label_suffix="")
    if form.is_valid():
        try:
            return _render_password_link(request, form.instance, users.invite_user(form.instance))
        except ConflictError as error:
            form.add_error("username", str(error))
    context = {
        "form": form,
        "users": User.objects.order_by("-is_active", "username"),
        "roles": User.Role.choices,
    }
    return render(request, "accounts/user_list.html", context, status=400 if form.errors else 200)


@require_POST
def update_user(request: HttpRequest, user_id: int) -> HttpResponse:
    access.get_admin_viewer(request)
    user = users.get_user(user_id)
    users.set_role(user, request.POST.get("role", ""), "active" in request.POST)
    messages.success(request, f"{user} is saved.")
    return redirect("home" if user == request.user else "users")


@never_cache
@require_http_methods(["GET", "POST"])
def reset_password(request: HttpRequest, user_id: int) -> HttpResponse:
    access.get_admin_viewer(request)
    user = users.get_user(user_id)
    if user == request.user:
        raise MotifsError("To change your own password, use “Password” at the foot of the page.")
    if request.method == "POST":
        return _render_password_link(request, user, users.reset_password(user))
    warning = "Their password and API tokens stop working, and they are signed out. You get a link for them."
    return render(
        request,
        "web/form.html",
        {"heading": f"Reset the password of {user}?", "warning": warning, "submit_label": "Reset it"},
    )


@never_cache
@require_http_methods(["GET", "POST"])
def manage_tokens(request: HttpRequest) -> HttpResponse:
    viewer = access.get_admin_viewer(request)
    if revoked_id := get_int(request.POST, "revoke"):
        ApiToken.objects.filter(pk=revoked_id).delete()
        messages.success(request, "The token is revoked.")
        return redirect("tokens")
    form = TokenForm(request.POST or None, initial={"user": viewer.user})
    if form.is_valid():
        context = {
            "heading": "Copy the token now",
            "hint": "It is not shown again. Programs send it in a header: Authorization: Bearer TOKEN.",
            "secret": users.issue_token(form.cleaned_data["user"], form.cleaned_data["name"]),
            "return_url_name": "tokens",
        }
        return render(request, "accounts/secret.html", context)
    api_tokens = ApiToken.objects.select_related("user").order_by("-pk")
    return render(
        request,
        "accounts/token_list.html",
        {"form": form, "tokens": api_tokens},
        status=400 if form.errors else 200,
    )
