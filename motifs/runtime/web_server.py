"""The web server: gunicorn, with this process as its master."""

import errno
import logging
import os
import resource
import signal
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.signals import request_finished
from django.db import connections
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.workers.gthread import ThreadWorker

from motifs.core import image_decoding
from motifs.core.errors import SetupError, UnavailableError
from motifs.indexing import indexes
from motifs.runtime import memory
from motifs.runtime.polling import wait_until
from motifs.web.middleware import MAX_BODY_BYTES

# Per process. A thread that waits for a client is cheap, and `motifs.wsgi` limits the threads that run
# Django.
_CLIENT_THREADS = 1000
_SOCKET_TIMEOUT_SECONDS = 60
_DRAIN_TIMEOUT_SECONDS = 120


def bind_listener(host: str, port: int) -> socket.socket:
    """Bind `host` and `port` before the slow startup steps, so that a port in use is reported early."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # Each connection inherits these timeouts, and is closed when its client is idle for that long.
    for socket_option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        listener.setsockopt(socket.SOL_SOCKET, socket_option, struct.pack("ll", _SOCKET_TIMEOUT_SECONDS, 0))

    def try_bind() -> bool:
        try:
            listener.bind((host, port))
        except (OSError, OverflowError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                return False
            raise SetupError(
                f"Cannot listen on {host} port {port} ({error}): check --host and --port."
            ) from error
        return True

    # The workers of a killed server take a moment to notice, and hold the port until then.
    wait_until(try_bind, 3, f"Port {port} is taken: stop what is using it, or choose another with --port.")
    return listener


def _wait_for_killed_workers(server: Any) -> None:
    for worker in server.WORKERS:
        with suppress(ChildProcessError):
            os.waitpid(worker, 0)


class GunicornWorker(ThreadWorker):
    def handle(self, conn: Any) -> Any:
        is_kept_open = super().handle(conn)
        if not is_kept_open:
            _drain_socket(conn.sock)
        return is_kept_open

    def handle_quit(self, sig: int, frame: Any) -> None:
        """gunicorn would wait for its thread pool, which delays Ctrl-C and gives a false memory warning."""
        os._exit(0)


def _drain_socket(client: socket.socket) -> None:
    """Discard the rest of a rejected upload: a browser shows no response until it has sent the body.

    gunicorn would do some of this in its main loop, where each idle client blocks all others for 2 s.
    """
    deadline = time.monotonic() + _DRAIN_TIMEOUT_SECONDS
    with suppress(OSError):
        client.shutdown(socket.SHUT_WR)
        client.settimeout(5)
        while time.monotonic() < deadline and client.recv(2**18):
            pass
    with suppress(OSError):
        client.shutdown(socket.SHUT_RD)


def _close_after_large_upload(worker: GunicornWorker, request: Any) -> None:
    """Disable keep-alive for a large upload, because its body may be left unread."""
    headers = dict(request.headers)
    if "TRANSFER-ENCODING" in headers or int(headers.get("CONTENT-LENGTH", 0)) > MAX_BODY_BYTES:
        request.force_close()


def _prepare_worker(worker: GunicornWorker) -> None:
    # A client timeout is not a server error.
    logging.getLogger("gunicorn.error").addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], BlockingIOError))
    )
    # The signal is sent in the client's thread, where a streamed response may have made queries.
    request_finished.connect(lambda **_: connections.close_all(), weak=False)
    # This starts a decoding process, so that the first search need not wait for one.
    with suppress(UnavailableError):
        image_decoding.check_decoder_health()


class WebServer(BaseApplication):
    def __init__(self, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN

        def when_ready(server: Any) -> None:
            # gunicorn would reload when its terminal is closed, and keep running in the background.
            server.handle_hup = (lambda: None) if is_under_nohup else server.handle_term
            on_ready()

        self.options = {
            "bind": f"fd://{listener.detach()}",
            "workers": min(settings.CPU_COUNT, 4),
            "worker_class": f"{__name__}.GunicornWorker",
            "threads": _CLIENT_THREADS,
            # Idle connections, which need no thread, may take the other half.
            "worker_connections": 2 * _CLIENT_THREADS,
            "preload_app": True,
            "graceful_timeout": 3,
            # Longer than the idle timeouts of clients and load balancers, so that none reuses a closing
            # connection.
            "keepalive": 75,
            "loglevel": "warning",
            "control_socket_disable": True,
            "when_ready": when_ready,
            "pre_request": _close_after_large_upload,
            "post_worker_init": _prepare_worker,
            "on_exit": _wait_for_killed_workers,
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from motifs.wsgi import application

        # An upload of thousands of files holds each one open.
        _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(max_files, 10_240), max_files))
        # Load the views and the index once, before forking, and share no connection with the workers.
        get_resolver().check()
        indexes.get_fitted_model(indexes.get_active_index())
        connections.close_all()
        memory.restore_gc_thresholds()
        return application
