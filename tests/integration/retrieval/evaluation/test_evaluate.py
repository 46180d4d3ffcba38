import io
import json
import shutil

import numpy as np
import pytest
from django.core.management import CommandError, call_command
from django.test import override_settings

from retrieval.evaluation import cross_validation
from retrieval.evaluation.datasets import load_labelled_dataset
from retrieval.evaluation.feature_cache import FeatureCache, hash_files
from retrieval.methods import DEFAULT_METHOD
from retrieval.methods.default import FusedMethod
from retrieval.store import NO_LABEL
from tests.support.helpers import render_room_scene, simulate_phone_photo


@pytest.fixture(scope="module")
def cache_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cache")
    with override_settings(CACHE_DIR=directory):
        yield directory


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory, sample_cloths):
    """Three styles of six images each."""
    directory = tmp_path_factory.mktemp("set")
    for number, sample in enumerate(sample_cloths[:30]):
        if number % 5 >= 2:
            (directory / f"{sample.style} <b>").mkdir(exist_ok=True)
            sample.pixels.save(directory / f"{sample.style} <b>" / f"{number:02}.jpg", quality=95)
    (directory / f"{sample_cloths[2].style} <b>" / "notes.txt").write_text("not an image")
    (directory / f"{sample_cloths[2].style} <b>" / "._02.jpg").write_text("left by a Mac")
    return directory


@pytest.fixture
def run_evaluate(cache_directory):
    def run_command(*arguments):
        call_command("evaluate", *map(str, arguments), stdout=(output := io.StringIO()))
        return output.getvalue()

    return run_command


@pytest.fixture
def feature_cache(models_directory, cache_directory):
    return FeatureCache(DEFAULT_METHOD, models_directory, cache_directory / "evaluation")


def test_json_and_html_report_contain_every_metric(run_evaluate, dataset_directory, sample_cloths, tmp_path):
    simulate_phone_photo(sample_cloths[3].pixels).save(tmp_path / "photo.jpg")
    (tmp_path / "truth.csv").write_text(f"snapshot,source\nphoto.jpg,{sample_cloths[3].style} <b>/03.jpg\n")
    extra_options = ("--feedback", 2, "--snapshots", tmp_path, "--html", tmp_path / "report.html")
    results = json.loads(run_evaluate(dataset_directory, "--k", 2, "--json", *extra_options))

    assert results["queries"] == 18
    assert results["precision"] == pytest.approx(1 - results["error_rate"])
    assert min(results["precision"], results["map"], results["classifier"]["accuracy"]) > 0.8
    assert 0.3 < results["recall"] <= 0.5
    assert np.sum(results["classifier"]["confusion"], axis=1).tolist() == [6, 6, 6]
    assert [round_metrics["precision"] >= results["precision"] for round_metrics in results["feedback"]] == [
        True,
        True,
    ]
    assert results["snapshots"].items() >= {"count": 1, "top_1": 1, "top_10": 1, "badged": 1}.items()
    report = (tmp_path / "report.html").read_text()
    assert report.count("<polyline") == 2
    assert report.count("<td style") == 3 * 4
    assert "&lt;b&gt;" in report
    assert "<b>" not in report


def test_photos_are_matched_to_gallery_by_file_name(run_evaluate, dataset_directory, sample_cloths, tmp_path):
    render_room_scene(sample_cloths[3].pixels).save(tmp_path / "03~room.jpg")
    simulate_phone_photo(sample_cloths[3].pixels).save(tmp_path / "03.jpg")
    # The file name points to another item, so this photo counts as a miss.
    simulate_phone_photo(sample_cloths[2].pixels).save(tmp_path / "04~1.jpg")
    results = json.loads(run_evaluate(dataset_directory, "--photos", tmp_path, "--json"))["photos"]
    assert results.items() >= {"count": 3, "top_1": 0.5, "wrong_badge": 0.5, "nothing_close": 0}.items()
    assert "3 photos" in run_evaluate(
        dataset_directory, "--photos", tmp_path, "--html", tmp_path / "report.html"
    )
    simulate_phone_photo(sample_cloths[2].pixels).save(tmp_path / "absent~1.jpg")
    with pytest.raises(CommandError, match="0 are named 'absent'"):
        run_evaluate(dataset_directory, "--photos", tmp_path)


