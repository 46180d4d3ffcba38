"""Rate limits and the concurrent search limit, both counted in Redis."""

import re
import threading
import time
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv6Address, IPv6Network, ip_address
from typing import Protocol

from django.conf import settings
from django.core.cache import cache
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop
from redis import RedisError

from motifs.core.errors import TooManyRequestsError, UnavailableError
from motifs.core.redis_client import get_redis

SIGN_INS_PER_MINUTE = 10
# Higher than the limit per IP address, so that one attacker cannot lock out an account's owner.
ACCOUNT_SIGN_INS_PER_MINUTE = 20

# Three for each process keep the search worker busy while one search decodes and another ranks.
_search_semaphore = threading.BoundedSemaphore(3)
_SEMAPHORE_TIMEOUT_SECONDS = 15
# A sorted set of running and queued searches, by start time. A server's processes share it because they fork
# after the key is generated.
_ACTIVE_SEARCHES_KEY = f"motifs:active-searches:{uuid.uuid4().hex}"
# After this, the searches of a killed process no longer count.
_ACTIVE_SEARCH_TTL_SECONDS = 60
_BUSY_MESSAGE = gettext_noop("Too many people are searching: try again in a moment.")


class Client(Protocol):
    @property
    def client_ip(self) -> str: ...

    @property
    def is_staff(self) -> bool: ...


def _enforce_rate_limit(action: str, client_key: str, limit: int, cost: int = 1) -> None:
    # `limits` 5.8 does not install with its Redis backend, which requires redis-py below 8.
    minute, second = divmod(int(time.time()), 60)
    digest = salted_hmac(action, client_key, algorithm="sha256").hexdigest()
    key = f"limit:{minute}:{digest}"
    # While Redis is down, requests pass uncounted.
    with suppress(RedisError, ValueError):
        cache.add(key, 0, 60)
        if cache.incr(key, cost) > limit:
            retry_after = 60 - second
            message = _("The limit is %(limit)d %(what)s a minute: try again in %(wait)d s.")
            raise TooManyRequestsError(
                message % {"limit": limit, "what": _(action), "wait": retry_after}, retry_after
            )


def _get_client_key(client_ip: str) -> str:
    """Return `client_ip` without any port, or for IPv6 its /64 network, which belongs to one subscriber."""
    with suppress(ValueError):
        match = re.fullmatch(r"\[(.+)\](?::\d+)?|([\d.]+):\d+", client_ip)
        address = ip_address(match[1] or match[2] if match else client_ip)
        if isinstance(address, IPv6Address):
            return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
        return str(address)
    return client_ip


@contextmanager
def limit_search(client: Client, cost: int = 1) -> Iterator[None]:
    """Enforce the rate limit of `client`, counting `cost` searches, and the server's concurrency limit."""
    if settings.SEARCHES_PER_MINUTE and not client.is_staff:
        _enforce_rate_limit(
            gettext_noop("searches"), _get_client_key(client.client_ip), settings.SEARCHES_PER_MINUTE, cost
        )
    with (
        _limit_concurrency(),
        acquire_semaphore(_search_semaphore, _BUSY_MESSAGE, _SEMAPHORE_TIMEOUT_SECONDS),
    ):
        yield


@contextmanager
def acquire_semaphore(
    semaphore: threading.Semaphore, error_message: str, timeout: float = 0
) -> Iterator[None]:
    if not semaphore.acquire(timeout=timeout):
        raise UnavailableError(error_message)
    try:
        yield
    finally:
        semaphore.release()


@contextmanager
def _limit_concurrency() -> Iterator[None]:
    """Limit concurrent searches to fewer than the web server's threads, so that pages are always served."""
    search_id, now, active_count = uuid.uuid4().hex, time.time(), 0
    with suppress(RedisError), get_redis().pipeline() as pipeline:
        pipeline.zremrangebyscore(_ACTIVE_SEARCHES_KEY, "-inf", now - _ACTIVE_SEARCH_TTL_SECONDS)
        pipeline.zadd(_ACTIVE_SEARCHES_KEY, {search_id: now}).expire(
            _ACTIVE_SEARCHES_KEY, _ACTIVE_SEARCH_TTL_SECONDS
        )
        active_count = pipeline.zcard(_ACTIVE_SEARCHES_KEY).execute()[-1]
    try:
        if active_count > settings.MAX_CONCURRENT_SEARCHES:
            raise UnavailableError(_BUSY_MESSAGE)
        yield
    finally:
        with suppress(RedisError):
            get_redis().zrem(_ACTIVE_SEARCHES_KEY, search_id)


def limit_sign_in_rate(client: Client, username: str = "") -> None:
    _enforce_rate_limit("attempts", _get_client_key(client.client_ip), SIGN_INS_PER_MINUTE)
    if account := unicodedata.normalize("NFKC", username).strip().casefold():
        _enforce_rate_limit("attempts on one account", account, ACCOUNT_SIGN_INS_PER_MINUTE)
