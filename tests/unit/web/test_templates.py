"""The layout of `templates/`, and the references to it."""

import re
from pathlib import Path

from django.template.loader import get_template

ROOT = Path(__file__).parents[3]
TEMPLATE_NAME_PATTERN = re.compile(r'"(\w+/[\w/]+\.html(?:#\w+)?)"')


def test_every_template_directory_is_named_after_a_package():
    package_names = {path.parent.name for path in ROOT.glob("motifs/*/__init__.py")}

    assert {path.name for path in (ROOT / "templates").iterdir()} <= package_names


def test_every_template_is_referenced_and_every_reference_compiles():
    templates = list(ROOT.glob("templates/**/*.html"))
    sources = [*ROOT.glob("motifs/**/*.py"), *templates]
    names = {name for path in sources for name in TEMPLATE_NAME_PATTERN.findall(path.read_text())}

    assert {get_template(name).origin.name for name in names} == set(map(str, templates))
