"""Multi-host deployments, simulated by data directories that share only Postgres, Redis and an S3 bucket."""

import io
import os
import re
import shutil
import signal
import socket
import subprocess
import zipfile
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest

from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    wait_until,
    write_sample_images,
)
from tests.support.s3_server import build_s3_environment, run_s3_server

SCANS, UPLOADED, ZIPPED = get_cloth_samples(40)[:36], get_cloth_samples(40)[36:38], get_cloth_samples(40)[38:]


@pytest.fixture
def s3(tmp_path):
    with run_s3_server(tmp_path / "s3", "site", "restored") as server:
        yield server


@pytest.fixture
def shared_environment(create_site, s3):
    """The environment of every host. An extra installation's embedded servers act as the external ones."""
    script = "from django.conf import settings as s; print(s.SOCKETS_DIR, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with create_site("servers").start_command(
        "shell", "--no-imports", "-c", script, **pipes
    ) as shell_process:
        socket_directory = shell_process.stdout.readline().strip()
        yield build_s3_environment(s3.meta.client.meta.endpoint_url, "site") | {
            "DATABASE_URL": f"postgres://motifs@/postgres?host={socket_directory}/postgres",
            "REDIS_URL": f"unix://{socket_directory}/redis.sock",
            "MOTIFS_SECRET_KEY": "the same on every web server",
            "MOTIFS_START_WORKERS": "0",
            "MOTIFS_BACKGROUND_WORKERS": "1",
            "CUDA_VISIBLE_DEVICES": "",
        }
        shell_process.communicate("\n")


def upload_and_import(first, second, token, *parts):
    """Upload `parts` and start the import, alternating requests between the two web servers."""
    for server, (path, content) in zip((first, second), parts, strict=False):
        response = server.submit_form(
            "/imports/files", {"upload": token, "paths": path}, files={"files": content}
        )
        assert response.status_code == 204
    preview = first.submit_form("/imports/", {"upload": token, "collection": "Cloths"})
    assert "<strong>2</strong> new records" in preview.text
    selected_options = re.findall(
        r'<select name="([\w-]+)"(?:(?!</select>).)*?value="([^"]*)" selected', preview.text, re.S
    )
    assert second.submit_form(preview.url.path, dict(selected_options) | {"start": ""}).status_code == 200


def build_zip(samples):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for cloth in samples:
            archive.writestr(get_sample_path(cloth), encode_test_jpeg(cloth.pixels))
    return buffer.getvalue()


