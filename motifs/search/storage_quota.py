"""Enforce the storage quota for searches by evicting the least recently used unsaved sessions."""

import json
from collections.abc import Iterable

from django.conf import settings
from django.db.models import Sum

from motifs.core.errors import UnavailableError
from motifs.core.storage import storage
from motifs.models import QueryImage, SearchRound, SearchSession
from motifs.search import sessions

# Covers a round's rows and index entries, and the saliency maps that may be computed for it.
_ROUND_OVERHEAD_BYTES = 20_000


def estimate_round_bytes(search_round: SearchRound, new_query_images: Iterable[QueryImage] = ()) -> int:
    query_image_bytes = sum(
        len(query_image.unsaved_photo) + len(query_image.descriptor) for query_image in new_query_images
    )
    return (
        query_image_bytes
        + len(json.dumps([search_round.hits, search_round.judgments]))
        + _ROUND_OVERHEAD_BYTES
    )


def evict_sessions(required_bytes: int, current_session: SearchSession) -> None:
    """Evict unsaved sessions, other than `current_session`, until `required_bytes` fit.

    They must fit both in the quota and on the disk, above the space reserved for Postgres.
    """
    evictable = SearchSession.objects.filter(is_saved=False).exclude(pk=current_session.pk)
    used_bytes = evictable.aggregate(total=Sum("size_bytes", default=0))["total"]
    excess_bytes = required_bytes - min(
        settings.SEARCH_QUOTA_BYTES - used_bytes - current_session.size_bytes, storage.get_free_bytes()
    )
    if excess_bytes > used_bytes:
        raise UnavailableError("The site has no space left for searches: an admin must free some.")
    while excess_bytes > 0 and (oldest := evictable.order_by("used_at").first()):
        sessions.delete_sessions_with_photos([oldest])
        excess_bytes -= oldest.size_bytes
