"""URL patterns for the home page, listings, items and collection pages."""

from django.urls import include, path

from motifs.browse.views import collection_pages, items, listing

_collection_patterns = [
    path("", collection_pages.show_collection, name="collection"),
    path("completeness", collection_pages.show_completeness, name="collection-completeness"),
    path("introduction", collection_pages.edit_introduction, name="collection-introduction"),
]
urlpatterns = [
    path("", listing.show_home, name="home"),
    path("browse", listing.browse_items, name="browse"),
    path("items/<int:item_id>", items.show_item, name="item"),
    path("id/<path:number>", items.find_item_by_identifier, name="item-by-number"),
    path("images/<int:image_id>/<slug:size>.jpg", items.serve_rendition, name="rendition"),
    path("images/<int:image_id>/original", items.download_original, name="original"),
    path("collections/<int:collection_id>/", include(_collection_patterns)),
]
