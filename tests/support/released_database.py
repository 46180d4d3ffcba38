"""Build rows under an earlier schema, to test migrations."""

from django.db import connection
from django.db.migrations.executor import MigrationExecutor


class ReleasedDatabase:
    """An empty database at `migration_name`, by default with the schema of release 0.1.0."""

    def __init__(self, migration_name="0002_workbench"):
        with connection.cursor() as cursor:
            cursor.execute("SELECT tablename FROM pg_tables WHERE tablename LIKE 'motifs%%'")
            cursor.execute(f"DROP TABLE {', '.join(name for (name,) in cursor.fetchall())} CASCADE")
            cursor.execute("DELETE FROM django_migrations WHERE app = 'motifs'")
        self.apps = MigrationExecutor(connection).migrate([("motifs", migration_name)]).apps
        self.collection = self.create_row("Collection", name="Cloths")

    def create_row(self, model, **fields):
        return self.apps.get_model("motifs", model).objects.create(**fields)

    def create_item(self, key, **fields):
        return self.create_row("Item", collection=self.collection, key=key, **fields)

    def create_image(self, item, name, position=0):
        file = self.create_row("StoredFile", sha256=name, size=1, format="JPEG", width=9, height=9)
        return self.create_row("Image", item=item, file=file, name=name, position=position)

    def create_change(self, summary, revisions, moved_images=(), item_count=None):
        count = item_count or len(revisions)
        change = self.create_row("Change", summary=summary, item_count=count, moved_images=list(moved_images))
        for item, (before, after) in revisions.items():
            self.create_row("Revision", change=change, item=item, before=before, after=after)
        return change

    def migrate_to_latest(self):
        executor = MigrationExecutor(connection)
        executor.migrate(executor.loader.graph.leaf_nodes())
