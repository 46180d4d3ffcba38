import email.utils
import gzip
import io
import socket
import threading
import time

import pytest

from motifs.imports.sources import downloads
from motifs.imports.sources.downloads import (
    DownloadLimits,
    download_file,
    is_public_address,
    parse_retry_after,
)
from motifs.imports.sources.fetching import FetchError, fetch_file


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    delays = []
    monkeypatch.setattr(downloads.time, "sleep", delays.append)
    return delays


def download_bytes(url, **limits):
    download_file(url, buffer := io.BytesIO(), True, DownloadLimits(**limits))
    return buffer.getvalue()


def test_redirects_are_followed_up_to_limit(server):
    server.add_route("/b.jpg", b"image")
    assert download_bytes(server.add_route("/a", (302, {"Location": "b.jpg"}, b"moved"))) == b"image"
    with pytest.raises(FetchError, match="redirects more than 10"):
        download_bytes(server.add_route("/loop", (301, {"Location": "/loop"}, b"")))
    with pytest.raises(FetchError, match="http and https"):
        download_bytes(server.add_route("/away", (302, {"Location": "ftp://127.0.0.1/a.jpg"}, b"")))


def test_retries_honour_retry_after_and_restart_download(server, retry_delays):
    truncated_response = (200, {"Content-Length": 99}, b"half of the first try")
    url = server.add_route(
        "/a.jpg", (429, {"Retry-After": 7}, b""), (503, {}, b""), truncated_response, b"image"
    )
    assert download_bytes(url) == b"image"
    assert retry_delays == [7, 2, 4]


def test_retry_after_accepts_http_date():
    assert parse_retry_after(email.utils.formatdate(time.time() + 9000, usegmt=True)) == pytest.approx(
        9000, abs=900
    )
    assert parse_retry_after("Wed, 21 Oct 2015 07:28:00 GMT") == 0
    assert parse_retry_after("soon") is None


@pytest.mark.parametrize(
    ("response", "message", "attempt_count"),
    [
        ((404, {}, b""), "404 Not Found", 1),
        ((500, {}, b""), "500 Internal Server Error", 4),
        ((429, {"Retry-After": 3600}, b""), "again in 3,600 seconds", 1),
        ((200, {"Content-Length": 10**12}, b""), "larger than", 1),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(9000))), "larger than", 1),
        (lambda stream: stream.write(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(9000)), "larger than", 1),
        (b"\n<!DOCTYPE html><html>Viewer</html>", "gives a web page", 1),
        ((403, {}, b""), "set MOTIFS_CONTACT", 1),
    ],
    ids=range(8),
)
def test_download_error_states_cause(server, response, message, attempt_count):
    with pytest.raises(FetchError, match=message):
        download_bytes(server.add_route("/a.jpg", response), max_bytes=1000)
    assert len(server.requests) == attempt_count


def test_unresponsive_server_times_out(server):
    released = threading.Event()
    with pytest.raises(FetchError, match="did not answer in time"):
        download_bytes(
            server.add_route("/a.jpg", lambda stream: released.wait(30)), read_timeout=0.05, max_attempts=1
        )
    released.set()


@pytest.mark.parametrize("prefix", [b"HTTP/1.0 200 OK\r\nX-Slow: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_slow_response_hits_total_timeout(server, prefix):
    def write_slowly(stream):
        stream.write(prefix)
        while not threading.Event().wait(0.01):
            stream.write(b"x")

    with pytest.raises(FetchError, match=r"longer than 0\.2 seconds"):
        download_bytes(server.add_route("/a.jpg", write_slowly), total_timeout=0.2)


def test_only_global_ip_addresses_are_public():
    private = (
        "127.0.0.1 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 255.255.255.255 "
        ":: ::1 fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::"
    )
    assert list(filter(is_public_address, private.split())) == []
    assert all(map(is_public_address, ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"]))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_private_ip_addresses_are_rejected_before_connecting(server, host):
    with pytest.raises(FetchError, match="private address"):
        fetch_file(server.add_route("/a.jpg", b"image").replace("127.0.0.1", host), io.BytesIO())
    assert server.requests == []


def test_redirect_to_private_ip_address_is_rejected(server, monkeypatch):
    is_public_results = iter([True, False])
    monkeypatch.setattr(downloads, "is_public_address", lambda address: next(is_public_results))
    url = server.add_route("/a", (302, {"Location": server.add_route("/private", b"secret")}, b""))
    with pytest.raises(FetchError, match="private address"):
        fetch_file(url, io.BytesIO())
    assert [path for path, _ in server.requests] == ["/a"]


def test_connection_uses_validated_ip_address(server, monkeypatch):
    resolved_hosts = []
    getaddrinfo = socket.getaddrinfo

    def resolve_to_loopback(host, *arguments, **options):
        resolved_hosts.append(host)
        return getaddrinfo("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_to_loopback)
    assert (
        download_bytes(server.add_route("/a.jpg", b"image").replace("127.0.0.1", "museum.test")) == b"image"
    )
    assert resolved_hosts == ["museum.test", "127.0.0.1"]
    assert server.requests == [("/a.jpg", f"museum.test:{server.server_port}")]


@pytest.mark.parametrize(
    ("contact", "hosts", "prefix"),
    [
        ("staff@example.org", "motifs.example.org", "MotifSearch (staff@example.org) httpx/"),
        ("", "192.0.2.1,nas.local,motifs.example.org", "MotifSearch (https://motifs.example.org/) httpx/"),
        ("é\r\nX: 1", "", "MotifSearch (%C3%A9%0D%0AX: 1) httpx/"),
        ("", "", "MotifSearch httpx/"),
    ],
)
def test_user_agent_includes_contact(server, monkeypatch, contact, hosts, prefix):
    monkeypatch.setenv("MOTIFS_CONTACT", contact)
    monkeypatch.setenv("MOTIFS_ALLOWED_HOSTS", hosts)
    download_bytes(server.add_route("/a.jpg", b"image"))
    assert server.user_agent.startswith(prefix)
