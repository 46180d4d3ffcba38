"""Save a search's rounds, and load a round as the result set that a viewer may currently see."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction

from motifs import access
from motifs.access import Viewer
from motifs.browse.filtering import FilterSet
from motifs.core import files
from motifs.core.errors import NotFoundError
from motifs.models import QueryImage, SearchRound, SearchSession
from motifs.search import storage_quota
from retrieval import pipeline
from retrieval.query import Hit, Match, Tier, sort_unique_matches
from retrieval.serialization import deserialize

# By item id: True for relevant, False for irrelevant, and None to clear a judgment.
Judgments = dict[int, bool | None]


class RelevanceJudgment(NamedTuple):
    item: int
    image: int
    is_relevant: bool


def load_matches(query_images: Iterable[QueryImage]) -> list[Match]:
    """Return the best stored match for each catalogue image, best first."""
    return sort_unique_matches(
        [deserialize(Match, match) for query_image in query_images for match in query_image.matches]
    )


@dataclass(frozen=True)
class ResultSet:
    """A stored round, filtered for `viewer`.

    Items can be hidden, merged or sold out after a round is stored, so this reads their current state.
    """

    viewer: Viewer
    round: SearchRound
    # The round's query images, including those whose catalogue image is hidden.
    query_images: Sequence[QueryImage]

    @cached_property
    def stored_hits(self) -> list[Hit]:
        """The hits as ranked, including those that the viewer may no longer see."""
        return [deserialize(Hit, hit | {"tier": Tier(hit["tier"])}) for hit in self.round.hits]

    @cached_property
    def item_rows(self) -> dict[int, Any]:
        """Map each visible image's id to the item columns needed to sort and group the hits."""
        image_ids = [hit.image for hit in self.stored_hits] + [image for _, image, _ in self.round.judgments]
        visible_images = access.get_visible_images(self.viewer).filter(pk__any=image_ids).order_by()
        item_fields = "stock", "price", "year_from", "collection", "group"
        columns = "pk", "item_id", *(f"item__{name}" for name in item_fields)
        return {row.pk: row for row in visible_images.values_list(*columns, named=True)}

    @cached_property
    def hits(self) -> list[Hit]:
        hit_by_item: dict[int, Hit] = {}
        for hit in self.stored_hits:
            if row := self.item_rows.get(hit.image):
                # After a merge, two hits may belong to one item.
                hit_by_item.setdefault(
                    row.item_id, hit if hit.item == row.item_id else replace(hit, item=row.item_id)
                )
        return pipeline.demote_sold_out_hits(hit_by_item.values(), self.sold_out_items)

    @cached_property
    def sold_out_items(self) -> set[int]:
        return {row.item_id for row in self.item_rows.values() if row.item__stock == 0}

    @property
    def has_prices(self) -> bool:
        return any(row.item__price is not None for row in self.item_rows.values())

    @property
    def has_dates(self) -> bool:
        return any(row.item__year_from is not None for row in self.item_rows.values())

    @cached_property
    def image_judgments(self) -> list[RelevanceJudgment]:
        return [
            RelevanceJudgment(self.item_rows[image].item_id, image, is_relevant)
            for _, image, is_relevant in self.round.judgments
            if image in self.item_rows
        ]

    @property
    def judgments(self) -> Judgments:
        return {judgment.item: judgment.is_relevant for judgment in self.image_judgments}

    @cached_property
    def filters(self) -> FilterSet:
        """The round's filters that the viewer may see.

        In another user's search, a filter that matches no public item is omitted: its value could be private.
        """
        filter_params, use_text_search = self.round.filters, not self.round.uses_text_embedding
        if not (self.viewer.is_staff or access.is_session_creator(self.viewer, self.round.session)):
            filter_params = [
                filter_param
                for filter_param in filter_params
                if FilterSet(self.viewer, [filter_param], use_text_search).get_items().exists()
            ]
        # With a query image, the text query affects only the order and does not filter.
        return FilterSet(self.viewer, filter_params, use_text_search and not self.query_images)

    @property
    def _may_reveal_private_items(self) -> bool:
        return self.round.is_by_staff and not self.viewer.is_staff

    @property
    def is_out_of_domain(self) -> bool:
        return self.round.is_out_of_domain and not self._may_reveal_private_items

    @cached_property
    def styles(self) -> list[dict[str, Any]]:
        probabilities = {} if self._may_reveal_private_items else dict(self.round.styles)
        names = dict(
            access.get_visible_styles(self.viewer).filter(pk__in=probabilities).values_list("pk", "name")
        )
        return [{"name": names[pk], "probability": probabilities[pk]} for pk in probabilities if pk in names]


