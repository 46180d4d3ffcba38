"""Rename models and fields. No row is rewritten and no index is rebuilt."""

import django.contrib.postgres.indexes
import django.db.models.deletion
import django.db.models.functions.comparison
from django.db import migrations, models

import motifs.models.catalogue


def _build_function_sql(old_column: str, new_column: str) -> str:
    """Return SQL that replaces `old_column` in the trigger function, whose body Postgres stores as text."""
    return (
        "DO $$ BEGIN EXECUTE replace("
        f"pg_get_functiondef('motifs_count_facets'::regproc), '{old_column}', '{new_column}'); END $$"
    )


# Help texts and related names have no SQL, and Postgres updates indexes and constraints when it renames a column.
_STATE_OPERATIONS = [
    migrations.RemoveConstraint(
        model_name="analyticscounter",
        name="demand_once",
    ),
    migrations.RemoveConstraint(
        model_name="jobattempt",
        name="attempt_once",
    ),
    migrations.RemoveConstraint(
        model_name="saliencymap",
        name="explanation_once",
    ),
    migrations.RemoveIndex(
        model_name="embedding",
        name="inverted_index",
    ),
    migrations.RemoveIndex(
        model_name="image",
        name="image_uncompared",
    ),
    migrations.RemoveIndex(
        model_name="image",
        name="image_unread",
    ),
    migrations.RemoveIndex(
        model_name="item",
        name="item_listing",
    ),
    migrations.RemoveIndex(
        model_name="spellingstem",
        name="word_trigrams",
    ),
    migrations.AlterField(
        model_name="analyticscounter",
        name="text_query",
        field=models.TextField(blank=True, help_text="The query of a search with no results."),
    ),
    migrations.AlterField(
        model_name="changeset",
        name="item_count",
        field=models.IntegerField(default=0, help_text="Includes items that were later purged."),
    ),
    migrations.AlterField(
        model_name="collection",
        name="added_extra_fields",
        field=models.JSONField(
            blank=True, default=list, help_text="Shown in every item's form, even if no item has a value."
        ),
    ),
    migrations.AlterField(
        model_name="collection",
        name="max_public_image_size",
        field=models.PositiveIntegerField(
            blank=True,
            help_text="The maximum width and height, in pixels, of images served to visitors.",
            null=True,
        ),
    ),
    migrations.AlterField(
        model_name="collectionmap",
        name="is_pending",
        field=models.BooleanField(default=True, help_text="The map is queued for rendering."),
    ),
    migrations.AlterField(
        model_name="collectionmap",
        name="version",
        field=models.CharField(
            blank=True, help_text="A hash of its inputs. Empty until it is rendered.", max_length=32
        ),
    ),
    migrations.AlterField(
        model_name="descriptor",
        name="keypoints_crc",
        field=models.BigIntegerField(
            help_text="The checksum of its keypoints file. Null until the backfill has written it.", null=True
        ),
    ),
    migrations.AlterField(
        model_name="duplicatepair",
        name="differences",
        field=models.JSONField(default=list, help_text='Labels such as "turned" and "cropped".'),
    ),
    migrations.AlterField(
        model_name="embedding",
        name="class_label",
        field=models.BigIntegerField(
            help_text="Its known or predicted style id, for methods that route by class.", null=True
        ),
    ),
    migrations.AlterField(
        model_name="facetcount",
        name="is_merged",
        field=models.BooleanField(help_text="The row is the sum of deltas that it replaced."),
    ),
    migrations.AlterField(
        model_name="image",
        name="has_siglip_embedding",
        field=models.BooleanField(default=False, help_text="Text-to-image search can retrieve it."),
    ),
    migrations.AlterField(
        model_name="image",
        name="is_duplicate_checked",
        field=models.BooleanField(default=False, help_text="Duplicate detection has processed it."),
    ),
    migrations.AlterField(
        model_name="image",
        name="location",
        field=models.TextField(blank=True, help_text="The path or URL that the import read."),
    ),
    migrations.AlterField(
        model_name="image",
        name="name",
        field=models.TextField(help_text="The path relative to the import source."),
    ),
    migrations.AlterField(
        model_name="importentry",
        name="claim",
        field=models.IntegerField(help_text="The advisory lock of the worker that claimed it.", null=True),
    ),
    migrations.AlterField(
        model_name="importentry",
        name="is_excluded",
        field=models.BooleanField(
            default=False,
            help_text="A skip rule excluded this file or, if `name` is empty, a row without a file.",
        ),
    ),
    migrations.AlterField(
        model_name="importentry",
        name="item_values",
        field=models.JSONField(help_text="The item to create if the file decodes.", null=True),
    ),
    migrations.AlterField(
        model_name="importentry",
        name="size",
        field=models.BigIntegerField(default=0, help_text="An excluded file's size, to detect a rename."),
    ),
    migrations.AlterField(
        model_name="importjob",
        name="detected_schema",
        field=models.JSONField(
            default=dict,
            help_text="The layout, columns, directory fields and key that the last plan detected.",
        ),
    ),
    migrations.AlterField(
        model_name="importjob",
        name="draft_values",
        field=models.JSONField(help_text="The initial field values of a batch of drafts.", null=True),
    ),
    migrations.AlterField(
        model_name="importjob",
        name="follow_price",
        field=models.BooleanField(default=False, help_text="Price and stock override a curator's edit."),
    ),
    migrations.AlterField(
        model_name="importjob",
        name="item_counts",
        field=models.JSONField(default=dict, help_text="The number of items by outcome."),
    ),
    migrations.AlterField(
        model_name="importjob",
        name="note",
        field=models.TextField(blank=True, help_text="The reason for a pause, or another status message."),
    ),
    migrations.AlterField(
        model_name="importjob",
        name="options",
        field=models.JSONField(default=dict, help_text="The options for parsing the source."),
    ),
    migrations.AlterField(
        model_name="importjob",
        name="report",
        field=models.JSONField(default=dict, help_text="The preview at the time the import started."),
    ),
    migrations.AlterField(
        model_name="importjob",
        name="upload",
        field=models.CharField(
            blank=True, help_text="The storage prefix of the uploaded files.", max_length=100
        ),
    ),
    migrations.AlterField(
        model_name="index",
        name="descriptor_key",
        field=models.CharField(help_text="The descriptor type that it was fitted on.", max_length=100),
    ),
    migrations.AlterField(
        model_name="index",
        name="is_activation_requested",
        field=models.BooleanField(default=False, help_text="Activate the index when it is ready."),
    ),
    migrations.AlterField(
        model_name="index",
        name="is_active",
        field=models.BooleanField(default=False, help_text="The site uses this index for searches."),
    ),
    migrations.AlterField(
        model_name="index",
        name="max_image_id",
        field=models.BigIntegerField(default=0, help_text="The highest image id when it was fitted."),
    ),
    migrations.AlterField(
        model_name="index",
        name="note",
        field=models.TextField(blank=True, help_text="The current build stage, or the error message."),
    ),
    migrations.AlterField(
        model_name="item",
        name="availability",
        field=models.SmallIntegerField(
            choices=[(0, "Available"), (1, "Sold Out"), (2, "No Image")],
            default=2,
            help_text="The default sort key in browsing.",
        ),
    ),
    migrations.AlterField(
        model_name="item",
        name="confirmed_style",
        field=models.ForeignKey(
            blank=True,
            db_index=False,
            help_text="The style that a curator confirmed in review; it is not flagged again.",
            null=True,
            on_delete=django.db.models.deletion.PROTECT,
            related_name="+",
            to="motifs.term",
        ),
    ),
    migrations.AlterField(
        model_name="item",
        name="has_metadata_row",
        field=models.BooleanField(default=False, help_text="The item has a row in a metadata file."),
    ),
    migrations.AlterField(
        model_name="item",
        name="imported_values",
        field=models.JSONField(
            default=dict, help_text="The last imported values. A difference is a curator's edit."
        ),
    ),
    migrations.AlterField(
        model_name="item",
        name="is_deleted",
        field=models.BooleanField(default=False, help_text="The item is in the trash and can be restored."),
    ),
    migrations.AlterField(
        model_name="item",
        name="key",
        field=models.TextField(help_text="Identifies the item across imports."),
    ),
    migrations.AlterField(
        model_name="item",
        name="merged_into",
        field=models.ForeignKey(
            blank=True,
            db_index=False,
            help_text="The merge target. A merged item is in the trash.",
            null=True,
            on_delete=django.db.models.deletion.SET_NULL,
            related_name="merged_items",
            to="motifs.item",
        ),
    ),
    migrations.AlterField(
        model_name="item",
        name="notice",
        field=models.TextField(blank=True, help_text="A notice from the item's source community."),
    ),
    migrations.AlterField(
        model_name="itemmotif",
        name="term",
        field=models.ForeignKey(
            on_delete=django.db.models.deletion.PROTECT, related_name="item_motifs", to="motifs.term"
        ),
    ),
    migrations.AlterField(
        model_name="itemredirect",
        name="merged_into",
        field=models.ForeignKey(
            on_delete=django.db.models.deletion.CASCADE, related_name="redirects", to="motifs.item"
        ),
    ),
    migrations.AlterField(
        model_name="jobattempt",
        name="error",
        field=models.TextField(blank=True, help_text="The error message of the last failed attempt."),
    ),
    migrations.AlterField(
        model_name="jobattempt",
        name="retry_at",
        field=models.DateTimeField(help_text="The earliest time of the next attempt."),
    ),
    migrations.AlterField(
        model_name="pendingimage",
        name="is_unreadable",
        field=models.BooleanField(default=False, help_text="Skipped until an audit repairs its file."),
    ),
    migrations.AlterField(
        model_name="queryimage",
        name="alternative_rois",
        field=models.JSONField(default=list, help_text="Other regions detected in the photo."),
    ),
    migrations.AlterField(
        model_name="queryimage",
        name="roi",
        field=models.JSONField(help_text="The detected region of interest.", null=True),
    ),
    migrations.AlterField(
        model_name="queryimage",
        name="session",
        field=models.ForeignKey(
            on_delete=django.db.models.deletion.CASCADE,
            related_name="query_images",
            to="motifs.searchsession",
        ),
    ),
    migrations.AlterField(
        model_name="revision",
        name="is_creation",
        field=models.BooleanField(default=False, help_text="`after` is the new item's full snapshot."),
    ),
    migrations.AlterField(
        model_name="saliencymap",
        name="maps",
        field=models.JSONField(default=dict, help_text="A 2-D array for each score component."),
    ),
    migrations.AlterField(
        model_name="saliencymap",
        name="query_image",
        field=models.ForeignKey(
            db_index=False,
            on_delete=django.db.models.deletion.CASCADE,
            related_name="saliency_maps",
            to="motifs.queryimage",
        ),
    ),
    migrations.AlterField(
        model_name="searchround",
        name="filters",
        field=models.JSONField(default=list, help_text="(filter name, value) pairs."),
    ),
    migrations.AlterField(
        model_name="searchround",
        name="hits",
        field=models.JSONField(help_text="Item id, image id, score, box and score components of each hit."),
    ),
    migrations.AlterField(
        model_name="searchround",
        name="judgments",
        field=models.JSONField(default=list, help_text="(item id, image id, is relevant) triples."),
    ),
    migrations.AlterField(
        model_name="searchround",
        name="styles",
        field=models.JSONField(help_text="(style id, probability) pairs."),
    ),
    migrations.AlterField(
        model_name="searchround",
        name="uses_text_embedding",
        field=models.BooleanField(default=False, help_text="The text query was embedded with SigLIP 2."),
    ),
    migrations.AlterField(
        model_name="searchsession",
        name="browser_id",
        field=models.UUIDField(db_index=True, help_text="The id in the visitor's cookie.", null=True),
    ),
    migrations.AlterField(
        model_name="searchsession",
        name="page_size",
        field=models.SmallIntegerField(help_text="The number of results in each API response."),
    ),
    migrations.AlterField(
        model_name="searchsession",
        name="size_bytes",
        field=models.BigIntegerField(default=0, help_text="The approximate size, including its photos."),
    ),
    migrations.AlterField(
        model_name="searchtext",
        name="is_stale",
        field=models.BooleanField(default=False, help_text="It and the facets date from an earlier release."),
    ),
    migrations.AlterField(
        model_name="storedfile",
        name="palette",
        field=models.JSONField(default=list, help_text="(colour, fraction) pairs, largest fraction first."),
    ),
    migrations.AlterField(
        model_name="storedfile",
        name="roi",
        field=models.JSONField(
            default=motifs.models.catalogue.get_full_image_box,
            help_text="The region of interest for feature extraction, in [0, 1].",
        ),
    ),
    migrations.AlterField(
        model_name="term",
        name="authority",
        field=models.URLField(blank=True, help_text="The term's URL in a thesaurus.", max_length=500),
    ),
    migrations.AlterField(
        model_name="term",
        name="synonyms",
        field=models.TextField(
            blank=True, help_text="Alternative names for text search, separated by semicolons."
        ),
    ),
    migrations.AddIndex(
        model_name="embedding",
        index=models.Index(
            condition=models.Q(("class_label__isnull", False)),
            fields=["index", "class_label"],
            name="inverted_index",
        ),
    ),
    migrations.AddIndex(
        model_name="image",
        index=models.Index(
            condition=models.Q(("is_duplicate_checked", False)), fields=["id"], name="image_uncompared"
        ),
    ),
    migrations.AddIndex(
        model_name="image",
        index=models.Index(
            condition=models.Q(("has_siglip_embedding", False)), fields=["id"], name="image_unread"
        ),
    ),
    migrations.AddIndex(
        model_name="item",
        index=models.Index(
            condition=models.Q(("is_deleted", False)),
            fields=["availability", "id"],
            include=(
                "collection",
                "style",
                "is_hidden",
                "is_draft",
                "year_from",
                "year_to",
                "price",
                "facets",
            ),
            name="item_listing",
        ),
    ),
    migrations.AddIndex(
        model_name="spellingstem",
        index=django.contrib.postgres.indexes.GinIndex(
            fields=["ascii_stem"],
            gin_pending_list_limit=256,
            name="word_trigrams",
            opclasses=["gin_trgm_ops"],
        ),
    ),
    migrations.AddConstraint(
        model_name="analyticscounter",
        constraint=models.UniqueConstraint(
            models.F("day"),
            models.F("kind"),
            django.db.models.functions.comparison.Coalesce("item", 0, output_field=models.BigIntegerField()),
            models.F("text_query"),
            name="demand_once",
        ),
    ),
    migrations.AddConstraint(
        model_name="jobattempt",
        constraint=models.UniqueConstraint(models.F("job_type"), models.F("job_key"), name="attempt_once"),
    ),
    migrations.AddConstraint(
        model_name="saliencymap",
        constraint=models.UniqueConstraint(
            models.F("query_image"), models.F("image"), models.F("kind"), name="explanation_once"
        ),
    ),
]


