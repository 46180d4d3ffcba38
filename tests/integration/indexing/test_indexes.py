from datetime import timedelta
from unittest.mock import Mock

import numpy as np
import pytest
from django.db import connection
from django.utils import timezone

from motifs.access import COMMAND_LINE_VIEWER
from motifs.catalogue import collections, persistence
from motifs.core import locks, raw_sql
from motifs.indexing import builds, indexes, refits, vector_indexes
from motifs.jobs import scheduling
from motifs.models import Embedding, Image, Index, Item, JobName
from motifs.operations import audits
from motifs.search import vector_store
from motifs.search.search_context import SearchContext
from retrieval.methods import DEFAULT_METHOD
from retrieval.ranking.spaces import DETAIL, STYLE
from retrieval.store import INNER_PRODUCT
from tests.support.actions import (
    PUBLIC_SAMPLES,
    get_entry_counts,
    get_result_files,
    post_api_feedback,
    post_api_search,
    run_import,
    start_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    simulate_photo_jpeg,
    wait_until,
    write_sample_images,
)


def rebuild_default_index():
    with locks.acquire_lock(locks.get_method_lock(DEFAULT_METHOD.name)):
        builds.build_index(Index.objects.create(method=DEFAULT_METHOD.name))


@pytest.fixture
def with_vector_indexes(monkeypatch):
    """Build the vector indexes that a large catalogue would have."""
    with monkeypatch.context() as patch:
        patch.setattr(vector_indexes, "MAX_EXACT_SCAN_IMAGES", 0)
        rebuild_default_index()
        yield


def measure_recalls():
    for space in (STYLE, DETAIL):
        context = SearchContext(COMMAND_LINE_VIEWER)
        all_rows = context.store.fetch_embeddings(space, list(Image.objects.values_list("pk", flat=True)))
        query_vector = all_rows.vectors[7]
        nearest_rows = context.store.find_nearest(space, query_vector, 30)
        assert len(nearest_rows.images) == 30
        yield np.mean(
            nearest_rows.vectors @ query_vector >= np.sort(all_rows.vectors @ query_vector)[-30] - 1e-5
        )


def test_exact_scan_matches_brute_force():
    assert list(measure_recalls()) == [1, 1]


def test_vector_indexes_are_used_have_high_recall_and_are_repairable(with_vector_indexes, monkeypatch):
    plans, run = [], raw_sql.fetch_rows

    def explain_and_run(statement, *parameters):
        plans.append(run(f"EXPLAIN {statement}", *parameters))
        return run(statement, *parameters)

    with monkeypatch.context() as patch:
        patch.setattr(raw_sql, "fetch_rows", explain_and_run)
        assert min(measure_recalls()) >= 0.9
    assert all(f"_{indexes.get_active_index().pk}_{space}" in str(plans) for space in (STYLE, DETAIL))

    vector_indexes.drop_vector_indexes(indexes.get_active_index())
    [issue] = audits.find_integrity_issues()
    issue.repair()
    assert list(audits.find_integrity_issues()) == []


@pytest.mark.parametrize("cost", [0, 4000], ids=["after an incomplete index scan", "without an index scan"])
def test_selective_filter_uses_exact_scan(with_vector_indexes, monkeypatch, cost):
    monkeypatch.setattr(vector_store, "_INDEX_TO_SCAN_COST", cost)
    dots = set(Item.objects.filter(style__name="dots").values_list("pk", flat=True))
    stripes = Image.objects.filter(item__style__name="stripes")[0]
    for space, rows in ((STYLE, 1), (DETAIL, 10)):
        query_vector = (
            SearchContext(COMMAND_LINE_VIEWER).store.fetch_embeddings(space, [stripes.pk]).vectors[0]
        )

        nearest_rows = SearchContext(COMMAND_LINE_VIEWER, [("style", "dots")]).store.find_nearest(
            space, query_vector, 100
        )

        assert (set(nearest_rows.items), len(nearest_rows.items)) == (dots, rows * len(dots))


@pytest.mark.parametrize("cost", [0, 4000], ids=["broad", "narrow"])
def test_filtered_index_scan_finds_match_and_respects_filter(with_vector_indexes, monkeypatch, visitor, cost):
    monkeypatch.setattr(vector_store, "_INDEX_TO_SCAN_COST", cost)
    cloth = PUBLIC_SAMPLES[2]

    same_style_response, other_style_response = (
        post_api_search(visitor, simulate_photo_jpeg(cloth), style=name).json()
        for name in (cloth.style, "dots")
    )

    assert get_result_files(same_style_response)[0] == get_sample_path(cloth)
    assert same_style_response["results"][0]["same_cloth"]
    assert {name.partition("/")[0] for name in get_result_files(other_style_response)} == {"dots"}


