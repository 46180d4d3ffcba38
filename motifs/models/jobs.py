from django.db import models


class JobName(models.TextChoices):
    """The background jobs, in polling order.

    The values are used in `JobAttempt`, lock names and Celery task names. The Status page shows the labels.
    """

    IMPORT_FILES = "import_files", "Importing files"
    FINISH_IMPORT = "finish_import", "Finishing an import"
    IMPORT_FEED = "import_feed", "Importing a feed"
    REFRESH_SEARCH_DOCUMENTS = "refresh_search_documents", "Updating filters and words"
    MERGE_FACET_COUNTS = "merge_facet_counts", "Merging filter counts"
    COMPUTE_OCCLUSION_MAP = "compute_occlusion_map", "Making an occlusion map"
    BUILD_INDEX = "build_index", "Building an index"
    EVALUATE_METHOD = "evaluate_method", "Evaluating a method"
    DRAW_COLLECTION_MAP = "draw_collection_map", "Drawing a collection's map"
    REEXTRACT_FEATURES = "reextract_features", "Describing images again"
    DETECT_KEYPOINTS = "detect_keypoints", "Finding keypoints"
    DOWNLOAD_SIGLIP = "download_siglip", "Downloading SigLIP 2"
    ENCODE_IMAGES = "encode_images", "Reading images with SigLIP 2"
    REFIT_INDEX = "refit_index", "Refitting the ranking"
    FIND_DUPLICATES = "find_duplicates", "Looking for duplicates"
    CHECK_LABELS = "check_labels", "Checking styles"


class JobAttempt(models.Model):
    """The retry state of one background job. The row is deleted when the job succeeds."""

    job_type = models.CharField(max_length=50)
    job_key = models.TextField()
    count = models.IntegerField(default=0)
    error = models.TextField(blank=True, help_text="The error message of the last failed attempt.")
    retry_at = models.DateTimeField(help_text="The earliest time of the next attempt.")

    class Meta:
        constraints = [models.UniqueConstraint("job_type", "job_key", name="attempt_once")]

    def __str__(self) -> str:
        return f"{self.job_type} {self.job_key}"

    @property
    def label(self) -> str:
        return str(dict(JobName.choices).get(self.job_type, self.job_type))
