"""Views for the change log, reverts and the trash."""

from django.contrib import messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from motifs import access
from motifs.browse import item_lists
from motifs.catalogue import editing, reverts
from motifs.history import formatting
from motifs.history.snapshots import ItemSnapshot
from motifs.models import ChangeSet, Revision
from motifs.web.parameters import get_int, get_int_list
from motifs.web.responses import add_undo_message, get_page, redirect_back

_PAGE_SIZE = 40


@require_safe
def list_changes(request: HttpRequest) -> HttpResponse:
    changes = (
        access.get_visible_changes(access.get_viewer(request))
        .select_related("author")
        .order_by("-created_at", "-pk")
    )
    page = get_page(request, changes, _PAGE_SIZE)
    first_revision = (
        Revision.objects.filter(change=OuterRef("pk")).exclude(item=None).order_by("item").values("pk")[:1]
    )
    first_revision_ids = ChangeSet.objects.filter(pk__in=[change.pk for change in page]).values_list(
        Subquery(first_revision)
    )
    previews = {
        revision.change_id: (
            revision.item,
            [] if revision.is_creation else formatting.format_revision(revision),
        )
        for revision in Revision.objects.filter(pk__in=first_revision_ids).select_related("item")
    }
    rows = [(change, *previews.get(change.pk, (None, []))) for change in page]
    return render(request, "history/changes.html", {"page": page, "rows": rows})


def _render_revisions(request: HttpRequest, revisions: QuerySet[Revision], **context: object) -> HttpResponse:
    page = get_page(request, revisions.select_related("change__author", "item", "term"), _PAGE_SIZE)
    rows = [(revision, formatting.format_revision(revision)) for revision in page]
    return render(request, "history/revisions.html", {"page": page, "rows": rows, **context})


@require_safe
def show_change(request: HttpRequest, change_id: int) -> HttpResponse:
    change_set = access.get_change(access.get_viewer(request), change_id)
    return _render_revisions(request, change_set.revisions.order_by("pk"), change=change_set)


@require_safe
def show_item_history(request: HttpRequest, item_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    item = access.get_item(viewer, item_id)
    access.require_staff(viewer)
    revisions = item.revisions.filter(change__in=access.get_visible_changes(viewer))
    return _render_revisions(request, revisions.order_by("-change__created_at", "-pk"), item=item)


def _add_revert_messages(request: HttpRequest, result: reverts.RevertResult, message: str) -> None:
    if result.change.pk or not result.conflict_message:
        add_undo_message(request, result.change, message)
    if result.conflict_message:
        messages.warning(request, result.conflict_message)


@require_POST
def revert_change(request: HttpRequest, change_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    reverted_change = access.get_change(viewer, change_id)
    result = reverts.revert_change(viewer, reverted_change, get_int(request.POST, "item"))
    _add_revert_messages(
        request, result, f"The change is {'partly ' if result.conflict_message else ''}reverted."
    )
    if result.change.item_count == 1 and not request.POST.get("back", "").startswith(reverse("changes")):
        revision = result.change.revisions.exclude(item=None).get()
        after = ItemSnapshot.from_json(revision.after)
        if after.is_deleted:
            return redirect("bin")
        if after.is_draft:
            return redirect(
                reverse("edit-item", args=[revision.item_id], query={"undone": reverted_change.pk})
            )
    return redirect_back(request, "changes")


@require_http_methods(["GET", "POST"])
def show_trash(request: HttpRequest) -> HttpResponse:
    viewer = access.get_viewer(request)
    deleted_items = access.get_deleted_items(viewer)
    if request.method == "POST":
        result = reverts.restore_items(viewer, get_int_list(request.POST, "item"))
        is_merge = result.change.is_transfer
        _add_revert_messages(
            request, result, "Restored, and its merge is undone." if is_merge else "Restored."
        )
        return redirect_back(request, "bin")
    page = get_page(request, deleted_items.order_by("-pk").values_list("pk", flat=True), _PAGE_SIZE)
    return render(
        request,
        "history/trash.html",
        {"page": page, "items": item_lists.load_items_in_order(deleted_items, list(page))},
    )


@require_http_methods(["GET", "POST"])
def purge_trash(request: HttpRequest) -> HttpResponse:
    viewer = access.get_admin_viewer(request)
    if request.method == "POST":
        editing.purge_trash(viewer)
        return redirect("bin")
    count = access.get_deleted_items(viewer).count()
    warning = f"Its {count:,} records, their images and their history are deleted for good."
    return render(
        request,
        "web/form.html",
        {
            "cancel_url": reverse("bin"),
            "heading": "Empty the bin?",
            "warning": warning,
            "submit_label": "Empty it",
        },
    )
