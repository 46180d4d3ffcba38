import django.db.models.deletion
from django.db import migrations, models

# Older searches were never measured. This is about the size of one with a photo.
_TYPICAL_BYTES = 300_000


class Migration(migrations.Migration):
    dependencies = [("motifs", "0004_import_matching")]

    operations = [
        migrations.AddField(
            model_name="searchsession",
            name="crop_of",
            field=models.UUIDField(db_index=True, help_text="The search that uploaded its photo.", null=True),
        ),
        migrations.AddField(
            model_name="searchsession",
            name="size",
            field=models.BigIntegerField(default=_TYPICAL_BYTES),
        ),
        migrations.AlterField(
            model_name="searchsession",
            name="size",
            field=models.BigIntegerField(
                default=0, help_text="Roughly how many bytes it takes, with its photos."
            ),
        ),
        migrations.AlterField(
            model_name="example",
            name="image",
            field=models.ForeignKey(
                db_constraint=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="motifs.image",
            ),
        ),
        migrations.AlterField(
            model_name="explanation",
            name="image",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="motifs.image",
            ),
        ),
    ]
