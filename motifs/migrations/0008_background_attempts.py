from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("motifs", "0007_normal_term_names"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="evaluation",
            name="was_started",
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("work", models.CharField(max_length=50)),
                ("unit", models.TextField()),
                ("count", models.IntegerField(default=0)),
                ("error", models.TextField(blank=True, help_text="Why the last failed try failed.")),
                ("retry_at", models.DateTimeField(help_text="No new try starts before this.")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(models.F("work"), models.F("unit"), name="attempt_once")
                ],
            },
        ),
    ]
