"""The installation's data directory (`MOTIFS_HOME`), and the paths and secret key derived from it."""

import hashlib
import os
import secrets
from pathlib import Path

import platformdirs
from filelock import FileLock

from motifs.core.errors import SetupError


def ensure_data_directory() -> Path:
    """Return the data directory, creating it if it does not exist."""
    data_directory = (
        Path(os.environ.get("MOTIFS_HOME") or platformdirs.user_data_path("motifs")).expanduser().resolve()
    )
    try:
        data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"Cannot create {data_directory} ({error.strerror}): set MOTIFS_HOME to another folder."
        ) from error
    return data_directory


def get_socket_directory(data_directory: Path) -> Path:
    """Return the directory for the Unix sockets of `data_directory`.

    A socket path is limited to about 100 bytes, so it cannot be inside `data_directory`. TMPDIR is ignored
    because all commands that share a data directory must compute the same path.
    """
    return Path("/tmp") / f"motifs-{os.geteuid()}-{hashlib.sha256(bytes(data_directory)).hexdigest()[:16]}"


def get_or_create_secret_key(data_directory: Path) -> str:
    path = data_directory / "secret-key"
    try:
        with FileLock(data_directory / "secret-key.lock"):
            path.touch(mode=0o600)
            if not path.read_text():
                path.write_text(secrets.token_urlsafe(50))
            return path.read_text()
    except OSError as error:
        raise SetupError(
            f"Cannot write in {data_directory} ({error.strerror}): set MOTIFS_HOME to another folder."
        ) from error
