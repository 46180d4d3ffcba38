"""Evaluate a method on the catalogue's labelled images, as `motifs evaluate` does on a directory."""

import tempfile
from dataclasses import replace
from pathlib import Path

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from motifs import access
from motifs.core import files
from motifs.indexing import builds
from motifs.jobs import scheduling
from motifs.models import Evaluation, Image, JobName, StoredFile, Term
from retrieval.decoding import UnreadableImageError
from retrieval.methods import METHODS
from retrieval.methods.base import RetrievalMethod

_MAX_EVALUATION_DEPTH = 20


def request_evaluation(method: RetrievalMethod) -> None:
    Evaluation.objects.update_or_create(method=method.name, defaults={"is_pending": True, "note": ""})
    scheduling.enqueue_job(JobName.EVALUATE_METHOD)


def get_pending_evaluations() -> QuerySet[Evaluation]:
    return Evaluation.objects.filter(is_pending=True).order_by("pk")


def run_evaluation(method: str) -> None:
    from retrieval.evaluation.datasets import EvaluationError

    pending = get_pending_evaluations().filter(method=method)
    try:
        if pending.exists():
            pending.update(
                is_pending=False, report=_build_report(METHODS[method]), finished_at=timezone.now()
            )
    except (EvaluationError, UnreadableImageError) as error:
        # The catalogue is unsuitable, so a retry would also fail.
        mark_evaluation_failed(method, str(error))


def mark_evaluation_failed(method: str, reason: str) -> None:
    get_pending_evaluations().filter(method=method).update(is_pending=False, note=reason)


def _build_report(method: RetrievalMethod) -> str:
    from retrieval.evaluation import cross_validation, datasets
    from retrieval.evaluation.feature_cache import FeatureCache
    from retrieval.evaluation.report import render_html_report

    # Use one image for each item and each file once, so that a query cannot retrieve itself under another
    # name.
    previous_images = Image.objects.filter(item=OuterRef("item"), pk__lt=OuterRef("pk"))
    file_ids, labels = builds.sample_training_files(
        access.get_visible_images(access.COMMAND_LINE_VIEWER).filter(
            ~Exists(previous_images), item__style__isnull=False
        )
    )
    labels_by_file = dict(zip(file_ids, labels.tolist(), strict=True))
    styles = dict(Term.objects.filter(pk__in=labels_by_file.values()).values_list("pk", "name"))
    if not 2 <= len(styles) < len(labels_by_file):
        raise datasets.EvaluationError("An evaluation needs two styles or more, and several images of each.")

    with tempfile.TemporaryDirectory(dir=settings.DATA_DIR) as temporary_directory:
        for file in StoredFile.objects.filter(pk__in=labels_by_file):
            path = Path(temporary_directory, "catalogue", str(labels_by_file[file.pk]), f"{file.sha256}.jpg")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files.read_rendition(file, "thumbnail"))
        images = datasets.load_labelled_dataset(Path(temporary_directory, "catalogue"))
        images = replace(images, class_names=[styles[int(name)] for name in images.class_names])
        cache = FeatureCache(method, settings.MODELS_DIR, Path(temporary_directory), thread_count=1)
        depth = max(1, min(_MAX_EVALUATION_DEPTH, len(labels_by_file) // len(styles) * 4 // 5))
        return render_html_report(
            cross_validation.evaluate_dataset(cache, images, depth, use_labels=True, feedback_rounds=1)
        )
