"""URL patterns for comparisons, IIIF and the sitemap."""

from django.urls import path

from motifs.publishing.views import compare, iiif, sitemaps

urlpatterns = [
    path("compare", compare.compare_items, name="compare-items"),
    path(
        "searches/<uuid:session_id>/examples/<int:query_image_id>/compare/<int:image_id>",
        compare.compare_result,
        name="compare-result",
    ),
    path("items/<int:item_id>/manifest.json", iiif.serve_manifest, name="manifest"),
    path("collections/<int:collection_id>/collection.json", iiif.serve_collection, name="collection-iiif"),
    path("sets/<uuid:set_id>/collection.json", iiif.serve_set_collection, name="set-iiif"),
    path("iiif/<int:image_id>", iiif.redirect_to_image_info, name="iiif-image"),
    path("iiif/<int:image_id>/info.json", iiif.serve_image_info, name="iiif-information"),
    path(
        "iiif/<int:image_id>/<region>/<dimensions>/<rotation>/<filename>",
        iiif.serve_image_region,
        name="iiif-part",
    ),
    path("sitemap.xml", sitemaps.serve_sitemap, name="sitemap"),
    path("robots.txt", sitemaps.serve_robots_txt, name="robots"),
]
