"""Autocomplete, rename and merge vocabulary terms."""

import re
from collections.abc import Iterable

from django.db import transaction
from django.db.models import Case, Exists, IntegerField, OuterRef, QuerySet, When
from django.db.models.functions import Cast, Length

from motifs import access
from motifs.access import Viewer
from motifs.browse.text import spelling, synonyms, tokenizer
from motifs.catalogue import editing
from motifs.core.errors import MotifsError, NotFoundError
from motifs.fields import vocabulary
from motifs.fields.text import clean_text
from motifs.history import change_log
from motifs.history.snapshots import ItemSnapshot
from motifs.models import ChangeSet, Item, Term

_MAX_COMPLETIONS = 12
MAX_SYNONYMS = 50


def validate_term_kind(kind: str) -> str:
    if kind not in Term.Kind.values:
        raise NotFoundError("There is no such kind of term.")
    return kind


def _get_items_with_term(term_id: int) -> QuerySet[Item]:
    return Item.objects.filter(facets__contains=[term_id])


def get_completions(viewer: Viewer, kind: str, text: str) -> list[str]:
    """Return `text` with its last term replaced by each matching term name."""
    separators = {Term.Kind.STYLE: "", Term.Kind.MOTIF: ";"}.get(Term.Kind(kind), ";,")
    prefix = re.split(f"[{separators}\n]", text := clean_text(text))[-1].lstrip()
    in_use = access.get_visible_items(viewer).filter(facets__contains=[Cast(OuterRef("pk"), IntegerField())])
    matches = Term.objects.filter(Exists(in_use), kind=kind, name__unaccent__icontains=prefix)
    ranked_matches = matches.order_by(
        Case(When(name__unaccent__istartswith=prefix, then=0), default=1), Length("name"), "name"
    )
    return [
        text.removesuffix(prefix) + name
        for name in ranked_matches.values_list("name", flat=True)[:_MAX_COMPLETIONS]
    ]


def validate_term_name(kind: str, name: str) -> str:
    name = vocabulary.normalize_whitespace(clean_text(name))
    is_one_term = vocabulary.split_terms(name) == [name] if kind in vocabulary.TEXT_KINDS else ";" not in name
    if not (is_one_term and 0 < len(name) <= vocabulary.MAX_NAME_LENGTH):
        raise MotifsError("Give one short name, with no separator such as a semicolon in it.")
    return name


@transaction.atomic
def rename_term(viewer: Viewer, kind: str, old_name: str, new_name: str) -> ChangeSet:
    """Rename the term `old_name`. If a term `new_name` is in use, merge into it and use its spelling."""
    new_name = validate_term_name(kind, new_name)
    source = get_term(kind, old_name := clean_text(old_name))
    target = Term.objects.find_by_name(kind, new_name)
    if target and target != source and _get_items_with_term(target.pk).exists():
        new_name = target.name
        summary = f"Merged “{old_name}” into “{new_name}”"
    else:
        summary = f"Renamed “{old_name}” to “{new_name}”"

    def apply_new_name(snapshot: ItemSnapshot) -> ItemSnapshot:
        if kind == Term.Kind.MOTIF:
            return editing.rename_motifs(snapshot, {old_name: new_name})
        if kind == Term.Kind.STYLE:
            return snapshot.update_values({kind: new_name})
        text = vocabulary.replace_term(snapshot.values.get(kind, ""), old_name, new_name)
        return snapshot.update_values({kind: text})

    change = editing.update_items(
        viewer, summary, _get_items_with_term(source.pk).values_list("pk", flat=True), apply_new_name
    )
    # The update may have just created the new term. It inherits the old term's synonyms and authority.
    if term := Term.objects.find_by_name(kind, new_name):
        synonym_names = synonyms.split_synonyms(f"{term.synonyms};{source.synonyms}")
        values = {
            "other_names": _join_synonyms(synonym_names, new_name),
            "authority": term.authority or source.authority,
        }
        change_log.update_term(change, term, {change_log.SPELLING_KEY: new_name, **values})
    return change


def get_term(kind: str, name: str) -> Term:
    if term := Term.objects.find_by_name(kind, clean_text(name)):
        return term
    raise NotFoundError("There is no such term.")


def _join_synonyms(synonym_names: Iterable[str], name: str) -> str:
    return "; ".join(
        {
            vocabulary.normalize_term(synonym): synonym
            for synonym in vocabulary.exclude_terms(synonym_names, [name])
        }.values()
    )


def parse_synonyms(text: str) -> list[str]:
    """Split `text` at newlines, semicolons and commas, and validate the names."""
    names = [
        vocabulary.normalize_whitespace(name)
        for name in synonyms.split_synonyms(re.sub("[\n,]", ";", clean_text(text)))
    ]
    if len(names) > MAX_SYNONYMS or any(len(name) > vocabulary.MAX_NAME_LENGTH for name in names):
        raise MotifsError(
            f"Give up to {MAX_SYNONYMS} names, of up to {vocabulary.MAX_NAME_LENGTH} characters each."
        )
    return names


@transaction.atomic
def update_term_metadata(viewer: Viewer, term: Term, other_names: list[str], authority: str) -> ChangeSet:
    """Set the synonyms and authority URL of `term`. The returned change is unsaved if neither differs."""
    access.require_staff(viewer)
    term = Term.objects.select_for_update(no_key=True).get(pk=term.pk)
    change = ChangeSet(author=viewer.user, summary=f"Edited the term “{term}”")
    change_log.update_term(
        change, term, {"other_names": _join_synonyms(other_names, term.name), "authority": authority}
    )
    spelling.add_to_dictionary(tokenizer.tokenize_text(term.synonyms))
    return change
