import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from retrieval.methods import DEFAULT_METHOD, METHODS


class Command(BaseCommand):
    help = "Measure the ranking on class folders, or with real photos of a catalogue. Needs no database."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "set_dir", type=Path, help="a subfolder of images for each class or, with --photos, any images"
        )
        parser.add_argument("--method", choices=list(METHODS), default=DEFAULT_METHOD.name)
        parser.add_argument("--no-labels", action="store_true", help="hide the catalogue's labels too")
        parser.add_argument("--k", type=int, default=20, help="results on a page (default: 20)")
        parser.add_argument("--feedback", type=int, default=0, metavar="ROUNDS", help="rounds of true marks")
        parser.add_argument(
            "--snapshots", type=Path, metavar="DIR", help="photos of the set's cloths, listed in truth.csv"
        )
        parser.add_argument(
            "--photos", type=Path, metavar="DIR", help="search with these: a12~1.jpg is a photo of a12.jpg"
        )
        parser.add_argument("--no-siglip", action="store_true", help="search without SigLIP 2")
        parser.add_argument("--html", type=Path, metavar="FILE", help="also write a report with plots")
        parser.add_argument("--json", action="store_true", help="print JSON, with figures from 0 to 1")

    def handle(self, *, set_dir: Path, html: Path | None, **options: Any) -> None:
        from retrieval.decoding import UnreadableImageError
        from retrieval.evaluation import datasets, tables
        from retrieval.extraction.weights import WeightsError

        try:
            metrics = _compute_metrics(set_dir, **options)
        except (datasets.EvaluationError, UnreadableImageError, WeightsError) as error:
            raise CommandError(error) from error

        if options["json"]:
            self.stdout.write(json.dumps(metrics))
        else:
            self.stdout.write(
                "\n\n".join([tables.format_summary(metrics), *map(str, tables.build_tables(metrics))])
            )
        if html:
            from retrieval.evaluation.report import render_html_report

            try:
                html.write_text(render_html_report(metrics), encoding="utf-8")
            except OSError as error:
                raise CommandError(f"The report could not be written to {html}: {error.strerror}.") from error


def _compute_metrics(
    set_dir: Path, photos: Path | None, snapshots: Path | None, **options: Any
) -> dict[str, Any]:
    from retrieval.evaluation import cross_validation, datasets
    from retrieval.evaluation.feature_cache import FeatureCache
    from retrieval.evaluation.identification import evaluate_identification

    method, uses_siglip = METHODS[options["method"]], settings.SIGLIP and not options["no_siglip"]
    cache = FeatureCache(
        method, settings.MODELS_DIR, settings.CACHE_DIR / "evaluation", uses_siglip=uses_siglip
    )
    if photos:
        photo_metrics = evaluate_identification(
            cache, datasets.load_identification_dataset(photos, set_dir, datasets.list_image_paths(set_dir))
        )
        return {"set": set_dir.resolve().name, "method": method.name, "photos": photo_metrics}
    images, use_labels = datasets.load_labelled_dataset(set_dir), not options["no_labels"]
    snapshot_photos = snapshots and datasets.load_identification_dataset(snapshots, set_dir, images.paths)
    metrics = cross_validation.evaluate_dataset(cache, images, options["k"], use_labels, options["feedback"])
    if snapshot_photos:
        metrics["snapshots"] = evaluate_identification(
            cache, snapshot_photos, images.classes if use_labels else None, average_by_item=False
        )
    return metrics
