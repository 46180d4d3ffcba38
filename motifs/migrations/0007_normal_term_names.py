"""Collapse the spaces in terms' names, and drop a leading "or". Terms that become one are merged."""

import re
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import Value
from django.db.models.functions import Lower, Now


def normal_name(term: Any) -> str:
    name = " ".join(term.name.split())
    return name if term.kind in ("style", "motif") else re.sub(r"(?i)^(and/or|and|or) ", "", name)


def merge_term(apps: Apps, cursor: Any, old: Any, new: Any) -> None:
    for model, field in (("Item", "style"), ("Item", "confirmed_style"), ("ItemMotif", "term")):
        apps.get_model("motifs", model).objects.filter(**{field: old}).update(**{field: new})
    cursor.execute(
        "UPDATE motifs_item SET facets = array_replace(array_remove(facets, %(new)s::int), %(old)s::int, "
        "%(new)s::int) WHERE facets @> ARRAY[%(old)s::int]",
        {"old": old.pk, "new": new.pk},
    )
    if old.kind == "style":
        apps.get_model("motifs", "Index").objects.update(labels_changed_at=Now())
    old.delete()


def normalise_names(apps: Apps, schema_editor: Any) -> None:
    terms = apps.get_model("motifs", "Term").objects
    for term in terms.order_by("pk"):
        if (name := normal_name(term)) == term.name:
            continue
        same = terms.alias(folded=Lower("name")).filter(kind=term.kind, folded=Lower(Value(name))).first()
        if same:
            with schema_editor.connection.cursor() as cursor:
                merge_term(apps, cursor, term, same)
        else:
            terms.filter(pk=term.pk).update(name=name)


class Migration(migrations.Migration):
    dependencies = [("motifs", "0006_one_history")]

    operations = [migrations.RunPython(normalise_names)]
