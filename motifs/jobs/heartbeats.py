"""Worker heartbeats, devices and queue lengths, stored in Redis."""

import json
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from redis import RedisError

from motifs.celery import BACKGROUND_QUEUE, SEARCH_QUEUE, app
from motifs.core.redis_client import get_redis

HEARTBEAT_INTERVAL_SECONDS = 5

_WORKERS_KEY, _DEVICES_KEY = "motifs:workers", "motifs:devices"
_HEARTBEAT_TIMEOUT_SECONDS, _HEARTBEAT_RETENTION_SECONDS = 4 * HEARTBEAT_INTERVAL_SECONDS, 3600


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    process_count: int
    heartbeat_age_seconds: int
    device: str

    @property
    def is_alive(self) -> bool:
        return self.heartbeat_age_seconds < _HEARTBEAT_TIMEOUT_SECONDS


def send_heartbeat(name: str, process_count: int) -> None:
    with suppress(RedisError):
        get_redis().hset(_WORKERS_KEY, name, json.dumps([process_count, time.time()]))


def record_device(device: str) -> None:
    """Call it where models load, because a parent process that queried CUDA could not fork."""
    with suppress(RedisError):
        get_redis().hset(_DEVICES_KEY, socket.gethostname(), device)


def _get_warm_up_key() -> str:
    return f"motifs:warming:{socket.gethostname()}"


def begin_warm_up(timeout: int) -> None:
    get_redis().set(_get_warm_up_key(), 1, ex=timeout)


def end_warm_up() -> None:
    with suppress(RedisError):
        get_redis().delete(_get_warm_up_key())


def is_warming_up() -> bool:
    """Return whether this host's embedded background worker is still warming up its GPU."""
    return bool(get_redis().exists(_get_warm_up_key()))


def get_worker_statuses() -> list[WorkerStatus]:
    devices, statuses = get_redis().hgetall(_DEVICES_KEY), []
    for name, heartbeat in sorted(get_redis().hgetall(_WORKERS_KEY).items()):
        process_count, timestamp = json.loads(heartbeat)
        if (age_seconds := round(time.time() - timestamp)) > _HEARTBEAT_RETENTION_SECONDS:
            get_redis().hdel(_WORKERS_KEY, name)
        else:
            device = devices.get(name.partition(b"@")[2], b"").decode()
            statuses.append(WorkerStatus(name.decode(), process_count, age_seconds, device))
    return statuses


def get_queue_lengths() -> dict[str, int]:
    with app.connection_for_read() as broker:
        channel: Any = broker.default_channel
        return {name: channel.queue_declare(name).message_count for name in (SEARCH_QUEUE, BACKGROUND_QUEUE)}
