"""Send tasks to the Celery workers, by name, because the `tasks` modules import the callers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery.exceptions import BackendError, TaskRevokedError
from celery.exceptions import TimeoutError as ResultTimeoutError
from django.db import transaction
from kombu.exceptions import OperationalError as BrokerError
from redis import RedisError

from motifs.celery import SEARCH_QUEUE, TaskName, app
from motifs.core.errors import UnavailableError
from motifs.core.redis_client import get_redis

RESULT_TIMEOUT_SECONDS = 6
# With the Redis broker, a higher number means a lower priority.
HIGH_PRIORITY, SEARCH_PRIORITY, LOW_PRIORITY = 0, 3, 9

# Celery raises a plain RuntimeError once it gives up reconnecting for a result.
_OUTAGE_ERRORS = (
    BackendError,
    BrokerError,
    ResultTimeoutError,
    OSError,
    RedisError,
    RuntimeError,
    TaskRevokedError,
)
_logger = logging.getLogger(__name__)


def _get_attachment_key(task_id: str) -> str:
    return f"motifs:attachment:{task_id}"


def pop_attachment(task_id: str) -> bytes:
    """Return the bytes attached to `task_id`, waiting briefly because they may arrive after the task."""
    if (entry := get_redis().blpop([_get_attachment_key(task_id)], 2)) is None:
        raise RedisError(f"The attachment of task {task_id} is missing.")
    return entry[1]


@contextmanager
def _translate_outage_errors() -> Iterator[None]:
    try:
        yield
    except _OUTAGE_ERRORS as error:
        raise UnavailableError("The search worker is not answering: try again in a moment.") from error


def send_task(task: str, *arguments: Any) -> None:
    """Enqueue `task` when the transaction commits. `poll_pending_jobs` recovers from a lost message."""

    def publish_message() -> None:
        try:
            app.send_task(task, arguments, ignore_result=True)
        except _OUTAGE_ERRORS as error:
            _logger.warning("Could not enqueue task %s: %s", task, error)

    transaction.on_commit(publish_message)


class SearchTask:
    """An asynchronous call to the search worker. The constructor sends it, and `get_result` waits for it."""

    def __init__(
        self,
        task: TaskName,
        *arguments: Any,
        priority: int = SEARCH_PRIORITY,
        timeout: float = RESULT_TIMEOUT_SECONDS,
    ) -> None:
        self._timeout = timeout
        with _translate_outage_errors():
            self._result = app.send_task(
                task, arguments, queue=SEARCH_QUEUE, priority=priority, expires=timeout
            )

    def attach_bytes(self, content: bytes) -> None:
        """Send `content` through a Redis list, because a message body is copied and encoded several times."""
        key = _get_attachment_key(self._result.id)
        with _translate_outage_errors():
            get_redis().pipeline().rpush(key, content).expire(key, round(2 * self._timeout)).execute()

    def get_result(self) -> Any:
        with _translate_outage_errors():
            return self._result.get(timeout=self._timeout)


def is_search_worker_responsive() -> bool:
    try:
        return bool(SearchTask(TaskName.PING, priority=HIGH_PRIORITY, timeout=3).get_result())
    except UnavailableError:
        return False
