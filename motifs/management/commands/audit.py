from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from motifs.core.errors import MotifsError
from motifs.indexing import indexes, vector_indexes
from motifs.management.terminal import print_line
from motifs.operations import audits
from motifs.runtime.lifecycle import ensure_services


class Command(BaseCommand):
    help = "Compare files, hashes, records and indexes, and repair what can be derived again."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--dry-run", action="store_true", help="report, and repair nothing")
        parser.add_argument("--rebuild-graphs", action="store_true", help="also rebuild the vector indexes")

    def handle(self, *, dry_run: bool, rebuild_graphs: bool, **options: Any) -> None:
        repaired_count = remaining_count = 0
        with ensure_services():
            for issue in audits.find_integrity_issues():
                try:
                    if dry_run:
                        raise MotifsError("this is a dry run")
                    issue.repair()
                except MotifsError as error:
                    remaining_count += 1
                    print_line(f"{issue.description}. Not repaired: {error}.")
                else:
                    repaired_count += 1
                    print_line(f"{issue.description}. Repaired.")
            if rebuild_graphs and not dry_run:
                vector_indexes.rebuild_vector_indexes(indexes.get_active_index())
                print_line("The vector indexes were rebuilt.")
        if remaining_count:
            raise MotifsError(
                f"Faults repaired: {repaired_count:,}. Faults that remain: {remaining_count:,}."
            )
        print_line(f"Faults repaired: {repaired_count:,}." if repaired_count else "No faults were found.")
