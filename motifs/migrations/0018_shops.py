import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.comparison
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("motifs", "0017_collection_maps"),
    ]

    operations = [
        migrations.CreateModel(
            name="Site",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(default="Motif Search", max_length=60)),
                ("logo", models.BinaryField(default=b"", help_text="A small PNG.")),
                ("logo_hash", models.CharField(blank=True, max_length=16)),
                (
                    "accent",
                    models.CharField(
                        blank=True, help_text="As #rrggbb, or empty for the default.", max_length=7
                    ),
                ),
                ("introduction", models.TextField(blank=True, max_length=1000)),
                ("contact", models.CharField(blank=True, max_length=300)),
                (
                    "origins",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="importentry",
            name="caption",
            field=models.TextField(blank=True),
        ),
        migrations.CreateModel(
            name="Feed",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("address", models.URLField(max_length=2000)),
                (
                    "hours",
                    models.SmallIntegerField(
                        choices=[
                            (1, "Every hour"),
                            (6, "Every 6 hours"),
                            (24, "Every day"),
                            (168, "Every week"),
                        ],
                        default=24,
                    ),
                ),
                ("due_at", models.DateTimeField()),
                ("checked_at", models.DateTimeField(null=True)),
                ("result", models.TextField(blank=True)),
                ("has_failed", models.BooleanField(default=False)),
                (
                    "collection",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="feed",
                        to="motifs.collection",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        help_text="The last import that it started.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="motifs.importjob",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="DemandCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("search", "Search"),
                            ("found", "Found"),
                            ("nothing", "Nothing"),
                            ("click", "Click"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "words",
                    models.TextField(blank=True, help_text="What was typed, in a search that found nothing."),
                ),
                ("count", models.IntegerField()),
                (
                    "item",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="motifs.item",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("day"),
                        models.F("kind"),
                        django.db.models.functions.comparison.Coalesce(
                            "item", 0, output_field=models.BigIntegerField()
                        ),
                        models.F("words"),
                        name="demand_once",
                    )
                ],
            },
        ),
    ]
