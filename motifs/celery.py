"""The Celery application. Redis only carries messages: all work is recorded in Postgres first."""

from enum import StrEnum

from celery import Celery
from django.conf import settings

SEARCH_QUEUE = "search"
BACKGROUND_QUEUE = "background"


class TaskName(StrEnum):
    """The names in broker messages, besides one for each `JobName`. All machines must agree on the values."""

    PING = "motifs.ping"
    WARM_UP = "motifs.warm_up"
    EXTRACT_FEATURES = "motifs.extract_features"
    ENCODE_PHOTO = "motifs.encode_photo"
    COMPUTE_ATTRIBUTION = "motifs.compute_attribution"
    ENCODE_TEXT = "motifs.encode_text"
    POLL_PENDING_JOBS = "motifs.poll_pending_jobs"
    RUN_CLEANUP = "motifs.run_cleanup"


_broker_url = settings.REDIS_LOCATION.replace("unix://", "redis+socket://")
_retry_policy = {"max_retries": 1, "interval_start": 0, "interval_step": 0.2}

app = Celery("motifs", broker=_broker_url, backend=_broker_url)
app.conf.update(
    task_default_queue=BACKGROUND_QUEUE,
    # msgpack carries images and descriptors as bytes, and nothing from the broker is unpickled.
    task_serializer="msgpack",
    result_serializer="msgpack",
    accept_content=["msgpack"],
    task_ignore_result=True,
    result_expires=10,
    task_publish_retry_policy=_retry_policy,
    result_backend_transport_options={"retry_policy": _retry_policy},
    redis_socket_timeout=settings.REDIS_TIMEOUTS["socket_timeout"],
    # Redelivery is unnecessary. With ack emulation, a worker that acknowledges a message while Redis is down
    # treats it as unacknowledged forever and stops consuming.
    broker_transport_options={**settings.REDIS_TIMEOUTS, **_retry_policy, "ack_emulation": False},
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_cancel_long_running_tasks_on_connection_loss=False,
)
