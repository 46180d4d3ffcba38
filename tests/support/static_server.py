"""A static file server that simulates a shop's web site."""

import http.server
import threading
from contextlib import contextmanager
from functools import partial


@contextmanager
def serve_directory(directory, host="127.0.0.1", port=0):
    """Serve `directory` over HTTP, and yield its origin."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer((host, port), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
