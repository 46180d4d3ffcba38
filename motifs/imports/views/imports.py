"""Views to choose an import's source, preview it and monitor its progress."""

from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from motifs import access
from motifs.core.errors import ForbiddenError, MotifsError, NotFoundError
from motifs.fields.text import is_url
from motifs.imports import import_jobs, pipeline, progress, sample_collection, transitions, uploads
from motifs.imports.diff import previews, reports
from motifs.imports.forms import ImportOptionsForm, ImportSourceForm
from motifs.imports.options import ImportOptions
from motifs.imports.plan import ImportPlan, PlanningError, ValidationIssue
from motifs.models import ImportEntry, ImportJob
from motifs.web.responses import build_csv_response, get_page

_MAX_DISPLAYED_LINES = 50
_MAX_DISPLAYED_IMAGES = 12


def _get_job(request: HttpRequest, job_id: int) -> ImportJob:
    return access.get_import_job(access.get_viewer(request), job_id)


@require_http_methods(["GET", "POST"])
def list_or_create_imports(request: HttpRequest) -> HttpResponse:
    viewer = access.get_admin_viewer(request)
    form = ImportSourceForm(request.POST or None, label_suffix="")
    upload_id = uploads.get_upload_id(request)

    def create_job(cleaned_data: dict[str, Any]) -> ImportJob:
        job = import_jobs.build_import_job_from_form(
            viewer,
            upload_id,
            cleaned_data["folder"],
            cleaned_data["url"],
            cleaned_data["collection"],
            ImportOptions(),
        )
        job.save()
        return job

    if job := uploads.process_upload_form(request, form, upload_id, create_job):
        return redirect(job)
    context = {
        "form": form,
        "upload": upload_id,
        "uploaded": uploads.list_upload_contents(upload_id) if form.is_bound else [],
        "import_directories": settings.IMPORT_DIRECTORIES,
        "collections": access.get_visible_collections(viewer),
        "page": get_page(request, progress.list_import_jobs(), 20),
    }
    return render(request, "imports/index.html", context, status=400 if form.errors else 200)


@require_POST
def upload_files(request: HttpRequest) -> HttpResponse:
    """Store one batch of files.

    The client script uploads a large selection in batches before submitting the form.
    """
    access.get_staff_viewer(request)
    form = ImportSourceForm(request.POST)
    if "upload" in form.errors:
        raise MotifsError("Reload the page and choose the files again.")
    uploads.store_request_files(form.cleaned_data["upload"], request)
    return HttpResponse(status=204)


@require_POST
def import_sample(request: HttpRequest) -> HttpResponse:
    viewer = access.get_viewer(request)
    if not sample_collection.can_import_sample(viewer):
        raise ForbiddenError("The sample is offered only to the admin of an empty site.")
    sample_collection.start_sample_import(viewer)
    return redirect("home")


def _build_preview(job: ImportJob) -> previews.ImportPreview:
    try:
        return pipeline.preview_import(job)
    except MotifsError as error:
        # Show the error in the preview, where changing an option may fix it.
        return previews.build_preview(job, ImportPlan(issues=[ValidationIssue(str(error), is_blocking=True)]))


def _submit_options_form(request: HttpRequest, job: ImportJob, form: ImportOptionsForm) -> None:
    form.save()
    is_selection_changed = import_jobs.update_job_selection(
        job, form.cleaned_data["collection"], form.cleaned_data["catalogue_inside"]
    )
    if "start" not in request.POST:
        return
    if is_selection_changed:
        messages.info(request, "The collection or catalogue has changed. Check this preview, then start.")
    else:
        # The preview page, which follows, shows the error.
        with suppress(PlanningError):
            pipeline.run_import(job)


def _handle_preview(request: HttpRequest, job: ImportJob) -> HttpResponse:
    if request.method == "POST" and (submitted_form := ImportOptionsForm(job, request.POST)).is_valid():
        _submit_options_form(request, job, submitted_form)
        return redirect(job)
    preview = _build_preview(job)
    plan = preview.plan
    previews.save_detected_schema(job, plan)
    form = ImportOptionsForm(job, request.POST or None)
    context = {
        "job": job,
        "form": form,
        "options": ImportOptions.from_json(job.options),
        "preview": preview,
        "report": reports.build_preview_report(preview),
        "columns": list(zip(plan.columns, form.get_column_fields(), strict=True)),
        "levels": list(zip(plan.directory_levels, form.get_level_fields(), strict=True)),
        "styles": list(plan.styles.items()),
        "replaced": preview.replaced[:_MAX_DISPLAYED_IMAGES],
        "collections": access.get_visible_collections(access.get_viewer(request)),
        "max_lines": _MAX_DISPLAYED_LINES,
    }
    return render(request, "imports/preview.html", context)


@require_POST
def accept_suggestion(request: HttpRequest, job_id: int) -> HttpResponse:
    """Apply a preview's suggestion: an existing collection, or a metadata file found in the source."""
    job = _get_job(request, job_id)
    if job.state == ImportJob.State.IN_PREVIEW:
        collection_name = request.POST.get("collection", job.collection_name)
        import_jobs.update_job_selection(job, collection_name, request.POST.get("catalogue_inside"))
    return redirect(job)


@require_http_methods(["GET", "POST"])
def show_import(request: HttpRequest, job_id: int) -> HttpResponse:
    job = _get_job(request, job_id)
    if job.state == ImportJob.State.IN_PREVIEW:
        return _handle_preview(request, job)
    state = request.GET.get("state", "")
    state = state if state in progress.DISPLAYED_STATES else ImportEntry.State.FAILED
    context = {
        "job": job,
        "progress": progress.get_import_progress(job),
        "item_counts": progress.get_item_counts(job),
        "can_be_feed": is_url(job.source),
        "state": state,
        "page": get_page(request, progress.get_entries_by_state(job, state), _MAX_DISPLAYED_LINES),
        "max_lines": _MAX_DISPLAYED_LINES,
    }
    return render(request, "imports/job.html", context)


@require_http_methods(["GET", "POST"])
def control_import(request: HttpRequest, job_id: int, action: str) -> HttpResponse:
    job = _get_job(request, job_id)
    if action not in transitions.ACTIONS:
        raise NotFoundError("An import has no such action.")
    if request.method == "GET":
        warning = "What it added is removed and what it changed is put back. Curators' later work stays."
        context = {"heading": "Undo this import?", "warning": warning, "submit_label": "Undo it"}
        return render(request, "web/form.html", context) if action == "undo" else redirect(job)
    transitions.perform_action(action, job, access.get_viewer(request).user)
    if action == "discard":
        messages.success(request, "The import is discarded. Nothing was written.")
        return redirect("imports")
    return redirect(job)


@require_safe
def download_failures(request: HttpRequest, job_id: int) -> FileResponse:
    failed = progress.get_entries_by_state(_get_job(request, job_id), ImportEntry.State.FAILED)
    return build_csv_response(
        f"import-{job_id}-failures.csv", lambda stream: progress.write_entries_csv(failed, stream)
    )


@require_safe
def download_report(request: HttpRequest, job_id: int) -> FileResponse:
    job = _get_job(request, job_id)
    is_in_preview = job.state == ImportJob.State.IN_PREVIEW
    report = reports.build_preview_report(_build_preview(job)) if is_in_preview else job.report
    return build_csv_response(
        f"import-{job_id}-report.csv", lambda stream: reports.write_report_csv(report, stream)
    )
