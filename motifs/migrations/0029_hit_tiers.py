"""Split each stored hit's score into a tier, a score within that tier, and a relevance flag."""

from django.db import migrations, models

# The old score was negative beyond the shortlist, in [0, 1) for a similar item and in [1, 2) for the same
# pattern. The thirds of [2, 3) were "closest", "likely" and "same cloth". A relevant judgment added 3.
_SPLIT_SCORES = """
    UPDATE motifs_searchround SET hits = (
        SELECT jsonb_agg(hit || jsonb_build_object(
            'tier', tier,
            'score', CASE WHEN tier >= 2 THEN (score - 2) * 3 - (tier - 2) ELSE score - greatest(tier, 0) END,
            'relevant', is_relevant
        ) ORDER BY rank)
        FROM jsonb_array_elements(hits) WITH ORDINALITY AS element(hit, rank),
            LATERAL (SELECT (hit -> 'score')::numeric >= 3) judged(is_relevant),
            LATERAL (SELECT (hit -> 'score')::numeric - 3 * is_relevant::int) unjudged(score),
            LATERAL (
                SELECT CASE WHEN score < 2 THEN greatest(floor(score), -1)
                ELSE least(floor(score * 3) - 4, 4) END
            ) classified(tier)
    ) WHERE hits <> '[]'
"""


class Migration(migrations.Migration):
    dependencies = [("motifs", "0028_typed_item_state")]

    operations = [
        migrations.RunSQL(_SPLIT_SCORES),
        migrations.AlterField(
            "searchround", "hits", models.JSONField(help_text="Serialised hits, best first.")
        ),
    ]
