import io
import json
import random
import zipfile

import pytest
from django.db import connection

from motifs.core import files
from motifs.core.errors import MotifsError
from motifs.core.storage import storage
from motifs.models import Collection, Image, Item, StoredFile
from motifs.operations import backups, pg_tools
from motifs.runtime import binaries

pytestmark = pytest.mark.no_workers

CONTENT = b"A scan."
SHA256 = backups._copy_and_hash(io.BytesIO(CONTENT), io.BytesIO())
ORIGINAL_NAME = files.get_original_name(SHA256)


@pytest.fixture
def backup_path(tmp_path):
    """A backup of a site with one image. The site is emptied afterwards."""
    item = Item.objects.create(collection=Collection.objects.create(name="Cloths"), key="1")
    file = StoredFile.objects.create(sha256=SHA256, size=7, width=1, height=1, palette=[])
    Image.objects.create(item=item, file=file, position=0)
    files.write_file(ORIGINAL_NAME, CONTENT)
    assert backups.create_backup(tmp_path / "site.zip", binaries.install_clients) == 0

    files.write_file(ORIGINAL_NAME, b"rot")
    assert backups.create_backup(tmp_path / "rotten.zip", binaries.install_clients) == 1
    storage.delete(ORIGINAL_NAME)
    Collection.objects.all().delete()
    return tmp_path / "site.zip"


def rewrite_backup(path, mutate):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    mutate(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def convert_to_format_1(members):
    migrations = json.loads(members["motifs-backup.json"])["migrations"]
    members["motifs-backup.json"] = json.dumps({"format": 1, "migrations": migrations})


@pytest.mark.parametrize("mutate", [lambda members: None, convert_to_format_1], ids=["format 2", "format 1"])
def test_bit_flip_is_rejected_or_harmless(backup_path, mutate, monkeypatch):
    intact_bytes = rewrite_backup(backup_path, mutate).read_bytes()
    directory_offset = intact_bytes.index(b"PK\x01\x02", intact_bytes.rindex(b"motifs-backup.json", 0, -100))
    monkeypatch.setattr(pg_tools, "load_database", lambda *arguments, **options: None)
    rng, rejected_count = random.Random(0), 0

    for offset in range(directory_offset, len(intact_bytes), 2):
        corrupted = bytearray(intact_bytes)
        corrupted[offset] ^= 1 << rng.randrange(8)
        backup_path.write_bytes(corrupted)
        storage.delete(ORIGINAL_NAME)
        try:
            backups.restore_backup(backup_path, binaries.install_clients)
        except MotifsError:
            rejected_count += 1
        else:
            assert files.read_file(ORIGINAL_NAME) == CONTENT

    assert rejected_count >= len(ORIGINAL_NAME) // 2


@pytest.mark.parametrize(
    "mutate",
    [
        lambda members: members.pop(f"files/{ORIGINAL_NAME}"),
        lambda members: members.update({f"files/{ORIGINAL_NAME}": "x"}),
    ],
    ids=["missing", "changed"],
)
def test_member_not_matching_manifest_is_rejected(backup_path, mutate):
    with pytest.raises(MotifsError, match="not a whole"):
        backups.restore_backup(rewrite_backup(backup_path, mutate), binaries.install_clients)


def test_failed_restore_rolls_back_and_can_be_retried(backup_path):
    intact_bytes = backup_path.read_bytes()

    def truncate_dump(members):
        convert_to_format_1(members)
        members["database.dump"] = members["database.dump"][: len(members["database.dump"]) // 2]

    with pytest.raises(MotifsError, match=r"COPY|pg_restore"):
        backups.restore_backup(rewrite_backup(backup_path, truncate_dump), binaries.install_clients)
    assert not Collection.objects.exists()

    backup_path.write_bytes(intact_bytes)
    backups.restore_backup(backup_path, binaries.install_clients)
    assert Collection.objects.get().name == "Cloths"
    assert backups.count_missing_originals() == 0


def test_restore_builds_ivfflat_with_low_maintenance_work_mem(tmp_path):
    with connection.cursor() as cursor:
        cursor.execute(
            "CREATE INDEX large ON motifs_embedding USING ivfflat ((vector::halfvec(64)) halfvec_ip_ops) "
            "WITH (lists = 600)"
        )
        cursor.execute("ALTER DATABASE one_test SET maintenance_work_mem = '1MB'")
        backups.create_backup(tmp_path / "site.zip", binaries.install_clients)

        backups.restore_backup(tmp_path / "site.zip", binaries.install_clients)

        assert "large" in connection.introspection.get_constraints(cursor, "motifs_embedding")


def test_client_programs_inherit_tls_options(monkeypatch):
    options = {"sslrootcert": "/ca.pem", "sslcert": "/me.pem", "sslkey": "/me.key"}
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", connection.settings_dict["OPTIONS"] | options)
    connection.close()

    environment = pg_tools._build_environment()

    assert {name: environment[f"PG{name.upper()}"] for name in options} == options


def test_newer_server_installs_matching_client_programs(monkeypatch):
    monkeypatch.setattr(
        binaries, "_install_packages", lambda install_directory, candidates, *labels: candidates[0][0]
    )

    assert binaries.install_clients(16) == f"postgresql {binaries.DEFAULT_POSTGRES_VERSION}.*"
    assert binaries.install_clients(25) == "postgresql 25.*"
