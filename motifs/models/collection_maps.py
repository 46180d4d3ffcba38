from django.contrib.postgres.fields import ArrayField
from django.db import models

from motifs.models.catalogue import Collection


class CollectionMap(models.Model):
    """A 2-D layout of a collection's images. Visitors get a separate map of public items only."""

    collection = models.ForeignKey(Collection, models.CASCADE, related_name="maps", db_index=False)
    is_for_staff = models.BooleanField()
    is_pending = models.BooleanField(default=True, help_text="The map is queued for rendering.")
    version = models.CharField(
        max_length=32, blank=True, help_text="A hash of its inputs. Empty until it is rendered."
    )
    points = models.JSONField(default=list, help_text="Each image's id, column, row and mean colour.")

    class Meta:
        constraints = [models.UniqueConstraint("collection", "is_for_staff", name="collection_map_once")]

    def __str__(self) -> str:
        return f"A map of collection {self.collection_id}"


class SpriteSheet(models.Model):
    """One JPEG with the thumbnails of a contiguous range of a map's points."""

    map = models.ForeignKey(CollectionMap, models.CASCADE, related_name="sheets", db_index=False)
    number = models.IntegerField()
    images = ArrayField(models.BigIntegerField())
    jpeg = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint("map", "number", name="sprite_sheet_once")]

    def __str__(self) -> str:
        return f"Sheet {self.number} of map {self.map_id}"
