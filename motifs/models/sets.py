import uuid

from django.db import models
from django.urls import reverse

from motifs.models.accounts import User
from motifs.models.catalogue import Item


class ItemSet(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(User, models.CASCADE, related_name="sets")
    name = models.CharField(max_length=200)
    is_shared = models.BooleanField(default=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("set", args=[self.pk])


class SetEntry(models.Model):
    set = models.ForeignKey(ItemSet, models.CASCADE, related_name="entries", db_index=False)
    item = models.ForeignKey(Item, models.CASCADE, related_name="set_entries")

    class Meta:
        constraints = [models.UniqueConstraint("set", "item", name="set_entry_once")]

    def __str__(self) -> str:
        return f"Item {self.item_id} in set {self.set_id}"
