from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("motifs", "0009_later_passes")]

    operations = [migrations.RemoveField(model_name="explanation", name="attempts")]
