"""Caption, reorder, remove and move an item's images. Each operation is a revertible change."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from django.db import transaction

from motifs import access
from motifs.access import Viewer
from motifs.catalogue import editing, persistence, visibility
from motifs.core.errors import ConflictError, MotifsError
from motifs.fields.text import clean_text
from motifs.history import change_log
from motifs.history.snapshots import ImageSnapshot, ItemSnapshot, SnapshotDiff
from motifs.models import ChangeSet, Image, Item, Revision

MAX_CAPTION_LENGTH = 1000


def _require_image(snapshot: ItemSnapshot, image_id: int) -> ImageSnapshot:
    if image := snapshot.images.get(image_id):
        return image
    raise ConflictError("This image has been moved, removed or replaced meanwhile, so nothing was changed.")


def set_captions(viewer: Viewer, item: Item, captions: Mapping[int, str]) -> ChangeSet:
    """Set `captions` by image id.

    Each is collapsed to one line, because exports write one caption per line.
    """
    lines = {pk: " ".join(clean_text(text).split()) for pk, text in captions.items()}
    if any(len(line) > MAX_CAPTION_LENGTH for line in lines.values()):
        raise MotifsError(f"A caption can hold {MAX_CAPTION_LENGTH:,} characters.")

    def apply_captions(snapshot: ItemSnapshot) -> ItemSnapshot:
        return snapshot.update_images(
            {pk: replace(_require_image(snapshot, pk), caption=line) for pk, line in lines.items()}
        )

    return editing.update_items(viewer, "Captioned images", [item.pk], apply_captions)


def reorder_image(viewer: Viewer, item: Item, image_id: int, index: int) -> ChangeSet:
    """Move `image_id` to `index` among the item's images. Index 0 is the main image."""

    def apply_order(snapshot: ItemSnapshot) -> ItemSnapshot:
        _require_image(snapshot, image_id)
        images = snapshot.images
        old_order = sorted(images, key=lambda pk: (images[pk].position, pk))
        new_order = [pk for pk in old_order if pk != image_id]
        new_order.insert(index, image_id)
        if new_order == old_order:
            return snapshot
        return snapshot.update_images(
            {pk: replace(images[pk], position=position) for position, pk in enumerate(new_order)}
        )

    summary = "Reordered images" if index else "Chose the main image"
    return editing.update_items(viewer, summary, [item.pk], apply_order)


def remove_image(viewer: Viewer, item: Item, image_id: int) -> ChangeSet:
    """Remove the image and its annotations. The item retains the annotated motifs."""

    def drop_image(snapshot: ItemSnapshot) -> ItemSnapshot:
        _require_image(snapshot, image_id)
        annotations = [annotation for annotation in snapshot.annotations if annotation.image_id != image_id]
        return replace(snapshot.remove_image(image_id), annotations=annotations)

    return editing.update_items(viewer, "Removed an image", [item.pk], drop_image)


@transaction.atomic
def move_image(
    viewer: Viewer, item: Item, image_id: int, target_id: int, may_expose: bool = False
) -> ChangeSet:
    """Append the image, with its caption and annotations, to the images of the item `target_id`."""
    access.require_staff(viewer)
    if target_id == item.pk:
        raise MotifsError("The image is in this record already: choose another.")
    change = ChangeSet(kind=ChangeSet.Kind.MOVE_IMAGE, author=viewer.user)
    with change_log.record_changes(change, [item.pk, target_id]) as recorder:
        source, target = access.get_item(viewer, item.pk), access.get_item(viewer, target_id)
        visibility.check_image_move(source, target, may_expose)
        change.summary = f"Moved an image from “{source}” to “{target}”"
        current = recorder.before
        image = replace(
            _require_image(current[item.pk], image_id), position=current[target_id].next_image_position
        )
        recipient = visibility.inherit_visibility(current[target_id], source, may_expose)
        persistence.save_snapshots(
            current,
            {
                item.pk: current[item.pk].remove_image(image_id),
                target_id: recipient.update_images({image_id: image}),
            },
        )
    return change


def get_removed_files(item_ids: Iterable[int]) -> set[tuple[int, int]]:
    """Return the (item id, file id) pairs that curators removed or moved. Imports skip these files."""
    edits = Revision.objects.filter(item__in=list(item_ids)).exclude(change__kind=ChangeSet.Kind.IMPORT)
    removed = set()
    for revision in edits.filter(before__has_key="images"):
        diff = SnapshotDiff.from_revision(revision)
        removed |= {
            (revision.item_id or 0, image.file_id)
            for pk, image in diff.before.images.items()
            if pk not in diff.after.images
        }
    existing = Image.objects.filter(item__in={item for item, _ in removed}).values_list("item", "file")
    return removed - set(existing)
