"""URL patterns for searches and sets."""

from django.urls import URLPattern, URLResolver, include, path

from motifs.search.views import actions, explanations, rounds, saved_searches

_query_image_patterns = [
    path("picture.jpg", rounds.serve_query_image, {"is_full_image": False}, name="example-picture"),
    path("whole.jpg", rounds.serve_query_image, {"is_full_image": True}, name="example-whole"),
    path("part", actions.search_by_query_region, name="example-part"),
    path("why/<int:image_id>", explanations.show_explanation, name="why"),
    path("why/<int:image_id>/<slug:name>.png", explanations.serve_saliency_overlay, name="heat"),
]
_session_patterns: list[URLPattern | URLResolver] = [
    path("", rounds.redirect_to_latest_round, name="session"),
    path("<int:round_number>", rounds.show_round, name="round"),
    path("<int:round_number>/refine", actions.refine_search, name="refine"),
    path("<int:round_number>/filters", rounds.show_round_filters, name="round-filters"),
    path("<int:round_number>/sheet", saved_searches.export_round, {"kind": "sheet"}, name="round-sheet"),
    path("<int:round_number>/results.csv", saved_searches.export_round, {"kind": "csv"}, name="round-csv"),
    path("keep", saved_searches.save_search, name="keep-session"),
    path("delete", saved_searches.delete_search, name="delete-session"),
    path("examples/<int:query_image_id>/", include(_query_image_patterns)),
]
_set_patterns = [
    path("", saved_searches.show_set, name="set"),
    path("change", saved_searches.update_set, name="change-set"),
    path("remove", saved_searches.remove_from_set, name="remove-from-set"),
    path("delete", saved_searches.delete_set, name="delete-set"),
    path("sheet", saved_searches.export_set, {"kind": "sheet"}, name="set-sheet"),
    path("items.csv", saved_searches.export_set, {"kind": "csv"}, name="set-csv"),
]
urlpatterns = [
    path("images/<int:image_id>/part", actions.search_by_image_region, name="image-part"),
    path("search", actions.search_by_photo, name="search"),
    path("search/like", actions.search_by_image, name="search-like"),
    path("searches/", saved_searches.list_searches, name="searches"),
    path("searches/delete", saved_searches.delete_searches, name="delete-searches"),
    path("searches/<uuid:session_id>/", include(_session_patterns)),
    path("sets/", saved_searches.list_sets, name="sets"),
    path("sets/<uuid:set_id>/", include(_set_patterns)),
]
