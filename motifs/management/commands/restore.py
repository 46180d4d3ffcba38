from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand

from motifs.core.errors import MotifsError
from motifs.indexing import embeddings
from motifs.operations import backups
from motifs.runtime import binaries, file_locks, lifecycle, readiness


class Command(BaseCommand):
    help = "Fill an empty home from a file that `motifs backup` wrote."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("source", type=Path, metavar="FILE")

    def handle(self, *, source: Path, **options: Any) -> None:
        lifecycle.create_directories()
        if file_locks.is_data_directory_in_use():
            raise MotifsError("This home is in use: stop `motifs serve`, or set MOTIFS_HOME to a new folder.")
        with lifecycle.ensure_services():
            backups.restore_backup(source, binaries.install_clients)
            readiness.apply_migrations()
            embeddings.update_table_statistics()
            missing_count = backups.count_missing_originals()
        print(f"Restored {source}.")
        if missing_count:
            raise MotifsError(
                f"Originals missing from the backup: {missing_count:,}. `motifs audit` names them."
            )
