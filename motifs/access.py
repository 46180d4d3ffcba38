"""Access control. Every read of the catalogue or of a search session starts from this module."""

from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID, uuid4

from django.conf import settings
from django.db.models import Exists, Model, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from motifs.core.errors import ForbiddenError, NotFoundError, UnknownTokenError
from motifs.models import (
    ApiToken,
    ChangeSet,
    Collection,
    Image,
    ImportJob,
    Item,
    ItemSet,
    SearchSession,
    Term,
    User,
)

_BROWSER_COOKIE = "searches"
# The key in `request.META` that the iframe middleware sets for a page embedded in another site.
FRAMED_META_KEY = "motifs.framed"
# Iframes have no cookies, so they all share this id, and a session is reachable only by its URL.
_IFRAME_BROWSER_ID = UUID(int=0)


@dataclass(frozen=True)
class Viewer:
    """The identity and privileges of whoever made a request."""

    user: User | None = None
    is_staff: bool = False
    is_admin: bool = False
    client_ip: str = ""
    # A random id stored in a cookie, which links a visitor to the sessions that they created.
    browser_id: UUID | None = None


COMMAND_LINE_VIEWER = Viewer(is_staff=True, is_admin=True)


def is_framed(request: HttpRequest) -> bool:
    return FRAMED_META_KEY in request.META


def get_viewer(request: HttpRequest) -> Viewer:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    has_token = scheme.lower() == "bearer" and request.path.startswith("/api/")
    user = _authenticate_token(secret) if has_token else request.user
    # Each trusted proxy appends one IP address. Earlier entries come from the client and may be forged.
    hops = [*request.headers.get("X-Forwarded-For", "").split(","), request.META.get("REMOTE_ADDR", "")]
    client_ip = hops[-1 - settings.PROXY_COUNT :][0].strip()
    if is_framed(request):
        return Viewer(client_ip=client_ip, browser_id=_IFRAME_BROWSER_ID)
    browser_id = parse_uuid(request.COOKIES.get(_BROWSER_COOKIE, "")) or uuid4()
    if isinstance(user, User):
        return Viewer(user, is_staff=True, is_admin=user.is_admin, client_ip=client_ip, browser_id=browser_id)
    return Viewer(client_ip=client_ip, browser_id=browser_id)


def set_browser_cookie(request: HttpRequest, response: HttpResponse, viewer: Viewer) -> None:
    """Set the visitor's browser id cookie.

    Call after each round, so that it lasts as long as the sessions.
    """
    if viewer.browser_id and not viewer.user:
        response.set_cookie(
            _BROWSER_COOKIE,
            viewer.browser_id.hex,
            SearchSession.LIFETIME,
            secure=request.is_secure(),
            httponly=True,
            samesite="Lax",
        )


def _authenticate_token(secret: str) -> User:
    tokens = ApiToken.objects.filter(digest=ApiToken.hash_secret(secret.strip()), user__is_active=True)
    for token in tokens.select_related("user"):
        if token.last_used_on != (today := timezone.localdate()):
            tokens.update(last_used_on=today)
        return token.user
    raise UnknownTokenError("This API token is unknown, or has been revoked.")


def get_staff_viewer(request: HttpRequest) -> Viewer:
    """Return the request's viewer; raise `ForbiddenError` unless it is staff."""
    require_staff(viewer := get_viewer(request))
    return viewer


def get_admin_viewer(request: HttpRequest) -> Viewer:
    """Return the request's viewer; raise `ForbiddenError` unless it is an admin."""
    require_admin(viewer := get_viewer(request))
    return viewer


def require_staff(viewer: Viewer) -> None:
    if not viewer.is_staff:
        raise ForbiddenError("Sign in to do that.")


def require_admin(viewer: Viewer) -> None:
    if not viewer.is_admin:
        raise ForbiddenError("Only an admin can do that.")


def build_visibility_filter(viewer: Viewer, prefix: str = "") -> Q:
    """Return the condition for items that `viewer` may see.

    `prefix` is the lookup path from the filtered model to the item, such as "image__item__".
    """
    required_values = {"is_deleted": False} | ({} if viewer.is_staff else Item.PUBLIC_VALUES)
    return Q(**{prefix + name: value for name, value in required_values.items()})


def get_visible_collections(viewer: Viewer) -> QuerySet[Collection]:
    return Collection.objects.all() if viewer.is_staff else Collection.objects.filter(is_public=True)


def get_visible_items(viewer: Viewer) -> QuerySet[Item]:
    return Item.objects.filter(build_visibility_filter(viewer))


def get_deleted_items(viewer: Viewer) -> QuerySet[Item]:
    require_staff(viewer)
    return Item.objects.filter(is_deleted=True)


def get_visible_images(viewer: Viewer) -> QuerySet[Image]:
    return Image.objects.filter(build_visibility_filter(viewer, "item__"))


