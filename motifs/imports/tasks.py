"""The background jobs of imports and feeds."""

from motifs.core import locks
from motifs.imports import feeds
from motifs.imports.ingest import batches
from motifs.jobs.scheduling import JobType
from motifs.models import JobName
from retrieval.methods import DEFAULT_METHOD

IMPORT_FILES_JOB = JobType(
    JobName.IMPORT_FILES, batches.list_claim_ids, batches.process_next_batch
).register()

FINISH_IMPORT_JOB = JobType(
    JobName.FINISH_IMPORT,
    lambda: batches.get_jobs_to_finish().values_list("pk", flat=True),
    batches.finish_job,
    on_failure=batches.finish_without_refit,
    lock_factory=lambda _: locks.get_method_lock(DEFAULT_METHOD.name),
).register()

IMPORT_FEED_JOB = JobType(
    JobName.IMPORT_FEED,
    lambda: feeds.get_due_feeds().values_list("pk", flat=True),
    feeds.run_due_feed,
    on_failure=feeds.record_feed_failure,
    runs_in_thread=True,
).register()
