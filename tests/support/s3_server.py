"""A real S3 server on loopback: SeaweedFS, from conda-forge."""

import asyncio
import json
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import boto3
import rattler
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.conf import settings
from filelock import FileLock

from tests.support.helpers import wait_until

ACCESS_KEY, SECRET_KEY = "motifs", "only for this test"
_PORT_OPTIONS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


async def _download_seaweedfs(directory):
    with tempfile.TemporaryDirectory(dir=directory.parent) as download_directory:
        records = await rattler.solve(
            ["conda-forge"],
            ["seaweedfs >=4.18,<5"],
            gateway=rattler.Gateway(cache_dir=Path(download_directory)),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, directory, cache_dir=Path(download_directory), show_progress=False)


def _install_seaweedfs():
    directory = settings.CACHE_DIR / "seaweedfs"
    with FileLock(directory.with_suffix(".lock")):
        if not (directory / "complete").exists():
            asyncio.run(_download_seaweedfs(directory))
            (directory / "complete").touch()
    return directory / "bin/weed"


def _find_free_ports():
    with ExitStack() as exit_stack:
        sockets = {
            name: exit_stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in _PORT_OPTIONS
        }
        return {name: listener.getsockname()[1] for name, listener in sockets.items()}


def build_s3_environment(endpoint, bucket):
    return {
        "MOTIFS_S3_BUCKET": bucket,
        "MOTIFS_S3_ENDPOINT": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def run_s3_server(directory, *buckets):
    """Run a server in `directory` with `buckets`, and yield a boto3 resource."""
    directory.mkdir()
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "motifs", "credentials": keys, "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = _find_free_ports()
    options = (
        "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=64 "
        "-volume.max=40 -volume.minFreeSpace=0 -filer.localSocket=filer.sock "
        "-s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock"
    )
    command = [
        _install_seaweedfs(),
        "server",
        *options.split(),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    s3 = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1").resource(
        "s3",
        endpoint_url=f"http://127.0.0.1:{ports['s3.port']}",
        config=Config(proxies={}, retries={"total_max_attempts": 1}),
    )

    def try_create_bucket(bucket):
        assert server.poll() is None, (directory / "log").read_text()
        with suppress(BotoCoreError, ClientError):
            return s3.create_bucket(Bucket=bucket)
        return None

    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(command, cwd=directory, stdout=log, stderr=log) as server,
    ):
        try:
            for bucket in buckets:
                wait_until(lambda bucket=bucket: try_create_bucket(bucket))
            yield s3
        finally:
            server.kill()
