"""Start a search, and refine it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from uuid import UUID

from django.core.files import File
from django.utils.translation import gettext as _

from motifs import access
from motifs.access import Viewer
from motifs.browse.filtering import DESCRIPTION_PARAM, OTHER_COLOURS, FilterParams
from motifs.core import rate_limits
from motifs.core.errors import MotifsError
from motifs.indexing import backlog, features
from motifs.models import Image, QueryImage, SearchRound, SearchSession
from motifs.search import grouping, queries, results, rounds
from motifs.search.rounds import Judgments, RelevanceJudgment, ResultSet
from motifs.search.search_context import SearchContext
from retrieval import pipeline
from retrieval.query import SHORTLIST_SIZE, Hit, Query
from retrieval.regions import Box, map_box_to_image
from retrieval.serialization import serialize

PAGE_SIZE = 20
MAX_LIMIT = 1000
MAX_QUERY_IMAGES = 8
MAX_JUDGMENTS = 1000


def search_by_photos(
    viewer: Viewer,
    uploads: Sequence[File],
    filter_params: FilterParams,
    box: Box | None = None,
    limit: int = PAGE_SIZE,
) -> ResultSet:
    """Start a search. `uploads` may be empty if `filter_params` holds a text query."""
    if not (uploads or DESCRIPTION_PARAM in dict(filter_params)):
        raise MotifsError("Choose a photo to search with, or describe the cloth.")
    if len(uploads) > MAX_QUERY_IMAGES:
        raise MotifsError(
            _("A search can start from %(limit)d photos at most.") % {"limit": MAX_QUERY_IMAGES}
        )
    with rate_limits.limit_search(viewer, len(uploads) or 1):
        context = SearchContext(viewer, filter_params)
        photos = [
            queries.decode_uploaded_photo(upload, include_filename=len(uploads) > 1) for upload in uploads
        ]
        return _start_session(
            context, [queries.build_query_from_photo(context, photo, box) for photo in photos], limit
        )


def search_by_image(
    viewer: Viewer, image: Image, filter_params: FilterParams, box: Box | None = None
) -> ResultSet:
    with rate_limits.limit_search(viewer):
        context = SearchContext(viewer, filter_params)
        return _start_session(context, [queries.build_query_from_image(context, image, box)])


def find_similar_items(viewer: Viewer, image: Image, limit: int) -> list[results.SearchResult]:
    """Return up to `limit` results that are similar to `image`.

    The list is empty until `image` is indexed, because the item page must not wait for a worker.
    """
    context, query_image = SearchContext(viewer), QueryImage(image=image)
    return (
        results.get_top_results(build_result_set(context, [query_image]), limit)
        if queries.load_stored_descriptor(context, query_image)
        else []
    )


def build_result_set(
    context: SearchContext,
    query_images: Sequence[QueryImage],
    limit: int = SHORTLIST_SIZE,
    image_judgments: Sequence[RelevanceJudgment] = (),
    shown_image_ids: Sequence[int] = (),
) -> ResultSet:
    """Rank the catalogue for `query_images`, and return the result set of an unsaved round."""
    effective_query_images = query_images or _build_queries_from_judgments(context, image_judgments)
    if not effective_query_images and context.text_vector is None:
        raise MotifsError("Search by description is not available, so this search needs a photo.")
    query = Query(
        descriptors=[
            features.unpack_vector(query_image.descriptor) for query_image in effective_query_images
        ],
        matches=rounds.load_matches(query_images),
        relevant=[judgment.image for judgment in image_judgments if judgment.is_relevant],
        irrelevant=[judgment.image for judgment in image_judgments if not judgment.is_relevant],
        is_region=any(query_image.box for query_image in query_images),
        excluded_items=[query_image.image.item_id for query_image in query_images if query_image.image],
        shown_ids=shown_image_ids,
        text_vector=context.text_vector,
        requires_other_colours=OTHER_COLOURS in context.filter_params,
        palettes=[query_image.palette for query_image in query_images],
    )
    ranking = pipeline.rank_items(
        context.fitted, query, context.store, limit, context.build_store_without_text()
    )
    hits = _convert_boxes_to_image_coordinates(ranking.hits) if query.is_region else ranking.hits
    search_round = SearchRound(
        number=1,
        filters=context.filter_params,
        uses_text_embedding=context.text_vector is not None,
        hits=[serialize(replace(hit, score=round(hit.score, 4))) for hit in hits],
        judgments=image_judgments,
        # A method that trains on labels has been trained on private items too.
        styles=ranking.styles if context.viewer.is_staff or not context.method.trains_on_labels else [],
        is_by_staff=context.viewer.is_staff,
        # After an upgrade, a similar image may not be indexed yet.
        is_out_of_domain=ranking.is_out_of_domain and backlog.get_coverage_percent() is None,
    )
    return ResultSet(context.viewer, search_round, query_images)


def _convert_boxes_to_image_coordinates(hits: Sequence[Hit]) -> list[Hit]:
    """Convert each hit's box from ROI coordinates, which ranking uses, to those of the full image."""
    roi_by_image = dict(
        Image.objects.filter(pk__in=[hit.image for hit in hits]).values_list("pk", "file__roi")
    )
    return [
        replace(hit, box=hit.box and map_box_to_image(hit.box, roi_by_image[hit.image]))
        for hit in hits
        if hit.image in roi_by_image
    ]


