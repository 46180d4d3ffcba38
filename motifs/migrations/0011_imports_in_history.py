"""Give every import that has not been undone its entry in the history, from which it is now undone."""

import json
from collections.abc import Iterator
from typing import Any

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models

CHUNK = 1000

State = dict[str, str]
# The id of an image, with its file, name, position and location.
ImageVersion = tuple[int, list[Any]]


def import_state(key: str, has_row: bool, imported: State, **_: Any) -> State:
    """The parts of a record's state that only imports write."""
    said = {f"imported:{name}": value for name, value in imported.items()}
    return said | {"key": key, "has_row": "yes" if has_row else ""}


def note(revision: Any, before: State, after: State) -> None:
    for name in before | after:
        if before.get(name, "") != after.get(name, ""):
            revision.after[name] = after.get(name, "")
            if not revision.is_creation:
                revision.before.setdefault(name, before.get(name, ""))


class Converter:
    def __init__(self, apps: Apps, cursor: Any) -> None:
        self.snapshots = apps.get_model("motifs", "ImportChange").objects
        self.changes = apps.get_model("motifs", "Change").objects
        self.revisions = apps.get_model("motifs", "Revision").objects
        self.cursor = cursor
        # By the id of today's image, the version that the imports converted so far had replaced.
        self.earlier_images: dict[int, ImageVersion] = {}

    def convert(self, job: Any) -> None:
        summary = f"Import {job.pk}"
        change = self.changes.filter(summary=summary, kind="import").first()
        if change is None:
            change = self.changes.create(summary=summary, kind="import", author_id=job.started_by_id)
            change.made_at = job.created_at
        for ids in self.item_chunks(job):
            revisions = {revision.item_id: revision for revision in change.revisions.filter(item__in=ids)}
            for item in set(ids) - revisions.keys():
                revisions[item] = self.revisions.model(change=change, item_id=item, before={}, after={})
            self.note_records(job, revisions)
            replaced = self.note_images(job, revisions)
            self.revisions.bulk_create(
                [revision for revision in revisions.values() if revision.after],
                update_conflicts=True,
                unique_fields=["id"],
                update_fields=["before", "after", "is_creation"],
            )
            for revision, file in replaced:
                revision.kept_files.add(file)
        change.item_count = max(change.item_count, change.revisions.count())
        change.save()
        job.change = change

    def item_chunks(self, job: Any) -> Iterator[list[int]]:
        with_images = job.entries.filter(item__isnull=False, image__isnull=False)
        ids = sorted(
            {*job.changes.values_list("item", flat=True), *with_images.values_list("item", flat=True)}
        )
        return (ids[start : start + CHUNK] for start in range(0, len(ids), CHUNK))

    def note_records(self, job: Any, revisions: dict[int, Any]) -> None:
        """A record's state after this import is the one that the next import found, or else today's."""
        snapshots = self.snapshots.filter(item__in=revisions).exclude(job__state="undone")
        before: dict[int, Any] = {}
        after: dict[int, Any] = {}
        for item, job_id, snapshot in snapshots.order_by("pk").values_list("item", "job", "before"):
            if job_id == job.pk:
                before.setdefault(item, snapshot)
            elif item in before and snapshot:
                after.setdefault(item, snapshot)
        for item in job.collection.items.filter(pk__in=before).values("pk", "key", "has_row", "imported"):
            revision, old, new = revisions[item["pk"]], before[item["pk"]], after.get(item["pk"], item)
            if old is None:
                revision.is_creation = True
                note(revision, {}, new["imported"] | import_state(**new))
            else:
                note(revision, import_state(**old), import_state(**new))

    def note_images(self, job: Any, revisions: dict[int, Any]) -> list[tuple[Any, int]]:
        """Returns the files that were replaced, each with its revision."""
        replaced = []
        entries = job.entries.filter(item__in=revisions, image__isnull=False).select_related("image")
        for entry in entries.order_by("-pk"):
            image, revision = entry.image, revisions[entry.item_id]
            today = (image.pk, [image.file_id, image.name, image.position, image.location])
            pk, details = self.earlier_images.get(image.pk, today)
            note(revision, {}, {f"image:{pk}": json.dumps(details)})
            if entry.replaced_id:
                # The id that the replaced image had was not kept.
                self.cursor.execute("SELECT nextval(pg_get_serial_sequence('motifs_image', 'id'))")
                old_pk, old_details = self.cursor.fetchone()[0], [entry.replaced_id, *details[1:]]
                self.earlier_images[image.pk] = (old_pk, old_details)
                note(revision, {f"image:{old_pk}": json.dumps(old_details)}, {})
                replaced.append((revision, entry.replaced_id))
        return replaced


def mark_excluded(job: Any) -> None:
    """What a skip rule left out was noted only in the entries' reasons."""
    skipped = job.entries.filter(state="skipped")
    skipped.filter(reason__regex=r"^It belongs to row \d+, which is skipped").update(is_excluded=True)
    reasons = skipped.filter(is_excluded=True).values_list("reason", flat=True)
    with_files = {int(reason.removeprefix("It belongs to row ").partition(",")[0]) for reason in reasons}
    skipped.filter(name="", reason__regex=r'^Its .* is "').exclude(row__in=with_files).update(
        is_excluded=True
    )


def convert_imports(apps: Apps, schema_editor: Any) -> None:
    jobs = (
        apps.get_model("motifs", "ImportJob").objects.exclude(state__in=["draft", "undone"]).defer("report")
    )
    with schema_editor.connection.cursor() as cursor:
        converter = Converter(apps, cursor)
        # The last first, since an image's earlier versions are found by working back from today.
        for job in jobs.annotate(last_entry=models.Max("entries")).order_by("-last_entry"):
            converter.convert(job)
            job.reading = job.reading or {"columns": list(job.options.get("columns", {}).items())}
            job.save(update_fields=["change", "reading"])
            mark_excluded(job)


class Migration(migrations.Migration):
    dependencies = [("motifs", "0010_remove_explanation_attempts")]

    operations = [
        migrations.AddField(
            model_name="importjob",
            name="change",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="import_job",
                to="motifs.change",
            ),
        ),
        migrations.RunPython(convert_imports),
        # A table cannot be altered while checks of its rows are pending.
        migrations.RunSQL("SET CONSTRAINTS ALL IMMEDIATE"),
        migrations.RemoveField(model_name="importentry", name="replaced"),
        migrations.DeleteModel(name="ImportChange"),
    ]
