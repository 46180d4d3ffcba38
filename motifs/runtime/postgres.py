"""Create the embedded database. Run as a module, it replaces its own process with the Postgres server."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

import psutil
from django.conf import settings

from motifs.core.errors import SetupError
from motifs.runtime.binaries import get_install_directory


def _get_server_account() -> pwd.struct_passwd | None:
    """Return the `nobody` account when running as root, which Postgres refuses; otherwise None."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def _get_data_argument(cluster_directory: Path) -> str:
    # `nobody` may lack access to the parents of `cluster_directory`, but can use it as its working directory.
    return "/proc/self/cwd" if _get_server_account() else str(cluster_directory)


def _chown_to_server(directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    directory.chmod(0o700)
    account = _get_server_account()
    if account and directory.stat().st_uid != account.pw_uid:
        # A copied data directory is owned by root. `directory` itself is changed last, so an interrupted run
        # is repeated.
        for path in [*directory.rglob("*"), directory]:
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)


def create_database() -> None:
    cluster_directory = settings.DATA_DIR / "postgres"
    if cluster_directory.exists():
        return
    staging_directory = cluster_directory.with_suffix(".new")
    shutil.rmtree(staging_directory, ignore_errors=True)
    _chown_to_server(staging_directory)
    account = _get_server_account()
    # Trust authentication is safe because the server listens only on a socket in a private directory.
    options = "--username=motifs --auth=trust --encoding=UTF8 --locale=C --locale-provider=builtin"
    result = subprocess.run(
        [
            get_install_directory() / "bin/initdb",
            *options.split(),
            "--builtin-locale=C.UTF-8",
            _get_data_argument(staging_directory),
        ],
        cwd=staging_directory,
        user=account.pw_uid if account else None,
        group=account.pw_gid if account else None,
        extra_groups=[] if account else None,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise SetupError(f"Could not create the database in {cluster_directory}: {result.stderr.strip()}")
    staging_directory.rename(cluster_directory)


def _remove_stale_locks(cluster_directory: Path, socket_directory: Path) -> None:
    """Delete the lock files of a killed server: a reused PID in them stops Postgres from starting."""
    try:
        holder = psutil.Process(int((cluster_directory / "postmaster.pid").read_text().split()[0]))
        if Path(holder.cwd()) == cluster_directory:
            return
    except OSError, LookupError, ValueError, psutil.Error:
        pass
    for lock in [cluster_directory / "postmaster.pid", *socket_directory.glob("*.lock")]:
        lock.unlink(missing_ok=True)


def run_server() -> None:
    cluster_directory, socket_directory = settings.DATA_DIR / "postgres", settings.SOCKETS_DIR / "postgres"
    _chown_to_server(cluster_directory)
    _chown_to_server(socket_directory)
    _remove_stale_locks(cluster_directory, socket_directory)
    memory_mb = psutil.virtual_memory().total // 2**20
    maintenance_mb = min(memory_mb // 12, 2047)
    shared_mb = shutil.disk_usage("/dev/shm").free // 2**20 if psutil.LINUX else 0
    options = {
        "listen_addresses": "",
        "port": 5432,
        "unix_socket_directories": socket_directory,
        "shared_buffers": f"{min(memory_mb // 8, 4096)}MB",
        "maintenance_work_mem": f"{maintenance_mb}MB",
        "work_mem": "16MB",
        # One for each web server thread, plus the workers'.
        "max_connections": 4 * (settings.MAX_CONCURRENT_SEARCHES + 8) + 100,
        "random_page_cost": 1.1,
        "jit": "off",
        # A parallel index build needs more shared memory than a container usually has.
        "max_parallel_maintenance_workers": settings.CPU_COUNT // 2 if shared_mb > 2 * maintenance_mb else 0,
        # Below this, starting parallel workers costs more than they save, and takes cores from searches.
        "min_parallel_table_scan_size": "1GB",
        # Counting is faster in parallel, up to one process for each core.
        "max_parallel_workers_per_gather": min(settings.CPU_COUNT - 1, 4),
        "max_wal_size": "4GB",
        "effective_cache_size": f"{memory_mb // 2}MB",
    }
    program = str(get_install_directory() / "bin/postgres")
    arguments = [
        program,
        "-D",
        _get_data_argument(cluster_directory),
        *(f"--{name}={value}" for name, value in options.items()),
    ]
    os.chdir(cluster_directory)
    if account := _get_server_account():
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    os.execv(program, arguments)


if __name__ == "__main__":
    run_server()
