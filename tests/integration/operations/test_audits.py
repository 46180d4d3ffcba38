from django.core.files.storage import default_storage

from motifs.core import files, locks
from motifs.core.errors import MotifsError
from motifs.models import Embedding, Image
from motifs.operations import audits
from retrieval.methods import DEFAULT_METHOD
from tests.support.actions import PUBLIC_SAMPLES, post_api_search, run_import
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    simulate_photo_jpeg,
    write_files,
)


def repair_all_issues():
    remaining = []
    for issue in audits.find_integrity_issues():
        try:
            issue.repair()
        except MotifsError:
            remaining.append(issue.description)
    return remaining


def test_audit_detects_and_repairs_derived_data(visitor):
    photo = simulate_photo_jpeg(PUBLIC_SAMPLES[2])
    with locks.acquire_lock(locks.get_method_lock(DEFAULT_METHOD.name)):
        before = post_api_search(visitor, photo).json()["results"][:5]
        assert list(audits.find_integrity_issues()) == []
        image, other = (Image.objects.get(name=get_sample_path(cloth)) for cloth in PUBLIC_SAMPLES[2:4])
        files.write_file(files.get_original_name(image.file.sha256), b"rot")
        files.write_file(files.get_rendition_name(image.file.sha256, "thumbnail"), b"")
        files.write_file(files.get_keypoints_name(image.file.sha256, DEFAULT_METHOD.descriptor_key), b"rot")
        other.file.descriptors.all().delete()
        Embedding.objects.filter(image=image, region=0).delete()
        assert len(list(audits.find_integrity_issues())) == 5

        assert repair_all_issues() == []

        assert list(audits.find_integrity_issues()) == []
        assert post_api_search(visitor, photo).json()["results"][:5] == before


def test_missing_original_is_reported_and_restored_by_reimport(tmp_path):
    scan = {"only.jpg": encode_test_jpeg(get_cloth_samples(1, seed=6)[0].pixels)}
    run_import(write_files(tmp_path, scan))
    default_storage.delete(files.get_original_name(Image.objects.get(name="only.jpg").file.sha256))
    (tmp_path / "only.jpg").rename(tmp_path / "away")

    assert repair_all_issues() == ["only.jpg: the original is missing"]

    (tmp_path / "away").rename(tmp_path / "only.jpg")
    run_import(tmp_path)
    assert list(audits.find_integrity_issues()) == []
