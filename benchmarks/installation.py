"""Drive one installation through the `motifs` command and HTTP. Shared by benchmarks and tests."""

import os
import re
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

CHECKOUT_COMMAND = (sys.executable, str(Path(__file__).resolve().parent.parent / "manage.py"))
_HTMX_HEADERS = {"HX-Request": "true", "HX-Boosted": "true"}
_CREATE_ADMIN_SCRIPT = """
from motifs.accounts import users
user, _ = User.objects.update_or_create(username="timer", defaults={{"role": "admin"}})
user.set_password("{password}")
user.save()
print(users.issue_token(user, "Timing"))
"""


def get_page_url(response: httpx.Response) -> str:
    return response.headers.get("HX-Push-Url", response.url.path)


@dataclass
class Server:
    process: subprocess.Popen[str]
    url: str
    client: httpx.Client

    def search_by_image(self, photo: bytes, **fields: Any) -> httpx.Response:
        return self.client.post("/api/search", files={"image": ("photo.jpg", photo)}, data=fields)

    def submit_form(self, path: str, data: dict[str, Any] | None = None, **options: Any) -> httpx.Response:
        """POST `data` to `path` with htmx headers and a CSRF token, following redirects."""
        if "csrftoken" not in self.client.cookies:
            self.client.get("/")
        fields = {"csrfmiddlewaretoken": self.client.cookies["csrftoken"], **(data or {})}
        return self.client.post(path, data=fields, headers=_HTMX_HEADERS, follow_redirects=True, **options)

    def wait_for_backfill(self) -> None:
        while self.client.get("/healthz").json().get("pending"):
            time.sleep(0.2)

    def read_admin_link(self) -> str:
        assert self.process.stdout
        return self.process.stdout.readline().split()[-1]


class Installation:
    def __init__(
        self, data_directory: Path, command: Sequence[str] = CHECKOUT_COMMAND, **settings: str
    ) -> None:
        self.data_directory, self.command = data_directory.resolve(), command
        # Drop inherited settings, which may point to a real site.
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("MOTIFS_", "DATABASE_URL", "REDIS_URL"))
        }
        self.environment = (
            inherited | {"MOTIFS_HOME": str(data_directory), "MOTIFS_SEARCHES_PER_MINUTE": "0"} | settings
        )

    def start_command(self, *arguments: object, **options: Any) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [*self.command, *map(str, arguments)], env=self.environment, text=True, **options
        )

    def run_command(
        self, *arguments: object, expected_exit_code: int = 0
    ) -> subprocess.CompletedProcess[str]:
        command = [*self.command, *map(str, arguments)]
        result = subprocess.run(command, env=self.environment, text=True, capture_output=True, timeout=600)
        if result.returncode != expected_exit_code:
            raise RuntimeError(
                f"{arguments} exited with {result.returncode}:\n{result.stdout}{result.stderr}"
            )
        return result

    @contextmanager
    def run_server(self, port: int = 0) -> Iterator[Server]:
        with self.start_command("serve", "--port", port, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout
                url_match = re.search(r"http://\S+", process.stdout.readline())
                if not url_match:
                    raise RuntimeError(f"`motifs serve --port {port}` printed no URL.")
                with httpx.Client(base_url=url_match[0], timeout=120, trust_env=False) as client:
                    yield Server(process, url_match[0].rstrip("/"), client)
            finally:
                process.send_signal(signal.SIGINT)

    def sign_in_as_admin(self, server: Server) -> None:
        """Authenticate `server.client` with both a session cookie and an API token."""
        password = secrets.token_hex()
        token = self.run_command(
            "shell", "-c", _CREATE_ADMIN_SCRIPT.format(password=password)
        ).stdout.split()[-1]
        server.submit_form("/sign-in", {"username": "timer", "password": password})
        server.client.headers["Authorization"] = f"Bearer {token}"

    @contextmanager
    def run_worker(self, queue: str) -> Iterator[psutil.Process]:
        """Run a standalone worker for `queue`, as on a separate machine."""
        with self.start_command("worker", queue, stdout=subprocess.PIPE, start_new_session=True) as process:
            try:
                assert process.stdout
                if "ready" not in process.stdout.readline():
                    raise RuntimeError(f"`motifs worker {queue}` did not report that it is ready.")
                yield psutil.Process(process.pid)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def find_processes(self, *substrings: str) -> list[psutil.Process]:
        """Return this installation's servers and workers whose command line contains all `substrings`."""
        matches = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if Path(process.cwd()).parent == self.data_directory and all(
                    substring in " ".join(process.cmdline()) for substring in substrings
                ):
                    matches.append(process)
        return sorted(matches, key=psutil.Process.create_time)

    def measure_memory_mb(self, server: Server) -> list[float]:
        """Return the PSS, in which shared pages count once, of the web server, the workers and the rest."""
        master = psutil.Process(server.process.pid)
        web = {master, *master.children()} - {*self.find_processes()}
        workers = set(self.find_processes("motifs worker"))
        sizes = []
        for group in (web, workers, set(self.find_processes()) - workers):
            total = 0
            for process in group:
                with suppress(psutil.NoSuchProcess):
                    total += process.memory_full_info().pss
            sizes.append(total / 10**6)
        return sizes
