"""The Redis client for the commands that Django's cache lacks."""

from functools import cache
from typing import Any

from django.conf import settings
from redis import Redis


@cache
def get_redis() -> Any:
    return Redis.from_url(settings.REDIS_LOCATION, **settings.REDIS_TIMEOUTS)
