"""Record each change to an item as the diff between its snapshots before and after."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import F

from motifs.history import snapshots
from motifs.history.snapshots import ItemSnapshot, SnapshotDiff
from motifs.models import ChangeSet, Item, Revision, Term

SPELLING_KEY = "spelling"
# Maps each key of a term's revision to its model field.
TERM_FIELDS = {
    SPELLING_KEY: Term.name.field.name,
    "other_names": Term.synonyms.field.name,
    "authority": Term.authority.field.name,
}


@dataclass
class ChangeRecorder:
    before: dict[int, ItemSnapshot]
    created_ids: set[int] = field(default_factory=set)

    def add_created_items(self, items: Iterable[Item]) -> None:
        for item in items:
            self.before[item.pk] = ItemSnapshot()
            self.created_ids.add(item.pk)


@contextmanager
def record_changes(
    change: ChangeSet, item_ids: Iterable[int], keep_files: bool = True
) -> Iterator[ChangeRecorder]:
    """Lock `item_ids`, and add the block's modifications of those items to `change`.

    The snapshots are held in memory, so record a large change in chunks. An unsaved `change` is saved at the
    first difference. With `keep_files`, the original files of removed images are retained so that they can be
    restored.
    """
    with transaction.atomic(savepoint=False):
        # Lock before reading, or a joined style row could be stale.
        snapshots.lock_items(ids := list(item_ids))
        yield (recorder := ChangeRecorder(snapshots.load_snapshots(ids)))
        after = snapshots.load_snapshots(recorder.before)
        revisions = _save_revisions(change, recorder, after)
        if keep_files:
            _retain_removed_files(revisions, after.values())


def _save_revisions(
    change: ChangeSet, recorder: ChangeRecorder, after: Mapping[int, ItemSnapshot]
) -> list[Revision]:
    diffs = {
        pk: diff for pk in after if (diff := SnapshotDiff.from_snapshots(recorder.before[pk], after[pk]))
    }
    if not diffs:
        return []
    if not change.pk:
        change.save()
    # An import updates an item once per batch of images, so it may have a revision already.
    existing_revisions = {revision.item_id: revision for revision in change.revisions.filter(item__in=diffs)}
    revisions = []
    for pk, diff in diffs.items():
        if revision := existing_revisions.get(pk):
            diff = SnapshotDiff.from_revision(revision).compose(diff)
        else:
            revision = Revision(change=change, item_id=pk, is_creation=pk in recorder.created_ids)
        revision.before = {} if revision.is_creation else diff.before.to_json()
        revision.after = diff.after.to_json()
        revisions.append(revision)
    Revision.objects.bulk_create(
        revisions, update_conflicts=True, unique_fields=["id"], update_fields=["before", "after"]
    )
    if added_count := len(revisions) - len(existing_revisions):
        ChangeSet.objects.filter(pk=change.pk).update(item_count=F("item_count") + added_count)
        change.item_count += added_count
    return revisions


def _retain_removed_files(revisions: Iterable[Revision], after: Collection[ItemSnapshot]) -> None:
    remaining_image_ids = {pk for snapshot in after for pk in snapshot.images}
    through_model = Revision.retained_files.through
    retained_files = [
        through_model(revision_id=revision.pk, storedfile_id=image.file_id)
        for revision in revisions
        for pk, image in ItemSnapshot.from_json(revision.before).images.items()
        if pk not in remaining_image_ids
    ]
    through_model.objects.bulk_create(retained_files, ignore_conflicts=True)


def get_term_values(term: Term) -> dict[str, str]:
    return {key: getattr(term, name) for key, name in TERM_FIELDS.items()}


def update_term(change: ChangeSet, term: Term, values: Mapping[str, str]) -> None:
    """Set `values` on `term`, such as its letter case, and record the differences in `change`."""
    current = get_term_values(term)
    if after := {key: value for key, value in values.items() if current[key] != value}:
        change.save()
        change.revisions.create(term=term, before={key: current[key] for key in after}, after=after)
        for key, value in after.items():
            setattr(term, TERM_FIELDS[key], value)
        term.save(update_fields=[TERM_FIELDS[key] for key in after])
