import os
import sys

import pytest

from motifs.runtime import installer


def write_fake_python(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo 3.14.8", True),
        ("echo 3.14.10", True),
        ("echo 3.14.1", False),
        ("echo 3.15.1", False),
        # A version manager's shim for a Python that is not selected.
        ("exit 127", False),
    ],
)
def test_only_the_pinned_python_version_is_supported(tmp_path, script, expected):
    assert installer.is_supported_python(write_fake_python(tmp_path / "python", script)) is expected


def test_a_supported_interpreter_is_used_without_a_download(tmp_path):
    assert installer.ensure_python(tmp_path / "python") == sys.executable
    assert list(tmp_path.iterdir()) == []


def test_a_directory_with_other_files_is_not_cleared(tmp_path):
    (tmp_path / "scan.jpg").write_bytes(b"scan")

    with pytest.raises(SystemExit, match="neither empty nor a virtual environment"):
        installer.ensure_environment(tmp_path)

    assert (tmp_path / "scan.jpg").read_bytes() == b"scan"


def test_python_is_downloaded_to_replace_an_environment_of_another_version(tmp_path, monkeypatch):
    environment = tmp_path / "my environment"
    (environment / "bin").mkdir(parents=True)
    (environment / "pyvenv.cfg").touch()
    write_fake_python(environment / "bin/python", "echo 3.11.7")
    is_supported = installer.is_supported_python
    monkeypatch.setattr(
        installer,
        "is_supported_python",
        lambda executable: os.fspath(executable).startswith(str(tmp_path)) and is_supported(executable),
    )

    python = installer.ensure_environment(environment)

    assert is_supported(python)
    assert python.resolve().is_relative_to(tmp_path / "my environment-python")
