"""URL patterns for the change log and the trash."""

from django.urls import path

from motifs.history import views

urlpatterns = [
    path("items/<int:item_id>/history", views.show_item_history, name="item-history"),
    path("changes/", views.list_changes, name="changes"),
    path("changes/<int:change_id>", views.show_change, name="change"),
    path("changes/<int:change_id>/revert", views.revert_change, name="revert"),
    path("bin/", views.show_trash, name="bin"),
    path("bin/empty", views.purge_trash, name="empty-bin"),
]
