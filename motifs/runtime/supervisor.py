"""Control the supervisord that runs one data directory's servers and workers."""

import configparser
import contextlib
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import xmlrpc.client
from collections.abc import Iterable
from http.client import HTTPException
from pathlib import Path
from typing import Any

import psutil
from django.conf import settings
from supervisor.xmlrpc import Faults, SupervisorTransport

import motifs
from motifs.core.errors import SetupError
from motifs.runtime.binaries import get_install_directory
from motifs.runtime.polling import wait_until

RUN_DIR = settings.DATA_DIR / "run"
LOGS_DIR = settings.DATA_DIR / "logs"
_SOCKET_PATH = settings.SOCKETS_DIR / "supervisor.sock"
_SESSION_FILE = RUN_DIR / "session"
_CONFIGURATION_HASH = hashlib.sha256(
    f"{settings.DATABASE_URL} {settings.REDIS_URL} {settings.STORAGES['default']}".encode()
).hexdigest()


def _build_program_commands() -> dict[str, str]:
    """Executables are found on PATH, so no user path needs escaping in the configuration."""
    python = Path(sys.executable).name
    redis = (
        f"--port 0 --unixsocket {settings.REDIS_SOCKET} --unixsocketperm 700 --save '' --set-proc-title no"
    )
    return {
        "postgres": f"{python} -m motifs.runtime.postgres",
        "redis": f"redis-server {redis}",
        "search": f"{python} -m motifs worker search --embedded",
        "background": f"{python} -m motifs worker background --embedded",
        "watchdog": f"{python} -m motifs.runtime.watchdog",
    }


def _write_configuration() -> Path:
    configuration = configparser.RawConfigParser()
    configuration["supervisord"] = {
        "nodaemon": "true",
        "silent": "true",
        "logfile": "../logs/supervisor.log",
        "identifier": _CONFIGURATION_HASH,
        "nocleanup": "true",
    }
    configuration["unix_http_server"] = {"file": str(_SOCKET_PATH), "chmod": "0700"}
    configuration["rpcinterface:supervisor"] = {
        "supervisor.rpcinterface_factory": "supervisor.rpcinterface:make_main_rpcinterface"
    }
    for name, command in _build_program_commands().items():
        configuration[f"program:{name}"] = {
            "command": command,
            "autostart": "false",
            "autorestart": "true",
            "startretries": "1000",
            "redirect_stderr": "true",
            "stdout_logfile": f"../logs/{name}.log",
            "stdout_logfile_maxbytes": "5MB",
            "stdout_logfile_backups": "2",
        }
    path = RUN_DIR / "supervisord.conf"
    with path.open("w") as file:
        configuration.write(file)
    return path


def _connect_rpc() -> Any:
    transport = SupervisorTransport(None, None, f"unix://{_SOCKET_PATH}")
    return xmlrpc.client.ServerProxy("http://localhost", transport)


def _create_socket_directory() -> None:
    settings.SOCKETS_DIR.mkdir(mode=0o700, exist_ok=True)
    if settings.SOCKETS_DIR.lstat().st_uid != os.geteuid():
        raise SetupError(f"{settings.SOCKETS_DIR} belongs to another user: remove it and try again.")
    if os.geteuid() == 0:
        # Postgres, running as `nobody`, must traverse it to reach its private subdirectory.
        settings.SOCKETS_DIR.chmod(0o711)


def is_running() -> bool:
    _create_socket_directory()
    try:
        with _connect_rpc() as rpc:
            identity = rpc.supervisor.getIdentification()
    except OSError, HTTPException, xmlrpc.client.Error:
        return False
    if identity != _CONFIGURATION_HASH:
        raise SetupError(
            "This home is in use with another DATABASE_URL, REDIS_URL or MOTIFS_S3_BUCKET: "
            "use the same ones here."
        )
    return True


def _find_managed_processes() -> list[psutil.Process]:
    """Return the processes in the last supervisord's session. Ids are reused, so the cwd must match too."""
    session_id = _SESSION_FILE.read_text() if _SESSION_FILE.exists() else ""
    processes = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if str(os.getsid(process.pid)) == session_id and Path(process.cwd()).parent == settings.DATA_DIR:
                processes.append(process)
    return processes


def stop_all_processes() -> None:
    """Signal each process directly, which also works after supervisord was killed.

    Only Postgres needs a clean shutdown: it records all work in progress, and Redis persists nothing.
    """
    child_processes = set(psutil.Process().children()).intersection(_find_managed_processes())

    def signal_remaining_processes() -> bool:
        """Signal the remaining processes, and return whether there were none."""
        others = [process for process in _find_managed_processes() if process.pid != os.getpid()]
        # supervisord is the oldest. It goes first, or it would restart the rest.
        for process in sorted(others, key=psutil.Process.create_time):
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGINT if process.name() == "postgres" else signal.SIGKILL)
        return not others

    wait_until(
        signal_remaining_processes, 120, f"The database will not stop: see {LOGS_DIR / 'postgres.log'}."
    )
    # A supervisord that this process started would otherwise linger as a zombie.
    psutil.wait_procs(list(child_processes), timeout=5)
    shutil.rmtree(settings.SOCKETS_DIR, ignore_errors=True)


def launch_supervisord() -> None:
    stop_all_processes()
    _create_socket_directory()
    path = [Path(sys.executable).parent, get_install_directory() / "bin", os.environ.get("PATH", os.defpath)]
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    environment = {
        **os.environ,
        "MOTIFS_HOME": str(settings.DATA_DIR),
        "PATH": os.pathsep.join(map(str, path)),
        # The children must import this same package, even from a checkout that is not installed.
        "PYTHONPATH": os.pathsep.join([str(Path(motifs.__file__).resolve().parent.parent), *inherited]),
    }
    with (LOGS_DIR / "supervisor.log").open("a") as log:
        # Its own session keeps one command's Ctrl-C from reaching servers that others still use.
        process = subprocess.Popen(
            [sys.executable, "-m", "supervisor.supervisord", "-c", _write_configuration().name],
            cwd=RUN_DIR,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    _SESSION_FILE.write_text(str(process.pid))
    wait_until(is_running, 30, f"The servers did not start: see {LOGS_DIR / 'supervisor.log'}.")


def start_programs(names: Iterable[str]) -> None:
    for name in names:
        try:
            with _connect_rpc() as rpc:
                rpc.supervisor.startProcess(name, False)
        except xmlrpc.client.Fault as fault:
            if fault.faultCode != Faults.ALREADY_STARTED:
                raise SetupError(f"Could not start {name} ({fault.faultString}): see {LOGS_DIR}.") from fault
