"""URL patterns for the review queues and the collection map."""

from django.urls import include, path

from motifs.review.views import collection_map, queues

_collection_patterns = [
    path("map", collection_map.show_map, name="collection-map"),
    path("map/points.json", collection_map.get_map_points, name="collection-map-points"),
    path("map/sprites.jpg", collection_map.get_map_sprites, name="collection-map-sprites"),
    path("map/preview", collection_map.show_map_preview, name="collection-map-preview"),
]
urlpatterns = [
    path("collections/<int:collection_id>/", include(_collection_patterns)),
    path("items/<int:item_id>/style", queues.choose_style, name="choose-style"),
    path("review/", queues.review_styles, name="review"),
    path("review/again", queues.reset_label_checks, name="check-again"),
    path("review/<slug:queue>", queues.review_styles, name="review"),
    path("duplicates/", queues.list_duplicates, {"is_same_instance": True}, name="duplicates"),
    path("duplicates/look-alikes", queues.list_duplicates, {"is_same_instance": False}, name="look-alikes"),
    path("duplicates/dismissed", queues.list_dismissed_pairs, name="dismissed-pairs"),
    path("duplicates/<int:pair_id>", queues.review_pair, name="pair"),
]
