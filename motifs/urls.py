"""The root URL configuration. Each feature defines its own URL patterns."""

from django.urls import include, path
from django.views.i18n import set_language

from motifs.web.api import api
from motifs.web.decorators import visitor_view

handler400 = "motifs.web.error_responses.handle_bad_request"
handler404 = "motifs.web.error_responses.handle_not_found"
handler500 = "motifs.web.error_responses.handle_server_error"

urlpatterns = [
    path("api/", api.urls),
    path("language", visitor_view(set_language), name="set_language"),
    path("", include("motifs.search.urls")),
    path("", include("motifs.browse.urls")),
    path("", include("motifs.publishing.urls")),
    path("", include("motifs.shop.urls")),
    path("", include("motifs.catalogue.urls")),
    path("", include("motifs.history.urls")),
    path("", include("motifs.review.urls")),
    path("", include("motifs.imports.urls")),
    path("", include("motifs.accounts.urls")),
    path("", include("motifs.operations.urls")),
]
