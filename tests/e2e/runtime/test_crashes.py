import http.server
import re
import signal
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest

from tests.support.helpers import (
    encode_test_jpeg,
    get_cloth_samples,
    get_sample_path,
    wait_until,
    write_files,
    write_sample_images,
)

JPEG_1, JPEG_2 = (encode_test_jpeg(cloth.pixels) for cloth in get_cloth_samples(2))


def count_items(server):
    match = re.search(r"(\d+) item", server.client.get("/browse").text)
    return int(match[1]) if match else 0


def kill_processes(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_import_completes_after_sigkill_of_each_process(create_site, tmp_path):
    samples = get_cloth_samples(150)
    # One CPU worker takes small batches, so there is work left after each kill.
    site = create_site(MOTIFS_BACKGROUND_WORKERS="1", CUDA_VISIBLE_DEVICES="")
    with (
        site.run_server() as server,
        site.start_command("import", write_sample_images(tmp_path / "scans", samples), "--public") as command,
    ):

        def wait_for_progress():
            count = wait_until(lambda: count_items(server))
            wait_until(lambda: count_items(server) > count)

        for process_name in ("worker background", "redis-server", "bin/postgres", "supervisord"):
            wait_for_progress()
            kill_processes(site.find_processes(process_name)[:1])
        wait_until(lambda: site.find_processes("supervisord"))
        wait_for_progress()
        assert count_items(server) < len(samples)
        web = psutil.Process(server.process.pid)
        kill_processes([psutil.Process(command.pid), web, *web.children(), *site.find_processes()])

    with site.run_server(port=server.url.rsplit(":", 1)[1]) as server:
        wait_until(lambda: "done" in site.run_command("imports").stdout)
        assert (
            f"{len(samples)} searchable, 0 waiting, 0 duplicate, 0 skipped, 0 failed"
            in site.run_command("imports").stdout
        )
        assert count_items(server) == len(samples)
        assert server.search_by_image(encode_test_jpeg(samples[-3].pixels)).json()["results"][0][
            "file"
        ] == get_sample_path(samples[-3])
        assert "No faults" in site.run_command("audit").stdout
        # Once the last client process is killed, the watchdog stops the services; the fixture waits for that.
        server.process.kill()


def test_file_that_crashes_worker_fails_only_its_entry(create_site, tmp_path):
    site = create_site()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if "deadly" in self.path:
                workers = site.find_processes("worker background")
                kill_processes(
                    w for w in workers if any(c.laddr == self.client_address for c in w.net_connections())
                )
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(JPEG_1)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        rows = "".join(
            f"{name},http://127.0.0.1:{web.server_port}/{name}.jpg\n" for name in ("a", "deadly", "z")
        )
        site.environment["MOTIFS_ALLOW_PRIVATE_DOWNLOADS"] = "1"
        result = site.run_command(
            "import",
            write_files(tmp_path, {"rows.csv": "id,image\n" + rows}) / "rows.csv",
            expected_exit_code=1,
        )
        web.shutdown()

    assert "2 searchable, 0 waiting, 0 duplicate, 0 skipped, 1 failed" in result.stdout
    assert "deadly.jpg: It stopped a worker" in result.stderr


def test_full_disk_pauses_import_until_resumed(create_site, scans_directory):
    site = create_site()
    (site.data_directory / "files").mkdir(parents=True)
    # The small file system exists only in this command's mount namespace.
    mount = 'mount -t tmpfs -o size=64k none "$MOTIFS_HOME/files" && exec "$@"'
    small_disk_command = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*small_disk_command, "true"], env=site.environment, capture_output=True).returncode:
        pytest.skip("This user cannot mount a small disk.")

    paused = create_site(command=[*small_disk_command, *site.command]).run_command(
        "import", scans_directory, expected_exit_code=1
    )

    assert "10 waiting" in paused.stdout
    assert "The disk is full" in paused.stdout
    assert "10 searchable" in site.run_command("imports", "resume", 1).stdout


def test_sigint_cancels_import_and_stops_all_processes(create_site, scans_directory):
    site = create_site()
    with site.start_command(
        "import", scans_directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as command:
        wait_until(lambda: b" files" in command.stderr.buffer.read1())
        command.send_signal(signal.SIGINT)
        output, errors = command.communicate()

    assert "Import 1 is cancelled" in output
    assert "Traceback" not in errors
    assert (command.returncode, site.find_processes()) == (130, [])
