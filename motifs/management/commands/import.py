import os
import sys
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand
from tqdm import tqdm

from motifs import access
from motifs.core.errors import MotifsError
from motifs.core.storage import storage
from motifs.fields.text import is_url
from motifs.imports import import_jobs, pipeline, sample_collection, uploads
from motifs.imports.diff import previews
from motifs.imports.ingest import staging
from motifs.imports.options import (
    COLUMN_TARGET_FIELDS,
    DIRECTORY_TARGET_FIELDS,
    DUPLICATE_KEY_POLICIES,
    NO_KEY,
    ImportOptions,
    parse_column_overrides,
    parse_rules,
)
from motifs.management.import_output import follow_import, print_preview
from motifs.management.terminal import print_line
from motifs.models import ImportJob
from motifs.runtime.lifecycle import ensure_services


def _make_absolute(source: str) -> str:
    """Make `source` absolute, since workers have another working directory.

    Symlinks are not resolved, because the link's name may be the collection name.
    """
    return source if is_url(source) else os.path.abspath(Path(source).expanduser())  # noqa: PTH100


def _stage_new_files(job: ImportJob, preview: previews.ImportPreview) -> None:
    """Copy the files to fetch into shared storage, since workers may run on other hosts."""
    names = {file.location: file.name for file in preview.files_to_fetch if not is_url(file.location)}
    job.upload = uploads.generate_upload_id()
    results = zip(names.values(), staging.stage_files(job, names), strict=True)
    for name, error_message in tqdm(results, "Sending", len(names), unit=" files", disable=None):
        if error_message:
            print_line(f"Not sent: {name}: {error_message}", sys.stderr)


def _print_and_stage(preview: previews.ImportPreview) -> bool:
    print_preview(preview, is_dry_run=False)
    if storage.is_shared and not preview.plan.has_blocking_issues:
        _stage_new_files(preview.job, preview)
    return True


class Command(BaseCommand):
    help = "Import a folder, ZIP, catalogue or IIIF manifest, and wait until it is searchable."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("path", nargs="?", metavar="PATH")
        add("--collection", default="", metavar="NAME", help="default: the name of the folder or file")
        add("--public", action="store_true", help="let visitors see the collection")
        add("--no-labels", action="store_true", help="do not take folder names as styles")
        add(
            "--catalogue",
            metavar="FILE",
            help="a CSV, XLSX, JSON or JSON Lines file that describes the images",
        )
        add(
            "--catalogue-inside", default="", metavar="FILE", help="a catalogue within PATH, such as in a ZIP"
        )
        add(
            "--same-path",
            default="",
            choices=["replace", "add"],
            help="for a changed file with the path of an image from another folder or ZIP",
        )
        add("--dry-run", action="store_true", help="print the preview, and write nothing")
        add("--sample", action="store_true", help="import generated cloths in place of PATH")
        add(
            "--levels",
            metavar="A,B",
            help=f"what each folder level means: {', '.join(DIRECTORY_TARGET_FIELDS)}",
        )

        add = parser.add_argument_group("catalogues").add_argument
        repeated: dict[str, Any] = {"action": "append", "default": []}
        add(
            "--column",
            metavar="NAME=FIELD",
            help=f"correct a match: {', '.join(COLUMN_TARGET_FIELDS)}",
            **repeated,
        )
        add("--key", default="", metavar="COLUMN", help=f"the column that identifies a row, or {NO_KEY}")
        add("--update-only", action="store_true", help="change the records that exist, and create none")
        add("--link-pattern", default="", metavar="URL", help="as in https://shop.example/products/{Handle}")
        add("--repeats", default="", choices=DUPLICATE_KEY_POLICIES, help="what rows that share a key are")
        add("--skip", metavar="COLUMN=VALUE", help="leave these rows out", **repeated)
        add("--withhold", metavar="COLUMN=VALUE", help="hide these rows from visitors", **repeated)
        add("--withhold-missing", action="store_true", help="hide records that are no longer listed")
        add("--follow-price", action="store_true", help="price and stock overrule a curator's edit")
        add(
            "--download-missing",
            action="store_true",
            help="download images of rows that have no file in PATH",
        )
        add("--only-catalogued", action="store_true", help="skip files that no row describes")
        add("--new-mapping", action="store_true", help="ignore the answers saved with the last import")
        add("--decimal", default="", choices=[".", ","], help="the decimal mark in prices")
        add("--currency", default="", metavar="CODE", help="for prices that name none")
        add("--encoding", default="")
        add("--sheet", default="", metavar="NAME")
        add("--header-row", type=int, metavar="N")

    def handle(self, **arguments: Any) -> None:
        if arguments["sample"] and not (arguments["path"] or arguments["dry_run"]):
            with ensure_services(["background"]):
                follow_import(sample_collection.start_sample_import(access.COMMAND_LINE_VIEWER))
            return
        if arguments["sample"] or not arguments["path"]:
            raise MotifsError("Give either a PATH to import or, by itself, --sample.")
        source, options = _make_absolute(arguments["path"]), self.build_import_options(arguments)
        if not is_url(source) and not Path(source).exists():
            raise MotifsError(f"There is no file or folder at {source}.")

        with ensure_services([] if arguments["dry_run"] else ["background"]):
            job = import_jobs.build_import_job(
                access.COMMAND_LINE_VIEWER,
                source,
                arguments["collection"],
                options,
                arguments["public"],
                not arguments["new_mapping"],
            )
            job.withhold_missing, job.same_path = arguments["withhold_missing"], arguments["same_path"]
            job.follow_price |= arguments["follow_price"]
            if arguments["dry_run"]:
                preview = pipeline.preview_import(job)
                print_preview(preview, is_dry_run=True)
                print_line("This was a dry run: nothing was written.")
                sys.exit(preview.plan.has_blocking_issues)
            is_incomplete = pipeline.run_import(job, _print_and_stage).plan.is_incomplete
            follow_import(job)
            if is_incomplete:
                raise MotifsError("Part of the source could not be read: see the problems above.")

    def build_import_options(self, arguments: dict[str, Any]) -> ImportOptions:
        copied_names = (
            "key",
            "repeats",
            "decimal",
            "currency",
            "encoding",
            "sheet",
            "header_row",
            "download_missing",
            "catalogue_inside",
            "link_pattern",
            "update_only",
        )
        return replace(
            ImportOptions.from_json({name: arguments[name] for name in copied_names}),
            metadata_file=arguments["catalogue"] and _make_absolute(arguments["catalogue"]),
            infer_styles=not arguments["no_labels"],
            directory_fields=[target_field.strip() for target_field in arguments["levels"].split(",")]
            if arguments["levels"]
            else [],
            column_overrides=parse_column_overrides(arguments["column"]),
            skip_rules=parse_rules(arguments["skip"]),
            hide_rules=parse_rules(arguments["withhold"]),
            import_files_without_rows=not arguments["only_catalogued"],
            allow_outside_links=True,
        )
