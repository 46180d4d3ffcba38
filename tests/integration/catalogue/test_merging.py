from motifs.imports import transitions
from tests.support.actions import (
    get_last_change_url,
    get_stored_values,
    open_editor,
    run_import,
)
from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    write_files,
    write_sample_images,
)
from tests.support.staff_actions import get_duplicate_pairs


def test_merge_preserves_data_requires_consent_and_is_revertible(curator, tmp_path):
    [cloth] = get_cloth_samples(1, seed=33)
    merge_target = run_import(
        write_sample_images(tmp_path / "one", [cloth]), "Open", publish=True
    ).collection.items.get()
    job = run_import(
        write_files(tmp_path / "two", {"other/copy.jpg": encode_test_jpeg(cloth.pixels)}), "Closed"
    )
    other = job.collection.items.get()
    open_editor(curator, other)(maker="A weaver")
    curator.post(
        f"/items/{other.pk}/motifs", {"motif": "band", "left": 0, "top": 0, "right": 50, "bottom": 100}
    )
    before = [get_stored_values(merge_target), get_stored_values(other)]
    merge_url = f"/duplicates/{get_duplicate_pairs(job.collection)['other/copy.jpg'].pk}"

    assert curator.post(merge_url, {"keep": "older"}).status_code == 400
    assert merge_target.images.count() == 1
    curator.post(merge_url, {"keep": "older", "expose": "on"})

    assert (
        get_stored_values(merge_target).items()
        >= {"style": "stripes", "maker": "A weaver", "motifs": "band"}.items()
    )
    assert merge_target.images.count() == 2
    assert curator.get(other.get_absolute_url()).url == merge_target.get_absolute_url()
    transitions.undo_import(job)
    assert merge_target.images.count() == 2

    curator.post(get_last_change_url(curator) + "/revert")
    assert [get_stored_values(merge_target), get_stored_values(other)] == before
    assert other.images.count() == 1
