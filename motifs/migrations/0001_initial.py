import uuid

import django.contrib.auth.models
import django.contrib.auth.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
import pgvector.django.halfvec
from django.conf import settings
from django.db import migrations, models

import motifs.models.indexes


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        pgvector.django.VectorExtension(),
        migrations.CreateModel(
            name="Collection",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, unique=True)),
                ("is_public", models.BooleanField(default=False)),
                ("is_generated", models.BooleanField(default=False)),
                ("public_extra_fields", models.JSONField(blank=True, default=list)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Evaluation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("method", models.CharField(max_length=50, unique=True)),
                ("is_waiting", models.BooleanField(default=True)),
                ("was_started", models.BooleanField(default=False)),
                ("note", models.TextField(blank=True)),
                ("report", models.TextField(blank=True)),
                ("finished_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="StoredFile",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("sha256", models.CharField(max_length=64, unique=True)),
                ("size", models.BigIntegerField()),
                ("format", models.CharField(max_length=20)),
                ("width", models.IntegerField()),
                ("height", models.IntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Designates that this user has all permissions without explicitly assigning them.",
                        verbose_name="superuser status",
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        error_messages={"unique": "A user with that username already exists."},
                        help_text="Required. 150 characters or fewer. Letters, digits and @/./+/-/_ only.",
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                        verbose_name="username",
                    ),
                ),
                ("first_name", models.CharField(blank=True, max_length=150, verbose_name="first name")),
                ("last_name", models.CharField(blank=True, max_length=150, verbose_name="last name")),
                ("email", models.EmailField(blank=True, max_length=254, verbose_name="email address")),
                (
                    "is_staff",
                    models.BooleanField(
                        default=False,
                        help_text="Designates whether the user can log into this admin site.",
                        verbose_name="staff status",
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="Designates whether this user should be treated as active. Unselect this instead of deleting accounts.",
                        verbose_name="active",
                    ),
                ),
                (
                    "date_joined",
                    models.DateTimeField(default=django.utils.timezone.now, verbose_name="date joined"),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("curator", "Curator"), ("admin", "Admin")], default="curator", max_length=10
                    ),
                ),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "verbose_name": "user",
                "verbose_name_plural": "users",
                "abstract": False,
            },
            managers=[
                ("objects", django.contrib.auth.models.UserManager()),
            ],
        ),
        migrations.CreateModel(
            name="ImportJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("source", models.TextField(blank=True)),
                ("title", models.TextField(help_text="The source as its owner knows it.")),
                (
                    "upload",
                    models.CharField(
                        blank=True, help_text="The folder in storage of what was uploaded.", max_length=100
                    ),
                ),
                ("collection_name", models.CharField(max_length=200)),
                ("options", models.JSONField(default=dict, help_text="How to read the source.")),
                ("publish", models.BooleanField(default=False)),
                ("withhold_missing", models.BooleanField(default=False)),
                (
                    "follow_price",
                    models.BooleanField(
                        default=False, help_text="Price and stock overrule a curator's edit."
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("draft", "Draft"),
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("cancelled", "Cancelled"),
                            ("done", "Done"),
                            ("undone", "Undone"),
                        ],
                        default="draft",
                        max_length=10,
                    ),
                ),
                (
                    "note",
                    models.TextField(
                        blank=True, help_text="Why it is paused, or what else the admin should know."
                    ),
                ),
                (
                    "report",
                    models.JSONField(default=dict, help_text="The preview, as it stood at the start."),
                ),
                ("made_public", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "collection",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="imports",
                        to="motifs.collection",
                    ),
                ),
                (
                    "started_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Index",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("method", models.CharField(max_length=50)),
                (
                    "descriptor_key",
                    models.CharField(
                        help_text="The kind of descriptor that it was fitted on.", max_length=100
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("building", "Building"),
                            ("failed", "Failed"),
                            ("ready", "Ready"),
                            ("retired", "Retired"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                (
                    "is_active",
                    models.BooleanField(default=False, help_text="The site searches with this one."),
                ),
                (
                    "is_wanted",
                    models.BooleanField(default=False, help_text="An admin has asked to switch to it."),
                ),
                (
                    "note",
                    models.TextField(
                        blank=True, help_text="The stage that work on it has reached, or why that failed."
                    ),
                ),
                ("percent", models.SmallIntegerField(default=0)),
                ("fitted", models.BinaryField()),
                (
                    "image_count",
                    models.IntegerField(default=0, help_text="The catalogue's size when it was fitted."),
                ),
                (
                    "newest_image",
                    models.BigIntegerField(
                        default=0, help_text="Images with higher ids came after it was fitted."
                    ),
                ),
                (
                    "labels_changed_at",
                    models.DateTimeField(help_text="The last style edit that it has not learnt.", null=True),
                ),
                ("changed_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_active", True)),
                        fields=("is_active",),
                        name="one_active_index",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("state", "ready")),
                        fields=("method",),
                        name="one_ready_per_method",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Item",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.TextField(help_text="Identifies the record from one import to the next.")),
                (
                    "group",
                    models.TextField(
                        blank=True, help_text="Shared by linked items, such as colourways of one SKU."
                    ),
                ),
                ("identifier", models.TextField(blank=True)),
                ("title", models.TextField(blank=True)),
                ("description", models.TextField(blank=True)),
                ("technique", models.TextField(blank=True)),
                ("material", models.TextField(blank=True)),
                ("region", models.TextField(blank=True)),
                ("culture", models.TextField(blank=True)),
                ("maker", models.TextField(blank=True)),
                ("date", models.TextField(blank=True)),
                ("year_from", models.IntegerField(blank=True, null=True)),
                ("year_to", models.IntegerField(blank=True, null=True)),
                ("dimensions", models.TextField(blank=True)),
                ("credit", models.TextField(blank=True)),
                ("rights", models.TextField(blank=True)),
                ("link", models.TextField(blank=True)),
                ("price", models.DecimalField(blank=True, decimal_places=3, max_digits=24, null=True)),
                ("currency", models.TextField(blank=True)),
                ("stock", models.IntegerField(blank=True, null=True)),
                ("extra", models.JSONField(blank=True, default=dict)),
                ("is_withheld", models.BooleanField(default=False)),
                (
                    "imported",
                    models.JSONField(
                        default=dict, help_text="What imports last said. A difference is a curator's edit."
                    ),
                ),
                (
                    "has_row",
                    models.BooleanField(
                        default=False, help_text="A catalogue's row describes it, not just a file."
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "collection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="items",
                        to="motifs.collection",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ImportChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "before",
                    models.JSONField(
                        help_text="The record as it was. Null if the import created it.", null=True
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="motifs.importjob",
                    ),
                ),
                (
                    "item",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="motifs.item"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Image",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField(help_text="The path relative to what was imported.")),
                ("position", models.IntegerField(default=0)),
                ("location", models.TextField(blank=True, help_text="Where the import fetched it.")),
                (
                    "fingerprint",
                    models.TextField(blank=True, help_text="Lets the next import skip an unchanged file."),
                ),
                (
                    "item",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="images", to="motifs.item"
                    ),
                ),
                (
                    "file",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="images",
                        to="motifs.storedfile",
                    ),
                ),
            ],
            options={
                "ordering": ["position", "pk"],
            },
        ),
        migrations.CreateModel(
            name="SearchSession",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("name", models.CharField(blank=True, max_length=200)),
                ("is_saved", models.BooleanField(default=False)),
                ("is_shared", models.BooleanField(default=False)),
                (
                    "limit",
                    models.SmallIntegerField(help_text="How many results each of the API's answers holds."),
                ),
                ("used_at", models.DateTimeField(auto_now=True, db_index=True)),
                (
                    "owner",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="searches",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Round",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.IntegerField()),
                ("filters", models.JSONField(default=dict)),
                ("hits", models.JSONField()),
                ("styles", models.JSONField(help_text="Pairs of a style's id and its probability.")),
                ("nothing_close", models.BooleanField(default=False)),
                (
                    "session",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="rounds",
                        to="motifs.searchsession",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Example",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "photo",
                    models.CharField(
                        blank=True, help_text="Its name in storage, if it was uploaded.", max_length=100
                    ),
                ),
                ("box", models.JSONField(help_text="Left, top, right and bottom, as fractions.", null=True)),
                ("descriptor_key", models.CharField(max_length=100)),
                ("descriptor", models.BinaryField()),
                ("matches", models.JSONField(default=list)),
                (
                    "image",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="motifs.image",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="examples",
                        to="motifs.searchsession",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="ImportEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("row", models.IntegerField(null=True)),
                ("location", models.TextField(blank=True)),
                ("fingerprint", models.TextField(blank=True)),
                ("position", models.IntegerField(default=0)),
                (
                    "record",
                    models.JSONField(
                        help_text="The item to create once the file proves to be an image.", null=True
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("searchable", "Searchable"),
                            ("waiting", "Waiting"),
                            ("duplicate", "Duplicate"),
                            ("skipped", "Skipped"),
                            ("failed", "Failed"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                (
                    "claim",
                    models.IntegerField(
                        help_text="The lock that a worker holds while it has this entry.", null=True
                    ),
                ),
                ("attempts", models.SmallIntegerField(default=0)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "image",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="motifs.image",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="entries",
                        to="motifs.importjob",
                    ),
                ),
                (
                    "item",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="motifs.item",
                    ),
                ),
                (
                    "replaced",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="motifs.storedfile",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Descriptor",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=100)),
                ("data", models.BinaryField()),
                (
                    "keypoints_crc",
                    models.BigIntegerField(help_text="The checksum of the keypoints file made with it."),
                ),
                (
                    "file",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="descriptors",
                        to="motifs.storedfile",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Term",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(choices=[("style", "Style"), ("motif", "Motif")], max_length=10)),
                ("name", models.CharField(max_length=300)),
            ],
            options={
                "ordering": ["name"],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("kind"), django.db.models.functions.text.Lower("name"), name="term_name_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ItemMotif",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("box", models.JSONField(blank=True, null=True)),
                ("note", models.TextField(blank=True)),
                (
                    "image",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="motifs.image",
                    ),
                ),
                (
                    "item",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="motifs", to="motifs.item"
                    ),
                ),
                (
                    "term",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="sightings",
                        to="motifs.term",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddField(
            model_name="item",
            name="style",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="styled_items",
                to="motifs.term",
            ),
        ),
        migrations.CreateModel(
            name="Explanation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[("instant", "Instant"), ("occlusion", "Occlusion")], max_length=10
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("waiting", "Waiting"), ("done", "Done"), ("failed", "Failed")],
                        db_index=True,
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("attempts", models.SmallIntegerField(default=0)),
                ("percent", models.SmallIntegerField(default=0)),
                (
                    "maps",
                    models.JSONField(
                        default=dict, help_text="Grids of numbers, by the name of what they explain."
                    ),
                ),
                (
                    "example",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="explanations",
                        to="motifs.example",
                    ),
                ),
                (
                    "image",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="motifs.image"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("example"), models.F("image"), models.F("kind"), name="explanation_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Embedding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("space", models.CharField(max_length=20)),
                ("region", models.SmallIntegerField()),
                ("vector", pgvector.django.halfvec.HalfVectorField(null=True)),
                ("code", motifs.models.indexes.CodeField(null=True)),
                (
                    "filed_under",
                    models.BigIntegerField(
                        help_text="Its style, known or predicted, for a method that routes.", null=True
                    ),
                ),
                (
                    "image",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="embeddings",
                        to="motifs.image",
                    ),
                ),
                (
                    "index",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="embeddings",
                        to="motifs.index",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("filed_under__isnull", False)),
                        fields=["index", "filed_under"],
                        name="inverted_index",
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("image"),
                        models.F("index"),
                        models.F("space"),
                        models.F("region"),
                        name="embedding_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Mark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("is_relevant", models.BooleanField()),
                (
                    "image",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="motifs.image"
                    ),
                ),
                (
                    "item",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="motifs.item"
                    ),
                ),
                (
                    "round",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="marks",
                        to="motifs.round",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "constraints": [
                    models.UniqueConstraint(models.F("round"), models.F("item"), name="mark_once")
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="round",
            constraint=models.UniqueConstraint(models.F("session"), models.F("number"), name="round_once"),
        ),
        migrations.AddIndex(
            model_name="importentry",
            index=models.Index(
                condition=models.Q(("state", "waiting")), fields=["job", "id"], name="waiting_entries"
            ),
        ),
        migrations.AddIndex(
            model_name="importentry",
            index=models.Index(
                condition=models.Q(("claim__isnull", False)), fields=["claim"], name="claimed_entries"
            ),
        ),
        migrations.AddConstraint(
            model_name="descriptor",
            constraint=models.UniqueConstraint(models.F("file"), models.F("key"), name="descriptor_once"),
        ),
        migrations.AddConstraint(
            model_name="item",
            constraint=models.UniqueConstraint(models.F("collection"), models.F("key"), name="item_key_once"),
        ),
    ]
