from django.db import migrations

# A round lists its examples, and a match has a kind in place of the flag `same_cloth`.
_ROUNDS = """
    UPDATE motifs_round round SET
        example_ids = ARRAY(SELECT id FROM motifs_example WHERE session_id = round.session_id ORDER BY id),
        is_by_staff = (SELECT owner_id IS NOT NULL FROM motifs_searchsession WHERE id = round.session_id)
"""
_MATCHES = """
    UPDATE motifs_example SET matches = (
        SELECT jsonb_agg(match - 'same_cloth' || jsonb_build_object(
            'kind', CASE WHEN (match -> 'same_cloth')::bool THEN 'same cloth' ELSE 'same pattern' END
        ))
        FROM jsonb_array_elements(matches) match
    ) WHERE matches <> '[]'
"""
# SigLIP 2 now reads the cloth alone. Each image keeps its vector until it has been read again.
_READ_AGAIN = "UPDATE motifs_image SET is_read = false WHERE is_read"


class Migration(migrations.Migration):
    dependencies = [("motifs", "0012_cloth_in_photos")]

    operations = [migrations.RunSQL([_ROUNDS, _MATCHES, _READ_AGAIN])]
