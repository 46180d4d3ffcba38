"""API endpoints for imports. They require an admin's token."""

from dataclasses import replace
from typing import Any, Literal

from django.http import HttpRequest
from ninja import Field, File, Form, Router, Schema, Status, UploadedFile

from motifs import access
from motifs.core.errors import MotifsError, NotFoundError
from motifs.imports import import_jobs, pipeline, progress, transitions, uploads
from motifs.imports.diff import reports
from motifs.imports.options import ImportOptions, parse_column_overrides, parse_rules
from motifs.models import ImportEntry, ImportJob
from motifs.web.api_common import REQUIRED_TOKEN_AUTH

router = Router(auth=REQUIRED_TOKEN_AUTH, tags=["imports"])

_MAX_LISTED = 1000


class Source(Schema):
    collection: str
    url: str = Field("", description="A IIIF manifest or collection, or a catalogue.")
    folder: str = Field("", description="A path within MOTIFS_IMPORT_FOLDERS.")
    paths: list[str] = Field([], description="Each file's path, where its folders mean something.")
    public: bool = False
    labels: bool = Field(True, description="Take folder names as styles.")
    key: str = Field("", description="The column that identifies a row.")
    currency: str = ""
    catalogue_inside: str = Field("", description="The path of the catalogue within the ZIP or folder.")
    column: list[str] = Field([], description="Corrections of what columns mean, each as NAME=FIELD.")
    skip: list[str] = Field([], description="Rows to leave out, each as COLUMN=VALUE.")
    withhold: list[str] = Field([], description="Rows to hide from visitors, each as COLUMN=VALUE.")
    link_pattern: str = Field("", description="As in https://shop.example/products/{Handle}.")
    update_only: bool = Field(False, description="Change the records that exist, and create none.")
    same_path: Literal["", "replace", "add"] = Field(
        "", description="For a changed file with the path of an image from another upload or folder."
    )
    dry_run: bool = Field(False, description="Answer with the preview, and wait for “start” or “discard”.")


class Summary(Schema):
    id: int
    state: str
    source: str = Field(alias="title")
    collection: str = Field(alias="collection_name")
    note: str


class Failure(Schema):
    name: str
    row: int | None
    reason: str


class Column(Schema):
    name: str
    meaning: str
    samples: list[str] = Field([], description="In a preview only.")
    looks_like: str = Field("", description="In a preview, what an unmatched column may be.")


class Job(Summary):
    layout: str = Field(description="The catalogue's layout, such as Shopify, if it is a known one.")
    columns: list[Column]
    counts: dict[str, int]
    records: dict[str, int] = Field(
        description="New, changed, unchanged, missing, withheld and skipped_rows."
    )
    failures: list[Failure] = Field(description=f"The first {_MAX_LISTED:,}.")
    report: dict[str, list[Any]] = Field(description="The preview's lists, as row, name and detail.")


def _serialize_preview(job: ImportJob) -> dict[str, Any]:
    preview = pipeline.preview_import(job)
    return {
        "layout": preview.plan.layout,
        "columns": [
            {
                "name": column.name,
                "meaning": column.target_field,
                "samples": column.samples,
                "looks_like": column.guessed_type,
            }
            for column in preview.plan.columns
        ],
        "counts": {"new": preview.new_count, "changed": len(preview.changed), "files": preview.file_count},
        "records": preview.counts,
        "failures": [],
        "report": reports.build_preview_report(preview),
    }


def _serialize_started_job(job: ImportJob) -> dict[str, Any]:
    return {
        "layout": job.detected_schema.get("layout", ""),
        "columns": [
            {"name": name, "meaning": field} for name, field in job.detected_schema.get("columns", ())
        ],
        "counts": progress.get_import_progress(job).counts,
        "records": progress.get_item_counts(job),
        "failures": list(progress.get_entries_by_state(job, ImportEntry.State.FAILED)[:_MAX_LISTED]),
    }


def _serialize_job(job: ImportJob) -> dict[str, Any]:
    job.refresh_from_db()
    return vars(job) | (
        _serialize_preview(job) if job.state == ImportJob.State.IN_PREVIEW else _serialize_started_job(job)
    )


def _build_options(payload: Source) -> ImportOptions:
    copied_fields = ("labels", "key", "currency", "catalogue_inside", "link_pattern", "update_only")
    return replace(
        ImportOptions.from_json({name: getattr(payload, name) for name in copied_fields}),
        column_overrides=parse_column_overrides(payload.column),
        skip_rules=parse_rules(payload.skip),
        hide_rules=parse_rules(payload.withhold),
    )


@router.post("/imports", response={201: Job}, operation_id="motifs_api_imports_create_import")
def create_import(
    request: HttpRequest,
    given: Form[Source],
    files: File[list[UploadedFile]] = [],  # noqa: B006
    catalogue: File[list[UploadedFile]] = [],  # noqa: B006
) -> dict[str, Any]:
    """From images or a ZIP, a folder on the server, or an address. It runs in the background."""
    viewer, upload = access.get_admin_viewer(request), uploads.generate_upload_id()
    try:
        uploads.store_request_files(upload, request)
        job = import_jobs.build_import_job_from_form(
            viewer, upload, given.folder, given.url, given.collection, _build_options(given)
        )
        job.publish, job.same_path = given.public, given.same_path
        if given.dry_run:
            job.save()
        else:
            pipeline.run_import(job)
        return _serialize_job(job)
    except MotifsError:
        uploads.delete_upload(upload)
        raise


@router.get("/imports", response=list[Summary], operation_id="motifs_api_imports_list_imports")
def list_imports(request: HttpRequest) -> Any:
    """The newest first."""
    access.get_admin_viewer(request)
    return ImportJob.objects.defer("report").order_by("-pk")[:_MAX_LISTED]


@router.get("/imports/{int:job_id}", response=Job, operation_id="motifs_api_imports_get_import")
def get_import(request: HttpRequest, job_id: int) -> dict[str, Any]:
    return _serialize_job(access.get_import_job(access.get_viewer(request), job_id))


@router.post(
    "/imports/{int:job_id}/{action}",
    response={200: Job, 204: None},
    operation_id="motifs_api_imports_control_import",
)
def control_import(request: HttpRequest, job_id: int, action: str) -> Any:
    """start or discard a dry run; cancel, resume, retry or undo an import."""
    viewer = access.get_viewer(request)
    job = access.get_import_job(viewer, job_id)
    if action == "start":
        pipeline.run_import(job)
    elif action in transitions.ACTIONS:
        transitions.perform_action(action, job, viewer.user)
    else:
        raise NotFoundError(f"An import's actions are start, {', '.join(transitions.ACTIONS)}.")
    return Status(204, None) if action == "discard" else Status(200, _serialize_job(job))
