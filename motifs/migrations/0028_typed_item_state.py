"""Record why each item is hidden, store revisions as typed JSON, and separate image moves from merges."""

import json
from itertools import batched
from typing import Any

from django.db import migrations, models

_BATCH_SIZE = 1000
_SCALAR_TYPES = {"draft": bool, "deleted": bool, "has_row": bool, "merged_into": int, "key": str}
_IMAGE_KEYS = ("file", "name", "position", "location", "caption")

# An item whose last imported values do not withhold it was treated as hidden by a curator.
_CONVERT_ITEMS = """
UPDATE motifs_item SET
    hidden_reason = CASE
        WHEN NOT is_hidden THEN ''
        WHEN imported_values->>'withheld' = 'missing' THEN 'missing'
        WHEN imported_values->>'withheld' <> '' THEN 'source_row'
        ELSE 'curator' END,
    imported_values = CASE WHEN imported_values->>'withheld' = 'yes'
        THEN imported_values || '{"withheld": "source_row"}' ELSE imported_values END
WHERE is_hidden OR imported_values ? 'withheld'
"""
# A merge whose source has been purged also has no `merged_into`, but it lacks that item's revision.
_CONVERT_MOVES = """
UPDATE motifs_changeset change SET kind = 'move'
WHERE kind = 'merge' AND (starts_with(summary, 'Moved an image from ') OR item_count = (
    SELECT count(*) FROM motifs_revision WHERE change_id = change.id AND NOT after ? 'merged_into'
))
"""


def _convert_source_reason(old_value: str) -> str:
    return "source_row" if old_value == "yes" else old_value


def _infer_reason(state: dict[str, str]) -> str:
    return (_convert_source_reason(state["imported:withheld"]) or "curator") if state["withheld"] else ""


def _convert_snapshot(old: dict[str, str], hidden_reason: str) -> dict[str, Any]:
    new: dict[str, Any] = {"hidden_reason": hidden_reason} if hidden_reason else {}
    for key, value in old.items():
        prefix, _, name = key.partition(":")
        if not value or key == "withheld":
            continue
        if key in _SCALAR_TYPES:
            new[key] = _SCALAR_TYPES[key](value)
        elif prefix == "imported":
            new.setdefault("imported", {})[name] = (
                _convert_source_reason(value) if name == "withheld" else value
            )
        elif prefix == "image":
            new.setdefault("images", {})[name] = dict(zip(_IMAGE_KEYS, json.loads(value), strict=True))
        elif prefix == "mark":
            region = dict(zip(("image", "box", "note"), json.loads(name), strict=True))
            new.setdefault("annotations", []).extend(
                {"motif": motif, **region} for motif in value.split("; ")
            )
        elif prefix == "set":
            new.setdefault("sets", []).append(name)
        else:
            new.setdefault("fields", {})[key] = value
    return new


def _convert_revisions(apps: Any, _: Any) -> None:
    """Replay each item's revisions backwards, since a reason depends on keys that a revision may lack."""
    revision_model = apps.get_model("motifs", "Revision")
    items = apps.get_model("motifs", "Item").objects.filter(pk__in=revision_model.objects.values("item"))
    rows = items.values_list("pk", "is_hidden", "imported_values__withheld")
    for batch in batched(rows.iterator(), _BATCH_SIZE):
        states = {
            pk: {"withheld": "yes" if is_hidden else "", "imported:withheld": imported or ""}
            for pk, is_hidden, imported in batch
        }
        revisions = list(revision_model.objects.filter(item__in=states).order_by("-pk"))
        for revision in revisions:
            state = states[revision.item_id]
            state |= {key: revision.after[key] for key in state if key in revision.after}
            new_reason = _infer_reason(state)
            state |= {key: revision.before.get(key, "") for key in state if key in revision.after}
            if (old_reason := _infer_reason(state)) == new_reason:
                old_reason = new_reason = ""
            revision.before = _convert_snapshot(revision.before, old_reason)
            revision.after = _convert_snapshot(revision.after, new_reason)
        revision_model.objects.bulk_create(
            revisions,
            batch_size=_BATCH_SIZE,
            update_conflicts=True,
            unique_fields=["id"],
            update_fields=["before", "after"],
        )


def _convert_values(values: dict[str, str], reason: str) -> dict[str, str]:
    converted = {name: value for name, value in values.items() if name != "draft"}
    return converted | ({"withheld": reason} if values.get("withheld") else {})


def _convert_pending_imports(apps: Any, _: Any) -> None:
    for job in apps.get_model("motifs", "ImportJob").objects.filter(draft_values__isnull=False):
        job.draft_values = _convert_values(job.draft_values, "curator")
        job.save(update_fields=["draft_values"])
    entries = apps.get_model("motifs", "ImportEntry").objects
    for entry in entries.filter(item_values__values__has_any_keys=["withheld", "draft"]).iterator():
        values, offered = entry.item_values["values"], entry.item_values["offered"]
        reason = (
            "source_row" if offered.get("withheld") else "curator" if "draft" in values else "possible_copy"
        )
        entry.item_values |= {
            "values": _convert_values(values, reason),
            "offered": _convert_values(offered, reason),
        }
        entry.save(update_fields=["item_values"])


class Migration(migrations.Migration):
    dependencies = [("motifs", "0027_pending_stages")]

    operations = [
        migrations.AddField(
            "item",
            "hidden_reason",
            models.TextField(
                blank=True,
                choices=[
                    ("curator", "Curator"),
                    ("source_row", "Source Row"),
                    ("missing", "Missing"),
                    ("possible_copy", "Possible Copy"),
                    ("merge", "Merge"),
                ],
                help_text="Empty unless the item is hidden. `motifs.catalogue.visibility` has the rules.",
            ),
        ),
        migrations.AlterField(
            "changeset",
            "kind",
            models.CharField(
                choices=[
                    ("edit", "Edit"),
                    ("review", "Review"),
                    ("merge", "Merge"),
                    ("move", "Move Image"),
                    ("add", "Add Images"),
                    ("import", "Import"),
                    ("set", "Set"),
                ],
                default="edit",
                max_length=10,
            ),
        ),
        migrations.RemoveIndex("item", "item_listing"),
        migrations.RunSQL([_CONVERT_MOVES]),
        migrations.RunPython(_convert_revisions),
        migrations.RunPython(_convert_pending_imports),
        # ALTER TABLE fails while deferred constraint checks are pending.
        migrations.RunSQL([_CONVERT_ITEMS, "SET CONSTRAINTS ALL IMMEDIATE"]),
        # The column keeps its name and values, so the facet-count trigger and its counts remain valid.
        migrations.RemoveField("item", "is_hidden"),
        migrations.AddField(
            "item",
            "is_hidden",
            models.GeneratedField(
                db_persist=True,
                expression=~models.Q(hidden_reason=""),
                output_field=models.BooleanField(),
            ),
        ),
        migrations.AddIndex(
            "item",
            models.Index(
                condition=models.Q(is_deleted=False),
                fields=["availability", "id"],
                include=(
                    "collection",
                    "style",
                    "is_hidden",
                    "is_draft",
                    "year_from",
                    "year_to",
                    "price",
                    "facets",
                ),
                name="item_listing",
            ),
        ),
        # The new column has no planner statistics.
        migrations.RunSQL(["ANALYZE motifs_item"]),
    ]
