"""API operations that start, read and refine a search."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Field, File, Form, Router, Schema, UploadedFile
from pydantic import ConfigDict, StrictInt

from motifs import access
from motifs.core.errors import MotifsError
from motifs.search import queries, results, rounds, searches
from motifs.shop import analytics
from motifs.web.api_common import FilterSchema

router = Router(tags=["searches"])


class StylePrediction(Schema):
    name: str
    probability: float


class SearchResultSchema(Schema):
    item: int
    image: int
    title: str
    file: str = Field(description="The image's path, relative to what was imported.")
    score: float = Field(description="Orders one round's results. It means nothing across searches.")
    same_cloth: bool
    likely_match: bool = Field(description="Probably the same cloth, though its pattern was not lined up.")
    same_pattern: bool = Field(description="The same design in other colours.")
    outline: list[list[float]] = Field(
        description="Corners of the matching region, as fractions of the image."
    )
    sold_out: bool
    price: float | None
    former_price: float | None
    currency: str
    link: str = Field(description="Its page in the shop, or empty.")
    notice: str = Field(description="From the community that the piece comes from. Show it with the item.")
    notice_link: str
    thumbnail: str
    url: str


class SearchResponse(Schema):
    session: UUID
    round: int
    styles: list[StylePrediction]
    nothing_close: bool
    cloth_boxes: list[list[float]] = Field(
        description="For each photo, the part that was taken as the cloth."
    )
    by_description: bool = Field(
        description="The words were compared with the images, and not with the text."
    )
    percent_searchable: int | None = Field(
        description="While images are indexed again after an upgrade, how many of them the search covers."
    )
    results: list[SearchResultSchema]


class SearchRequest(FilterSchema):
    limit: int = Field(searches.PAGE_SIZE, ge=1, le=searches.MAX_LIMIT)
    words: str = Field("", description="A description, alone or beside the photo.")
    box: str = Field("", description="Search for a part of the photo: left,top,right,bottom, from 0 to 1.")


class FeedbackRequest(Schema):
    model_config = ConfigDict(extra="forbid")

    relevant: list[StrictInt] = Field([], max_length=searches.MAX_JUDGMENTS)
    irrelevant: list[StrictInt] = Field([], max_length=searches.MAX_JUDGMENTS)
    unmarked: list[StrictInt] = Field([], max_length=searches.MAX_JUDGMENTS, description="Marks to undo.")


@router.post("/search", response=SearchResponse, operation_id="motifs_api_searches_search")
def start_search(
    request: HttpRequest,
    response: HttpResponse,
    form: Form[SearchRequest],
    image: File[list[UploadedFile]] = [],  # noqa: B006
) -> dict[str, Any]:
    """Start a search from one photo or several."""
    viewer = access.get_viewer(request)
    box = queries.parse_box(form.box.split(","), scale=1) if form.box else None
    if not (image or form.words):
        raise MotifsError("Send a photo as “image”, or a description as “words”.")
    access.set_browser_cookie(request, response, viewer)
    result_set = searches.search_by_photos(viewer, image, form.to_filter_params(viewer), box, form.limit)
    analytics.record_search(result_set)
    return results.serialize_result_set(result_set)


@router.get(
    "/sessions/{session_id}", response=SearchResponse, operation_id="motifs_api_searches_latest_round"
)
def get_latest_round(request: HttpRequest, session_id: str) -> dict[str, Any]:
    return results.serialize_result_set(rounds.load_result_set(access.get_viewer(request), session_id))


@router.post(
    "/sessions/{session_id}/feedback",
    response=SearchResponse,
    operation_id="motifs_api_searches_give_feedback",
)
def submit_feedback(request: HttpRequest, session_id: str, feedback: FeedbackRequest) -> dict[str, Any]:
    """Add relevance judgments to the session, and return the next round."""
    viewer = access.get_viewer(request)
    previous = searches.load_round_to_refine(viewer, session_id)
    judgments = searches.build_judgments(feedback.relevant, feedback.irrelevant, feedback.unmarked)
    return results.serialize_result_set(searches.refine_search(previous, judgments))
