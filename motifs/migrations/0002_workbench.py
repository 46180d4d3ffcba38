import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.contrib.postgres.search
import django.db.models.deletion
from django.conf import settings
from django.contrib.postgres.operations import TrigramExtension, UnaccentExtension
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("motifs", "0001_initial"),
    ]

    operations = [
        TrigramExtension(),
        UnaccentExtension(),
        migrations.CreateModel(
            name="ApiToken",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("used_on", models.DateField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("made_at", models.DateTimeField(auto_now_add=True)),
                ("summary", models.TextField()),
                ("item_count", models.IntegerField(default=0)),
                (
                    "moved_images",
                    models.JSONField(
                        default=list, help_text="Each image, the item it left, and its position."
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="CopyPair",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("same_cloth", models.BooleanField()),
                (
                    "differences",
                    models.JSONField(default=list, help_text='Words such as "turned" and "cropped".'),
                ),
                ("strength", models.FloatField()),
                ("is_dismissed", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="DescriptionSearch",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("downloading", "Downloading"),
                            ("reading", "Reading"),
                            ("ready", "Ready"),
                            ("failed", "Failed"),
                        ],
                        default="downloading",
                        max_length=12,
                    ),
                ),
                ("note", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="ItemSet",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200)),
                ("is_shared", models.BooleanField(default=False)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="LabelCheck",
            fields=[
                (
                    "item",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="label_check",
                        serialize=False,
                        to="motifs.item",
                    ),
                ),
                (
                    "verdict",
                    models.CharField(
                        choices=[
                            ("plausible", "Plausible"),
                            ("doubtful", "Doubtful"),
                            ("confirmed", "Confirmed"),
                        ],
                        db_index=True,
                        max_length=10,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("before", models.JSONField()),
                ("after", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="SetEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Word",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("stem", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Wording",
            fields=[
                (
                    "item",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="motifs.item",
                    ),
                ),
                ("stems", django.contrib.postgres.search.SearchVectorField()),
            ],
        ),
        migrations.AddField(
            model_name="image",
            name="is_compared",
            field=models.BooleanField(default=False, help_text="Its copies have been looked for."),
        ),
        migrations.AddField(
            model_name="image",
            name="is_read",
            field=models.BooleanField(default=False, help_text="A search by description can find it."),
        ),
        migrations.AddField(
            model_name="importjob",
            name="draft_values",
            field=models.JSONField(help_text="What a curator's new drafts all start with.", null=True),
        ),
        migrations.AddField(
            model_name="item",
            name="facets",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.IntegerField(), default=list, size=None
            ),
        ),
        migrations.AddField(
            model_name="item",
            name="is_deleted",
            field=models.BooleanField(default=False, help_text="It is in the bin, and can be restored."),
        ),
        migrations.AddField(
            model_name="item",
            name="is_draft",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="item",
            name="shelf",
            field=models.SmallIntegerField(
                choices=[(0, "Available"), (1, "Sold Out"), (2, "No Image")],
                default=2,
                help_text="Orders browsing.",
            ),
        ),
        migrations.AddField(
            model_name="round",
            name="by_description",
            field=models.BooleanField(default=False, help_text="Its words were compared with the images."),
        ),
        migrations.AddField(
            model_name="round",
            name="marks",
            field=models.JSONField(
                default=list, help_text="Each an item, its image and whether it is right."
            ),
        ),
        migrations.AddField(
            model_name="searchsession",
            name="browser",
            field=models.UUIDField(
                db_index=True, help_text="The cookie that lists a visitor's own.", null=True
            ),
        ),
        migrations.AddField(
            model_name="searchsession",
            name="round_count",
            field=models.IntegerField(default=1),
        ),
        migrations.AddField(
            model_name="storedfile",
            name="palette",
            field=models.JSONField(default=list, help_text="Pairs of a colour and its share, largest first."),
        ),
        migrations.AlterField(
            model_name="embedding",
            name="index",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="embeddings",
                to="motifs.index",
            ),
        ),
        migrations.AlterField(
            model_name="round",
            name="filters",
            field=models.JSONField(default=list, help_text="Pairs of a filter's name and its value."),
        ),
        migrations.AlterField(
            model_name="round",
            name="hits",
            field=models.JSONField(help_text="Each an item, its image, its score and any box."),
        ),
        migrations.AlterField(
            model_name="term",
            name="kind",
            field=models.CharField(
                choices=[
                    ("style", "Style"),
                    ("motif", "Motif"),
                    ("technique", "Technique"),
                    ("material", "Material"),
                    ("region", "Region"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="image",
            name="item",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="images",
                to="motifs.item",
            ),
        ),
        migrations.AddIndex(
            model_name="image",
            index=models.Index(fields=["item"], include=("id",), name="image_by_item"),
        ),
        migrations.AddIndex(
            model_name="embedding",
            index=models.Index(fields=["index", "space"], name="embedding_space"),
        ),
        migrations.AddIndex(
            model_name="image",
            index=models.Index(
                condition=models.Q(("is_compared", False)), fields=["id"], name="image_uncompared"
            ),
        ),
        migrations.AddIndex(
            model_name="image",
            index=models.Index(condition=models.Q(("is_read", False)), fields=["id"], name="image_unread"),
        ),
        migrations.AddIndex(
            model_name="image",
            index=django.contrib.postgres.indexes.HashIndex(
                condition=models.Q(("location", ""), _negated=True),
                fields=["location"],
                name="image_location",
            ),
        ),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(
                condition=models.Q(("is_deleted", False)),
                fields=["shelf", "id"],
                include=("collection", "style", "is_withheld", "is_draft", "year_from", "year_to", "facets"),
                name="item_listing",
            ),
        ),
        migrations.AddIndex(
            model_name="item",
            index=django.contrib.postgres.indexes.GinIndex(
                fastupdate=False, fields=["facets"], name="item_facets"
            ),
        ),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(condition=models.Q(("is_draft", True)), fields=["id"], name="item_drafts"),
        ),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(condition=models.Q(("is_deleted", True)), fields=["id"], name="item_bin"),
        ),
        migrations.AddIndex(
            model_name="item",
            index=django.contrib.postgres.indexes.HashIndex(
                condition=models.Q(("group", ""), _negated=True), fields=["group"], name="item_group"
            ),
        ),
        migrations.AddField(
            model_name="apitoken",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="tokens",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="change",
            name="author",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="copypair",
            name="newer",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="motifs.image"
            ),
        ),
        migrations.AddField(
            model_name="copypair",
            name="older",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="motifs.image",
            ),
        ),
        migrations.AddField(
            model_name="itemset",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="sets", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="labelcheck",
            name="style",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="motifs.term"
            ),
        ),
        migrations.AddField(
            model_name="revision",
            name="change",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="revisions", to="motifs.change"
            ),
        ),
        migrations.AddField(
            model_name="revision",
            name="item",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="revisions", to="motifs.item"
            ),
        ),
        migrations.AddField(
            model_name="setentry",
            name="item",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="set_entries", to="motifs.item"
            ),
        ),
        migrations.AddField(
            model_name="setentry",
            name="set",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="entries",
                to="motifs.itemset",
            ),
        ),
        migrations.AddIndex(
            model_name="word",
            index=models.Index(fields=["stem"], name="word_stem"),
        ),
        migrations.AddIndex(
            model_name="word",
            index=django.contrib.postgres.indexes.GinIndex(
                fields=["stem"], gin_pending_list_limit=256, name="word_trigrams", opclasses=["gin_trgm_ops"]
            ),
        ),
        migrations.AddIndex(
            model_name="wording",
            index=django.contrib.postgres.indexes.GinIndex(
                fields=["stems"], gin_pending_list_limit=256, name="wording_stems"
            ),
        ),
        migrations.AddConstraint(
            model_name="copypair",
            constraint=models.UniqueConstraint(models.F("older"), models.F("newer"), name="copy_pair_once"),
        ),
        migrations.AddConstraint(
            model_name="setentry",
            constraint=models.UniqueConstraint(models.F("set"), models.F("item"), name="set_entry_once"),
        ),
        migrations.RunSQL(
            "UPDATE motifs_round round SET marks = (SELECT coalesce("
            "jsonb_agg(jsonb_build_array(item_id, image_id, is_relevant) ORDER BY id), '[]') "
            "FROM motifs_mark WHERE round_id = round.id)"
        ),
        migrations.RunSQL(
            "UPDATE motifs_searchsession session SET round_count = "
            "(SELECT coalesce(max(number), 0) FROM motifs_round WHERE session_id = session.id)"
        ),
        migrations.RunSQL("SET CONSTRAINTS ALL IMMEDIATE"),
        migrations.DeleteModel(name="Mark"),
        # Half-precision numbers do not compress, and trying is slow.
        migrations.RunSQL("ALTER TABLE motifs_descriptor ALTER data SET STORAGE EXTERNAL"),
        migrations.RunSQL("ALTER TABLE motifs_example ALTER descriptor SET STORAGE EXTERNAL"),
        migrations.RunSQL("ALTER TABLE motifs_round ALTER hits SET STORAGE EXTERNAL"),
        migrations.RunSQL(
            "UPDATE motifs_round SET filters = "
            "(SELECT coalesce(jsonb_agg(jsonb_build_array(key, value)), '[]') FROM jsonb_each_text(filters))"
        ),
        migrations.RunSQL(
            "DO $$ DECLARE graph text; BEGIN "
            "FOR graph IN SELECT indexname FROM pg_indexes WHERE starts_with(indexname, 'embedding_hnsw_') "
            "AND tablename = 'motifs_embedding' AND schemaname = current_schema() LOOP "
            "EXECUTE format('ALTER INDEX %I RENAME TO %I', graph, replace(graph, 'hnsw', 'graph')); "
            "END LOOP; END $$"
        ),
        migrations.RunSQL(
            "CREATE INDEX embedding_graph_description ON motifs_embedding "
            "USING hnsw ((vector::halfvec(768)) halfvec_ip_ops) WHERE index_id IS NULL AND space = 'description'"
        ),
    ]
