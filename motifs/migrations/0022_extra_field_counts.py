from django.db import migrations, models

_KEYS = "collection_id, is_withheld, is_draft, is_deleted, availability"
_CHANGES = {"INSERT": {"new": 1}, "DELETE": {"old": -1}, "UPDATE": {"new": 1, "old": -1}}


def _count(signs: dict[str, int]) -> str:
    """SQL that adds up the facets and extra fields of these tables' rows, each with its sign."""
    signed = (f"SELECT facets, extra, {_KEYS}, {sign} AS sign FROM {table}" for table, sign in signs.items())
    return f"""
        INSERT INTO motifs_facetcount (facet, extra_field, {_KEYS}, count, is_merged)
        SELECT facet, extra_field, {_KEYS}, sum(sign), false
        FROM ({" UNION ALL ".join(signed)}) changed, LATERAL (
            SELECT unnest(facets), '' UNION ALL SELECT 0, jsonb_object_keys(extra)
        ) counted (facet, extra_field)
        GROUP BY facet, extra_field, {_KEYS} HAVING sum(sign) <> 0;
    """


def _branch(event: str) -> str:
    signs = {f"{rows}_rows": sign for rows, sign in _CHANGES[event].items()}
    return f"IF TG_OP = '{event}' THEN {_count(signs)} END IF;"


def _trigger(event: str) -> str:
    tables = " ".join(f"{rows} TABLE AS {rows}_rows" for rows in _CHANGES[event])
    return (
        f"CREATE OR REPLACE TRIGGER count_facets_on_{event} AFTER {event} ON motifs_item REFERENCING {tables} "
        "FOR EACH STATEMENT EXECUTE FUNCTION motifs_count_facets()"
    )


_START_COUNTING = (
    "CREATE OR REPLACE FUNCTION motifs_count_facets() RETURNS trigger LANGUAGE plpgsql AS "
    f"$$ BEGIN {''.join(map(_branch, _CHANGES))} RETURN NULL; END $$",
    *map(_trigger, _CHANGES),
    "DELETE FROM motifs_facetcount",
    _count({"motifs_item": 1}),
)


class Migration(migrations.Migration):
    dependencies = [
        ("motifs", "0021_copy_pairs_follow_images"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="item",
            name="item_listing",
        ),
        migrations.AddField(
            model_name="facetcount",
            name="extra_field",
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name="facetcount",
            name="facet",
            field=models.IntegerField(db_index=True, help_text="0 in a row that counts an extra field."),
        ),
        migrations.AddIndex(
            model_name="item",
            index=models.Index(
                condition=models.Q(("is_deleted", False)),
                fields=["availability", "id"],
                include=(
                    "collection",
                    "style",
                    "is_withheld",
                    "is_draft",
                    "year_from",
                    "year_to",
                    "price",
                    "facets",
                ),
                name="item_listing",
            ),
        ),
        migrations.RunSQL(_START_COUNTING, "DROP FUNCTION motifs_count_facets CASCADE"),
    ]