def test_search_session_remains_valid_after_refit(visitor):
    response = post_api_search(visitor, simulate_photo_jpeg(PUBLIC_SAMPLES[2])).json()
    before = indexes.get_active_index()

    rebuild_default_index()

    assert indexes.get_active_index() != before
    assert visitor.get(f"/api/sessions/{response['session']}").json() == response
    assert get_result_files(post_api_feedback(visitor, response).json())[0] == get_sample_path(
        PUBLIC_SAMPLES[2]
    )


def test_images_imported_during_refit_are_indexed(tmp_path, monkeypatch):
    create = vector_indexes.create_vector_indexes

    def import_then_create_indexes(*arguments):
        job = start_import(write_sample_images(tmp_path, get_cloth_samples(2, seed=8)))
        wait_until(lambda: get_entry_counts(job) == {"searchable": 2})
        create(*arguments)

    monkeypatch.setattr(vector_indexes, "create_vector_indexes", import_then_create_indexes)
    rebuild_default_index()

    assert not indexes.get_missing_images(indexes.get_active_index()).exists()


def test_style_edits_apply_immediately_without_refit(tmp_path, visitor, monkeypatch):
    dotted_cloths = [cloth for cloth in get_cloth_samples(60, seed=9) if cloth.style == "dots"]
    collection = run_import(write_sample_images(tmp_path, dotted_cloths), publish=True).collection
    wait_until(lambda: refits.refit_index_if_due(after_import=True))
    monkeypatch.setattr(builds, "build_index", build := Mock())

    persistence.save_items([(item, {"style": "spots"}) for item in collection.items.all()])

    assert (
        post_api_search(visitor, encode_test_jpeg(dotted_cloths[0].pixels)).json()["styles"][0]["name"]
        == "spots"
    )
    wait_until(refits.refit_index_if_due)
    assert build.call_count == 0


def test_replacing_catalogue_with_equal_size_triggers_refit(tmp_path):
    rebuild_default_index()
    collection = run_import(write_sample_images(tmp_path / "old", get_cloth_samples(8, seed=13))).collection
    before = indexes.get_active_index()
    collections.delete_collection(collection)

    run_import(write_sample_images(tmp_path / "new", get_cloth_samples(8, seed=14)))

    assert indexes.get_active_index().image_count == before.image_count
    assert indexes.get_active_index() != before


def test_retired_index_is_deleted():
    retired = indexes.get_active_index()
    rebuild_default_index()
    Index.objects.filter(pk=retired.pk).update(updated_at=timezone.now() - timedelta(minutes=1))

    scheduling.enqueue_job(JobName.BUILD_INDEX)

    wait_until(lambda: not Embedding.objects.filter(index=retired).exists())
    assert not indexes.get_missing_images(indexes.get_active_index()).exists()


def _get_vector_index_filenodes():
    with connection.cursor() as cursor:
        cursor.execute("SELECT relname, relfilenode FROM pg_class WHERE relname ~ '^embedding_graph'")
        return dict(cursor.fetchall())


@pytest.mark.no_workers
def test_siglip_vector_index_is_rebuilt_and_audited():
    before = _get_vector_index_filenodes()
    vector_indexes.rebuild_vector_indexes(indexes.get_active_index())
    [(name, file)] = _get_vector_index_filenodes().items()
    assert file != before[name]

    with connection.cursor() as cursor:
        cursor.execute(f"DROP INDEX {name}")
    [issue] = audits.find_integrity_issues()
    issue.repair()
    assert list(_get_vector_index_filenodes()) == [name]


@pytest.mark.no_workers
@pytest.mark.parametrize("image_count", [2000, 7300, 1_000_000])
def test_index_build_raises_maintenance_work_mem(image_count):
    """pgvector's memory requirement depends on the list count, regardless of the row count."""
    index = indexes.get_active_index()
    index.image_count = image_count
    fitted = Mock(distance=INNER_PRODUCT, spaces={STYLE: 16, DETAIL: 2000})
    with connection.cursor() as cursor:
        cursor.execute("SET maintenance_work_mem = '1MB'")

    vector_indexes.create_vector_indexes(index, fitted)

    assert vector_indexes.are_indexes_valid(index, fitted)
