"""Run one query photo against every method that has a ready index, to compare the methods."""

import time
from dataclasses import dataclass

from PIL import Image as Pillow

from motifs.access import Viewer
from motifs.celery import TaskName
from motifs.jobs import broker
from motifs.models import Index
from motifs.search import queries, results, searches
from motifs.search.search_context import SearchContext
from retrieval.methods import METHODS
from retrieval.methods.base import RetrievalMethod

_RESULT_COUNT = 10
_MODEL_LOAD_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class MethodResult:
    method: RetrievalMethod
    milliseconds: float
    styles: list[dict[str, object]]
    cards: list[results.SearchResult]


def compare_methods(viewer: Viewer, photo: Pillow.Image) -> list[MethodResult]:
    ready_indexes = {
        index.method: index for index in Index.objects.filter(state=Index.State.READY).defer("fitted_model")
    }
    return [
        _run_timed_search(SearchContext(viewer, index=ready_indexes[name]), photo)
        for name in METHODS
        if name in ready_indexes
    ]


def _run_timed_search(context: SearchContext, photo: Pillow.Image) -> MethodResult:
    # Load the networks first, to exclude their load time from the measurement.
    broker.SearchTask(TaskName.WARM_UP, context.method.name, timeout=_MODEL_LOAD_TIMEOUT_SECONDS).get_result()
    start = time.perf_counter()
    result_set = searches.build_result_set(
        context, [queries.build_query_from_photo(context, photo)], _RESULT_COUNT
    )
    milliseconds = (time.perf_counter() - start) * 1000
    return MethodResult(context.method, milliseconds, result_set.styles, results.get_top_results(result_set))
