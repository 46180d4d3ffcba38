import django.contrib.postgres.indexes
from django.db import migrations, models

# Words in other letters are added again as their items are refreshed.
_KEEP_ASCII_WORDS = (
    "DELETE FROM motifs_word WHERE octet_length(stem) > length(stem)",
    "UPDATE motifs_word SET in_ascii = stem",
)


class Migration(migrations.Migration):
    dependencies = [("motifs", "0018_shops")]

    operations = [
        # A constant default rewrites no row. The items are refreshed in the background.
        migrations.AddField("searchtext", "is_stale", models.BooleanField(default=True)),
        migrations.AlterField(
            "searchtext",
            "is_stale",
            models.BooleanField(default=False, help_text="An earlier release derived it and the facets."),
        ),
        migrations.AddIndex(
            "searchtext",
            models.Index(condition=models.Q(is_stale=True), fields=["item"], name="searchtext_stale"),
        ),
        migrations.RemoveIndex("word", "word_trigrams"),
        migrations.AddField(
            "word",
            "in_ascii",
            models.TextField(default="", help_text="One ASCII letter for each of the stem's, for trigrams."),
            preserve_default=False,
        ),
        migrations.RunSQL(_KEEP_ASCII_WORDS, migrations.RunSQL.noop),
        migrations.AddIndex(
            "word",
            django.contrib.postgres.indexes.GinIndex(
                fields=["in_ascii"],
                gin_pending_list_limit=256,
                name="word_trigrams",
                opclasses=["gin_trgm_ops"],
            ),
        ),
        migrations.CreateModel(
            name="FacetCount",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("facet", models.IntegerField(db_index=True)),
                ("is_withheld", models.BooleanField()),
                ("is_draft", models.BooleanField()),
                ("is_deleted", models.BooleanField()),
                ("availability", models.SmallIntegerField()),
                ("count", models.IntegerField()),
                ("is_merged", models.BooleanField(help_text="It replaced the rows that it is the sum of.")),
                (
                    "collection",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=models.DO_NOTHING,
                        related_name="+",
                        to="motifs.collection",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(is_merged=False), fields=["facet"], name="facetcount_unmerged"
                    )
                ]
            },
        ),
    ]
