"""Build an `ImportJob` from a source, a collection name and options. No item is written."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings

from motifs import access
from motifs.access import Viewer
from motifs.catalogue import validation, visibility
from motifs.catalogue.collections import MAX_NAME_LENGTH, validate_collection_name
from motifs.core.errors import MotifsError
from motifs.fields.text import escape_unprintable, is_url
from motifs.history.item_values import ItemValues
from motifs.imports import saved_options, uploads
from motifs.imports.ingest import staging
from motifs.imports.options import ImportOptions, filter_rules_by_columns
from motifs.imports.planning import read_column_names
from motifs.models import Collection, ImportJob


def _derive_collection_name(source: str) -> str:
    if is_url(source):
        return urlsplit(source).hostname or ""
    path = Path(source)
    return escape_unprintable(path.name if path.is_dir() else path.stem)[:MAX_NAME_LENGTH]


def build_import_job(
    viewer: Viewer,
    source: str,
    collection_name: str,
    options: ImportOptions,
    publish: bool = False,
    reuse: bool = True,
) -> ImportJob:
    """Return an unsaved job.

    If `reuse` is set, unset `options` are taken from previous imports where they apply.
    """
    if source != escape_unprintable(source):
        raise MotifsError(f"The path {escape_unprintable(source)} is not valid text: rename the folder.")
    options.allow_private = settings.ALLOW_PRIVATE_DOWNLOADS
    job = ImportJob(
        source=source,
        title=source,
        started_by=viewer.user,
        collection_name=validate_collection_name(collection_name or _derive_collection_name(source)),
        options=options.to_json(),
        publish=publish,
    )
    if not collection_name and not saved_options.get_previous_imports(job).filter(source=source).exists():
        _check_visibility_conflict(job)
    if reuse:
        saved_options.apply_saved_options(job, _read_columns)
    saved_options.record_previous_rules(job)
    return job


def resolve_source(job: ImportJob) -> tuple[str, ImportOptions]:
    """Return the source and options with which this host plans `job`."""
    source, options = staging.resolve_local_path(job.source), ImportOptions.from_json(job.options)
    options.metadata_file = options.metadata_file and staging.resolve_local_path(str(options.metadata_file))
    if options.update_only and (options.skip_rules or options.hide_rules):
        # An update-only import creates no item, so a rule for an absent column need not block it.
        columns = read_column_names(source, options)
        options.skip_rules = filter_rules_by_columns(options.skip_rules, columns)
        options.hide_rules = filter_rules_by_columns(options.hide_rules, columns)
    return source, options


def _read_columns(job: ImportJob) -> set[str]:
    return read_column_names(*resolve_source(job))


def update_job_selection(job: ImportJob, collection_name: str, metadata_file: str | None) -> bool:
    """Set the collection and `metadata_file_in_source` of a job in preview. Return whether either changed."""
    options = ImportOptions.from_json(job.options)
    if metadata_file is not None and metadata_file != options.metadata_file_in_source:
        if metadata_file not in ("", *job.detected_schema.get("catalogues_inside", ())):
            raise MotifsError("That spreadsheet is not among this import's files.")
        options.metadata_file_in_source = metadata_file
        # These refer to the previous metadata file's columns.
        options.key_column, options.column_overrides, options.skip_rules, options.hide_rules = "", {}, {}, {}
    elif collection_name == job.collection_name:
        return False
    job.options = options.to_json()
    job.collection_name, job.publish = validate_collection_name(collection_name), False
    saved_options.apply_saved_options(job, _read_columns)
    saved_options.record_previous_rules(job)
    job.save(update_fields=["collection_name", "publish", "options", "follow_price"])
    return True


def _check_visibility_conflict(job: ImportJob) -> None:
    """Raise if the derived name is that of a non-empty collection whose visibility is not `job.publish`."""
    existing_collection = Collection.objects.filter(name=job.collection_name, items__isnull=False).first()
    if existing_collection and existing_collection.is_public != job.publish:
        visibility = "public" if existing_collection.is_public else "private"
        raise MotifsError(
            f"A {visibility} collection named “{existing_collection}” came from somewhere else: "
            "name the collection, to add to that one or to start another."
        )


def build_import_job_from_form(
    viewer: Viewer,
    upload_id: str,
    server_directory: str,
    url: str,
    collection_name: str,
    options: ImportOptions,
) -> ImportJob:
    if url and not is_url(url):
        raise MotifsError("An address must start with http:// or https://.")
    files, metadata_file = uploads.find_upload_source(upload_id)
    sources = [
        source
        for source in (
            files,
            uploads.resolve_server_path(server_directory) if server_directory else None,
            url,
        )
        if source
    ]
    if len(sources) > 1 or not (sources or metadata_file):
        raise MotifsError("Choose one source: files to upload, a folder on the server, or an address.")
    source = sources[0] if sources else metadata_file
    job = build_import_job(
        viewer,
        str(source),
        collection_name,
        replace(options, metadata_file=metadata_file if sources else None),
    )
    job.upload = upload_id
    if source in (files, metadata_file):
        job.title = " with ".join(uploads.get_source_title(path) for path in (files, metadata_file) if path)
    return job


def build_draft_job(
    viewer: Viewer, upload_id: str, collection_name: str, shared_values: ItemValues, show_when_finished: bool
) -> ImportJob:
    """Return an unsaved job that imports a curator's photos as private drafts."""
    access.require_staff(viewer)
    photos, metadata_file = uploads.find_upload_source(upload_id)
    if metadata_file or not photos:
        raise MotifsError(
            "Choose the photos of the new pieces, and nothing else. An admin imports catalogues."
        )
    job = build_import_job(
        viewer, str(photos), collection_name, ImportOptions(infer_styles=False), reuse=False
    )
    job.upload, job.title = upload_id, "New pieces"
    # There is no preview, so a photo never replaces one that has the same name.
    job.same_path = ImportJob.PathConflictPolicy.ADD
    job.draft_values = validation.add_derived_years({}, shared_values)
    if (
        not show_when_finished
        and Collection.objects.filter(name=job.collection_name, is_public=True).exists()
    ):
        job.draft_values |= visibility.build_hiding_values(None, visibility.HiddenReason.CURATOR)
    return job
