import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("motifs", "0016_former_records_and_other_names"),
    ]

    operations = [
        migrations.CreateModel(
            name="CollectionMap",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("is_for_staff", models.BooleanField()),
                (
                    "is_waiting",
                    models.BooleanField(
                        default=True, help_text="A worker has still to draw it, or to redraw it."
                    ),
                ),
                (
                    "version",
                    models.CharField(
                        blank=True,
                        help_text="A hash of what it was drawn from. Empty until it is drawn.",
                        max_length=32,
                    ),
                ),
                (
                    "points",
                    models.JSONField(default=list, help_text="Each image's id, column, row and mean colour."),
                ),
                (
                    "collection",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="maps",
                        to="motifs.collection",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SpriteSheet",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.IntegerField()),
                (
                    "images",
                    django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(), size=None),
                ),
                ("jpeg", models.BinaryField()),
                (
                    "map",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sheets",
                        to="motifs.collectionmap",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="collectionmap",
            constraint=models.UniqueConstraint(
                models.F("collection"), models.F("is_for_staff"), name="collection_map_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="spritesheet",
            constraint=models.UniqueConstraint(models.F("map"), models.F("number"), name="sprite_sheet_once"),
        ),
    ]
