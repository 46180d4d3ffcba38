from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand

from motifs.core.errors import MotifsError
from motifs.operations import backups
from motifs.runtime import binaries
from motifs.runtime.lifecycle import ensure_services


class Command(BaseCommand):
    help = "Save the database and the files in one ZIP. The site can go on running."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("target", type=Path, metavar="FILE")

    def handle(self, *, target: Path, **options: Any) -> None:
        with ensure_services():
            corrupt_count = backups.create_backup(target, binaries.install_clients)
        print(f"Wrote {target}.")
        if corrupt_count:
            raise MotifsError(f"Originals missing or damaged: {corrupt_count:,}. `motifs audit` names them.")
