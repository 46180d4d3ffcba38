import json
import os
import signal
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import psutil
import pytest

from motifs.runtime import binaries
from tests.support.helpers import encode_test_jpeg, get_cloth_samples, get_sample_path, write_files

CLOTH = get_cloth_samples(10)[2]
PHOTO = encode_test_jpeg(CLOTH.pixels)
OFFLINE_ENVIRONMENT = {"HF_HUB_OFFLINE": "1"}


def get_single_error_line(result):
    assert result.stderr.count("\n") == 1
    return result.stderr


def test_commands_share_services_and_last_exit_stops_them(create_site, scans_directory, tmp_path):
    site = create_site()
    photo = write_files(tmp_path, {"photo.jpg": PHOTO}) / "photo.jpg"
    write_files(scans_directory, {"ikat/cut.jpg": PHOTO[:2000]})

    imported = site.run_command("import", scans_directory, expected_exit_code=1)
    assert "Styles: checks (2), dots (2), ikat (3)" in imported.stdout
    assert "ikat/cut.jpg: This JPEG file is cut short" in imported.stderr
    assert site.find_processes() == []

    site.environment |= OFFLINE_ENVIRONMENT
    with site.run_server() as server:
        assert server.client.get("/healthz").status_code == 200
        assert server.search_by_image(PHOTO).json()["results"] == []
        assert json.loads(site.run_command("search", photo, "--json").stdout)["results"][0][
            "file"
        ] == get_sample_path(CLOTH)
        (scans_directory / "ikat/cut.jpg").unlink()
        assert (
            "0 searchable, 0 waiting, 10 duplicate"
            in site.run_command("import", scans_directory, "--public").stdout
        )
        response_body = server.search_by_image(PHOTO).json()
        assert response_body["results"][0]["file"] == get_sample_path(CLOTH)

        assert "already running" in get_single_error_line(
            site.run_command("serve", "--port", 0, expected_exit_code=1)
        )
        port = server.url.rsplit(":", 1)[1]
        assert f"Port {port} is taken" in get_single_error_line(
            create_site("other").run_command("serve", "--port", port, expected_exit_code=1)
        )
        web = [psutil.Process(server.process.pid), *psutil.Process(server.process.pid).children()]
        assert not any("libtorch" in area.path for process in web for area in process.memory_maps())

        [worker] = site.find_processes("worker search")
        worker.suspend()
        stalled, health = server.search_by_image(PHOTO), server.client.get("/healthz")
        worker.resume()
        assert stalled.status_code == 503
        assert health.status_code == 503
        assert "worker is not answering" in stalled.json()["detail"]
    assert server.process.returncode == 0
    assert site.find_processes() == []
    assert [process for process in web if process.is_running()] == []

    with site.run_server() as server:
        assert server.client.get(f"/api/sessions/{response_body['session']}").json() == response_body
        server.process.send_signal(signal.SIGTERM)
        assert (server.process.wait(), site.find_processes()) == (0, [])


def test_failed_model_download_prints_error_without_traceback(create_site, tmp_path):
    cache = tmp_path / "empty cache"
    if os.geteuid():
        (cache / "motifs").mkdir(parents=True)
        (cache / "motifs" / binaries.get_install_directory().name).symlink_to(
            binaries.install_servers().parent
        )
    site = create_site(XDG_CACHE_HOME=str(cache), HF_HOME=str(cache), **OFFLINE_ENVIRONMENT)

    message = site.run_command("serve", "--port", 0, expected_exit_code=1).stderr

    assert "Traceback" not in message
    assert "download" in message.splitlines()[-1]


def test_wheel_serves_and_imports_with_external_servers(create_site, scans_directory, tmp_path):
    root = Path(__file__).parents[3]
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"]
    subprocess.run(build, cwd=root, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    installed = ["env", "-C", tmp_path / "installed", sys.executable, "-m", "motifs"]

    # Another installation's embedded servers act as the external servers.
    host = create_site("host")
    script = "from django.conf import settings as s; print(s.SOCKETS_DIR, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with host.start_command("shell", "--no-imports", "-c", script, **pipes) as shell_process:
        socket_directory = shell_process.stdout.readline().strip()
        database_environment = {
            "DATABASE_URL": f"postgres://motifs@/postgres?host={socket_directory}/postgres"
        }
        site = create_site(
            command=installed, REDIS_URL=f"unix://{socket_directory}/redis.sock", **database_environment
        )
        with site.run_server() as server:
            assert "nothing to search yet" in server.client.get("/").text
            site.run_command("import", scans_directory, "--public")
            assert server.search_by_image(PHOTO).json()["results"][0]["file"] == get_sample_path(CLOTH)
            assert server.client.get("/static/site.css").status_code == 200
            assert "installed" in site.find_processes("worker search")[0].environ()["PYTHONPATH"]
            assert not (site.data_directory / "postgres").exists()
            assert site.find_processes("redis") == []
        shell_process.communicate("\n")


@pytest.mark.parametrize("setting", ["DATABASE_URL", "REDIS_URL"])
def test_unreachable_server_error_names_its_setting(create_site, setting):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        url = f"postgres://me@{address}/motifs" if setting == "DATABASE_URL" else f"redis://{address}"

        assert f"Check {setting}" in get_single_error_line(
            create_site(**{setting: url}).run_command("imports", expected_exit_code=1)
        )
