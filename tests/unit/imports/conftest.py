import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from motifs.imports.options import ImportOptions
from motifs.imports.plan import ExistingItem
from motifs.imports.planning import build_plan


@pytest.fixture
def make_directory(tmp_path):
    """Returns a function that creates files that contain their own names.

    Planning uses suffixes and never decodes.
    """

    def create_files(*names):
        root = tmp_path / "scans"
        root.mkdir(exist_ok=True)
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(name.encode(errors="surrogateescape"))
        return root

    return create_files


@pytest.fixture
def plan_metadata(tmp_path, make_directory):
    """Returns a function that plans the import of a metadata file, alone or with a directory of `files`.

    Its `options` are named like the command's flags.
    """

    def write_and_plan(content, files=None, name="catalogue.csv", existing_items=(), **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        source, path_option = (path, {}) if files is None else (make_directory(*files), {"catalogue": path})
        return build_plan(
            source,
            ImportOptions.from_json(path_option | options),
            lambda: [ExistingItem(*values) for values in existing_items],
        )

    return write_and_plan


class StubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Host"]))
        self.server.user_agent = self.headers["User-Agent"]
        responses = self.server.responses.get(self.path, [(404, {}, b"")])
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        if callable(response):
            response(self.wfile)
            return
        status, headers, body = response
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class StubServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), StubHandler)
        self.responses = {}
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def add_route(self, path, *responses):
        """Serve `responses` at `path` in order, repeating the last, and return the URL.

        Each is a body, a (status, headers, body) tuple, or a function that writes to the socket.
        """
        self.responses[path] = [
            (200, {}, response) if isinstance(response, bytes) else response for response in responses
        ]
        return self.url + path

    def handle_error(self, request, client_address):
        """Ignore errors, because several tests disconnect deliberately."""


@pytest.fixture
def server():
    with StubServer() as stub_server:
        threading.Thread(target=stub_server.serve_forever, args=(0.01,), daemon=True).start()
        yield stub_server
        stub_server.shutdown()
