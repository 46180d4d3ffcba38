"""Slow and malformed requests, sent to a real server."""

import http.client
import socket
from contextlib import ExitStack

import httpx
import pytest

from benchmarks.installation import Installation
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, wait_until

PHOTO = encode_test_jpeg(get_cloth_samples(1)[0].pixels)
MULTIPART_HEADER = "Content-Type: multipart/form-data; boundary=b\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    site = Installation(tmp_path_factory.mktemp("limits") / "home")
    with site.run_server() as server:
        yield server
    wait_until(lambda: not site.find_processes())


def send_raw_request(server, request_head):
    client = socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=30)
    client.sendall(request_head.encode())
    return client


def build_upload_head(path, length):
    return (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{MULTIPART_HEADER}Content-Length: "
        f"{length}\r\n\r\n--b\r\n"
    )


def read_status(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return response.status


@pytest.mark.parametrize(
    "request_head",
    [
        build_upload_head("/api/search", 10**6),
        build_upload_head("/imports/", 10**9),
        "GET / HTTP/1.1\r\nHost: loc",
        "GET /static/site.css HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n",
    ],
    ids=["photo", "import", "headers", "never closing"],
)
def test_server_responds_while_200_clients_stall(server, request_head):
    with ExitStack() as stalled:
        for _ in range(200):
            stalled.enter_context(send_raw_request(server, request_head))
        assert httpx.get(server.url, trust_env=False, timeout=30).status_code == 200
        assert server.search_by_image(PHOTO).status_code == 200


def test_truncated_upload_is_rejected(server):
    with send_raw_request(server, build_upload_head("/api/search", 10**6)) as client:
        client.shutdown(socket.SHUT_WR)
        assert read_status(client) == 400


def test_oversized_upload_returns_413_with_or_without_body(server):
    with send_raw_request(server, build_upload_head("/api/search", 10**9)) as client:
        assert read_status(client) == 413
    response = server.search_by_image(bytes(101 * 10**6))
    assert response.status_code == 413
    assert response.headers["Connection"] == "close"


def test_chunked_upload_is_accepted_up_to_photo_size_limit(server):
    upload_request = server.client.build_request("POST", "/api/search", files={"image": PHOTO})
    headers = {"Content-Type": upload_request.headers["Content-Type"]}
    assert (
        server.client.post("/api/search", content=iter([upload_request.read()]), headers=headers).status_code
        == 200
    )
    oversized_body = (bytes(10**6) for _ in range(101))
    assert server.client.post("/api/search", content=oversized_body, headers=headers).status_code == 411


@pytest.mark.parametrize(
    "parameter",
    [
        *(f"charset={codec}" for codec in ("hex", "rot13", "zlib", "idna", "undefined", "utf-16", '"hex"')),
        "a=b; CHARSET = hex",
        "charset*=utf-8''hex",
        "a*=unknown''x",
        "a*=idna''%ff",
        "a*0=x; a*=y",
    ],
)
def test_charset_header_parameters_are_ignored(server, parameter):
    headers = {"Content-Type": f"text/plain; {parameter}", "Accept": f"text/html; {parameter}"}
    assert 'value="tenun ikät"' in server.client.get("/browse?q=tenun+ik%C3%A4t", headers=headers).text
    assert server.client.get("/no-such-page", headers=headers).status_code == 404
