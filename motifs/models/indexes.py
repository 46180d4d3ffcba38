from django.db import models
from django.db.models import Q
from pgvector.django import BitField, HalfVectorField

from motifs.models.catalogue import Image, StoredFile


class Descriptor(models.Model):
    """A file's cached descriptor, so that a refit does not repeat feature extraction."""

    file = models.ForeignKey(StoredFile, models.CASCADE, related_name="descriptors", db_index=False)
    key = models.CharField(max_length=100)
    data = models.BinaryField()
    keypoints_box = models.JSONField(null=True, help_text="Null for a method that has no keypoints.")
    keypoints_crc = models.BigIntegerField(
        null=True, help_text="The checksum of its keypoints file. Null until the backfill has written it."
    )

    class Meta:
        constraints = [models.UniqueConstraint("file", "key", name="descriptor_once")]

    def __str__(self) -> str:
        return f"{self.key} of file {self.file_id}"


class Index(models.Model):
    """A retrieval method with its fitted model. The id is its version."""

    class State(models.TextChoices):
        QUEUED = "queued"
        BUILDING = "building"
        FAILED = "failed"
        READY = "ready"
        RETIRED = "retired"

    method = models.CharField(max_length=50)
    descriptor_key = models.CharField(max_length=100, help_text="The descriptor type that it was fitted on.")
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    is_active = models.BooleanField(default=False, help_text="The site uses this index for searches.")
    is_activation_requested = models.BooleanField(
        default=False, help_text="Activate the index when it is ready."
    )
    note = models.TextField(blank=True, help_text="The current build stage, or the error message.")
    percent = models.SmallIntegerField(default=0)
    fitted_model = models.BinaryField()
    image_count = models.IntegerField(default=0, help_text="The catalogue's size when it was fitted.")
    max_image_id = models.BigIntegerField(default=0, help_text="The highest image id when it was fitted.")
    is_partial = models.BooleanField(
        default=False, help_text="Images were pending when it was fitted, so it is refitted after the last."
    )
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["is_active"], condition=Q(is_active=True), name="one_active_index"
            ),
            models.UniqueConstraint(
                fields=["method"], condition=Q(state="ready"), name="one_ready_per_method"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.method} {self.pk}"


class Stage(models.TextChoices):
    """The stages of an image's processing. `motifs.indexing.pipeline` says when each one runs."""

    EXTRACTION = "extraction"
    KEYPOINTS = "keypoints"
    SIGLIP = "siglip"
    DUPLICATES = "duplicates"


class PendingStage(models.Model):
    """A stage that an image has yet to pass. The row is deleted when the stage's result is stored."""

    pk = models.CompositePrimaryKey("image", "stage")
    image = models.ForeignKey(Image, models.CASCADE, related_name="pending_stages", db_index=False)
    stage = models.CharField(max_length=10, choices=Stage)
    is_unreadable = models.BooleanField(default=False, help_text="Skipped until an audit repairs its file.")

    class Meta:
        indexes = [
            models.Index(fields=["stage", "image"], include=["is_unreadable"], name="pending_by_stage")
        ]

    def __str__(self) -> str:
        return f"{self.stage} of image {self.image_id}"


class Evaluation(models.Model):
    """A method's latest report on the site's own labelled images."""

    method = models.CharField(max_length=50, unique=True)
    is_pending = models.BooleanField(default=True)
    note = models.TextField(blank=True)
    report = models.TextField(blank=True)
    finished_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.method


class SiglipState(models.Model):
    """A singleton row with the state of the SigLIP 2 backfill, and so of text-to-image search."""

    class State(models.TextChoices):
        DOWNLOADING = "downloading"
        EMBEDDING = "reading", "Reading"
        READY = "ready"
        OFF = "off"

    state = models.CharField(max_length=12, choices=State, default=State.DOWNLOADING)

    def __str__(self) -> str:
        return self.state


class CodeField(BitField):
    def db_type(self, connection: object) -> str:
        """Return `bit varying`, because a `bit` column holds codes of one length only."""
        return "bit varying"


class Embedding(models.Model):
    """One vector of an image.

    Dimensions differ between spaces, so each space's index is created at run time.
    """

    # Null for SigLIP 2 embeddings: that space has no fitted model, so it belongs to no index.
    index = models.ForeignKey(Index, models.CASCADE, null=True, related_name="embeddings", db_index=False)
    image = models.ForeignKey(Image, models.CASCADE, related_name="embeddings", db_index=False)
    space = models.CharField(max_length=20)
    region = models.SmallIntegerField()
    vector = HalfVectorField(null=True)
    code = CodeField(null=True)
    class_label = models.BigIntegerField(
        null=True, help_text="Its known or predicted style id, for methods that route by class."
    )

    class Meta:
        indexes = [
            models.Index(fields=["index", "space"], name="embedding_space"),
            models.Index(
                fields=["index", "class_label"], condition=Q(class_label__isnull=False), name="inverted_index"
            ),
        ]
        constraints = [models.UniqueConstraint("image", "index", "space", "region", name="embedding_once")]

    def __str__(self) -> str:
        return f"{self.space} {self.region} of image {self.image_id}"
