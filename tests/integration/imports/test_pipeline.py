import pytest

from motifs.imports import pipeline
from motifs.imports.plan import PlanningError
from motifs.models import Collection, ImportJob, Item
from tests.support.actions import build_import_job

pytestmark = pytest.mark.no_workers


@pytest.fixture
def metadata_file(tmp_path):
    (path := tmp_path / "rows.csv").write_text("SKU,Name\nA,Shawl\n")
    return path


def test_declined_preview_writes_nothing(metadata_file):
    preview = pipeline.run_import(build_import_job(metadata_file), confirm=lambda _: False)

    assert preview.new_count == 1
    assert not Collection.objects.exists()
    assert not ImportJob.objects.exists()


def test_blocking_issue_stops_confirmed_import(metadata_file):
    job = build_import_job(metadata_file, key="Handle")

    with pytest.raises(PlanningError, match=r'Nothing was imported.*no column "Handle"'):
        pipeline.run_import(job, confirm=lambda _: True)


def test_edit_after_confirmation_is_not_overwritten(metadata_file):
    pipeline.run_import(build_import_job(metadata_file))
    metadata_file.write_text("SKU,Name\nA,Sash\n")

    pipeline.run_import(build_import_job(metadata_file), confirm=lambda _: Item.objects.update(title="Veil"))

    assert Item.objects.get().title == "Veil"
