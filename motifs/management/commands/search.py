import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.management.base import BaseCommand

from motifs.access import COMMAND_LINE_VIEWER
from motifs.browse import filtering
from motifs.core.errors import MotifsError
from motifs.management.terminal import print_line
from motifs.runtime import readiness
from motifs.runtime.lifecycle import ensure_services
from motifs.search import results, searches

_MATCH_LABEL_KEYS = ("same_cloth", "likely_match", "same_pattern")


class Command(BaseCommand):
    help = "Find the cloths most like a photo, in every collection, private ones too."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("photo", type=Path, metavar="PHOTO")
        parser.add_argument("--limit", type=int, default=searches.PAGE_SIZE, metavar="N")
        parser.add_argument("--collection", default="", metavar="NAME")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print the API's answer")

    def handle(self, *, photo: Path, limit: int, collection: str, as_json: bool, **options: Any) -> None:
        if not 1 <= limit <= searches.MAX_LIMIT:
            raise MotifsError(f"--limit must be from 1 to {searches.MAX_LIMIT}.")
        try:
            upload = File(photo.open("rb"))
        except OSError as error:
            raise MotifsError(f"Cannot read {photo} ({error.strerror}).") from error
        with upload, ensure_services(["search"]):
            readiness.wait_for_search_worker()
            filter_params = filtering.build_collection_params(COMMAND_LINE_VIEWER, collection)
            result_set = searches.search_by_photos(COMMAND_LINE_VIEWER, [upload], filter_params, limit=limit)
            response = results.serialize_result_set(result_set)
        if as_json:
            print(json.dumps(response, indent=2))
        else:
            self.print_table(response)

    def print_table(self, response: dict[str, Any]) -> None:
        if not response["results"]:
            print_line("There is nothing to search yet: add images with `motifs import`.")
        elif response["nothing_close"]:
            print_line("Nothing is close to this photo. These are the nearest:")
        if response["styles"]:
            styles = (f"{style['name']} {style['probability']:.0%}" for style in response["styles"])
            print_line(f"Likely styles: {', '.join(styles)}")
        for rank, result in enumerate(response["results"], 1):
            badge = "".join(f"  ({name.replace('_', ' ')})" for name in _MATCH_LABEL_KEYS if result[name])
            print_line(f"{rank:>3}  {result['score']:6.3f}  {result['file']}{badge}")
