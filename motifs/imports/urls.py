"""URL patterns for imports, feeds and draft batches."""

from django.urls import path

from motifs.imports.views import drafts, feeds, imports

urlpatterns = [
    path("imports/", imports.list_or_create_imports, name="imports"),
    path("imports/files", imports.upload_files, name="import-files"),
    path("imports/sample", imports.import_sample, name="import-sample"),
    path("imports/<int:job_id>", imports.show_import, name="import"),
    path("imports/<int:job_id>/failures.csv", imports.download_failures, name="import-failures"),
    path("imports/<int:job_id>/report.csv", imports.download_report, name="import-report"),
    path("imports/<int:job_id>/offer", imports.accept_suggestion, name="import-offer"),
    path("imports/<int:job_id>/<slug:action>", imports.control_import, name="import-control"),
    path("feeds/", feeds.list_or_create_feeds, name="feeds"),
    path("feeds/<int:collection_id>/<slug:action>", feeds.control_feed, name="feed"),
    path("drafts/", drafts.upload_drafts, name="drafts"),
    path("drafts/<int:job_id>", drafts.show_draft_batch, name="batch"),
]
