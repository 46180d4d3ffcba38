from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("motifs", "0023_uncompressed_fits"),
    ]

    operations = [
        migrations.AddField(
            model_name="descriptor",
            name="keypoints_box",
            field=models.JSONField(help_text="Null for a method that has no keypoints.", null=True),
        ),
        migrations.AlterField(
            model_name="descriptor",
            name="keypoints_crc",
            field=models.BigIntegerField(
                help_text="The checksum of its keypoints file. Null until the later pass has made it.",
                null=True,
            ),
        ),
        migrations.AddIndex(
            model_name="descriptor",
            index=models.Index(
                condition=models.Q(("keypoints_crc", None)), fields=["id"], name="awaiting_keypoints"
            ),
        ),
    ]
