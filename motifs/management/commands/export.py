import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand

from motifs import access
from motifs.catalogue import exports
from motifs.core.errors import MotifsError
from motifs.runtime.lifecycle import ensure_services


class Command(BaseCommand):
    help = "Write a collection's records as CSV that `motifs import` reads back."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("collection", metavar="COLLECTION")
        parser.add_argument(
            "--to", type=Path, metavar="FOLDER", help="write catalogue.csv and the originals here"
        )

    def handle(self, *, collection: str, to: Path | None, **options: Any) -> None:
        with ensure_services():
            source_collection = access.get_collection(access.COMMAND_LINE_VIEWER, collection)
            if to is None:
                exports.export_csv(source_collection, sys.stdout)
                return
            try:
                exports.export_directory(source_collection, to)
            except OSError as error:
                raise MotifsError(f"Cannot write to {to} ({error.strerror}).") from error
            print(f"Wrote {to / exports.METADATA_FILENAME} and the images that it names.")
