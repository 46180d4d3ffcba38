"""Keep every change to a record in its revisions: marks, moved images and merges too."""

import json
import re
from typing import Any

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models


def fold_repeated_revisions(apps: Apps) -> None:
    """An import could write one record twice."""
    revisions = apps.get_model("motifs", "Revision").objects
    repeated = revisions.values("change", "item").annotate(count=models.Count("*")).filter(count__gt=1)
    for pair in repeated:
        first, *others = revisions.filter(change=pair["change"], item=pair["item"]).order_by("pk")
        for other in others:
            first.before, first.after = other.before | first.before, first.after | other.after
            other.delete()
        first.save()


def marks_of(places: str) -> dict[str, str]:
    motifs: dict[str, dict[str, str]] = {}
    for motif, image, box, note in json.loads(places or "[]"):
        if box or note:
            name = "mark:" + json.dumps([image, box and list(map(float, box)), note])
            motifs.setdefault(name, {})[motif.lower()] = motif
    return {name: "; ".join(names.values()) for name, names in motifs.items()}


def convert_places(apps: Apps) -> None:
    for revision in apps.get_model("motifs", "Revision").objects.filter(before__has_key="places").iterator():
        before, after = marks_of(revision.before.pop("places")), marks_of(revision.after.pop("places"))
        for name in before | after:
            if before.get(name) != after.get(name):
                revision.before[name], revision.after[name] = before.get(name, ""), after.get(name, "")
        revision.save()


def convert_merges(apps: Apps) -> None:
    """Mark merges and their reverts as such, and note which record each one merged into."""
    changes = apps.get_model("motifs", "Change").objects
    kept_by_change: dict[int, int | None] = {}
    for change in changes.filter(summary__regex=r"^(Merged |Reverted change \d+$)").order_by("pk"):
        reverted = re.fullmatch(r"Reverted change (\d+)", change.summary)
        binned = list(change.revisions.filter(after__has_key="deleted"))
        if reverted and int(reverted[1]) in kept_by_change:
            kept = kept_by_change[int(reverted[1])]
        elif not reverted and (binned or change.moved_images or change.revisions.filter(after={})):
            kept = change.revisions.exclude(after__has_key="deleted").values_list("item", flat=True).first()
        else:
            continue
        kept_by_change[change.pk] = kept
        changes.filter(pk=change.pk).update(kind="merge")
        for revision in binned if kept else ():
            for side in (revision.before, revision.after):
                side["merged_into"] = str(kept) if side["deleted"] else ""
            revision.save()

    revisions = apps.get_model("motifs", "Revision").objects
    for item in apps.get_model("motifs", "Item").objects.filter(is_deleted=True).only("pk").iterator():
        last = revisions.filter(item=item, after__has_key="deleted").order_by("change_id").last()
        if last and last.after.get("merged_into"):
            item.merged_into_id = int(last.after["merged_into"])
            item.save(update_fields=["merged_into"])


def convert_moved_images(apps: Apps) -> None:
    """A change noted only where each image came from. Where it went is known by working back from today."""
    images, items = apps.get_model("motifs", "Image").objects, apps.get_model("motifs", "Item").objects
    went_to: dict[int, Any] = {}
    for change in apps.get_model("motifs", "Change").objects.exclude(moved_images=[]).order_by("-pk"):
        involved = set(change.revisions.values_list("item", flat=True))
        for pk, *origin in change.moved_images:
            image = images.filter(pk=pk).first()
            file, name, location = (
                (image.file_id, image.name, image.location) if image else (0, "an image", "")
            )
            destination = went_to.get(pk) or (image and (image.item_id, image.position))
            went_to[pk] = origin
            for side, (item, position) in {"before": origin, "after": destination or (None, 0)}.items():
                involved.add(item)
                if items.filter(pk=item).exists():
                    revision, _ = change.revisions.get_or_create(
                        item_id=item, defaults={"before": {}, "after": {}}
                    )
                    revision.before.setdefault(f"image:{pk}", "")
                    revision.after.setdefault(f"image:{pk}", "")
                    getattr(revision, side)[f"image:{pk}"] = json.dumps([file, name, position, location])
                    revision.save()
        change.kind, change.item_count = "merge", max(change.item_count, len(involved - {None}))
        change.save()