class Migration(migrations.Migration):
    dependencies = [("motifs", "0025_explicit_stored_keys")]

    operations = [
        migrations.RenameModel("Attempt", "JobAttempt"),
        migrations.RenameModel("FormerRecord", "ItemRedirect"),
        migrations.RenameModel("Change", "ChangeSet"),
        migrations.RenameModel("DescriptionSearch", "SiglipState"),
        migrations.RenameModel("CopyPair", "DuplicatePair"),
        migrations.RenameModel("Example", "QueryImage"),
        migrations.RenameModel("Round", "SearchRound"),
        migrations.RenameModel("Explanation", "SaliencyMap"),
        migrations.RenameModel("DemandCount", "AnalyticsCounter"),
        migrations.RenameModel("Word", "SpellingStem"),
        migrations.RenameField("apitoken", "used_on", "last_used_on"),
        migrations.RenameField("jobattempt", "work", "job_type"),
        migrations.RenameField("jobattempt", "unit", "job_key"),
        migrations.RenameField("collection", "max_visitor_side", "max_public_image_size"),
        migrations.RenameField("term", "other_names", "synonyms"),
        migrations.RenameField("item", "is_withheld", "is_hidden"),
        migrations.RenameField("item", "imported", "imported_values"),
        migrations.RenameField("item", "has_row", "has_metadata_row"),
        migrations.RenameField("storedfile", "cloth_box", "roi"),
        migrations.RenameField("image", "is_compared", "is_duplicate_checked"),
        migrations.RenameField("image", "is_read", "has_siglip_embedding"),
        migrations.RenameField("collectionmap", "is_waiting", "is_pending"),
        migrations.RenameField("changeset", "made_at", "created_at"),
        migrations.RenameField("revision", "kept_files", "retained_files"),
        migrations.RenameField("importjob", "reading", "detected_schema"),
        migrations.RenameField("importjob", "record_counts", "item_counts"),
        migrations.RenameField("importentry", "earlier_location", "previous_location"),
        migrations.RenameField("importentry", "record", "item_values"),
        migrations.RenameField("index", "is_wanted", "is_activation_requested"),
        migrations.RenameField("index", "fitted", "fitted_model"),
        migrations.RenameField("index", "newest_image", "max_image_id"),
        migrations.RenameField("index", "changed_at", "updated_at"),
        migrations.RenameField("evaluation", "is_waiting", "is_pending"),
        migrations.RenameField("embedding", "filed_under", "class_label"),
        migrations.RenameField("labelcheck", "verdict", "result"),
        migrations.RenameField("duplicatepair", "same_cloth", "is_same_instance"),
        migrations.RenameField("duplicatepair", "strength", "score"),
        migrations.RenameField("searchsession", "browser", "browser_id"),
        migrations.RenameField("searchsession", "limit", "page_size"),
        migrations.RenameField("searchsession", "size", "size_bytes"),
        migrations.RenameField("queryimage", "cloth_box", "roi"),
        migrations.RenameField("queryimage", "other_boxes", "alternative_rois"),
        migrations.RenameField("searchround", "example_ids", "query_image_ids"),
        migrations.RenameField("searchround", "by_description", "uses_text_embedding"),
        migrations.RenameField("searchround", "designs", "colourway_groups"),
        migrations.RenameField("searchround", "marks", "judgments"),
        migrations.RenameField("searchround", "nothing_close", "is_out_of_domain"),
        migrations.RenameField("saliencymap", "example", "query_image"),
        migrations.RenameField("feed", "address", "url"),
        migrations.RenameField("feed", "hours", "interval_hours"),
        migrations.RenameField("analyticscounter", "words", "text_query"),
        migrations.RenameField("spellingstem", "in_ascii", "ascii_stem"),
        migrations.RenameField("facetcount", "is_withheld", "is_hidden"),
        migrations.RunSQL(
            [_build_function_sql("is_withheld", "is_hidden")],
            [_build_function_sql("is_hidden", "is_withheld")],
        ),
        migrations.SeparateDatabaseAndState(state_operations=_STATE_OPERATIONS),
    ]
