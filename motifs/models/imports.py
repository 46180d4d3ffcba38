from django.db import models
from django.db.models import Q
from django.urls import reverse

from motifs.models.accounts import User
from motifs.models.catalogue import Collection, Image, Item
from motifs.models.history import ChangeSet


class ImportJob(models.Model):
    class State(models.TextChoices):
        # The API reports this value.
        IN_PREVIEW = "draft", "In preview"
        RUNNING = "running"
        PAUSED = "paused"
        CANCELLED = "cancelled"
        DONE = "done"
        UNDONE = "undone"

    class PathConflictPolicy(models.TextChoices):
        """How to handle a changed file whose path equals that of an image from another source."""

        DECIDE = "", "Replaces it if the two sources look the same"
        REPLACE = "replace", "Always replaces it"
        ADD = "add", "Never replaces it"

    source = models.TextField(blank=True)
    title = models.TextField(help_text="The name of the source, as shown to users.")
    upload = models.CharField(
        max_length=100, blank=True, help_text="The storage prefix of the uploaded files."
    )
    started_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")

    collection_name = models.CharField(max_length=200)
    options = models.JSONField(default=dict, help_text="The options for parsing the source.")
    publish = models.BooleanField(default=False)
    withhold_missing = models.BooleanField(default=False)
    follow_price = models.BooleanField(default=False, help_text="Price and stock override a curator's edit.")
    same_path = models.CharField(
        max_length=10, choices=PathConflictPolicy, default=PathConflictPolicy.DECIDE, blank=True
    )
    detected_schema = models.JSONField(
        default=dict, help_text="The layout, columns, directory fields and key that the last plan detected."
    )
    draft_values = models.JSONField(null=True, help_text="The initial field values of a batch of drafts.")

    collection = models.ForeignKey(Collection, models.CASCADE, null=True, related_name="imports")
    # Created when the import starts, so its timestamp gives the order in which imports ran.
    change = models.OneToOneField(ChangeSet, models.SET_NULL, null=True, related_name="import_job")
    state = models.CharField(max_length=10, choices=State, default=State.IN_PREVIEW)
    note = models.TextField(blank=True, help_text="The reason for a pause, or another status message.")
    report = models.JSONField(default=dict, help_text="The preview at the time the import started.")
    item_counts = models.JSONField(default=dict, help_text="The number of items by outcome.")
    made_public = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("import", args=[self.pk])

    def get_final_state(self) -> ImportJob.State:
        """Return CANCELLED if any entry is postponed, else DONE, so a retry does not undo a cancel."""
        has_postponed = self.entries.filter(state=ImportEntry.State.POSTPONED).exists()
        return self.State.CANCELLED if has_postponed else self.State.DONE


class ImportEntry(models.Model):
    """One file or skipped row of an import, and its processing state."""

    class State(models.TextChoices):
        SEARCHABLE = "searchable"
        PENDING = "waiting", "Waiting"
        DUPLICATE = "duplicate"
        SKIPPED = "skipped"
        FAILED = "failed"
        # Pending, but not processed until the import is resumed.
        POSTPONED = "postponed"

    job = models.ForeignKey(ImportJob, models.CASCADE, related_name="entries")
    name = models.TextField()
    row = models.IntegerField(null=True)
    location = models.TextField(blank=True)
    fingerprint = models.TextField(blank=True)
    previous_location = models.TextField(blank=True, help_text="The location of the image that it replaces.")
    position = models.IntegerField(default=0)
    caption = models.TextField(blank=True)
    is_excluded = models.BooleanField(
        default=False,
        help_text="A skip rule excluded this file or, if `name` is empty, a row without a file.",
    )
    size = models.BigIntegerField(default=0, help_text="An excluded file's size, to detect a rename.")
    item_values = models.JSONField(null=True, help_text="The item to create if the file decodes.")
    item = models.ForeignKey(Item, models.SET_NULL, null=True, related_name="+")

    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    reason = models.TextField(blank=True)
    claim = models.IntegerField(null=True, help_text="The advisory lock of the worker that claimed it.")
    attempts = models.SmallIntegerField(default=0)
    finished_at = models.DateTimeField(null=True)
    image = models.ForeignKey(Image, models.SET_NULL, null=True, related_name="+")

    class Meta:
        indexes = [
            models.Index(fields=["job", "id"], condition=Q(state="waiting"), name="waiting_entries"),
            models.Index(fields=["claim"], condition=Q(claim__isnull=False), name="claimed_entries"),
            models.Index(fields=["job"], condition=Q(is_excluded=True), name="excluded_entries"),
        ]

    def __str__(self) -> str:
        return self.name
