from django.db import models
from django.urls import reverse

from motifs.models.accounts import User
from motifs.models.catalogue import Item, StoredFile, Term


class ChangeSet(models.Model):
    """One user action, with a revision for each item or term that it changed."""

    class Kind(models.TextChoices):
        EDIT = "edit"
        # A decision in style review.
        REVIEW = "review"
        MERGE = "merge"
        MOVE_IMAGE = "move"
        # Uploaded photos are drafts until this change adds their images to an existing item.
        ADD_IMAGES = "add"
        # An import or its undo. A curator can revert only its field values.
        IMPORT = "import"
        # Sets are private, so only its author sees it.
        SET = "set"

    # These transfer images between their items, so they are reverted for all of the items or for none.
    TRANSFER_KINDS = (Kind.MERGE, Kind.MOVE_IMAGE, Kind.ADD_IMAGES)

    kind = models.CharField(max_length=10, choices=Kind, default=Kind.EDIT)
    author = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    summary = models.TextField()
    is_reverted = models.BooleanField(default=False)
    item_count = models.IntegerField(default=0, help_text="Includes items that were later purged.")

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.summary

    def get_absolute_url(self) -> str:
        return reverse("change", args=[self.pk])

    @property
    def is_transfer(self) -> bool:
        return self.kind in self.TRANSFER_KINDS


class Revision(models.Model):
    """The changes to one item, as a serialised `SnapshotDiff`, or to the text fields of one term."""

    change = models.ForeignKey(ChangeSet, models.CASCADE, related_name="revisions", db_index=False)
    item = models.ForeignKey(Item, models.CASCADE, null=True, related_name="revisions")
    term = models.ForeignKey(Term, models.CASCADE, null=True, related_name="+", db_index=False)
    is_creation = models.BooleanField(default=False, help_text="`after` is the new item's full snapshot.")
    before = models.JSONField()
    after = models.JSONField()
    retained_files = models.ManyToManyField(
        StoredFile, related_name="revisions", help_text="The originals of the images that it removed."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["change", "item"], name="revision_once")]

    def __str__(self) -> str:
        subject = f"item {self.item_id}" if self.item_id else f"term {self.term_id}"
        return f"Change {self.change_id} on {subject}"
