from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def enable_siglip(apps: Any, schema_editor: Any) -> None:
    """No row used to mean off, which was the default. A failed download is now tried again."""
    rows = apps.get_model("motifs", "DescriptionSearch").objects
    rows.filter(state="failed").delete()
    rows.get_or_create(pk=1)


class Migration(migrations.Migration):
    dependencies = [
        ("motifs", "0008_background_attempts"),
    ]

    operations = [
        migrations.CreateModel(
            name="PendingImage",
            fields=[
                (
                    "image",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="pending",
                        serialize=False,
                        to="motifs.image",
                    ),
                ),
                (
                    "is_unreadable",
                    models.BooleanField(default=False, help_text="It waits for an audit to repair its file."),
                ),
            ],
        ),
        migrations.RemoveField(
            model_name="descriptionsearch",
            name="note",
        ),
        migrations.AddField(
            model_name="index",
            name="is_partial",
            field=models.BooleanField(
                default=False,
                help_text="Images were pending when it was fitted, so it is refitted after the last.",
            ),
        ),
        migrations.AlterField(
            model_name="descriptionsearch",
            name="state",
            field=models.CharField(
                choices=[
                    ("downloading", "Downloading"),
                    ("reading", "Reading"),
                    ("ready", "Ready"),
                    ("off", "Off"),
                ],
                default="downloading",
                max_length=12,
            ),
        ),
        migrations.RunPython(enable_siglip, migrations.RunPython.noop),
    ]
