import subprocess

from tests.support.helpers import write_files


def test_dry_run_exits_cleanly_on_broken_pipe(create_site, tmp_path):
    rows = "SKU,Name\n" + "".join(f"K{number},{'Shawl ' * 20}\n" for number in range(3000))
    source = write_files(tmp_path, {"rows.csv": rows}) / "rows.csv"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    with create_site().start_command("import", source, "--dry-run", **pipes) as command:
        assert command.stdout.readline().startswith("Collection: rows")
        command.stdout.close()
        errors = command.stderr.read()

    assert "Traceback" not in errors
    assert command.returncode == 0
