"""URL patterns for the status page, the health check and the search methods."""

from django.urls import path

from motifs.operations.views import methods, status

urlpatterns = [
    path("methods/", methods.list_methods, name="methods"),
    path("methods/compare", methods.compare_methods, name="compare"),
    path("methods/<slug:name>/", methods.run_method_action, name="method"),
    path("methods/<slug:name>/delete", methods.delete_index, name="delete-index"),
    path("methods/<slug:name>/report", methods.show_evaluation_report, name="method-report"),
    path("healthz", status.check_health, name="health"),
    path("status", status.show_status, name="status"),
    path("status/descriptions", status.toggle_siglip, name="switch-descriptions"),
]
