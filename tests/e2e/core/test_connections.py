"""S3 response integrity and Redis TLS verification."""

import base64
import http.server
import os
import socket
import subprocess
import sys
import threading
import zlib

import pytest

from motifs.core.errors import UnavailableError
from motifs.core.s3_storage import BucketStorage
from motifs.runtime import binaries
from tests.support.helpers import wait_until
from tests.support.s3_server import build_s3_environment

CONTENT = bytes(100_000)


@pytest.mark.parametrize("response_body", [CONTENT[:5000], b"x" + CONTENT[1:]], ids=["truncated", "modified"])
def test_corrupt_s3_response_raises_unavailable_error(response_body, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", len(CONTENT))
            if len(response_body) == len(CONTENT):
                self.send_header(
                    "x-amz-checksum-crc32", base64.b64encode(zlib.crc32(CONTENT).to_bytes(4)).decode()
                )
            self.end_headers()
            self.wfile.write(response_body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name, value in build_s3_environment(endpoint, "site").items():
            monkeypatch.setenv(name, value)
        bucket = BucketStorage(bucket_name="site", endpoint_url=endpoint)

        with pytest.raises(UnavailableError):
            bucket.open("originals/a")
        with pytest.raises(UnavailableError):
            bucket.read_range("originals/a", 0, len(CONTENT))
        server.shutdown()


_CONNECT_SCRIPT = """
from django.core.cache import cache
from motifs.celery import app
def broker():
    app.connection_for_write().default_channel.client.ping()
for connect in (lambda: cache.get("a"), broker, lambda: app.backend.client.ping()):
    try:
        connect()
        print("connected")
    except Exception as error:
        print("refused" if "certificate" in str(error).lower() else repr(error))
"""


def test_every_redis_client_verifies_server_certificate(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    bin_directory = binaries.install_servers()
    subprocess.run(
        [bin_directory / "openssl", *request.split(), "-keyout", key, "-out", certificate], check=True
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    options = f"--port 0 --bind 127.0.0.1 --tls-port {port} --tls-auth-clients no --logfile log"
    command = [
        bin_directory / "redis-server",
        *options.split(),
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
    ]

    def connect_all_clients(url):
        environment = os.environ | {"REDIS_URL": url}
        script = [sys.executable, "-c", _CONNECT_SCRIPT]
        return subprocess.check_output(script, env=environment, text=True).splitlines()

    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            wait_until(
                lambda: "Ready" in "".join(log.read_text() for log in tmp_path.glob("log")), timeout=20
            )
            ca_query = f"?ssl_ca_certs={certificate}"
            assert connect_all_clients(f"rediss://127.0.0.1:{port}/0{ca_query}") == ["connected"] * 3
            assert connect_all_clients(f"rediss://127.0.0.1:{port}/0") == ["refused"] * 3
            assert connect_all_clients(f"rediss://localhost:{port}/0{ca_query}") == ["refused"] * 3
        finally:
            server.kill()
