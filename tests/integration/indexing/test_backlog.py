import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from motifs.indexing import backlog, pipeline
from motifs.models import Collection, Image, Item, PendingStage, Stage, StoredFile
from tests.support.released_database import ReleasedDatabase

pytestmark = pytest.mark.no_workers


def create_images(count):
    item = Item.objects.create(collection=Collection.objects.create(name="Cloths"), key="1")
    file = StoredFile.objects.create(sha256="0", size=1, format="JPEG", width=9, height=9)
    return [
        image.pk for image in Image.objects.bulk_create(Image(item=item, file=file) for _ in range(count))
    ]


def test_completing_one_stage_leaves_the_others_pending():
    image_ids = create_images(1)
    for stage in Stage:
        backlog.mark_pending(stage, image_ids)

    backlog.mark_done(Stage.SIGLIP, image_ids)

    assert [stage for stage in Stage if not backlog.has_pending_images(stage)] == [Stage.SIGLIP]


def test_deleting_an_image_deletes_its_pending_stages():
    backlog.mark_pending(Stage.DUPLICATES, create_images(2))

    Image.objects.first().delete()

    assert PendingStage.objects.count() == 1


def test_unreadable_image_is_neither_pending_nor_extracted():
    unreadable_id, extracted_id = create_images(2)
    PendingStage.objects.create(image_id=unreadable_id, stage=Stage.EXTRACTION, is_unreadable=True)
    backlog.mark_pending(Stage.SIGLIP, [extracted_id])

    assert not backlog.has_pending_images(Stage.EXTRACTION)
    assert [image.pk for image in backlog.exclude_unextracted(Image.objects.all())] == [extracted_id]


def test_polling_uses_the_stage_index_despite_stale_statistics():
    image_ids = create_images(5000)
    for stage in Stage:
        backlog.mark_pending(stage, image_ids)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE motifs_pendingstage")
        backlog.mark_done(Stage.EXTRACTION, image_ids)

        with CaptureQueriesContext(connection) as queries:
            backlog.has_pending_images(Stage.EXTRACTION)
            pipeline.EXTRACTION.list_due_shards()

        for query in queries.captured_queries:
            cursor.execute(f"EXPLAIN {query['sql']}")
            assert "using pending_by_stage" in str(cursor.fetchall())


def test_migration_records_each_pending_stage():
    database = ReleasedDatabase("0026_standard_names")
    item = database.create_item("1")
    images = {name: database.create_image(item, name) for name in (*Stage.values, "unreadable", "complete")}
    rows = database.apps.get_model("motifs", "Image").objects
    rows.exclude(name="siglip").update(has_siglip_embedding=True)
    rows.exclude(name="duplicates").update(is_duplicate_checked=True)
    database.create_row("PendingImage", image=images["extraction"])
    database.create_row("PendingImage", image=images["unreadable"], is_unreadable=True)
    database.create_row("Descriptor", file_id=images["keypoints"].file_id, key="key", keypoints_crc=None)
    database.create_row("Descriptor", file_id=images["complete"].file_id, key="key", keypoints_crc=7)

    database.migrate_to_latest()

    assert set(PendingStage.objects.values_list("image__name", "stage", "is_unreadable")) == {
        *((stage, stage, False) for stage in Stage.values),
        ("unreadable", "extraction", True),
    }


def test_new_image_without_descriptor_awaits_extraction_and_the_later_stages():
    create_images(1)

    pipeline.add_images(list(Image.objects.all()), can_extract=False)

    assert set(PendingStage.objects.values_list("stage", flat=True)) == set(Stage) - {Stage.KEYPOINTS}