def convert_confirmed_styles(apps: Apps) -> None:
    confirmed = apps.get_model("motifs", "LabelCheck").objects.filter(verdict="confirmed")
    apps.get_model("motifs", "Item").objects.filter(pk__in=confirmed.values("item")).update(
        confirmed_style=models.Subquery(confirmed.filter(item=models.OuterRef("pk")).values("style"))
    )
    confirmed.delete()


def convert_history(apps: Apps, schema_editor: Any) -> None:
    changes = apps.get_model("motifs", "Change").objects
    changes.filter(summary__regex=r"^(Import|Undid import) \d+$").update(kind="import")
    reverts = changes.filter(summary__regex=r"^Reverted change \d+$")
    for summary, count in reverts.values_list("summary", "item_count"):
        changes.filter(pk=int(summary.split()[-1]), item_count__lte=count).update(is_reverted=True)
    fold_repeated_revisions(apps)
    convert_places(apps)
    convert_merges(apps)
    convert_moved_images(apps)
    convert_confirmed_styles(apps)


class Migration(migrations.Migration):
    dependencies = [
        ("motifs", "0005_search_crops_and_size"),
    ]

    operations = [
        migrations.AddField(
            model_name="change",
            name="is_reverted",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="change",
            name="kind",
            field=models.CharField(
                choices=[
                    ("edit", "Edit"),
                    ("review", "Review"),
                    ("merge", "Merge"),
                    ("import", "Import"),
                    ("set", "Set"),
                ],
                default="edit",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="item",
            name="confirmed_style",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                help_text="Chosen by a curator in review, so it is not questioned again.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="motifs.term",
            ),
        ),
        migrations.AddField(
            model_name="item",
            name="merged_into",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                help_text="The record that received its images. It is in the bin.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="merged_items",
                to="motifs.item",
            ),
        ),
        migrations.AddField(
            model_name="revision",
            name="is_creation",
            field=models.BooleanField(default=False, help_text="`after` is the new record's whole state."),
        ),
        migrations.AddField(
            model_name="revision",
            name="kept_files",
            field=models.ManyToManyField(
                help_text="The originals of the images that it removed.",
                related_name="revisions",
                to="motifs.storedfile",
            ),
        ),
        migrations.AddField(
            model_name="revision",
            name="term",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="motifs.term",
            ),
        ),
        migrations.AlterField(
            model_name="change",
            name="item_count",
            field=models.IntegerField(
                default=0, help_text="Includes records that were later deleted for good."
            ),
        ),
        migrations.AlterField(
            model_name="labelcheck",
            name="verdict",
            field=models.CharField(
                choices=[("plausible", "Plausible"), ("doubtful", "Doubtful")], db_index=True, max_length=10
            ),
        ),
        migrations.AlterField(
            model_name="revision",
            name="change",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="revisions",
                to="motifs.change",
            ),
        ),
        migrations.AlterField(
            model_name="revision",
            name="item",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="revisions",
                to="motifs.item",
            ),
        ),
        migrations.RunPython(convert_history),
        # A table cannot be altered while checks of its rows are pending.
        migrations.RunSQL("SET CONSTRAINTS ALL IMMEDIATE"),
        migrations.RemoveField(model_name="change", name="moved_images"),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(
                condition=models.Q(("merged_into__isnull", False)), fields=["merged_into"], name="item_merged"
            ),
        ),
        migrations.AddConstraint(
            model_name="revision",
            constraint=models.UniqueConstraint(fields=("change", "item"), name="revision_once"),
        ),
    ]
