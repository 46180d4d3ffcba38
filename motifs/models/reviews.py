from django.db import models

from motifs.models.catalogue import Image, Item, Term


class LabelCheck(models.Model):
    """Whether an item's style agrees with its nearest neighbours'. Valid only while the item has `style`."""

    class Result(models.TextChoices):
        PLAUSIBLE = "plausible"
        DOUBTFUL = "doubtful"

    item = models.OneToOneField(Item, models.CASCADE, primary_key=True, related_name="label_check")
    style = models.ForeignKey(Term, models.CASCADE, related_name="+")
    result = models.CharField(max_length=10, choices=Result, db_index=True)

    def __str__(self) -> str:
        return f"The style of item {self.item_id} is {self.result}"


class DuplicatePair(models.Model):
    """Two images that show the same item (`is_same_instance`) or only the same pattern."""

    older = models.ForeignKey(Image, models.CASCADE, related_name="+", db_index=False)
    newer = models.ForeignKey(Image, models.CASCADE, related_name="+")
    is_same_instance = models.BooleanField()
    differences = models.JSONField(default=list, help_text='Labels such as "turned" and "cropped".')
    score = models.FloatField()
    is_dismissed = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint("older", "newer", name="copy_pair_once")]

    def __str__(self) -> str:
        return f"Images {self.older_id} and {self.newer_id}"
