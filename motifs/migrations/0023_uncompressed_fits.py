from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("motifs", "0022_extra_field_counts")]

    operations = [
        # A fit is megabytes of floats, which Postgres would try to compress and cannot.
        migrations.RunSQL(
            "ALTER TABLE motifs_index ALTER fitted SET STORAGE EXTERNAL", migrations.RunSQL.noop
        )
    ]