def _build_queries_from_judgments(
    context: SearchContext, image_judgments: Sequence[RelevanceJudgment]
) -> list[QueryImage]:
    """In a text-only search, use the images most recently judged relevant as query images."""
    latest_image_ids = [judgment.image for judgment in image_judgments if judgment.is_relevant][
        -MAX_QUERY_IMAGES:
    ]
    images = Image.objects.select_related("file").filter(pk__in=latest_image_ids)
    return [queries.build_query_from_image(context, image) for image in images]


def _start_session(
    context: SearchContext, query_images: list[QueryImage], limit: int = PAGE_SIZE
) -> ResultSet:
    result_set = build_result_set(context, query_images, max(SHORTLIST_SIZE, limit))
    owner = context.viewer.user
    browser = None if owner else context.viewer.browser_id
    result_set.round.session = SearchSession(owner=owner, browser_id=browser, page_size=limit)
    result_set.round.colourway_groups = grouping.find_colourway_groups(context, result_set)
    rounds.save_first_round(result_set.round, query_images)
    return result_set


def build_judgments(
    relevant_ids: Collection[int], irrelevant_ids: Collection[int], cleared_ids: Collection[int] = ()
) -> Judgments:
    if conflicting_ids := set(relevant_ids) & set(irrelevant_ids):
        raise MotifsError(
            _("Item %(item)d is marked both right and wrong: choose one.") % {"item": min(conflicting_ids)}
        )
    return {
        **dict.fromkeys(cleared_ids),
        **dict.fromkeys(relevant_ids, True),
        **dict.fromkeys(irrelevant_ids, False),
    }


def load_round_to_refine(viewer: Viewer, session_id: UUID | str, number: int | None = None) -> ResultSet:
    return rounds.load_result_set(viewer, session_id, number, with_descriptors=True)


def refine_search(
    previous: ResultSet, judgments: Judgments, filter_params: FilterParams | None = None
) -> ResultSet:
    """Create the next round from the judgments of `previous`, updated with `judgments`."""
    return _create_next_round(
        previous, _merge_judgments(previous, judgments), filter_params, lambda context: previous.query_images
    )


def refine_with_roi(
    previous: ResultSet, query_image: QueryImage, box: Box, judgments: Judgments
) -> ResultSet:
    def build_query_images(context: SearchContext) -> list[QueryImage]:
        return [
            queries.build_query_with_roi(context, existing, box) if existing == query_image else existing
            for existing in previous.query_images
        ]

    return _create_next_round(previous, _merge_judgments(previous, judgments), None, build_query_images)


def refine_with_motif_box(previous: ResultSet, query_image: QueryImage, box: Box) -> ResultSet:
    """Create a round that searches for `box`. Judgments are dropped, since they applied to the whole item."""
    return _create_next_round(
        previous, [], None, lambda context: [queries.build_query_with_motif_box(context, query_image, box)]
    )


def _create_next_round(
    previous: ResultSet,
    image_judgments: Sequence[RelevanceJudgment],
    filter_params: FilterParams | None,
    build_query_images: Callable[[SearchContext], Sequence[QueryImage]],
) -> ResultSet:
    viewer, session = previous.viewer, previous.round.session
    access.require_owner(viewer, session)
    with rate_limits.limit_search(viewer):
        context = SearchContext(viewer, previous.round.filters if filter_params is None else filter_params)
        # An upgrade, or a switch to another method, changes the descriptor.
        query_images = [
            query_image
            if query_image.descriptor_key == context.method.descriptor_key
            else queries.reextract_query_image(context, query_image)
            for query_image in build_query_images(context)
        ]
        shown_image_ids = [hit.image for hit in previous.hits[: session.page_size]]
        result_set = build_result_set(
            context, query_images, max(SHORTLIST_SIZE, session.page_size), image_judgments, shown_image_ids
        )
        result_set.round.session = session
        result_set.round.colourway_groups = grouping.find_colourway_groups(context, result_set)
        rounds.save_next_round(result_set.round, query_images)
        return result_set


def _merge_judgments(previous: ResultSet, judgments: Judgments) -> list[RelevanceJudgment]:
    merged = {
        item: is_relevant
        for item, is_relevant in (previous.judgments | judgments).items()
        if is_relevant is not None
    }
    if len(merged) > MAX_JUDGMENTS:
        raise MotifsError(_("A search holds %(limit)s marks at most.") % {"limit": f"{MAX_JUDGMENTS:,}"})

    image_by_item = results.get_judgment_image_ids(previous, merged)
    if unknown_item_ids := merged.keys() - image_by_item.keys():
        raise MotifsError(_("There is no item %(item)d to mark.") % {"item": min(unknown_item_ids)})
    return [RelevanceJudgment(item, image_by_item[item], is_relevant) for item, is_relevant in merged.items()]
