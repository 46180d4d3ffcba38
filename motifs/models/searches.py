import uuid
from datetime import timedelta

from babel.dates import format_timedelta
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.urls import reverse
from django.utils import timezone, translation
from django.utils.functional import cached_property

from motifs.models.accounts import User
from motifs.models.catalogue import Image, get_full_image_box


class SearchSession(models.Model):
    # A session is deleted this long after its last round, unless it is saved.
    LIFETIME = timedelta(days=30)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(User, models.CASCADE, null=True, related_name="searches")
    browser_id = models.UUIDField(null=True, db_index=True, help_text="The id in the visitor's cookie.")
    name = models.CharField(max_length=200, blank=True)
    is_saved = models.BooleanField(default=False)
    is_shared = models.BooleanField(default=False)
    page_size = models.SmallIntegerField(help_text="The number of results in each API response.")
    round_count = models.IntegerField(default=1)
    size_bytes = models.BigIntegerField(default=0, help_text="The approximate size, including its photos.")
    used_at = models.DateTimeField(auto_now=True, db_index=True)

    def __str__(self) -> str:
        return self.name or "Untitled search"

    def get_absolute_url(self) -> str:
        return reverse("session", args=[self.pk])

    @property
    def last_used_display(self) -> str:
        """A relative time such as "2 hours ago". Django's `naturaltime` has no Hindi translation."""
        delta = min(self.used_at - timezone.now(), -timedelta(seconds=1))
        return format_timedelta(delta, add_direction=True, locale=translation.get_language())

    @property
    def text_query(self) -> str:
        """The last round's text query.

        Empty unless the queryset annotates `filters`, as the recent-searches list does.
        """
        return dict(getattr(self, "filters", None) or ()).get("words", "")


class QueryImage(models.Model):
    """The image of a query: an uploaded photo or a catalogue image, optionally cropped to `box`.

    Rows are immutable. Changing the box creates another row with the same photo, so earlier rounds are
    unaffected.
    """

    session = models.ForeignKey(SearchSession, models.CASCADE, related_name="query_images")
    photo = models.CharField(max_length=100, blank=True, help_text="Its name in storage, if it was uploaded.")
    # Without a constraint, neither saving a search nor deleting its image fails when both happen at once.
    image = models.ForeignKey(Image, models.SET_NULL, null=True, related_name="+", db_constraint=False)
    box = models.JSONField(null=True, help_text="Left, top, right and bottom, as fractions.")
    roi = models.JSONField(null=True, help_text="The detected region of interest.")
    alternative_rois = models.JSONField(default=list, help_text="Other regions detected in the photo.")
    palette = models.JSONField(default=list)
    descriptor_key = models.CharField(max_length=100)
    descriptor = models.BinaryField()
    matches = models.JSONField(default=list)

    # Written to storage only when the search has succeeded, so that a failed one leaves no photo.
    unsaved_photo = b""

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Query image {self.pk}"

    @property
    def display_roi(self) -> list[float] | None:
        """`roi`, or None if the user drew a `box` or `roi` covers the full image."""
        return None if self.box or self.roi == get_full_image_box() else self.roi

    @property
    def image_url(self) -> str:
        return reverse("example-picture", args=[self.session_id, self.pk])

    @cached_property
    def saliency_url_prefix(self) -> str:
        """Templates append each result's image id, which is faster than reversing every URL."""
        return reverse("why", args=[self.session_id, self.pk, 0]).removesuffix("0")

    @cached_property
    def compare_url_prefix(self) -> str:
        return reverse("compare-result", args=[self.session_id, self.pk, 0]).removesuffix("0")

    @property
    def full_image_url(self) -> str:
        return reverse("example-whole", args=[self.session_id, self.pk])


class SearchRound(models.Model):
    session = models.ForeignKey(SearchSession, models.CASCADE, related_name="rounds", db_index=False)
    number = models.IntegerField()
    query_image_ids = ArrayField(models.BigIntegerField(), default=list)
    filters = models.JSONField(default=list, help_text="(filter name, value) pairs.")
    uses_text_embedding = models.BooleanField(
        default=False, help_text="The text query was embedded with SigLIP 2."
    )
    hits = models.JSONField(help_text="Serialised hits, best first.")
    colourway_groups = models.JSONField(
        default=list, help_text="Groups of the hits' images that are colourways."
    )
    # A round stores all the relevance judgments that produced it, so any round can be refined again.
    judgments = models.JSONField(default=list, help_text="(item id, image id, is relevant) triples.")
    styles = models.JSONField(help_text="(style id, probability) pairs.")
    is_out_of_domain = models.BooleanField(default=False)
    is_by_staff = models.BooleanField(default=False, help_text="Private items may have affected it.")

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint("session", "number", name="round_once")]

    def __str__(self) -> str:
        return f"Round {self.number}"

    def get_absolute_url(self) -> str:
        return reverse("round", args=[self.session_id, self.number])


class SaliencyMap(models.Model):
    """Saliency maps that explain why `image` was retrieved for `query_image`."""

    class Kind(models.TextChoices):
        ATTRIBUTION = "instant", "Instant"
        OCCLUSION = "occlusion"

    class State(models.TextChoices):
        PENDING = "waiting", "Waiting"
        DONE = "done"
        FAILED = "failed"

    query_image = models.ForeignKey(QueryImage, models.CASCADE, related_name="saliency_maps", db_index=False)
    # No constraint, for the same reason as `QueryImage.image`.
    image = models.ForeignKey(Image, models.CASCADE, related_name="+", db_constraint=False)
    kind = models.CharField(max_length=10, choices=Kind)
    state = models.CharField(max_length=10, choices=State, default=State.PENDING, db_index=True)
    percent = models.SmallIntegerField(default=0)
    maps = models.JSONField(default=dict, help_text="A 2-D array for each score component.")

    class Meta:
        constraints = [models.UniqueConstraint("query_image", "image", "kind", name="explanation_once")]

    def __str__(self) -> str:
        return f"{self.kind} map of image {self.image_id}"
