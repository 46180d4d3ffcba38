from dataclasses import replace

import numpy as np
import pytest
from django.conf import settings
from django.utils import timezone

from motifs.access import COMMAND_LINE_VIEWER
from motifs.browse.filtering import FilterSet
from motifs.core import locks
from motifs.indexing import embeddings, index_requests, indexes, vector_indexes
from motifs.indexing.tasks import BUILD_JOB
from motifs.jobs import scheduling
from motifs.models import Evaluation, Image, Index, JobAttempt, JobName
from motifs.search import vector_store
from retrieval.evaluation.datasets import load_labelled_dataset
from retrieval.evaluation.feature_cache import FeatureCache, hash_files
from retrieval.evaluation.gallery import Gallery
from retrieval.methods import METHODS
from retrieval.methods.components import fit_lsh
from retrieval.methods.distances import DISTANCES
from retrieval.methods.published import SPACE, FittedPublishedModel
from tests.support.actions import (
    PUBLIC_SAMPLES,
    build_upload,
    get_result_files,
    parse_item_ids,
    post_api_feedback,
    post_api_search,
    run_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    simulate_photo_jpeg,
    wait_until,
    write_sample_images,
)

LBP_METHOD = "colour-lbp-svm"


def run_method_action(admin, action, name):
    response = admin.post(f"/methods/{name}/{'delete' if action == 'delete' else ''}", {"action": action})
    wait_until(lambda: not any(status.is_busy for status in index_requests.list_method_statuses()))
    return response


@pytest.fixture(autouse=True)
def _restore_default_method(admin):
    yield
    run_method_action(admin, "switch", "default")
    run_method_action(admin, "delete", LBP_METHOD)


@pytest.mark.parametrize("name", ["default", LBP_METHOD])
def test_site_and_offline_evaluation_give_same_ranking(admin, catalogue_directory, tmp_path, name):
    run_method_action(admin, "build", name)
    run_method_action(admin, "switch", name)
    dataset, cache = (
        load_labelled_dataset(catalogue_directory),
        FeatureCache(METHODS[name], settings.MODELS_DIR, tmp_path),
    )
    gallery = Gallery(cache, hash_files(dataset.paths), dataset.classes)
    names = [path.relative_to(catalogue_directory).as_posix() for path in dataset.paths]

    for number, photo in enumerate(
        [simulate_photo_jpeg(PUBLIC_SAMPLES[2]), encode_test_jpeg(get_cloth_samples(4, seed=11)[3].pixels)]
    ):
        (path := tmp_path / f"{number}.jpg").write_bytes(photo)
        query = gallery.build_query(hash_files([path])[0])
        page = gallery.get_ranked_ids(query, 20)
        search_result = post_api_search(admin, photo).json()
        assert get_result_files(search_result) == [names[image] for image in page]

        refined = gallery.get_ranked_ids(
            replace(query, relevant=[page[9]], irrelevant=[page[3]], shown_ids=page), 20
        )
        judgments = {
            "relevant": [search_result["results"][9]["item"]],
            "irrelevant": [search_result["results"][3]["item"]],
        }
        assert get_result_files(post_api_feedback(admin, search_result, **judgments).json()) == [
            names[image] for image in refined
        ]


def test_admin_builds_compares_activates_and_deletes_index(admin, visitor, tmp_path):
    previous_search = post_api_search(visitor, simulate_photo_jpeg(PUBLIC_SAMPLES[2])).json()
    assert run_method_action(admin, "switch", LBP_METHOD).status_code == 400
    run_method_action(admin, "build", LBP_METHOD)
    assert indexes.get_active_index().method == "default"

    page = admin.post("/methods/compare", {"image": build_upload(encode_test_jpeg(PUBLIC_SAMPLES[2].pixels))})
    assert (page.text.count(" ms</p>"), len(parse_item_ids(page))) == (2, 20)
    assert parse_item_ids(page)[0] == parse_item_ids(page)[10]

    before, during = get_cloth_samples(2, seed=12)
    run_import(write_sample_images(tmp_path / "before", [before]), publish=True)
    assert "1 new image to catch up" in admin.get("/methods/").text
    run_method_action(admin, "switch", LBP_METHOD)
    version = indexes.get_active_index()
    run_import(write_sample_images(tmp_path / "during", [during]), publish=True)

    assert (version.method, indexes.get_active_index()) == (LBP_METHOD, version)
    assert not indexes.get_missing_images(version).exists()
    assert len(post_api_feedback(visitor, previous_search).json()["results"]) == 20
    assert run_method_action(admin, "delete", LBP_METHOD).status_code == 400
    run_method_action(admin, "switch", "default")
    assert get_result_files(post_api_search(visitor, encode_test_jpeg(during.pixels)).json())[
        0
    ] == get_sample_path(during)
    assert "Delete the index of" in admin.get(f"/methods/{LBP_METHOD}/delete").text
    assert Index.objects.filter(method=LBP_METHOD, state=Index.State.READY).exists()
    run_method_action(admin, "delete", LBP_METHOD)
    assert not Index.objects.filter(method=LBP_METHOD).exclude(state=Index.State.RETIRED).exists()


