"""The WSGI application: Django, behind a layer that buffers requests from slow clients.

The server gives each connection a cheap thread, which receives the request and sends the response. Only a
fully received request gets one of the few threads that run Django and hold a database connection.

waitress and gunicorn's ASGI worker receive a whole body before Django can check its sender's size limit, so
both fail `test_oversized_upload_returns_413_with_or_without_body`.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from motifs.core.errors import LengthRequiredError, MotifsError, UnavailableError
from motifs.core.storage import DISK_RESERVE_BYTES

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "motifs.settings")
_django_application = get_wsgi_application()

from motifs.web.middleware import BODY_ERROR_KEY, MAX_BODY_BYTES, get_content_length  # noqa: E402

# One process may run all concurrent searches, and needs spare threads to serve pages.
_django_executor = ThreadPoolExecutor(settings.MAX_CONCURRENT_SEARCHES + 8)
_CHUNK_BYTES = 2**18
# Django would decode text with any Python codec that a header names, in `charset` or in a starred parameter
# (RFC 2231). These are dropped, which leaves UTF-8, except for the Latin-1 that some HTTP libraries send.
_CODEC_PARAMETER = re.compile(
    r';\s*charset\s*=(?!"?(?:iso-8859-1|windows-1252)"?\s*(?:;|$))[^;]*|;[^;=*]*\*[^;]*',
    re.IGNORECASE,
)


def application(environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
    for header in ("CONTENT_TYPE", "HTTP_ACCEPT"):
        if header in environ:
            environ[header] = _CODEC_PARAMETER.sub("", environ[header])
    with SpooledTemporaryFile(_CHUNK_BYTES, dir=str(settings.DATA_DIR)) as body:
        # A larger request is rejected unread, unless it is a staff import, which Django streams.
        if get_content_length(environ) <= MAX_BODY_BYTES:
            try:
                _buffer_request_body(environ, body)
            except MotifsError as error:
                environ[BODY_ERROR_KEY] = error
            environ.update({"wsgi.input": body, "CONTENT_LENGTH": str(body.tell())})
            body.seek(0)
        return _django_executor.submit(_django_application, environ, start_response).result()


def _buffer_request_body(environ: dict[str, Any], body: IO[bytes]) -> None:
    truncated_error = MotifsError("The upload stopped before its end: send it again.")
    while True:
        try:
            chunk = environ["wsgi.input"].read(_CHUNK_BYTES)
        except OSError as error:
            raise truncated_error from error
        if not chunk:
            break
        if body.tell() + len(chunk) > MAX_BODY_BYTES:
            megabytes = settings.MAX_PHOTO_BYTES // 10**6
            raise LengthRequiredError(f"An upload of more than {megabytes} MB needs a Content-Length header.")
        if body.tell() and shutil.disk_usage(settings.DATA_DIR).free < DISK_RESERVE_BYTES:
            raise UnavailableError("The server's disk is too full to receive this upload.")
        body.write(chunk)
    if body.tell() < get_content_length(environ):
        raise truncated_error
