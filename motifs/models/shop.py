from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models.functions import Coalesce
from django.templatetags.static import static
from django.urls import reverse

from motifs.models.catalogue import Collection, Item
from motifs.models.imports import ImportJob


class Site(models.Model):
    """Branding and the allowed embedding origins. There is at most one row."""

    name = models.CharField(max_length=60, default="Motif Search")
    # In the database, so that every machine and every backup has it.
    logo = models.BinaryField(default=b"", help_text="A small PNG.")
    logo_hash = models.CharField(max_length=16, blank=True)
    accent = models.CharField(max_length=7, blank=True, help_text="As #rrggbb, or empty for the default.")
    introduction = models.TextField(max_length=1000, blank=True)
    contact = models.CharField(max_length=300, blank=True)
    origins = ArrayField(models.TextField(), default=list, blank=True)

    def __str__(self) -> str:
        return self.name

    @property
    def logo_url(self) -> str:
        return f"{reverse('logo')}?v={self.logo_hash}" if self.logo_hash else static("mark.svg")


class Feed(models.Model):
    """The URL of a collection's complete metadata file, which is reimported on a schedule."""

    class Interval(models.IntegerChoices):
        HOURLY = 1, "Every hour"
        SIX_HOURLY = 6, "Every 6 hours"
        DAILY = 24, "Every day"
        WEEKLY = 168, "Every week"

    collection = models.OneToOneField(Collection, models.CASCADE, related_name="feed")
    url = models.URLField(max_length=2000)
    interval_hours = models.SmallIntegerField(choices=Interval, default=Interval.DAILY)
    due_at = models.DateTimeField()
    checked_at = models.DateTimeField(null=True)
    result = models.TextField(blank=True)
    has_failed = models.BooleanField(default=False)
    job = models.ForeignKey(
        ImportJob, models.SET_NULL, null=True, related_name="+", help_text="The last import that it started."
    )

    def __str__(self) -> str:
        return self.url


class AnalyticsCounter(models.Model):
    """An anonymous daily count of one kind of visitor event."""

    class Kind(models.TextChoices):
        SEARCH = "search"
        FOUND = "found"
        NOTHING = "nothing"
        CLICK = "click"

    day = models.DateField()
    kind = models.CharField(max_length=10, choices=Kind)
    # Without a constraint, counting never waits for an item that is being changed or deleted.
    item = models.ForeignKey(
        Item, models.DO_NOTHING, null=True, related_name="+", db_constraint=False, db_index=False
    )
    text_query = models.TextField(blank=True, help_text="The query of a search with no results.")
    count = models.IntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                "day",
                "kind",
                Coalesce("item", 0, output_field=models.BigIntegerField()),
                "text_query",
                name="demand_once",
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} on {self.day}"
