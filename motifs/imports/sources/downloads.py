"""HTTP downloads with retries, size limits, timeouts and SSRF protection.

smart_open cannot replace this: it connects to any address, so it fails
`test_private_ip_addresses_are_rejected_before_connecting`, and it does not retry a 503.
"""

import email.utils
import io
import ipaddress
import json
import os
import re
import socket
import ssl
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO
from urllib.parse import quote

import httpx
import tenacity

from motifs.imports.sources.errors import FetchError, check_file_size
from retrieval.decoding import MAX_BYTES

RETRY_STATUSES = {408, 425, 429, 500, 502, 503, 504}
PUBLIC_HOST_PATTERN = re.compile(r"([\w-]+\.)+(?!(local|lan|internal|localhost|test)$)[a-z]{2,}", re.I)
HTML_START_PATTERN = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<(\?xml|!--)[^>]*>\s*)*<(!doctype html|html|head|body)\b", re.I
)
# IPv6 ranges whose last 32 bits are an IPv4 address: mapped, compatible and NAT64.
IPV4_EMBEDDING_NETWORKS = [
    ipaddress.IPv6Network(prefix) for prefix in ("::ffff:0:0/96", "::/96", "64:ff9b::/96")
]


@dataclass(frozen=True)
class DownloadLimits:
    """Limits for one download. Timeouts and delays are in seconds."""

    max_bytes: int = MAX_BYTES
    read_timeout: float = 30
    total_timeout: float = 900
    max_attempts: int = 4
    initial_retry_delay: float = 1
    max_retry_delay: float = 120
    max_redirects: int = 10


IMAGE_LIMITS = DownloadLimits()
DOCUMENT_LIMITS = DownloadLimits(max_bytes=256 * 2**20, total_timeout=180)


class _RetryableError(FetchError):
    """A transient download failure."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def download_file(
    url: str, output: BinaryIO, allow_private: bool, limits: DownloadLimits = IMAGE_LIMITS
) -> None:
    """Write the content at `url` to `output`, which must be seekable, since a retry starts again."""
    deadline, start_offset = time.monotonic() + limits.total_timeout, output.tell()

    def get_retry_delay(state: tenacity.RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, _RetryableError)
        if error.retry_after is None:
            return tenacity.wait_exponential(limits.initial_retry_delay, limits.max_retry_delay)(state)
        if error.retry_after > limits.max_retry_delay:
            raise FetchError(f"{error} It asks to be tried again in {error.retry_after:,.0f} seconds.")
        return error.retry_after

    for attempt in tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_RetryableError),
        wait=get_retry_delay,
        stop=tenacity.stop_after_attempt(limits.max_attempts)
        | tenacity.stop_before_delay(limits.total_timeout),
        reraise=True,
    ):
        with attempt:
            output.seek(start_offset)
            output.truncate()
            _DownloadAttempt(output, allow_private, limits, deadline).download_url(url)


def download_document(url: str, allow_private: bool) -> bytes:
    content = io.BytesIO()
    download_file(url, content, allow_private, DOCUMENT_LIMITS)
    return content.getvalue()


def download_json(url: str, allow_private: bool) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(download_document(url, allow_private)), dict):
            return document
    raise FetchError(f"{url} did not answer with a IIIF document.")


def parse_retry_after(retry_after: str) -> float | None:
    """Return the delay in seconds for a Retry-After header (a number or an HTTP date), or None if invalid."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        return max(0.0, email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return None


def get_operator_contact() -> str:
    """Return the contact for the User-Agent header: MOTIFS_CONTACT, or else this site's public URL."""
    hosts = (host.strip(" .") for host in os.environ.get("MOTIFS_ALLOWED_HOSTS", "").split(","))
    site = next((f"https://{host}/" for host in hosts if PUBLIC_HOST_PATTERN.fullmatch(host)), "")
    return quote(os.environ.get("MOTIFS_CONTACT", "").strip() or site, safe=" :/@;,?=&%+#~")


def build_user_agent() -> str:
    """Return a User-Agent in the format that Wikimedia requires: `client (contact) library/version`."""
    parts = [
        "MotifSearch",
        f"({get_operator_contact()})" if get_operator_contact() else "",
        f"httpx/{httpx.__version__}",
    ]
    return " ".join(filter(None, parts))


def is_public_address(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.sixtofour:
            ip = ip.sixtofour
        elif any(ip in network for network in IPV4_EMBEDDING_NETWORKS):
            ip = ipaddress.IPv4Address(ip.packed[-4:])
        elif ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def _resolve_allowed_addresses(host: str, allow_private: bool) -> list[str]:
    """Resolve `host`, and raise `FetchError` for a private IP address unless `allow_private` is set.

    Connect to the returned addresses, not to `host`, since a second DNS lookup could return an unchecked
    address.
    """
    address_infos = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in address_infos))
    if not allow_private and not all(map(is_public_address, addresses)):
        raise FetchError(f"{host} is a private address, and downloads from those are not allowed.")
    return addresses


