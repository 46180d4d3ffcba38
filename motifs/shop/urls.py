"""URL patterns for the widgets, branding and analytics."""

from django.urls import path

from motifs.shop.views import analytics, site_settings, widgets

urlpatterns = [
    path("embed.js", widgets.serve_embed_script, name="embed-script"),
    path("accent.css", widgets.serve_accent_stylesheet, name="accent-style"),
    path("logo.png", widgets.serve_logo, name="logo"),
    path("shop-clicks", widgets.record_click, name="shop-clicks"),
    path("site/", site_settings.edit_site_settings, name="site"),
    path("demand/", analytics.show_analytics, name="demand"),
]
