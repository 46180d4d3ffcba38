"""Point the settings at a temporary data directory before anything reads them."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

import django
from hypothesis import settings

_temporary_directory = Path(tempfile.mkdtemp(prefix="motifs-tests-"))
atexit.register(shutil.rmtree, _temporary_directory, ignore_errors=True)

for _name in [name for name in os.environ if name.startswith(("MOTIFS_", "DATABASE_URL", "REDIS_URL"))]:
    del os.environ[_name]
os.environ.update(
    DJANGO_SETTINGS_MODULE="motifs.settings",
    # Too long for a socket's path, and with characters that are special in shells and configuration files.
    MOTIFS_HOME=str(_temporary_directory / ("a long folder's name; 100% é " * 4).strip() / "home"),
    MOTIFS_ALLOWED_HOSTS="testserver",
    MOTIFS_SEARCHES_PER_MINUTE="0",
    MOTIFS_ALLOW_PRIVATE_DOWNLOADS="1",
    # Only the tests of text-to-image search need this large model.
    MOTIFS_SIGLIP="0",
    OPENBLAS_NUM_THREADS="1",
    # Torch's idle threads would spin on the core that another test file is using.
    OMP_NUM_THREADS="1",
)
django.setup()

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
