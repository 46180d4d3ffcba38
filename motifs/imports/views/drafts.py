"""Views that upload photos as drafts and show the progress of their import."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from motifs import access
from motifs.access import Viewer
from motifs.browse import item_lists
from motifs.catalogue import drafts, merging
from motifs.imports import import_jobs, pipeline, progress, uploads
from motifs.imports.forms import DraftsForm
from motifs.models import ImportEntry, ImportJob, Item
from motifs.review import duplicates
from motifs.web.parameters import get_int
from motifs.web.responses import get_page

_PAGE_SIZE = 40
_MAX_LISTED_ENTRIES = 200


def _get_merge_target(request: HttpRequest, viewer: Viewer) -> Item | None:
    """Return the item in the `for` parameter. Its new photos are imported as drafts, then merged into it."""
    return access.get_item(viewer, item_id) if (item_id := get_int(request.GET, "for")) else None


@require_http_methods(["GET", "POST"])
def upload_drafts(request: HttpRequest) -> HttpResponse:
    viewer = access.get_staff_viewer(request)
    form, merge_target = DraftsForm(request.POST or None), _get_merge_target(request, viewer)
    upload = uploads.get_upload_id(request)

    def create_job(cleaned_data: dict[str, Any]) -> ImportJob:
        job = import_jobs.build_draft_job(
            viewer, upload, cleaned_data["collection"], form.get_non_empty_values(), cleaned_data["show"]
        )
        pipeline.run_import(job)
        return job

    if job := uploads.process_upload_form(request, form, upload, create_job):
        return redirect(
            reverse("batch", args=[job.pk], query={"for": merge_target.pk} if merge_target else None)
        )
    context = {
        "form": form,
        "upload": upload,
        "uploaded": uploads.list_upload_contents(upload) if form.is_bound else [],
        "merge_target": merge_target,
        "collections": access.get_visible_collections(viewer),
        "page": get_page(request, drafts.list_draft_batches(), 10),
    }
    template = "imports/add_images.html" if merge_target else "imports/drafts.html"
    return render(request, template, context, status=400 if form.errors else 200)


@require_safe
def show_draft_batch(request: HttpRequest, job_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    job = access.get_draft_batch(viewer, job_id)
    is_running = job.state == ImportJob.State.RUNNING
    if not is_running:
        duplicates.request_comparisons()
    draft_ids = drafts.get_drafts(viewer, job).values_list("pk", flat=True)
    page, merge_target = get_page(request, draft_ids, _PAGE_SIZE), _get_merge_target(request, viewer)
    skipped_entries = job.entries.exclude(state__in=[ImportEntry.State.PENDING, ImportEntry.State.SEARCHABLE])
    context = {
        "job": job,
        "merge_target": merge_target,
        "added_ids": list(draft_ids[: merging.MAX_MERGED_ITEMS - 1]) if merge_target else [],
        "is_running": is_running,
        "progress": progress.get_import_progress(job),
        "page": page,
        "items": item_lists.load_items_in_order(access.get_visible_items(viewer), list(page)),
        "skipped_entries": skipped_entries.select_related("item").order_by("pk")[:_MAX_LISTED_ENTRIES],
    }
    return render(request, "imports/draft_batch.html", context)
