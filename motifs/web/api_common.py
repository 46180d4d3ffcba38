"""Authentication and the filter schema that the API operations share."""

from decimal import Decimal
from typing import Any

from django.http import HttpRequest
from ninja import Field, Schema
from ninja.security import HttpBearer

from motifs.access import Viewer
from motifs.browse import filtering


class BearerTokenAuth(HttpBearer):
    """Requires a bearer token, which a cross-site request cannot send.

    `motifs.access` validates its value.
    """

    def authenticate(self, request: HttpRequest, token: str) -> bool:
        return True


REQUIRED_TOKEN_AUTH = BearerTokenAuth()
OPTIONAL_TOKEN_AUTH: list[Any] = [REQUIRED_TOKEN_AUTH, lambda request: True]


class FilterSchema(Schema):
    collection: str = Field("", description="Only the collection of this name.")
    q: str = Field("", description="Words in the catalogue's text.")
    style: list[str] = []
    motif: list[str] = []
    technique: list[str] = []
    material: list[str] = []
    region: list[str] = []
    object_type: list[str] = []
    culture: list[str] = []
    colour: list[str] = []
    only: list[str] = Field([], description="in-stock, no-style, no-image, draft or other-colours.")
    year_from: int | None = None
    year_to: int | None = None
    price_from: Decimal | None = Field(None, ge=0, lt=10**15, decimal_places=3)
    price_to: Decimal | None = Field(None, ge=0, lt=10**15, decimal_places=3)
    currency: str = Field("", description="Of the price range. By default, the commonest.")

    def to_filter_params(self, viewer: Viewer) -> filtering.FilterParams:
        values_by_name = self.model_dump(exclude={"collection"}, exclude_none=True)
        pairs = [
            (name.removeprefix("year_"), f"{value:.3f}" if isinstance(value, Decimal) else str(value))
            for name, values in values_by_name.items()
            for value in (values if isinstance(values, list) else [values])
        ]
        collection_params = filtering.build_collection_params(viewer, self.collection)
        return filtering.clean_filter_params(
            [*collection_params, *(pair for pair in pairs if pair[0] in filtering.PARAM_NAMES)]
        )
