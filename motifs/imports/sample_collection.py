"""Import the generated sample collection."""

import io

from django.core.files.base import ContentFile
from django.db import transaction

from motifs import access
from motifs.imports import import_jobs, pipeline, uploads
from motifs.imports.options import ImportOptions
from motifs.models import Collection, ImportJob, Item, User
from retrieval.sample import generate_sample_cloths

COLLECTION_NAME = "Sample cloths (generated)"
IMAGE_COUNT = 90


def can_import_sample(viewer: access.Viewer) -> bool:
    """Return True if there are no items, and `viewer` is an admin or no user account exists yet."""
    return not Item.objects.exists() and (viewer.is_admin or not User.objects.exists())


def start_sample_import(viewer: access.Viewer) -> ImportJob:
    upload = uploads.generate_upload_id()
    for sample in generate_sample_cloths(IMAGE_COUNT):
        jpeg = io.BytesIO()
        sample.pixels.save(jpeg, "JPEG", quality=92)
        uploads.store_files(
            upload, "files", [(f"{sample.style}/{sample.name}.jpg", ContentFile(jpeg.getvalue()))]
        )
    job = import_jobs.build_import_job(
        viewer, str(uploads.find_upload_source(upload)[0]), COLLECTION_NAME, ImportOptions(), publish=True
    )
    job.title, job.upload = COLLECTION_NAME, upload
    with transaction.atomic():
        pipeline.run_import(job)
        Collection.objects.filter(name=COLLECTION_NAME).update(is_generated=True)
    return job


def is_sample_import_running() -> bool:
    return ImportJob.objects.filter(collection__is_generated=True, state=ImportJob.State.RUNNING).exists()