def test_hosts_share_import_and_recover_from_killed_worker(create_site, shared_environment, s3, tmp_path):
    def create_host(name, **settings):
        return create_site(name, **shared_environment | settings)

    def count_rows(from_clause):
        return database.execute(f"SELECT count(*) FROM {from_clause}").fetchone()[0]

    def count_claims():
        return count_rows("(SELECT DISTINCT claim FROM motifs_importentry WHERE claim IS NOT NULL) AS claims")

    def suspend_during_batch(worker):
        os.killpg(worker.pid, signal.SIGSTOP)
        return count_claims() or os.killpg(worker.pid, signal.SIGCONT)

    cli_host, scans = create_host("office"), write_sample_images(tmp_path / "scans", SCANS)
    with ExitStack() as exit_stack:
        database = exit_stack.enter_context(
            psycopg.connect(shared_environment["DATABASE_URL"], autocommit=True)
        )
        command = exit_stack.enter_context(
            cli_host.start_command("import", scans, "--collection", "Cloths", "--public")
        )
        exit_stack.callback(command.kill)
        web, other_web = (
            exit_stack.enter_context(create_host(name).run_server()) for name in ("web", "other web")
        )
        wait_until(lambda: count_rows("motifs_importentry"))

        password = dict.fromkeys(("password1", "password2"), "a long password")
        web.submit_form(web.read_admin_link(), {"username": "ada", **password})
        other_web.client.cookies = web.client.cookies
        upload_and_import(
            web,
            other_web,
            "a" * 32,
            *((f"Drop/{get_sample_path(c)}", encode_test_jpeg(c.pixels)) for c in UPLOADED),
        )
        upload_and_import(other_web, web, "b" * 32, ("More cloths é.zip", build_zip(ZIPPED)))

        # No worker has started yet, and none can now read a file where it was planned.
        moved_directory = scans.rename(tmp_path / "hidden")
        for host_name in ("web", "other web"):
            shutil.rmtree(tmp_path / host_name / "files/uploads")
        killed_worker = exit_stack.enter_context(create_host("doomed").run_worker("background"))
        wait_until(lambda: count_rows("motifs_image"))
        wait_until(lambda: suspend_during_batch(killed_worker))
        exit_stack.enter_context(create_host("survivor").run_worker("background"))
        wait_until(
            lambda: (
                count_claims() == 2
                or count_rows("motifs_importentry WHERE claim IS NULL AND state = 'waiting'") == 0
            )
        )
        os.killpg(killed_worker.pid, signal.SIGKILL)

        assert web.client.get("/healthz").status_code == 503
        exit_stack.enter_context(create_host("searcher").run_worker("search"))
        assert command.wait() == 0
        wait_until(lambda: count_rows("motifs_importjob WHERE state = 'done'") == 3)
        assert count_rows("motifs_importentry WHERE attempts = 2")
        for cloth in get_cloth_samples(40):
            top_result = other_web.search_by_image(encode_test_jpeg(cloth.pixels)).json()["results"][0]
            assert (top_result["file"], top_result["same_cloth"]) == (get_sample_path(cloth), True)
        assert web.client.get(top_result["thumbnail"].replace("thumbnail", "page")).status_code == 200
        assert web.client.get(f"/images/{top_result['image']}/original").content == encode_test_jpeg(
            cloth.pixels
        )
        wait_until(lambda: web.client.get("/healthz").json().get("pending") == 0)
        wait_until(lambda: not list(s3.Bucket("site").objects.filter(Prefix="uploads/")))
        assert not [path for path in tmp_path.glob("*/files/**/*") if path.is_file() and path.stat().st_size]

        dry_run = cli_host.run_command(
            "import", moved_directory.rename(scans), "--collection", "Cloths", "--dry-run"
        )
        assert "Files: 0 to read, 36 already held" in dry_run.stdout

    [deleted_object] = s3.Bucket("site").objects.filter(Prefix="keypoints/").limit(1)
    deleted_object.delete()
    cli_host.run_command("backup", tmp_path / "site.zip")
    restored = create_site(
        "restored", **build_s3_environment(shared_environment["MOTIFS_S3_ENDPOINT"], "restored")
    )
    restored.run_command("restore", tmp_path / "site.zip")
    s3.Object("restored", "originals/00/stray").put(Body=b"stray")
    audit = restored.run_command("audit", expected_exit_code=1)
    assert "originals/00/stray: no record names this file" in audit.stdout
    assert "Faults repaired: 1. Faults that remain: 1." in audit.stderr


def test_misconfigured_host_error_names_missing_setting(create_site):
    def get_error_line(*command, **settings):
        [line] = create_site(**settings).run_command(*command, expected_exit_code=1).stderr.splitlines()
        return line

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        servers = {"DATABASE_URL": f"postgres://me@{address}/motifs", "REDIS_URL": f"redis://{address}"}
        bucket = build_s3_environment(f"http://{address}", "site")

        assert "set MOTIFS_S3_BUCKET as on the web server" in get_error_line(
            "worker", "background", **servers
        )
        assert "the bucket cannot be used" in get_error_line("worker", "background", **servers, **bucket)
        assert "set MOTIFS_SECRET_KEY" in get_error_line("serve", **servers, **bucket)


def test_documented_deployment_settings_pass_django_checks(create_site):
    page = (Path(__file__).parents[3] / "docs/deployment.md").read_text()
    block = page.partition("# /etc/motifs.env\n")[2].partition("```")[0]
    settings = dict(re.findall(r"^(\w+)=(.*)$", block, re.M))
    del settings["MOTIFS_HOME"], settings["XDG_CACHE_HOME"]

    assert "no issues (0 silenced)" in create_site(**settings).run_command("check", "--deploy").stdout