def get_visible_styles(viewer: Viewer, *conditions: Q) -> QuerySet[Term]:
    return Term.objects.filter(
        Exists(get_visible_items(viewer).filter(*conditions, style=OuterRef("pk"))), kind=Term.Kind.STYLE
    )


def get_visible_extra_fields(viewer: Viewer, item: Item) -> dict[str, str]:
    public_names = item.collection.public_extra_fields
    return {name: value for name, value in item.extra.items() if viewer.is_staff or name in public_names}


def get_collection(viewer: Viewer, name: str) -> Collection:
    return _get_or_not_found(
        get_visible_collections(viewer).filter(name=name.replace("\0", "")),
        f"There is no collection named “{name}”.",
    )


def get_collection_by_id(viewer: Viewer, collection_id: int) -> Collection:
    return _get_or_not_found(
        get_visible_collections(viewer).filter(pk=collection_id), "There is no such collection."
    )


def get_import_job(viewer: Viewer, job_id: int) -> ImportJob:
    require_admin(viewer)
    return _get_or_not_found(ImportJob.objects.filter(pk=job_id), "There is no such import.")


def get_draft_batch(viewer: Viewer, job_id: int) -> ImportJob:
    require_staff(viewer)
    return _get_or_not_found(
        ImportJob.objects.filter(pk=job_id, draft_values__isnull=False), "There are no such drafts."
    )


def get_visible_changes(viewer: Viewer) -> QuerySet[ChangeSet]:
    """Return the change sets that `viewer` may see.

    Changes to an item set are visible only to their author.
    """
    require_staff(viewer)
    return ChangeSet.objects.filter(~Q(kind=ChangeSet.Kind.SET) | Q(author=viewer.user))


def get_change(viewer: Viewer, change_id: int) -> ChangeSet:
    return _get_or_not_found(
        get_visible_changes(viewer).select_related("author").filter(pk=change_id), "There is no such change."
    )


def get_item(viewer: Viewer, item_id: int) -> Item:
    return _get_or_not_found(
        get_visible_items(viewer).select_related("collection", "style").filter(pk=item_id),
        "There is no such item.",
    )


def get_image(viewer: Viewer, image_id: int, include_deleted: bool = False) -> Image:
    candidates = Image.objects.all() if include_deleted and viewer.is_staff else get_visible_images(viewer)
    return _get_or_not_found(
        candidates.select_related("file", "item").filter(pk=image_id), "There is no such image."
    )


def get_own_sessions(viewer: Viewer) -> QuerySet[SearchSession]:
    if viewer.user:
        return viewer.user.searches.all()
    return (
        SearchSession.objects.filter(browser_id=viewer.browser_id)
        if viewer.browser_id not in (None, _IFRAME_BROWSER_ID)
        else SearchSession.objects.none()
    )


def get_set(viewer: Viewer, set_id: UUID) -> ItemSet:
    is_accessible = Q(is_shared=True) | Q(owner=viewer.user)
    return _get_or_not_found(
        ItemSet.objects.filter(is_accessible, pk=set_id), "There is no such set: it may be private."
    )


def parse_uuid(text: UUID | str) -> UUID | None:
    with suppress(ValueError):
        return UUID(str(text))
    return None


def get_session(viewer: Viewer, session_id: UUID | str) -> SearchSession:
    pk = parse_uuid(session_id)
    session = SearchSession.objects.filter(pk=pk).first() if pk else None
    if session is None or not (session.is_shared or can_modify(viewer, session)):
        raise NotFoundError("There is no such search: it may be private, or it has expired.")
    return session


def can_modify(viewer: Viewer, resource: SearchSession | ItemSet) -> bool:
    """Return whether `viewer` owns `resource`. Anyone with the URL may modify a session that has no owner."""
    return resource.owner_id is None or (viewer.user is not None and resource.owner_id == viewer.user.pk)


def require_owner(viewer: Viewer, resource: SearchSession | ItemSet) -> None:
    if not can_modify(viewer, resource):
        raise ForbiddenError("This is shared for looking at: only its owner can change it.")


def is_session_creator(viewer: Viewer, session: SearchSession) -> bool:
    if session.owner_id:
        return can_modify(viewer, session)
    # A session created from the command line has no browser id and belongs to all staff.
    return session.browser_id == viewer.browser_id if session.browser_id else viewer.is_staff


def require_session_creator(viewer: Viewer, session: SearchSession) -> None:
    if not is_session_creator(viewer, session):
        raise ForbiddenError("Only the person who started this search can keep or delete it.")


def _get_or_not_found[M: Model](queryset: QuerySet[M], message: str) -> M:
    """Return the first row of `queryset`, or raise `NotFoundError`.

    Hidden and missing rows are indistinguishable.
    """
    for row in queryset:
        return row
    raise NotFoundError(message)
