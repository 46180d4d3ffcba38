"""The stages of an import. The command, the pages, the API, feeds, drafts and the sample all start here."""

from collections.abc import Callable

from django.db import transaction

from motifs.imports import apply, import_jobs, planning, saved_options
from motifs.imports.diff.previews import ImportPreview, build_preview
from motifs.imports.ingest import batches
from motifs.imports.plan import ExistingItem, ImportPlan, PlanningError
from motifs.models import ImportJob, Item


def run_import(job: ImportJob, confirm: Callable[[ImportPreview], bool] | None = None) -> ImportPreview:
    """Plan and start `job`, and return its preview. Raise `PlanningError` for a blocking issue.

    `confirm` receives a preview before anything is written. If it returns False, the job is not started.
    """
    # 1. List the source, parse its metadata file, map the columns, and match files to rows.
    plan = _build_plan(job)
    # 2. Diff the plan against the collection, for the caller to inspect.
    if confirm and not confirm(preview := build_preview(job, plan)):
        return preview
    if issue := plan.get_blocking_issue():
        raise PlanningError(f"Nothing was imported. {issue}")
    apply.create_terms(job, plan)
    with transaction.atomic():
        # 3. Diff under locks, since a curator may have edited items after the preview.
        collection = apply.lock_job(job)
        preview = build_preview(job, plan, lock=True)
        # 4. Write the items, and an entry for each file.
        apply.start_job(job, collection, preview)
        apply.write_item_changes(job, preview.diff)
        apply.create_entries(job, plan, preview.diff)
        # 5. After the commit, workers fetch, store and index the files, then refit.
        batches.enqueue_import_jobs()
    return preview


def preview_import(job: ImportJob) -> ImportPreview:
    return run_import(job, confirm=lambda _: False)


def _build_plan(job: ImportJob) -> ImportPlan:
    if job.pk:
        saved_options.merge_newer_rules(job)
    items = Item.objects.filter(collection__name=job.collection_name)
    if job.draft_values is not None:
        # Disable identifier matching for drafts, since a camera's IMG_2372.jpg is not an image of item 2372.
        items = items.none()
    rows = items.values_list("key", "identifier", "link", "title")
    source, options = import_jobs.resolve_source(job)
    return planning.build_plan(source, options, lambda: map(ExistingItem._make, rows.iterator()))
