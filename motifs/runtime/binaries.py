"""Install the embedded servers, and Postgres's client programs, from conda-forge."""

import os
import shutil
import sys
from pathlib import Path

import platformdirs
from django.conf import settings
from filelock import FileLock

from motifs.core.errors import SetupError
from motifs.runtime.conda import install_packages

DEFAULT_POSTGRES_VERSION = 18
# In order of preference. Before 0.8.4, a vacuum can damage an HNSW index.
_PGVECTOR_SPECS = ("pgvector >=0.8.4", "pgvector >=0.8")


def _get_cache_directory() -> Path:
    # Root runs Postgres as `nobody`, which cannot access root's cache directory.
    return platformdirs.site_cache_path("motifs") if os.geteuid() == 0 else settings.CACHE_DIR


def _get_cluster_version() -> int:
    """Return the major version of Postgres that wrote the cluster; no other version can open it."""
    version_file = settings.DATA_DIR / "postgres" / "PG_VERSION"
    return int(version_file.read_text()) if version_file.exists() else DEFAULT_POSTGRES_VERSION


def get_install_directory() -> Path:
    return _get_cache_directory() / f"servers-{_get_cluster_version()}"


def install_servers() -> Path:
    """Install Postgres, pgvector and Redis if necessary, and return their `bin` directory."""
    candidates = [
        [f"postgresql {_get_cluster_version()}.*", pgvector, "redis-server"] for pgvector in _PGVECTOR_SPECS
    ]
    advice = ", or set DATABASE_URL and REDIS_URL to servers of your own"
    return _install_packages(get_install_directory(), candidates, "Postgres, pgvector and Redis", advice)


def install_clients(version: int) -> Path:
    """Return a `bin` directory with clients for Postgres `version`; pg_dump refuses a newer server."""
    if version <= _get_cluster_version():
        return install_servers()
    title = f"the client programs of Postgres {version}"
    return _install_packages(
        _get_cache_directory() / f"clients-{version}", [[f"postgresql {version}.*"]], title
    )


def _install_packages(directory: Path, candidates: list[list[str]], title: str, advice: str = "") -> Path:
    """Install the first solvable list in `candidates` into `directory`, and return its `bin` directory."""
    marker_file = directory / "complete"
    if marker_file.exists():
        return directory / "bin"
    # `nobody` must be able to run them whatever root's umask is.
    umask = os.umask(0o022)
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            if not marker_file.exists():
                print(f"Installing {title} (first use only).", file=sys.stderr)
                shutil.rmtree(directory, ignore_errors=True)
                install_packages(directory, candidates)
                marker_file.touch()
    except Exception as error:  # The library's errors share no base class.
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(
            f"Could not download {title} from conda-forge ({cause}): check the network and try again{advice}."
        ) from error
    finally:
        os.umask(umask)
    return directory / "bin"
