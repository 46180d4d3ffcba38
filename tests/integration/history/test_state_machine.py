"""A stateful property test of imports, edits, merges, renames, image edits, the trash and reverts."""

import csv
import tempfile
from collections import defaultdict, namedtuple
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from motifs import access
from motifs.catalogue import collections, editing, image_editing, merging, reverts, sets, terms
from motifs.core import files
from motifs.core.errors import MotifsError
from motifs.core.storage import storage
from motifs.history.snapshots import MotifAnnotation
from motifs.imports import transitions
from motifs.indexing import refits
from motifs.models import ChangeSet, Collection, Image, ImportJob, Item, ItemMotif, SetEntry, Term, User
from tests.support.actions import run_import
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, run_queued_tasks, write_files

pytestmark = pytest.mark.no_workers

Row = namedtuple("Row", "title price motifs material status scan")

# An index into the objects that exist when the step runs.
CHOICE = st.integers(0, 5)
MOTIFS = st.sampled_from(["spot", "Spot", "dot", "bird"])
MOTIF_LISTS = st.lists(MOTIFS, max_size=2, unique_by=str.lower).map("; ".join)
MATERIALS = st.sampled_from(["silk", "wool", "silk, wool"])
ROWS = st.builds(
    Row,
    st.sampled_from(["Sash", "Shawl"]),
    st.sampled_from(["", "10", "12"]),
    MOTIF_LISTS,
    MATERIALS,
    st.sampled_from(["live", "live", "draft"]),
    st.integers(0, 1),
)
EDITS = st.fixed_dictionaries(
    {},
    optional={
        "title": st.sampled_from(["Sash", "Veil"]),
        "price": st.sampled_from(["", "11"]),
        "date": st.sampled_from(["1890", "old"]),
        "style": st.sampled_from(["ikat", "batik"]),
        "motifs": MOTIF_LISTS,
    },
)


def build_scan_jpeg(number):
    return encode_test_jpeg(get_cloth_samples(12)[number].pixels.resize((64, 64)))


def select_by_index(candidates, index):
    candidates = list(candidates)
    return candidates[index % len(candidates)] if candidates else None


def dump_tables():
    """Read the tables directly, so that the test does not share bugs with `load_snapshots`."""
    items = {
        row["id"]: row | {"facets": set(row["facets"])}
        for row in Item.objects.values(
            *(field.attname for field in Item._meta.concrete_fields), "style__name"
        )
    }
    return {
        "items": items,
        "images": set(Image.objects.values_list("pk", "item", "file__sha256", "name", "position", "caption")),
        "motifs": sorted(
            map(str, ItemMotif.objects.values_list("item", "term__name", "image", "box", "note"))
        ),
        "sets": set(SetEntry.objects.values_list("set", "item")),
    }


def get_annotation_notes(**lookups):
    return set(
        ItemMotif.objects.filter(box__isnull=False, image__isnull=False, **lookups).values_list(
            "note", flat=True
        )
    )


def get_original_hashes(**lookups):
    return set(Image.objects.filter(**lookups).values_list("file__sha256", flat=True))


def get_deleted_items():
    return Item.objects.filter(is_deleted=True).order_by("pk")


def get_undoable_imports():
    return ImportJob.objects.exclude(state=ImportJob.State.UNDONE).order_by("-pk")


def get_hidden_image_ids():
    return set(Image.objects.filter(item__is_hidden=True).values_list("pk", flat=True))


class CatalogueStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temp_directory = tempfile.TemporaryDirectory()
        self.viewer = access.Viewer(User.objects.create(username="ana"), is_staff=True, is_admin=True)
        self.step = 0
        # By change id: the step that created it, and the notes and file hashes that it added.
        self.step_by_change, self.added_by_change = {}, {}
        # By image id: the steps that hid it. Only reverting one of them, or an explicit edit, may unhide it.
        self.hiding_steps_by_image = defaultdict(list)

    def teardown(self):
        for collection in Collection.objects.all():
            collections.delete_collection(collection)
        for model in (User, ChangeSet, Term):
            model.objects.all().delete()
        self.temp_directory.cleanup()

    def run_and_check(
        self, action, undo=False, may_lose=(), may_show=lambda image: False, must_succeed=False
    ):
        """Run `action` and check the invariants.

        `may_lose` holds the notes and file hashes that it may remove.
        """
        before, existing, hidden_ids = (
            dump_tables(),
            get_annotation_notes() | get_original_hashes(),
            get_hidden_image_ids(),
        )
        try:
            result = action()
        except MotifsError:
            assert not must_succeed
            assert dump_tables() == before
            return
        run_queued_tasks()

        self.step += 1
        assert existing - get_annotation_notes() - get_original_hashes() <= set(may_lose)
        assert all(storage.exists(files.get_original_name(sha256)) for sha256 in get_original_hashes())
        for box in ItemMotif.objects.exclude(image=None):
            assert box.image.item_id == box.item_id
        assert not Item.objects.filter(merged_into__isnull=False, is_deleted=False).exists()
        assert not Image.objects.filter(item__merged_into__isnull=False).exists()
        unhidden_images = Image.objects.filter(pk__in=hidden_ids, item__is_hidden=False)
        assert [image for image in unhidden_images if not may_show(image)] == []
        for image in get_hidden_image_ids() - hidden_ids:
            self.hiding_steps_by_image[image].append(self.step)

        change = getattr(result, "change", result)
        if not (change and change.pk):
            return
        self.step_by_change[change.pk], self.added_by_change[change.pk] = (
            self.step,
            (get_annotation_notes() | get_original_hashes()) - existing,
        )
        if undo:
            self.revert_and_check(result if isinstance(result, ImportJob) else change, must_succeed=True)
            assert dump_tables() == before

    def revert_and_check(self, operation, must_succeed=False, redo=False):
        change = operation.change if isinstance(operation, ImportJob) else operation
        step = self.step_by_change[change.pk]
        changed_visibility = any(
            ("hidden_reason" in revision.before) != ("hidden_reason" in revision.after)
            for revision in change.revisions.all()
        )

        def run_revert():
            if isinstance(operation, ImportJob):
                return transitions.undo_import(operation)
            return reverts.revert_change(self.viewer, change)

        def is_unhiding_allowed(image):
            steps = self.hiding_steps_by_image[image.pk]
            return step in steps or (steps[-1] > step and changed_visibility)

        self.run_and_check(
            run_revert, redo, self.added_by_change[change.pk], is_unhiding_allowed, must_succeed
        )

    def select_item(self, choice):
        return select_by_index(access.get_visible_items(self.viewer).order_by("pk"), choice)

    def import_rows(self, rows, undo, **options):
        directory = Path(self.temp_directory.name)
        with (directory / "rows.csv").open("w", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(["id", "title", "price", "motifs", "material", "status", "image"])
            for number, row in rows.items():
                writer.writerow([number, *row[:-1], f"{number}.jpg"])
        for old in directory.glob("*.jpg"):
            old.unlink()
        write_files(
            directory,
            {f"{number}.jpg": build_scan_jpeg(2 * number + row.scan) for number, row in rows.items()},
        )
        live = [str(number) for number, row in rows.items() if row.status == "live"]
        self.run_and_check(
            lambda: run_import(directory / "rows.csv", publish=True, **options),
            undo,
            may_lose=get_original_hashes(name__in=[f"{number}.jpg" for number in rows]),
            may_show=lambda image: image.item.identifier in live,
            must_succeed=True,
        )

    @initialize(rows=st.tuples(ROWS, ROWS, ROWS, ROWS), choices=st.lists(CHOICE, min_size=3, max_size=3))
    def seed_catalogue(self, rows, choices):
        """Start with annotations and a merge, because Hypothesis disables some rules in each run."""
        rows = dict(enumerate([*rows, rows[0]._replace(status="draft")]))
        self.import_rows(rows, undo=False, withhold={"status": ["draft"]})
        for choice in choices:
            self.add_annotation(choice, "spot", undo=False)
        self.merge_items(choices[0], [choices[1]], agree=False, undo=False)

    @rule(rows=st.dictionaries(st.integers(0, 5), ROWS, min_size=1, max_size=3), undo=st.booleans())
    def reimport_rows(self, rows, undo):
        self.import_rows(rows, undo)

    @rule(choice=CHOICE, edits=EDITS, undo=st.booleans())
    def edit_item(self, choice, edits, undo):
        if item := self.select_item(choice):
            retained_motifs = edits.get("motifs", "").lower().split("; ")
            removed_notes = {
                annotation.note
                for annotation in item.motifs.all()
                if annotation.term.name.lower() not in retained_motifs
            }
            self.run_and_check(
                lambda: editing.edit_item(self.viewer, item, edits),
                undo,
                removed_notes if "motifs" in edits else (),
            )

    @rule(choice=CHOICE, withheld=st.sampled_from(["", "yes"]), undo=st.booleans())
    def set_visibility(self, choice, withheld, undo):
        if item := self.select_item(choice):
            self.run_and_check(
                lambda: editing.edit_item(self.viewer, item, {"withheld": withheld}),
                undo,
                may_show=lambda image: image.item == item,
            )

    @rule(choice=CHOICE, motif=MOTIFS, undo=st.booleans())
    def add_annotation(self, choice, motif, undo):
        if image := self.select_image(choice):
            annotation = MotifAnnotation(motif, image.pk, [0, 0, 0.5, 0.5], f"note {self.step}")
            self.run_and_check(lambda: editing.add_annotation(self.viewer, image.item, annotation), undo)

    @rule(
        choice=CHOICE,
        others=st.lists(CHOICE, min_size=1, max_size=2),
        agree=st.booleans(),
        undo=st.booleans(),
    )
    def merge_items(self, choice, others, agree, undo):
        merge_target = self.select_item(choice)
        if candidates := [
            item.pk for item in access.get_visible_items(self.viewer).order_by("pk") if item != merge_target
        ]:
            ids = [select_by_index(candidates, other) for other in others]
            self.run_and_check(
                lambda: merging.merge_items(
                    self.viewer, merge_target.pk, ids, may_expose=agree, may_hide=True
                ),
                undo,
                may_show=lambda image: agree,
            )

    @rule(
        names=st.tuples(st.just("motif"), MOTIFS, MOTIFS)
        | st.sampled_from(
            [("material", "silk", "wool"), ("material", "wool", "Wool"), ("style", "ikat", "Batik")]
        ),
        undo=st.booleans(),
    )
    def rename_term(self, names, undo):
        self.run_and_check(lambda: terms.rename_term(self.viewer, *names), undo)

    def select_image(self, choice):
        return select_by_index(access.get_visible_images(self.viewer).order_by("pk"), choice)

    @rule(choice=CHOICE, text=st.sampled_from(["", "front", "back"]), undo=st.booleans())
    def set_caption(self, choice, text, undo):
        if image := self.select_image(choice):
            self.run_and_check(
                lambda: image_editing.set_captions(self.viewer, image.item, {image.pk: text}), undo
            )

    @rule(choice=CHOICE, index=st.integers(0, 2), undo=st.booleans())
    def reorder_image(self, choice, index, undo):
        if image := self.select_image(choice):
            self.run_and_check(
                lambda: image_editing.reorder_image(self.viewer, image.item, image.pk, index), undo
            )

    @rule(choice=CHOICE, undo=st.booleans())
    def remove_image(self, choice, undo):
        if image := self.select_image(choice):
            self.run_and_check(
                lambda: image_editing.remove_image(self.viewer, image.item, image.pk),
                undo,
                may_lose=get_original_hashes(pk=image.pk) | get_annotation_notes(image=image),
                must_succeed=True,
            )

    @rule(choice=CHOICE, other=CHOICE, agree=st.booleans(), undo=st.booleans())
    def move_image(self, choice, other, agree, undo):
        if image := self.select_image(choice):
            self.run_and_check(
                lambda: image_editing.move_image(
                    self.viewer, image.item, image.pk, self.select_item(other).pk, agree
                ),
                undo,
                may_show=lambda unhidden_image: agree and unhidden_image == image,
            )

    @rule(title=st.sampled_from(["Bag", "Belt"]), undo=st.booleans())
    def create_item(self, title, undo):
        self.run_and_check(lambda: editing.create_item(self.viewer, "Trial", {"title": title})[1])
        if undo:
            self.revert_and_check(ChangeSet.objects.first(), must_succeed=True)

    @rule(choice=CHOICE, undo=st.booleans())
    def add_to_set(self, choice, undo):
        if item := self.select_item(choice):
            self.run_and_check(lambda: sets.add_to_set(self.viewer, "Loan", [item.pk])[1], undo)

    @rule(choice=CHOICE, undo=st.booleans())
    def delete_item(self, choice, undo):
        if item := self.select_item(choice):
            self.run_and_check(lambda: editing.delete_items(self.viewer, [item.pk]), undo)

    @precondition(lambda _: get_deleted_items())
    @rule(choice=CHOICE, undo=st.booleans())
    def restore_item(self, choice, undo):
        if item := select_by_index(get_deleted_items(), choice):
            merges = {
                self.step_by_change[pk]
                for pk in ChangeSet.objects.filter(kind="merge").values_list("pk", flat=True)
            }
            self.run_and_check(
                lambda: reverts.restore_items(self.viewer, [item.pk]),
                undo,
                may_show=lambda image: merges.intersection(self.hiding_steps_by_image[image.pk]),
            )

    @precondition(lambda _: get_deleted_items())
    @rule()
    def purge_trash(self):
        deleted_data = get_annotation_notes(item__is_deleted=True) | get_original_hashes(
            item__is_deleted=True
        )
        self.run_and_check(lambda: editing.purge_trash(self.viewer), may_lose=deleted_data)

    @rule(choice=CHOICE, redo=st.booleans())
    def revert_change(self, choice, redo):
        if change := select_by_index(ChangeSet.objects.filter(pk__in=self.step_by_change), choice):
            self.revert_and_check(change, redo=redo)

    @precondition(lambda _: get_undoable_imports())
    @rule(choice=CHOICE)
    def undo_import(self, choice):
        if job := select_by_index(get_undoable_imports(), choice):
            self.revert_and_check(job)


def test_random_operations_preserve_data_and_visibility_and_revert_exactly(monkeypatch):
    # Ranking is not under test, and a refit after each import would dominate the run time.
    monkeypatch.setattr(refits, "refit_index_if_due", lambda **_: True)
    run_state_machine_as_test(
        CatalogueStateMachine,
        settings=settings(max_examples=5, stateful_step_count=50, phases=[Phase.generate]),
    )
