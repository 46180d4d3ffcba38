"""Old forms of stored JSON and job names, in cases that the backups under tests/e2e/upgrade lack."""

import json

import pytest
from django.utils import timezone

from motifs.history.snapshots import ImageSnapshot, ItemSnapshot
from motifs.imports.options import ImportOptions
from motifs.models import ImportEntry, ImportJob, JobAttempt, JobName, Revision, SearchRound
from retrieval.query import Hit, Tier
from retrieval.serialization import deserialize
from tests.support.released_database import ReleasedDatabase

pytestmark = pytest.mark.no_workers


def test_old_forms_are_converted():
    old = ReleasedDatabase("0024_later_keypoints")
    job = old.create_row("ImportJob", options={"key": "SKU", "obsolete": 1})
    old.create_row("ImportEntry", job=job, record={"key": "a", "values": {"title": "A"}})
    old.create_row("Attempt", work="Building an index", unit="default", retry_at=timezone.now())
    hits = [[3, 4, 0.9, [0, 0, 1, 1], {"photo": 0.5}], [1, 2, 0.5]]
    old.create_row("Round", session=old.create_row("SearchSession", limit=20), number=1, hits=hits, styles=[])
    captioned = json.dumps([2, "b.jpg", 1, "", "Reverse"])
    before = {"image:1": json.dumps([1, "Łowicz].jpg", 0, ""]), "image:2": captioned, "title": "[1, 2, 3, 4]"}
    old.create_row(
        "Revision",
        change=old.create_row("Change"),
        item_id=old.create_item("1").pk,
        before=before,
        after={"image:1": "", "title": "Sash"},
    )

    old.migrate_to_latest()

    assert ImportJob.objects.get().options == ImportOptions(key_column="SKU").to_json()
    assert ImportEntry.objects.get().item_values["offered"] == {"title": "A"}
    attempt = JobAttempt.objects.get()
    assert (attempt.job_type, attempt.label) == (JobName.BUILD_INDEX, "Building an index")
    assert [deserialize(Hit, hit) for hit in SearchRound.objects.get().hits] == [
        Hit(item, image, Tier.SIMILAR, *rest) for item, image, *rest in hits
    ]
    revision = Revision.objects.get()
    assert ItemSnapshot.from_json(revision.before) == ItemSnapshot(
        {"title": "[1, 2, 3, 4]"},
        images={
            1: ImageSnapshot(1, "Łowicz].jpg", 0, "", ""),
            2: ImageSnapshot(2, "b.jpg", 1, "", "Reverse"),
        },
    )
    assert ItemSnapshot.from_json(revision.after) == ItemSnapshot({"title": "Sash"})
