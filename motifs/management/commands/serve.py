import fcntl
import ipaddress
import signal
import sys
from argparse import ArgumentParser
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand
from django.urls import reverse

from motifs.accounts import users
from motifs.core.errors import SetupError
from motifs.core.storage import storage
from motifs.runtime import file_locks, lifecycle, readiness, web_server


class Command(BaseCommand):
    help = "Run the database, the broker, the workers and the web site until interrupted."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets other devices in")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *, host: str, port: int, **options: Any) -> None:
        # These apply until gunicorn sets its own. A shell starts background jobs with SIGINT ignored.
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop_signal, lambda *_: sys.exit())
        if storage.is_shared and settings.DATABASE_URL and not settings.CONFIGURED_SECRET_KEY:
            raise SetupError(
                "Web servers that share a database and a bucket must accept each other's sign-ins: "
                "set MOTIFS_SECRET_KEY to the same long random text on each."
            )
        lifecycle.create_directories()
        with ExitStack() as exit_stack:
            try:
                exit_stack.enter_context(file_locks.acquire_file_lock("serve", fcntl.LOCK_EX | fcntl.LOCK_NB))
            except BlockingIOError:
                raise SetupError(
                    f"A server is already running on {settings.DATA_DIR}: stop it, "
                    f"or set another MOTIFS_HOME."
                ) from None
            listener = web_server.bind_listener(host, port)
            bind_address, port = listener.getsockname()[:2]
            if not settings.CONFIGURED_HOSTS:
                # Other devices may reach this machine by any host name or IP address.
                settings.ALLOWED_HOSTS += [
                    bind_address if ipaddress.ip_address(bind_address).is_loopback else "*"
                ]

            exit_stack.enter_context(lifecycle.ensure_services(lifecycle.WORKER_NAMES))
            if settings.STARTS_WORKERS:
                readiness.wait_for_search_worker()
            startup_message = self.build_startup_message(bind_address, port)
            web_server.WebServer(listener, on_ready=lambda: print(startup_message, flush=True)).run()

    def build_startup_message(self, bind_address: str, port: int) -> str:
        host = "127.0.0.1" if ipaddress.ip_address(bind_address).is_unspecified else bind_address
        base_url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        lines = [f"Motif Search is ready at {base_url}/ (Ctrl-C stops it)."]
        if not users.has_admin():
            public_url = f"https://{settings.CONFIGURED_HOSTS[0].lstrip('.')}" if settings.HTTPS else base_url
            link = public_url + reverse("first-admin", args=[users.get_first_admin_token()])
            lines.append(f"Create the admin account with this one-time link: {link}")
        return "\n".join(lines)
