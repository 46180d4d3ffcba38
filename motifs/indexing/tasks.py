"""The background jobs that index images, and that build and evaluate indexes."""

from motifs.browse import search_documents
from motifs.core import locks
from motifs.indexing import builds, evaluations, pipeline, refits, siglip_embeddings
from motifs.jobs.scheduling import JobType
from motifs.models import JobName
from retrieval.methods import DEFAULT_METHOD

# Re-extraction may change an image's palette, so its item's facets are refreshed too.
INDEXING_JOB = JobType(
    JobName.REEXTRACT_FEATURES,
    pipeline.EXTRACTION.list_due_shards,
    lambda shard: search_documents.refresh_search_documents(pipeline.EXTRACTION.run_batch(shard)),
).register()

DETECTION_JOB = JobType(
    JobName.DETECT_KEYPOINTS, pipeline.KEYPOINTS.list_due_shards, pipeline.KEYPOINTS.run_batch
).register()

ENCODING_JOB = JobType(
    JobName.ENCODE_IMAGES, pipeline.SIGLIP.list_due_shards, pipeline.SIGLIP.run_batch
).register()

DOWNLOAD_JOB = JobType(
    JobName.DOWNLOAD_SIGLIP,
    siglip_embeddings.list_hosts_needing_model,
    siglip_embeddings.prepare_model,
    runs_in_thread=True,
).register()

BUILD_JOB = JobType(
    JobName.BUILD_INDEX,
    lambda: dict.fromkeys(builds.get_indexes_with_pending_work().values_list("method", flat=True)),
    builds.run_maintenance,
    on_failure=builds.mark_build_failed,
    lock_factory=locks.get_method_lock,
).register()

REFIT_JOB = JobType(
    JobName.REFIT_INDEX,
    lambda: [DEFAULT_METHOD.name] if refits.is_refit_due() else [],
    lambda _: refits.refit_index_if_due(),
    lock_factory=locks.get_method_lock,
    is_polled=False,
).register()

EVALUATION_JOB = JobType(
    JobName.EVALUATE_METHOD,
    lambda: evaluations.get_pending_evaluations().values_list("method", flat=True),
    evaluations.run_evaluation,
    on_failure=evaluations.mark_evaluation_failed,
    # All evaluations share one lock, which leaves the other workers free for imports.
    lock_factory=lambda _: locks.EVALUATION,
).register()
