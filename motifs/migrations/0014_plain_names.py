from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("motifs", "0013_released_searches")]

    operations = [
        migrations.RenameModel("Wording", "SearchText"),
        migrations.RemoveIndex("item", "item_listing"),
        migrations.RenameField("item", "shelf", "availability"),
        migrations.AddIndex(
            "item",
            models.Index(
                fields=["availability", "id"],
                include=["collection", "style", "is_withheld", "is_draft", "year_from", "year_to", "facets"],
                condition=models.Q(is_deleted=False),
                name="item_listing",
            ),
        ),
    ]
