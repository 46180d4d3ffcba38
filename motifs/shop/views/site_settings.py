"""The admin's form for the site's branding and the origins that may embed its search."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from motifs import access
from motifs.core import image_decoding
from motifs.core.origins import parse_origin
from motifs.models import Site
from motifs.shop import site_settings
from motifs.web.error_responses import convert_to_validation_error

# The colour in site.css.
_DEFAULT_ACCENT = "#24335f"
# All origins go into one header, and proxies reject a response whose headers exceed 4 kB.
_MAX_ORIGINS_LENGTH = 2000


class SiteForm(forms.ModelForm):
    new_logo = forms.FileField(
        required=False,
        label="Logo",
        help_text="PNG, JPEG, TIFF, WebP or GIF. It is shown beside the name.",
        widget=forms.FileInput({"accept": ".png,.jpg,.jpeg,.tif,.tiff,.webp,.gif"}),
    )
    remove_logo = forms.BooleanField(required=False, label="Remove the logo")
    accent = forms.RegexField(
        r"^#[0-9a-fA-F]{6}\Z",
        label="Accent colour",
        help_text="For links and buttons. A pale colour is darkened until it can be read.",
        error_messages={"invalid": "Give the colour as #rrggbb."},
        widget=forms.ColorInput,
    )
    origins = forms.CharField(
        required=False,
        max_length=_MAX_ORIGINS_LENGTH,
        label="Sites that may show the search and call the API",
        help_text="One to a line. With and without “www.” count as two sites.",
        widget=forms.Textarea({"rows": 3, "placeholder": "https://shop.example"}),
    )

    class Meta:
        model = Site
        fields = ["name", "introduction", "contact", "accent", "origins"]
        widgets = {"introduction": forms.Textarea({"rows": 3})}
        help_texts = {
            "introduction": "Shown on the home page.",
            "contact": "Shown at the foot of every page: an email address, a web address or a phone number.",
        }

    def clean_new_logo(self) -> bytes:
        if not (upload := self.cleaned_data["new_logo"]):
            return b""
        with convert_to_validation_error():
            return image_decoding.decode_logo(upload.file)

    def clean_accent(self) -> str:
        accent = self.cleaned_data["accent"].lower()
        return "" if accent == _DEFAULT_ACCENT else accent

    def clean_origins(self) -> list[str]:
        with convert_to_validation_error():
            return list(
                dict.fromkeys(map(parse_origin, self.cleaned_data["origins"].replace(",", " ").split()))
            )


@require_http_methods(["GET", "POST"])
def edit_site_settings(request: HttpRequest) -> HttpResponse:
    access.get_admin_viewer(request)
    stored_site = site_settings.load_site()
    initial: dict[str, Any] = {
        "accent": stored_site.accent or _DEFAULT_ACCENT,
        "origins": "\n".join(stored_site.origins),
    }
    context = {
        "script_url": request.build_absolute_uri(reverse("embed-script")),
        "origins_from_settings": settings.EMBED_ORIGINS,
        "has_origins": bool(site_settings.get_allowed_origins(stored_site)),
        "is_darkened": stored_site.accent
        and site_settings.darken_for_contrast(stored_site.accent) != stored_site.accent,
    }
    form = SiteForm(request.POST or None, request.FILES or None, instance=stored_site, initial=initial)
    if form.is_valid():
        if form.cleaned_data["new_logo"] or form.cleaned_data["remove_logo"]:
            site_settings.set_logo(stored_site, form.cleaned_data["new_logo"])
        site_settings.save_site(stored_site)
        messages.success(request, "Saved.")
        return redirect("site")
    return render(
        request, "shop/site_settings.html", context | {"form": form}, status=400 if form.errors else 200
    )
