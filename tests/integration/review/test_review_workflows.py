import re

from PIL import ImageOps

from motifs.access import COMMAND_LINE_VIEWER
from motifs.indexing import backlog
from motifs.models import DuplicatePair, Image, Item, Stage
from motifs.review import duplicates, label_review
from tests.support.actions import (
    PUBLIC_SAMPLES,
    get_stored_values,
    run_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    render_room_scene,
    wait_until,
    write_files,
)
from tests.support.staff_actions import get_duplicate_pairs, upload_drafts


def test_review_queue_suggests_styles_and_saves_only_selected_style(curator, tmp_path):
    _, _, ikat, lattice, dots = get_cloth_samples(5, seed=32)
    scans = {
        "new.jpg": encode_test_jpeg(dots.pixels),
        "stripes/wrong.jpg": encode_test_jpeg(ikat.pixels),
        "lattice/right.jpg": encode_test_jpeg(lattice.pixels),
    }
    items_by_name = {
        str(item): item for item in run_import(write_files(tmp_path, scans)).collection.items.all()
    }

    page = curator.get("/review/").text
    assert re.findall(r'name="typed" value="(\w+)"', page)[0] == "dots"
    assert "style" not in get_stored_values(items_by_name["new"])
    curator.post(f"/items/{items_by_name['new'].pk}/style", {"typed": "dots", "seen": ""})
    assert get_stored_values(items_by_name["new"])["style"] == "dots"
    assert "Nothing to review" in curator.get("/review/").text

    wait_until(lambda: "being checked" not in curator.get("/review/doubtful").text)
    assert list(label_review.get_doubtful_items(COMMAND_LINE_VIEWER)) == [items_by_name["wrong"]]
    assert get_stored_values(items_by_name["wrong"])["style"] == "stripes"
    curator.post(f"/items/{items_by_name['wrong'].pk}/style", {"typed": "stripes", "seen": "stripes"})
    curator.post("/review/again")
    wait_until(lambda: "Nothing to review" in curator.get("/review/doubtful").text)


def test_duplicates_are_distinguished_from_similar_images_and_can_be_dismissed(curator, tmp_path):
    sources = dict(
        zip(
            ["same", "turned", "mirrored", "cropped"],
            [PUBLIC_SAMPLES[0], PUBLIC_SAMPLES[3], PUBLIC_SAMPLES[4], PUBLIC_SAMPLES[2]],
            strict=True,
        )
    )
    copies = {
        "same.jpg": sources["same"].pixels,
        "turned.jpg": sources["turned"].pixels.rotate(90),
        "mirrored.jpg": ImageOps.mirror(sources["mirrored"].pixels),
        "cropped.jpg": sources["cropped"].pixels.crop((40, 60, 360, 380)),
        "redyed.jpg": ImageOps.colorize(PUBLIC_SAMPLES[7].pixels.convert("L"), "#004020", "#ff80ff"),
    }
    collection = run_import(
        write_files(tmp_path, {name: encode_test_jpeg(image) for name, image in copies.items()})
    ).collection

    pairs = get_duplicate_pairs(collection)

    assert {name: pair.older.name for name, pair in pairs.items()} == {
        f"{name}.jpg": get_sample_path(source) for name, source in sources.items()
    }
    assert pairs["same.jpg"].differences == [duplicates.IDENTICAL_FILE]
    assert all(
        transform in pairs[f"{transform}.jpg"].differences for transform in ("turned", "mirrored", "cropped")
    )
    assert DuplicatePair.objects.filter(
        newer__name="redyed.jpg", older__name=get_sample_path(PUBLIC_SAMPLES[7]), is_same_instance=False
    )
    assert "cropped.jpg" in curator.get("/duplicates/").text

    curator.post(f"/duplicates/{pairs['cropped.jpg'].pk}", {"dismiss": ""})
    backlog.mark_pending(
        Stage.DUPLICATES, Image.objects.filter(item__collection=collection).values_list("pk", flat=True)
    )
    assert get_duplicate_pairs(collection).keys() == pairs.keys() - {"cropped.jpg"}
    curator.get("/duplicates/", headers={"X-Poll": "true"})
    assert 'name="reopen">Undo' in curator.get("/duplicates/").text
    assert "cropped.jpg" in curator.get("/duplicates/dismissed").text
    curator.post(f"/duplicates/{pairs['cropped.jpg'].pk}", {"reopen": ""})
    curator.get("/duplicates/", headers={"X-Poll": "true"})
    assert "are listed again" in curator.get("/duplicates/").text
    assert get_duplicate_pairs(collection).keys() == pairs.keys()


def test_no_style_is_suggested_from_unrelated_collection(curator):
    unrelated_image = render_room_scene(PUBLIC_SAMPLES[0].pixels).crop((0, 0, 900, 480))
    upload_drafts(curator, {"a.jpg": encode_test_jpeg(unrelated_image)}, collection="Elsewhere")

    page = curator.get(f"/items/{Item.objects.get(is_draft=True).pk}/edit")

    assert page.status_code == 200
    assert "Use “" not in page.text
