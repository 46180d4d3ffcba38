"""The background jobs that maintain search documents and facet counts."""

from motifs.browse import facet_counts, search_documents
from motifs.jobs.scheduling import JobType, get_pending_shards
from motifs.models import JobName

# After an upgrade, each item serves its old facets and search text until this job refreshes it.
REFRESH_DOCUMENTS_JOB = JobType(
    JobName.REFRESH_SEARCH_DOCUMENTS,
    lambda: get_pending_shards(search_documents.get_stale_documents()),
    search_documents.refresh_stale_batch,
).register()

COMPACT_COUNTS_JOB = JobType(
    JobName.MERGE_FACET_COUNTS, facet_counts.get_compaction_job_keys, facet_counts.compact_counts
).register()
