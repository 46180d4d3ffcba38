import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from motifs import access
from motifs.core.errors import MotifsError
from motifs.imports import progress, transitions
from motifs.management.import_output import follow_import, format_entry_counts
from motifs.management.terminal import print_line
from motifs.models import ImportEntry, ImportJob
from motifs.runtime.lifecycle import ensure_services


class Command(BaseCommand):
    help = "List the imports, or act on one. `failures` prints its failed files as CSV."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", nargs="?", choices=["cancel", "resume", "retry", "undo", "failures"])
        parser.add_argument("number", nargs="?", type=int)

    def handle(self, *, action: str | None, number: int | None, **options: Any) -> None:
        if action and number is None:
            raise MotifsError(f"Say which import, as in `motifs imports {action} 1`.")
        resumes_import = action in ("resume", "retry")
        with ensure_services(["background"] if resumes_import else []):
            if not action:
                for job in ImportJob.objects.defer("report").order_by("pk"):
                    state = job.get_state_display().lower()
                    print_line(
                        f"{job.pk}  {state}  {job.title} -> {job.collection_name}: {format_entry_counts(job)}"
                    )
                return
            job = access.get_import_job(access.COMMAND_LINE_VIEWER, number or 0)
            if action == "failures":
                progress.write_entries_csv(
                    progress.get_entries_by_state(job, ImportEntry.State.FAILED), sys.stdout
                )
                return
            transitions.perform_action(action, job, None)
            if resumes_import:
                follow_import(job)
            else:
                print_line(f"Import {job.pk} is {job.state}. {job.note}".strip())
