"""Prevent a withheld, trashed or skipped image from being reimported as a public item."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from django.db.models import Exists, OuterRef

from motifs.catalogue import visibility
from motifs.fields.text import is_url
from motifs.imports.diff.existing import (
    ExistingFileIndex,
    ExistingImage,
    get_normalized_basename,
    iter_existing_images,
)
from motifs.imports.plan import ImportPlan, PlannedFile
from motifs.models import Image, ImportEntry, ImportJob, Item


class HiddenImageGuard:
    """Checks files against the images that a collection hides or that this import will hide.

    Each check returns a reason, or "" if the file does not match.
    """

    def __init__(
        self, plan: ImportPlan, collection_id: int | None, existing_files: ExistingFileIndex
    ) -> None:
        self._existing_files = existing_files
        items = Item.objects.filter(collection=collection_id or 0)
        hidden = visibility.filter_confidential_items(items)
        images = Image.objects.filter(item__in=hidden).order_by()
        visible_copies = Image.objects.filter(
            item__in=visibility.filter_unhidden_items(items), file=OuterRef("file")
        )
        self._names: set[str] = set()
        self._images: dict[int | str, list[ExistingImage]] = defaultdict(list)
        for image in iter_existing_images(images.exclude(Exists(visible_copies))):
            self._names.add(get_normalized_basename(image.name))
            self._images[image.size].append(image)
            self._images[image.location].append(image)

        self._planned: dict[int, list[PlannedFile]] = defaultdict(list)
        hidden_files = [file for item in plan.items if item.is_hidden for file in item.files]
        for file in (*hidden_files, *plan.files_of_skipped_rows):
            if not is_url(file.location):
                self._planned[file.size].append(file)

        entries = ImportEntry.objects.filter(job__collection=collection_id or 0)
        excluded = entries.filter(is_excluded=True).exclude(job__state=ImportJob.State.UNDONE)
        self._excluded = set(excluded.values_list("name", "size").distinct())
        self._excluded_names = {get_normalized_basename(name) for name, _ in self._excluded}
        self._excluded_sizes = {size for _, size in self._excluded} - {0}
        items_without_images = hidden.filter(
            has_metadata_row=True, is_hidden=True, is_deleted=False, images=None
        )
        self._has_hidden_row_without_file = "" in self._excluded_names or items_without_images.exists()

    def check_previously_skipped(self, file: PlannedFile) -> str:
        return "An earlier import skipped its row." if (file.name, file.size) in self._excluded else ""

    def check_hidden_duplicate(self, file: PlannedFile, ignored_item_ids: Collection[int] = ()) -> str:
        """Check whether a hidden item, other than those in `ignored_item_ids`, has the content of `file`."""
        candidates = self._images.get(file.size or file.location, [])
        if any(
            image.item_id not in ignored_item_ids and self._existing_files.has_same_content(file, image)
            for image in candidates
        ):
            return "A record that visitors cannot see has this picture."
        return ""

    def check_unmatched_file(self, file: PlannedFile) -> str:
        """Check a new `file` that matches no row. Any possible match with a hidden image counts."""
        if reason := self.check_hidden_duplicate(file):
            return reason
        if any(
            self._existing_files.get_sha256(file) == self._existing_files.get_sha256(other)
            for other in self._planned.get(file.size, [])
        ):
            return "It is a copy of the file of a withheld or skipped row."
        if get_normalized_basename(file.name) in self._names:
            return "A picture of this name is hidden from visitors."
        if get_normalized_basename(file.name) in self._excluded_names or file.size in self._excluded_sizes:
            return "It has the name or size of a file whose row was skipped."
        return (
            "It may belong to a withheld or skipped row that has no file yet."
            if self._has_hidden_row_without_file
            else ""
        )


def build_skipped_entries(job: ImportJob, plan: ImportPlan) -> Iterator[ImportEntry]:
    """Yield an entry for each input that `plan` skips.

    Matches of skip rules get `is_excluded`, for later imports.
    """
    sizes = {file.name: file.size for file in plan.files_of_skipped_rows}
    for skipped in plan.skipped:
        is_row = skipped.row is not None and not skipped.file
        yield ImportEntry(
            job=job,
            name=skipped.file,
            row=skipped.row,
            state=ImportEntry.State.SKIPPED,
            reason=skipped.reason,
            is_excluded=plan.has_skipped_rows_without_files if is_row else skipped.file in sizes,
            size=sizes.get(skipped.file, 0),
        )
