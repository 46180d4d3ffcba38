"""Views that create, edit and annotate one item."""

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from motifs import access
from motifs.access import Viewer
from motifs.catalogue import drafts, editing, reverts
from motifs.catalogue.forms import AnnotationForm, ItemForm, NewItemForm
from motifs.core.errors import ConflictError, MotifsError, NotFoundError
from motifs.fields.text import clean_text
from motifs.history import item_values
from motifs.history.snapshots import MotifAnnotation, SnapshotDiff
from motifs.models import ChangeSet, Item
from motifs.review import duplicates, suggestions
from motifs.search.search_context import SearchContext
from motifs.web.parameters import get_int, get_int_list, get_selected_image, parse_posted_box
from motifs.web.responses import add_undo_message


def _load_item_values(item: Item) -> item_values.ItemValues:
    return item_values.get_item_values(item_values.prefetch_terms(Item.objects.all()).get(pk=item.pk))


def _redirect_after_save(request: HttpRequest, viewer: Viewer, item: Item) -> HttpResponse:
    if "mark" in request.POST:
        return redirect(f"{reverse('mark-motif', args=[item.pk])}?{request.GET.urlencode()}")
    if request.POST.keys() & {"finish", "later"} and (batch := drafts.get_draft_batch(item)):
        next_item = drafts.get_next_draft(viewer, batch, item)
        return redirect("edit-item", next_item.pk) if next_item else redirect("batch", batch.pk)
    return redirect(item)


@require_http_methods(["GET", "POST"])
def create_item(request: HttpRequest) -> HttpResponse:
    viewer = access.get_staff_viewer(request)
    form, collections = NewItemForm(request.POST or None), access.get_visible_collections(viewer)
    form.initial["collection"] = collections.filter(pk=get_int(request.GET, "collection") or 0).first()
    if form.is_valid():
        try:
            item, change = editing.create_item(
                viewer, form.cleaned_data["collection"], form.get_non_empty_values()
            )
        except MotifsError as error:
            form.add_error(None, str(error))
        else:
            add_undo_message(request, change, f"“{item}” is made, as a draft.")
            return redirect("edit-item", item.pk)
    context = {"form": form, "collections": collections}
    return render(request, "catalogue/create_item.html", context, status=400 if form.errors else 200)


def _get_editable_item(viewer: Viewer, item_id: int, is_saving: bool) -> Item:
    """Return the item. With `is_saving`, include deleted items, so that the submitted text is not lost."""
    # Querying deleted items requires sign-in, so an expired session gets a sign-in prompt instead of a 404.
    if is_saving and (deleted_item := access.get_deleted_items(viewer).filter(pk=item_id).first()):
        return deleted_item
    item = access.get_item(viewer, item_id)
    access.require_staff(viewer)
    return item


def _build_initial_form(request: HttpRequest, item: Item) -> ItemForm:
    """Build the form. After an undo of "Save and next", prefill it with the reverted values."""
    reverted_revision = item.revisions.filter(change=get_int(request.GET, "undone") or 0).first()
    if reverted_revision is None:
        return ItemForm(_load_item_values(item), item)
    diff = SnapshotDiff.from_revision(reverted_revision)
    edits = dict.fromkeys(diff.before.values, "") | diff.after.values
    if diff.before.hidden_reason != diff.after.hidden_reason:
        edits[item_values.HIDDEN_FIELD] = diff.after.hidden_reason
    return ItemForm.from_unsaved_edits(_load_item_values(item), item, edits)


@transaction.atomic
def _save_item_form(request: HttpRequest, viewer: Viewer, item: Item, form: ItemForm) -> ChangeSet:
    if item.is_deleted:
        if "restore" not in request.POST:
            deletion_cause = (
                "merged this record into another" if item.merged_into_id else "moved this record to the bin"
            )
            raise ConflictError(
                f"Someone has {deletion_cause}, so nothing was saved. Your text is still below."
            )
        reverts.restore_items(viewer, [item.pk])
    is_finishing = "finish" in request.POST
    summary = "Catalogued" if is_finishing else "Edited"
    return editing.edit_item(
        viewer, item, form.get_edits(), form.base_values, summary, finish_draft=is_finishing
    )


@require_http_methods(["GET", "POST"])
def edit_item(request: HttpRequest, item_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    item = _get_editable_item(viewer, item_id, bool(request.POST))
    if request.POST:
        form, status = ItemForm(_load_item_values(item), item, request.POST), 400
    else:
        form, status = _build_initial_form(request, item), 200
    if request.POST and form.is_valid():
        try:
            change = _save_item_form(request, viewer, item, form)
        except editing.EditConflictError as error:
            form, status = form.rebase_edits(_load_item_values(item), error.conflicts), error.status
            form.add_error(None, f"{error} Your text is still below: save again to use it.")
        except MotifsError as error:
            form.add_error(None, str(error))
        else:
            if change.pk:
                add_undo_message(request, change, f"“{access.get_item(viewer, item_id)}” is saved.")
            return _redirect_after_save(request, viewer, item)

    images = [] if item.is_deleted else item.image_list
    selected_image, search_context = get_selected_image(request, images), SearchContext(viewer)
    suggestions_by_field = (
        suggestions.suggest_field_values(search_context, selected_image) if selected_image else {}
    )
    batch = drafts.get_draft_batch(item) if item.is_draft else None
    context = {
        "item": item,
        "images": images,
        "selected_image": selected_image,
        "form": form,
        "sections": [
            (title, [(field, suggestions_by_field.get(field.name)) for field in fields], is_open)
            for title, fields, is_open in form.get_sections()
        ],
        "held_as": duplicates.find_image_duplicates(search_context, selected_image) if selected_image else [],
        "batch": batch,
        "drafts_left": drafts.get_drafts(viewer, batch).count() if batch else 0,
    }
    return render(request, "catalogue/edit_item.html", context, status=status)


@require_http_methods(["GET", "POST"])
def annotate_motif(request: HttpRequest, item_id: int) -> HttpResponse:
    viewer = access.get_viewer(request)
    item = access.get_item(viewer, item_id)
    access.require_staff(viewer)
    images = item.image_list
    selected_image = get_selected_image(request, images)
    if selected_image is None:
        raise NotFoundError("This record has no image to mark a motif on.")
    motifs = item.motifs.select_related("term", "image__file")
    form = AnnotationForm(request.POST if "motif" in request.POST else None)
    for removed in motifs.filter(pk__in=get_int_list(request.POST, "remove")):
        change = editing.remove_annotation(viewer, item, MotifAnnotation.from_row(removed))
        add_undo_message(request, change, f"The mark of “{removed}” is removed.")
        return redirect(request.get_full_path())
    if form.is_valid():
        cleaned_data = form.cleaned_data
        image, box = (
            (None, None)
            if cleaned_data["no_box"]
            else (selected_image.pk, [round(edge, 4) for edge in parse_posted_box(request)])
        )
        annotation = MotifAnnotation(
            clean_text(cleaned_data["motif"]), image, box, clean_text(cleaned_data["note"])
        )
        add_undo_message(
            request, editing.add_annotation(viewer, item, annotation), f"“{annotation.motif}” is marked."
        )
        return redirect(request.get_full_path())
    context = {
        "item": item,
        "images": images,
        "selected_image": selected_image,
        "image_url": selected_image.page_url,
        "form": form,
        "marks": [motif for motif in motifs if motif.box or motif.note],
    }
    return render(request, "catalogue/annotate_motif.html", context, status=400 if form.errors else 200)
