"""Project-wide checks of the source tree."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from django.apps import apps
from django.db.migrations.autodetector import MigrationAutodetector
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.state import ProjectState
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from motifs import __version__
from motifs.web.api import api

ROOT = Path(__file__).parents[2]
PACKAGE_DIRECTORIES = sorted(
    {
        str(module.parent.relative_to(ROOT))
        for top in ("motifs", "retrieval", "benchmarks")
        for module in (ROOT / top).rglob("*.py")
    }
)


def test_migrations_match_models():
    """Equivalent to `makemigrations --check`, without a database connection."""
    loader = MigrationLoader(None)

    changes = MigrationAutodetector(loader.project_state(), ProjectState.from_apps(apps)).changes(
        loader.graph
    )

    assert loader.detect_conflicts() == {}
    assert [step.describe() for migration in changes.get("motifs", []) for step in migration.operations] == []


@pytest.mark.parametrize("directory", PACKAGE_DIRECTORIES)
def test_every_package_has_docstring(directory):
    assert ast.get_docstring(ast.parse((ROOT / directory / "__init__.py").read_text()))


def test_web_process_imports_no_ml_libraries():
    code = "import sys, motifs.wsgi, motifs.urls; print(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "motifs.search.searches" in module_names
    assert {"torch", "timm", "onnxruntime", "sklearn", "scipy"}.intersection(module_names) == set()


@pytest.mark.parametrize("arguments", [["--version"], ["version"], ["serve", "--version"]])
def test_the_command_prints_the_package_version(arguments):
    output = subprocess.check_output([sys.executable, "-m", "motifs", *arguments], cwd=ROOT, text=True)

    assert output == f"{__version__}\n"


def test_the_api_and_the_changelog_give_the_package_version():
    assert api.version == __version__
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == __version__


@pytest.mark.parametrize("filename", ["requirements.txt", "requirements-dev.txt"])
def test_every_requirement_is_pinned_to_a_version_that_satisfies_it(filename):
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE))

    for line in (ROOT / filename).read_text().splitlines():
        requirement = Requirement(line.partition("#")[0])
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_the_constraints_hold_no_url():
    assert "://" not in (ROOT / "constraints.txt").read_text()


def test_library_telemetry_is_off(tmp_path):
    code = (
        "import retrieval.extraction.backends.onnx_backend, huggingface_hub.constants as hub;"
        "print(hub.HF_HUB_DISABLE_TELEMETRY)"
    )

    output = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=ROOT, env={"HOME": tmp_path})

    assert output == b"True\n"
    # With telemetry on, importing ONNX Runtime writes a device id under the home directory.
    assert list(tmp_path.iterdir()) == []
