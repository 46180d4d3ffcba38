import signal
import subprocess
import sys

from tests.support.helpers import (
    get_cloth_samples,
    simulate_photo_jpeg,
    wait_until,
    write_files,
    write_sample_images,
)


def test_backup_of_running_site_restores_same_search_results(create_site, scans_directory, tmp_path):
    site, restored_site = create_site(), create_site("restored")
    backup, photo = tmp_path / "backup.zip", simulate_photo_jpeg(get_cloth_samples(10)[2])
    with site.run_server() as server:
        site.run_command("import", scans_directory, "--public")
        before = server.search_by_image(photo).json()
        site.run_command("backup", backup)
        assert "exists already" in site.run_command("backup", backup, expected_exit_code=1).stderr
        assert "in use" in site.run_command("restore", backup, expected_exit_code=1).stderr
    assert "holds data already" in site.run_command("restore", backup, expected_exit_code=1).stderr
    assert backup.stat().st_mode & 0o077 == 0
    write_files(tmp_path, {"cut.zip": backup.read_bytes()[:-5000]})
    assert (
        "not a whole"
        in restored_site.run_command("restore", tmp_path / "cut.zip", expected_exit_code=1).stderr
    )

    restored_site.run_command("restore", backup)

    with restored_site.run_server() as server:
        after = server.search_by_image(photo).json()
        assert (after["results"], after["styles"]) == (before["results"], before["styles"])
        assert server.client.get(f"/api/sessions/{before['session']}").json() == before
        assert "No faults" in restored_site.run_command("audit", "--dry-run").stdout
        assert (
            "2 searchable"
            in restored_site.run_command(
                "import", write_sample_images(tmp_path / "more", get_cloth_samples(2, seed=2))
            ).stdout
        )


def test_killed_backup_leaves_no_partial_file(tmp_path):
    script = (
        "import django, os, pathlib, sys; django.setup()\n"
        "from motifs.operations.backups import _open_atomic\n"
        "with _open_atomic(pathlib.Path(sys.argv[1])) as file:\n"
        "    file.write(b'half'); os.killpg(0, 9)"
    )

    killed = subprocess.run([sys.executable, "-c", script, tmp_path / "site.zip"], start_new_session=True)

    assert killed.returncode == -signal.SIGKILL
    wait_until(lambda: not list(tmp_path.iterdir()), timeout=20)
