"""List, save, share and delete search sessions."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import Exists, OuterRef, Prefetch, Q, QuerySet, Subquery
from django.utils import timezone

from motifs import access
from motifs.access import Viewer
from motifs.core.storage import storage
from motifs.fields.text import clean_text
from motifs.models import QueryImage, SearchRound, SearchSession

_MAX_NAME_LENGTH = 200


def list_recent_sessions(viewer: Viewer) -> QuerySet[SearchSession]:
    """Return the viewer's sessions, saved ones first.

    Each has `visible_query_images`, from its first round, and `filters`, from its last round.
    """
    is_visible = Q(photo__gt="") | Q(
        access.build_visibility_filter(viewer, "image__item__"), image__isnull=False
    )
    in_first_round = SearchRound.objects.filter(
        session=OuterRef("session"), number=1, query_image_ids__contains=[OuterRef("pk")]
    )
    query_images = QueryImage.objects.filter(is_visible, Exists(in_first_round)).only("session", "photo")
    latest_filters = (
        SearchRound.objects.filter(session=OuterRef("pk")).order_by("-number").values("filters")[:1]
    )
    own_sessions = access.get_own_sessions(viewer).annotate(filters=Subquery(latest_filters))
    return own_sessions.prefetch_related(
        Prefetch("query_images", query_images, to_attr="visible_query_images")
    ).order_by("-is_saved", "-used_at")


def update_session(
    viewer: Viewer, session: SearchSession, name: str, is_saved: bool, is_shared: bool
) -> None:
    """Set the name and flags of `session`. A session started before sign-in is assigned to the user."""
    # Visitors could otherwise fill the disk with photos that never expire.
    access.require_staff(viewer)
    access.require_session_creator(viewer, session)
    SearchSession.objects.filter(pk=session.pk).update(
        owner=viewer.user,
        browser_id=None,
        name=clean_text(name)[:_MAX_NAME_LENGTH],
        is_saved=is_saved,
        is_shared=is_shared,
        used_at=timezone.now(),
    )


def delete_session(viewer: Viewer, session: SearchSession) -> None:
    access.require_session_creator(viewer, session)
    delete_sessions_with_photos([session])


def delete_unsaved_sessions(viewer: Viewer) -> None:
    delete_sessions_with_photos(access.get_own_sessions(viewer).filter(is_saved=False).iterator())


def purge_expired_sessions() -> None:
    cutoff = timezone.now() - SearchSession.LIFETIME
    delete_sessions_with_photos(SearchSession.objects.filter(is_saved=False, used_at__lt=cutoff).iterator())


def delete_sessions_with_photos(sessions: Iterable[SearchSession]) -> None:
    for session in sessions:
        # The row lock blocks a concurrent new round. A session that was saved concurrently is skipped.
        with transaction.atomic():
            if SearchSession.objects.select_for_update().filter(pk=session.pk, is_saved=session.is_saved):
                # Delete the files first, because a photo without a row would never be deleted.
                for photo in session.query_images.exclude(photo="").values_list("photo", flat=True):
                    storage.delete(photo)
                session.delete()
