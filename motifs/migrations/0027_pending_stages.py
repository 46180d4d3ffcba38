import django.db.models.deletion
from django.db import migrations, models

FILL_PENDING_STAGES = """
INSERT INTO motifs_pendingstage (image_id, stage, is_unreadable)
SELECT image_id, 'extraction', is_unreadable FROM motifs_pendingimage
UNION ALL SELECT id, 'keypoints', false FROM motifs_image
    WHERE file_id IN (SELECT file_id FROM motifs_descriptor WHERE keypoints_crc IS NULL)
UNION ALL SELECT id, 'siglip', false FROM motifs_image WHERE NOT has_siglip_embedding
UNION ALL SELECT id, 'duplicates', false FROM motifs_image WHERE NOT is_duplicate_checked
"""


class Migration(migrations.Migration):
    dependencies = [("motifs", "0026_standard_names")]

    operations = [
        migrations.CreateModel(
            name="PendingStage",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "image", "stage", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "image",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pending_stages",
                        to="motifs.image",
                    ),
                ),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("extraction", "Extraction"),
                            ("keypoints", "Keypoints"),
                            ("siglip", "Siglip"),
                            ("duplicates", "Duplicates"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "is_unreadable",
                    models.BooleanField(default=False, help_text="Skipped until an audit repairs its file."),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        fields=["stage", "image"], include=["is_unreadable"], name="pending_by_stage"
                    )
                ]
            },
        ),
        migrations.RunSQL([FILL_PENDING_STAGES, "ANALYZE motifs_pendingstage"]),
        migrations.DeleteModel("PendingImage"),
        migrations.RemoveIndex("descriptor", "awaiting_keypoints"),
        migrations.RemoveIndex("image", "image_uncompared"),
        migrations.RemoveIndex("image", "image_unread"),
        migrations.RemoveField("image", "has_siglip_embedding"),
        migrations.RemoveField("image", "is_duplicate_checked"),
    ]