def test_evaluation_report_is_generated_on_request_for_admins_only(admin, curator):
    run_method_action(admin, "evaluate", LBP_METHOD)

    report = admin.get(f"/methods/{LBP_METHOD}/report")
    assert Evaluation.objects.get().note == ""
    assert "lattice" in report.text
    assert "Confusion matrix" in report.text
    assert f"/methods/{LBP_METHOD}/report" in admin.get("/methods/").text
    assert {
        curator.get(url).status_code
        for url in ("/methods/", "/methods/compare", f"/methods/{LBP_METHOD}/report")
    } == {403}
    assert curator.post(f"/methods/{LBP_METHOD}/", {"action": "build"}).status_code == 403


def test_build_that_exhausts_attempts_is_shown_as_failed(admin):
    with locks.acquire_lock(locks.get_method_lock(LBP_METHOD)):
        Index.objects.create(method=LBP_METHOD, state=Index.State.BUILDING)
        JobAttempt.objects.create(
            job_type=BUILD_JOB.name,
            job_key=LBP_METHOD,
            count=scheduling.MAX_ATTEMPTS,
            retry_at=timezone.now(),
        )

    scheduling.enqueue_job(JobName.BUILD_INDEX)

    wait_until(lambda: "The build failed" in admin.get("/methods/").text)


@pytest.mark.parametrize(
    "exact_scan_images", [vector_indexes.MAX_EXACT_SCAN_IMAGES, -1], ids=["scan", "vector index"]
)
@pytest.mark.parametrize("distance", list(DISTANCES))
def test_sql_rankings_agree_with_brute_force(monkeypatch, distance, exact_scan_images):
    monkeypatch.setattr(vector_indexes, "MAX_EXACT_SCAN_IMAGES", exact_scan_images)
    monkeypatch.setattr(vector_store, "_SCAN_CHUNK_SIZE", 7)
    ids = np.array(Image.objects.values_list("pk", flat=True))
    raw = (
        np.random.default_rng(0)
        .random((len(ids) + 1, METHODS[LBP_METHOD].descriptor.size))
        .astype(np.float16)
    )
    # A code length that is not a multiple of 8 bits.
    lsh_encoder = fit_lsh(raw.astype(np.float32), 61) if distance == "hamming" else None
    fitted_model = FittedPublishedModel(
        replace(METHODS[LBP_METHOD], distance=distance, bits=61 if lsh_encoder else 0), (), None, lsh_encoder
    )
    vectors, classes = fitted_model.embed_descriptors(raw)[SPACE], np.arange(len(ids)) % 3
    query_vector, vectors = vectors[0, 0], vectors[1:]
    with locks.acquire_lock(locks.get_method_lock(LBP_METHOD)):
        index = Index.objects.create(method=LBP_METHOD, state=Index.State.FAILED)
        embeddings.insert_embeddings(
            index, embeddings.get_column(fitted_model), ids.tolist(), {SPACE: vectors}, classes.tolist()
        )
        vector_indexes.create_vector_indexes(index, fitted_model)
        sql_store = vector_store.PgvectorStore(index, fitted_model, FilterSet(COMMAND_LINE_VIEWER))
        nearest, routed = (
            sql_store.find_nearest(SPACE, query_vector, 10),
            sql_store.find_nearest(SPACE, query_vector, 10, within=1),
        )

    expected_distances = dict(
        zip(ids.tolist(), DISTANCES[distance](query_vector, vectors[:, 0]).tolist(), strict=True)
    )
    assert [expected_distances[image] for image in nearest.images] == pytest.approx(
        sorted(expected_distances.values())[:10]
    )
    assert [expected_distances[image] for image in routed.images] == pytest.approx(
        sorted(expected_distances[i] for i in ids[classes == 1])[:10]
    )
    assert DISTANCES[distance](query_vector, nearest.vectors) == pytest.approx(
        sorted(expected_distances.values())[:10]
    )