def load_result_set(
    viewer: Viewer, session_id: UUID | str, round_number: int | None = None, with_descriptors: bool = False
) -> ResultSet:
    """Load round `round_number` of a session, or its latest round if `round_number` is None."""
    session = access.get_session(viewer, session_id)
    search_round = session.rounds.filter(
        number=session.round_count if round_number is None else round_number
    ).first()
    if search_round is None:
        raise NotFoundError("This search has no such round.")
    queryset = session.query_images.select_related("image__file")
    query_images_by_id = (queryset if with_descriptors else queryset.defer("descriptor")).in_bulk(
        search_round.query_image_ids
    )
    if len(query_images_by_id) < len(search_round.query_image_ids):
        raise NotFoundError("This search has been deleted.")
    return ResultSet(viewer, search_round, [query_images_by_id[pk] for pk in search_round.query_image_ids])


def load_result_set_for_query_image(
    viewer: Viewer, session: SearchSession, query_image_id: int, round_number: int | None
) -> ResultSet:
    """Load round `round_number` if it used `query_image_id`, or else the latest round that did."""
    round_numbers = list(
        session.rounds.filter(query_image_ids__contains=[query_image_id]).values_list("number", flat=True)
    )
    selected_number = round_number if round_number in round_numbers else max(round_numbers, default=0)
    return load_result_set(viewer, session.pk, selected_number, with_descriptors=True)


def _save_round(search_round: SearchRound, query_images: Sequence[QueryImage]) -> None:
    unsaved_query_images = [query_image for query_image in query_images if query_image.pk is None]
    for query_image in unsaved_query_images:
        query_image.session = search_round.session
    QueryImage.objects.bulk_create(unsaved_query_images)
    search_round.query_image_ids = [query_image.pk for query_image in query_images]
    search_round.save()


def save_first_round(search_round: SearchRound, query_images: Sequence[QueryImage]) -> None:
    session = search_round.session
    round_bytes = storage_quota.estimate_round_bytes(search_round, query_images)
    storage_quota.evict_sessions(round_bytes, session)
    session.size_bytes = round_bytes
    # The rows are written first, because a photo without a row would never be deleted.
    with transaction.atomic():
        session.save()
        _save_round(search_round, query_images)
    try:
        files.write_files(
            {
                query_image.photo: query_image.unsaved_photo
                for query_image in query_images
                if query_image.photo
            }
        )
    except Exception:
        session.delete()
        raise


def save_next_round(search_round: SearchRound, query_images: Sequence[QueryImage]) -> None:
    round_bytes = storage_quota.estimate_round_bytes(
        search_round, [query_image for query_image in query_images if query_image.pk is None]
    )
    storage_quota.evict_sessions(round_bytes, search_round.session)
    # The row lock gives concurrent refinements distinct round numbers.
    with transaction.atomic():
        session = SearchSession.objects.select_for_update().filter(pk=search_round.session_id).first()
        if session is None:
            raise NotFoundError("This search has been deleted.")
        session.round_count += 1
        session.size_bytes += round_bytes
        search_round.session, search_round.number = session, session.round_count
        _save_round(search_round, query_images)
        session.save()
