"""Collect the data of the admin's Status page."""

from typing import Any

from django.conf import settings
from django.db import connection
from kombu.exceptions import OperationalError as BrokerError
from redis import RedisError

from motifs.indexing import backlog, indexes, refits, siglip_embeddings
from motifs.jobs import heartbeats, scheduling
from motifs.models import Feed, Image, SaliencyMap, Stage
from retrieval.methods import METHODS


def _get_broker_status() -> dict[str, Any]:
    try:
        return {"workers": heartbeats.get_worker_statuses(), "queue_lengths": heartbeats.get_queue_lengths()}
    except RedisError, BrokerError:
        return {"is_broker_down": True}


def get_site_status() -> dict[str, Any]:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT current_setting('server_version'), extversion, pg_database_size(current_database()) "
            "FROM pg_extension WHERE extname = 'vector'"
        )
        postgres, pgvector, size_bytes = cursor.fetchone()
    index, image_count = indexes.get_active_index(), Image.objects.count()
    return _get_broker_status() | {
        "database": {"postgres": postgres, "pgvector": pgvector, "size": size_bytes},
        "index": index,
        "method": METHODS[index.method],
        "image_count": image_count,
        "pending_file_count": refits.get_importing_entries().count(),
        "pending_map_count": SaliencyMap.objects.filter(state=SaliencyMap.State.PENDING).count(),
        "percent_searchable": backlog.get_coverage_percent(),
        "failed_feeds": Feed.objects.filter(has_failed=True).select_related("collection"),
        "failures": scheduling.get_latest_failures(),
        "is_siglip_allowed": settings.SIGLIP,
        "siglip_state": siglip_embeddings.get_state(),
        "encoded_image_count": image_count - backlog.get_pending_rows(Stage.SIGLIP).count(),
    }