@cache
def _get_tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


@dataclass
class _DownloadAttempt:
    """One attempt to download a URL, including its redirects."""

    output: BinaryIO
    allow_private: bool
    limits: DownloadLimits
    deadline: float
    received_bytes: int = 0
    connection: socket.socket | None = None

    def download_url(self, url: str) -> None:
        # A server that sends its headers very slowly never triggers the read timeout, so a timer aborts the
        # connection.
        watchdog = threading.Timer(self.deadline - time.monotonic(), self._abort_connection)
        watchdog.daemon = True
        watchdog.start()
        try:
            self._follow_redirects(httpx.URL(url))
        except (httpx.InvalidURL, UnicodeError) as error:
            raise FetchError("The address is not a valid URL.") from error
        except httpx.TimeoutException as error:
            raise _RetryableError("The server did not answer in time.") from error
        except httpx.HTTPError as error:
            self._check_deadline()
            raise _RetryableError(f"The connection failed: {str(error).rstrip('.')}.") from error
        finally:
            watchdog.cancel()
            if self.connection:
                self.connection.close()

    def _follow_redirects(self, url: httpx.URL) -> None:
        for _ in range(self.limits.max_redirects + 1):
            # A connection is not reused, as its certificate was checked for one host name only.
            with (
                httpx.HTTPTransport(verify=_get_tls_context()) as transport,
                closing(self._send_request(transport, url)) as response,
            ):
                if not response.has_redirect_location:
                    self._write_response_body(response)
                    return
                url = url.join(response.headers["Location"])
        raise FetchError(f"The address redirects more than {self.limits.max_redirects} times.")

    def _send_request(self, transport: httpx.HTTPTransport, url: httpx.URL) -> httpx.Response:
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise FetchError("Only valid http and https addresses can be downloaded.")
        host = url.raw_host.decode("ascii")
        try:
            *other_addresses, last_address = _resolve_allowed_addresses(host, self.allow_private)
        except socket.gaierror as error:
            error_class = _RetryableError if error.errno == socket.EAI_AGAIN else FetchError
            raise error_class(f"The server {url.host} cannot be found.") from error

        def build_request(address: str) -> httpx.Request:
            self._check_deadline()
            return httpx.Request(
                "GET",
                url.copy_with(host=address),
                headers={
                    "Host": url.netloc.decode("ascii"),
                    "User-Agent": build_user_agent(),
                    "Accept-Encoding": "identity",
                },
                extensions={
                    "sni_hostname": host,
                    "timeout": httpx.Timeout(self.limits.read_timeout).as_dict(),
                    "trace": self._record_socket,
                },
            )

        for address in other_addresses:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return transport.handle_request(build_request(address))
        return transport.handle_request(build_request(last_address))

    def _write_response_body(self, response: httpx.Response) -> None:
        if response.status_code != httpx.codes.OK:
            status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
            message = f"The server answered {status.strip()}."
            if response.status_code in (403, 429) and not os.environ.get("MOTIFS_CONTACT"):
                message += (
                    " Some servers want to know who is asking: set MOTIFS_CONTACT to your email address."
                )
            if response.status_code in RETRY_STATUSES:
                raise _RetryableError(message, parse_retry_after(response.headers.get("Retry-After", "")))
            raise FetchError(message)
        if (content_length := response.headers.get("Content-Length", "")).isdecimal():
            check_file_size(int(content_length), self.limits.max_bytes)
        for chunk in response.iter_bytes():
            if not self.received_bytes and HTML_START_PATTERN.match(chunk[:1024]):
                raise FetchError(
                    "The address gives a web page, not a file. Use a direct link to the file, "
                    "not a link to a page that shows or shares it."
                )
            self.received_bytes += len(chunk)
            check_file_size(self.received_bytes, self.limits.max_bytes)
            self.output.write(chunk)
        # Without Content-Length, an aborted connection is indistinguishable from the end of the body.
        self._check_deadline()

    def _record_socket(self, event: str, details: dict[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            if self.connection:
                self.connection.close()
            # TLS takes over the original socket object, so keep a duplicate.
            self.connection = details["return_value"].get_extra_info("socket").dup()
            self._check_deadline()

    def _abort_connection(self) -> None:
        if self.connection:
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    def _check_deadline(self) -> None:
        if time.monotonic() >= self.deadline:
            raise FetchError(f"The download took longer than {self.limits.total_timeout:g} seconds.")
