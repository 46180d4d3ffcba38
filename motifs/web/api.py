"""The JSON API: mounts each feature's router and converts ninja's errors."""

from typing import Any, NoReturn

from django.http import HttpRequest
from ninja import NinjaAPI
from ninja.errors import AuthenticationError, ValidationError

from motifs import __version__
from motifs.catalogue import api as catalogue_api
from motifs.core.errors import MotifsError, UnknownTokenError
from motifs.imports import api as import_api
from motifs.search.api import saliency, searches
from motifs.web.api_common import OPTIONAL_TOKEN_AUTH

api = NinjaAPI(
    title="Motif Search",
    version=__version__,
    urls_namespace="api",
    description="Find textiles by photo, and keep their catalogue.",
    auth=OPTIONAL_TOKEN_AUTH,
)
for _module in (searches, saliency, catalogue_api, import_api):
    api.add_router("", _module.router)


@api.exception_handler(ValidationError)
def handle_validation_error(request: HttpRequest, error: Any) -> NoReturn:
    messages = []
    for detail in error.errors[:5]:
        field = next(segment for segment in reversed(detail["loc"]) if isinstance(segment, str))
        messages.append(f"“{field}”: {detail['msg'].lower()}")
    raise MotifsError(f"The request is not valid ({'; '.join(messages)}).")


@api.exception_handler(AuthenticationError)
def handle_authentication_error(request: HttpRequest, error: Any) -> NoReturn:
    raise UnknownTokenError("This call needs an API token, in the header “Authorization: Bearer TOKEN”.")
