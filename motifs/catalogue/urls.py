"""URL patterns for editing items, collections and terms."""

from django.urls import include, path

from motifs.catalogue.views import bulk_actions, collections, editing, extra_fields, images, terms

_item_patterns = [
    path("edit", editing.edit_item, name="edit-item"),
    path("motifs", editing.annotate_motif, name="mark-motif"),
    path("images", images.edit_images, name="item-images"),
    path("images/move", images.move_image, name="move-image"),
]
_collection_patterns = [
    path("extra-fields", extra_fields.edit_extra_fields, name="extra-fields"),
    path("export.csv", collections.export_collection, name="export-collection"),
    path("publish", collections.publish_collection, name="publish-collection"),
    path("delete", collections.delete_collection, name="delete-collection"),
    path("resolution", collections.edit_resolution_limit, name="collection-resolution"),
]
urlpatterns = [
    path("items/<int:item_id>/", include(_item_patterns)),
    path("collections/", collections.list_collections, name="collections"),
    path("collections/<int:collection_id>/", include(_collection_patterns)),
    path("drafts/record", editing.create_item, name="new-record"),
    path("selection", bulk_actions.run_bulk_action, name="selection"),
    path("terms/", terms.list_terms, name="terms"),
    path("terms/<slug:kind>", terms.list_terms, name="terms"),
    path("terms/<slug:kind>/options", terms.autocomplete_terms, name="term-options"),
    path("terms/<slug:kind>/describe", terms.edit_term, name="describe-term"),
    path("terms/<slug:kind>/rename", terms.rename_term, name="rename-term"),
]