def test_the_table_has_a_row_for_each_class(run_evaluate, dataset_directory):
    table = run_evaluate(dataset_directory, "--k", 3, "--no-labels")
    assert "P@3" in table
    assert table.count("<b>") == 3
    assert "classifier" not in table


@pytest.mark.parametrize("labelled", [False, True])
def test_queries_are_excluded_from_fitting(labelled, feature_cache, dataset_directory, monkeypatch):
    fits, real_fit = [], FusedMethod.fit
    monkeypatch.setattr(FusedMethod, "fit", lambda *arguments: fits.append(arguments) or real_fit(*arguments))
    dataset = load_labelled_dataset(dataset_directory)
    assert dataset.folds.tolist() == [0, 1, 2, 3, 4, 0] * 3
    image_files = hash_files(dataset.paths)

    for trial in cross_validation.generate_trials(
        feature_cache, image_files, dataset.folds, dataset.classes if labelled else None
    ):
        _, descriptors, labels = fits[-1]
        assert (
            not (descriptors == feature_cache.get_gallery_features(image_files)[trial.query_index].descriptor)
            .all(axis=1)
            .any()
        )
        assert dataset.folds[trial.query_index] not in dataset.folds[trial.gallery_indices]
        assert (labels == (dataset.classes[trial.gallery_indices] if labelled else NO_LABEL)).all()


def test_features_are_cached_by_content_and_corrupt_entry_is_recomputed(
    models_directory, dataset_directory, tmp_path
):
    original = load_labelled_dataset(dataset_directory).paths[0]
    [first] = FeatureCache(DEFAULT_METHOD, models_directory, tmp_path).get_gallery_features(
        hash_files([original])
    )
    reopened_cache = FeatureCache(DEFAULT_METHOD, models_directory, tmp_path)
    [second] = reopened_cache.get_gallery_features(
        hash_files([shutil.copy(original, tmp_path / "renamed.jpg")])
    )
    assert second.keypoints == first.keypoints
    assert "extractor" not in vars(reopened_cache)

    [entry] = tmp_path.rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:100])
    np.testing.assert_array_equal(
        reopened_cache.get_gallery_features(hash_files([original]))[0].descriptor, first.descriptor
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--k", "13"], "k must be from 1 to 12"),
        (["--k", "0"], "k must be from 1 to 12"),
        (["--k", "2", "--feedback", "-1"], "cannot be negative"),
        (["--snapshots", "nowhere"], "nowhere is not a folder"),
        (["--method", "unknown"], "invalid choice"),
    ],
)
def test_invalid_options_raise_command_error(arguments, message, run_evaluate, dataset_directory):
    with pytest.raises(CommandError, match=message):
        run_evaluate(dataset_directory, *arguments)


def test_invalid_directories_raise_command_error(run_evaluate, dataset_directory, tmp_path):
    with pytest.raises(CommandError, match="is not a folder"):
        run_evaluate(tmp_path / "missing")
    with pytest.raises(CommandError, match="a subfolder of images for each class"):
        run_evaluate(tmp_path)
    (tmp_path / "truth.csv").write_text("snapshot,source\nphoto.jpg,absent.jpg\n")
    with pytest.raises(CommandError, match=r"absent\.jpg"):
        run_evaluate(dataset_directory, "--snapshots", tmp_path)

    copy = shutil.copytree(dataset_directory, tmp_path / "copy")
    (next(copy.iterdir()) / "broken.jpg").write_text("not a picture")
    with pytest.raises(CommandError, match=r"broken\.jpg"):
        run_evaluate(copy, "--k", 2)
