"""Explain a result's rank in a round by the components of its score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from motifs.models import Image, QueryImage
from motifs.search.rounds import ResultSet, load_matches
from retrieval.query import Match, MatchKind
from retrieval.ranking.spaces import DETAIL, IDENTITY, STYLE

_SUMMARIES = {
    MatchKind.SAME_CLOTH: gettext_lazy("Its pattern lines up with your picture, and the colours agree."),
    MatchKind.LIKELY: gettext_lazy("It is much more like your picture than any other cloth here."),
    MatchKind.CLOSEST: gettext_lazy(
        "It is among the cloths most like your picture, and none of them stands out."
    ),
    MatchKind.SAME_PATTERN: gettext_lazy("Its pattern lines up with your picture, but in other colours."),
}
_COMPONENT_LABELS = {
    "geometry": gettext_lazy("The pattern lines up"),
    "texture": gettext_lazy("Texture and motifs"),
    "colour": gettext_lazy("Colours"),
    "siglip": gettext_lazy("Overall look"),
    "photo": gettext_lazy("Likeness to your picture"),
    "found cloth": gettext_lazy("Likeness to the cloth that was found"),
    "style": gettext_lazy("The same style"),
    "words": gettext_lazy("Your words"),
    "marks": gettext_lazy("Your marks"),
}


@dataclass(frozen=True)
class ScoreComponent:
    label: str
    # A percentage of the sum of all absolute contributions. Negative if the component lowered the score.
    percent: int


@dataclass(frozen=True)
class ScoreExplanation:
    summary: str
    score_components: list[ScoreComponent]
    # The 1-based rank in the round, or None if the image is not among its hits.
    rank: int | None


def explain_result(result_set: ResultSet, image: Image) -> ScoreExplanation:
    rank, hit = next(
        ((hit_rank, hit) for hit_rank, hit in enumerate(result_set.hits, 1) if hit.image == image.pk),
        (None, None),
    )
    match = _find_match(result_set.query_images, image)
    if match:
        summary, contributions = str(_SUMMARIES[match.kind]), match.score_components
    else:
        contributions = hit.score_components if hit else {}
        if any(query_image.box for query_image in result_set.query_images):
            summary = _("A part of it is like the motif that you chose.")
        else:
            summary = _("It is related in motif and style, whatever its colours.")
    if result_set.judgments.get(image.item_id):
        summary = _("You marked it right, and those come first.")
    elif not match and image.item.stock == 0:
        summary += " " + _("It is sold out, so it comes after those in stock.")
    return ScoreExplanation(summary, _build_score_components(contributions), rank)


def get_ranking_space(query_image: QueryImage, image: Image) -> str:
    """Return the embedding space whose similarity determined the rank of `image`."""
    if query_image.box:
        return DETAIL
    match = _find_match([query_image], image)
    return IDENTITY if match and match.kind != MatchKind.SAME_PATTERN else STYLE


def get_expansion_image_ids(query_image: QueryImage, image: Image) -> list[int]:
    """Return the id of the best confident match, if `image` was ranked by its similarity to that match."""
    confident_image_ids = [match.image for match in load_matches([query_image]) if match.is_confident]
    return confident_image_ids[:1] if get_ranking_space(query_image, image) == STYLE else []


def _find_match(query_images: Sequence[QueryImage], image: Image) -> Match | None:
    return next((match for match in load_matches(query_images) if match.image == image.pk), None)


def _build_score_components(contributions: Mapping[str, float]) -> list[ScoreComponent]:
    total = sum(map(abs, contributions.values()))
    sorted_names = sorted(contributions, key=lambda name: -contributions[name])
    return [
        ScoreComponent(str(_COMPONENT_LABELS[name]), round(100 * contributions[name] / total))
        for name in sorted_names
        if contributions[name]
    ]
