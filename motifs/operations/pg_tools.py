"""Dump and load the site's database with Postgres's own client programs."""

import os
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from django.db import connection

from motifs.core.errors import MotifsError


def _build_environment() -> dict[str, str]:
    """Return the connection's options, including TLS, as variables: other users can read arguments."""
    connection.ensure_connection()
    return os.environ | {
        option.envvar.decode(): os.fsdecode(option.val)
        for option in connection.connection.pgconn.info
        if option.envvar and option.val and option.val != option.compiled
    }


def _run_tool(tool: Path, *arguments: str, stdout: IO[bytes], stdin: IO[bytes] | None = None) -> str | None:
    """Run `tool`, and return its error message, or None on success."""
    command = [str(tool), "--no-owner", "--no-acl", "--no-comments", *arguments]
    result = subprocess.run(
        command, env=_build_environment(), stdin=stdin, stdout=stdout, stderr=subprocess.PIPE
    )
    message = result.stderr.decode(errors="replace").strip() or f"{tool.name} was stopped."
    return message if result.returncode else None


def dump_database(tools_directory: Path, snapshot: str, output_file: IO[bytes]) -> None:
    options = ["--format=custom", "--compress=1", "--no-password", f"--snapshot={snapshot}"]
    if error := _run_tool(tools_directory / "pg_dump", *options, stdout=output_file):
        raise MotifsError(error)


def load_database(tools_directory: Path, dump_file: IO[bytes], setup_statements: Iterable[str]) -> None:
    """Run `setup_statements` and `dump_file` in one transaction, so a failure or a kill changes nothing."""
    command = [str(tools_directory / "psql"), "--no-psqlrc", "--no-password", "--set=ON_ERROR_STOP=1"]
    error = None
    with tempfile.TemporaryFile() as stderr_file:
        psql = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=stderr_file,
            env=_build_environment(),
        )
        assert psql.stdin
        # If psql stops early, its own message says why.
        with psql, suppress(BrokenPipeError):
            # Not --single-transaction: that commits at the end of the input, even if it was cut short.
            for statement in ("BEGIN", *setup_statements):
                psql.stdin.write(f"{statement};\n".encode())
            error = _run_tool(tools_directory / "pg_restore", "--file=-", stdin=dump_file, stdout=psql.stdin)
            if not error:
                psql.stdin.write(b"COMMIT;\n")
        if psql.returncode:
            stderr_file.seek(0)
            error = stderr_file.read().decode(errors="replace").strip() or "psql was stopped."
    if error:
        raise MotifsError(error)
