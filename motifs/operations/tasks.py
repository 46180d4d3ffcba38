"""The health check of the search worker, and the periodic cleanup."""

from django.core.management import call_command

from motifs.celery import TaskName, app
from motifs.imports import uploads
from motifs.indexing import indexes
from motifs.jobs import scheduling
from motifs.operations import stored_files
from motifs.review import map_rendering
from motifs.search import sessions
from motifs.shop import analytics


@app.task(name=TaskName.PING, ignore_result=False)
def ping() -> bool:
    return True


@app.task(name=TaskName.RUN_CLEANUP, acks_late=True)
def run_cleanup() -> None:
    sessions.purge_expired_sessions()
    uploads.purge_expired_uploads()
    analytics.purge_expired_counters()
    stored_files.delete_unreferenced_files()
    map_rendering.delete_maps_of_deleted_images()
    indexes.delete_obsolete_descriptors()
    scheduling.purge_expired_attempts()
    call_command("clearsessions", skip_checks=True)
