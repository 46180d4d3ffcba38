"""The database deletes an image's pairs, even one that a worker adds while the image is being deleted."""

from django.db import migrations

CASCADE = """
DO $$
DECLARE found_name text;
BEGIN
    FOR found_name IN SELECT conname FROM pg_constraint
        WHERE conrelid = 'motifs_copypair'::regclass AND contype = 'f'
    LOOP
        EXECUTE 'ALTER TABLE motifs_copypair DROP CONSTRAINT ' || quote_ident(found_name);
    END LOOP;
END $$;
ALTER TABLE motifs_copypair
    ADD FOREIGN KEY (older_id) REFERENCES motifs_image ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    ADD FOREIGN KEY (newer_id) REFERENCES motifs_image ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED;
"""


class Migration(migrations.Migration):
    dependencies = [("motifs", "0020_colourway_groups")]

    operations = [migrations.RunSQL([CASCADE], migrations.RunSQL.noop)]
