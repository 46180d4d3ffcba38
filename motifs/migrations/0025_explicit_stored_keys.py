"""Convert stored JSON and job names to the single form that the application reads."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations

_JOB_NAMES_BY_LABEL = {
    "Looking for duplicates": "find_duplicates",
    "Checking styles": "check_labels",
    "Drawing a collection's map": "draw_collection_map",
    "Making an occlusion map": "compute_occlusion_map",
    "Importing files": "import_files",
    "Finishing an import": "finish_import",
    "Importing a feed": "import_feed",
    "Evaluating a method": "evaluate_method",
    "Building an index": "build_index",
    "Refitting the ranking": "refit_index",
    "Finding keypoints": "detect_keypoints",
    "Downloading SigLIP 2": "download_siglip",
    "Reading images with SigLIP 2": "encode_images",
    "Updating filters and words": "refresh_search_documents",
    "Merging filter counts": "merge_facet_counts",
    "Describing images again": "reextract_features",
}
_OPTION_DEFAULTS: dict[str, Any] = {
    "catalogue": None,
    "catalogue_inside": "",
    "labels": True,
    "levels": [],
    "columns": {},
    "key": "",
    "repeats": "",
    "skip": {},
    "withhold": {},
    "saved_rules": {},
    "link_pattern": "",
    "update_only": False,
    "decimal": "",
    "currency": "",
    "encoding": "",
    "sheet": "",
    "header_row": None,
    "import_files_without_rows": True,
    "download_missing": False,
    "allow_private": False,
    "allow_outside_links": False,
    "is_sent": False,
}

# Hits were arrays of 3 to 5 elements.
_CONVERT_HITS = """
    UPDATE motifs_round SET hits = (
        SELECT jsonb_agg(jsonb_build_object(
            'item', hit -> 0, 'image', hit -> 1, 'score', hit -> 2, 'box', hit -> 3,
            'reasons', coalesce(hit -> 4, '{}')
        ) ORDER BY rank)
        FROM jsonb_array_elements(hits) WITH ORDINALITY AS element(hit, rank)
    ) WHERE hits <> '[]'
"""
# An image without a caption had 4 elements. States are compared as text, so the spacing matches `json.dumps`.
_ADD_CAPTIONS = """
    UPDATE motifs_revision revision SET {column} = revision.{column} || converted.images
    FROM (
        SELECT id, jsonb_object_agg(key, left(value, -1) || ', ""]') AS images
        FROM motifs_revision, jsonb_each_text({column})
        WHERE CASE WHEN starts_with(key, 'image:') AND value <> '' THEN json_array_length(value::json) = 4 END
        GROUP BY id
    ) converted
    WHERE converted.id = revision.id
"""
_ADD_OFFERED_VALUES = """
    UPDATE motifs_importentry SET record = record || jsonb_build_object('offered', record -> 'values')
    WHERE record ? 'values' AND NOT record ? 'offered'
"""


def normalize_import_options(apps: Apps, schema_editor: Any) -> None:
    """Drop obsolete option keys, and add missing ones with their defaults."""
    for job in apps.get_model("motifs", "ImportJob").objects.only("options").iterator():
        job.options = {key: job.options.get(key, default) for key, default in _OPTION_DEFAULTS.items()}
        job.save(update_fields=["options"])


def replace_job_labels(apps: Apps, schema_editor: Any) -> None:
    for label, name in _JOB_NAMES_BY_LABEL.items():
        apps.get_model("motifs", "Attempt").objects.filter(work=label).update(work=name)


class Migration(migrations.Migration):
    dependencies = [("motifs", "0024_later_keypoints")]

    operations = [
        migrations.RunSQL(_CONVERT_HITS),
        migrations.RunSQL([_ADD_CAPTIONS.format(column=column) for column in ("before", "after")]),
        migrations.RunSQL(_ADD_OFFERED_VALUES),
        migrations.RunPython(normalize_import_options),
        migrations.RunPython(replace_job_labels),
    ]
