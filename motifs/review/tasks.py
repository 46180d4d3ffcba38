"""The background jobs of the review pages."""

from motifs.core import locks
from motifs.indexing import backlog
from motifs.jobs.scheduling import JobType
from motifs.models import CollectionMap, JobName, Stage
from motifs.review import duplicates, label_review, map_rendering

# These two are enqueued only by the page that shows their results, each time that it polls.
FIND_DUPLICATES_JOB = JobType(
    JobName.FIND_DUPLICATES,
    lambda: ["all"] if backlog.has_pending_images(Stage.DUPLICATES) else [],
    duplicates.compare_batch,
    is_polled=False,
).register()

CHECK_LABELS_JOB = JobType(
    JobName.CHECK_LABELS,
    lambda: ["all"] if label_review.get_unchecked_items().exists() else [],
    label_review.check_batch,
    is_polled=False,
).register()

RENDER_MAP_JOB = JobType(
    JobName.DRAW_COLLECTION_MAP,
    lambda: CollectionMap.objects.filter(is_pending=True).order_by("pk").values_list("pk", flat=True),
    map_rendering.render_map,
    # Visitors can trigger this job, so limit it to one worker.
    lock_factory=lambda _: locks.get_named_lock("collection maps"),
).register()
