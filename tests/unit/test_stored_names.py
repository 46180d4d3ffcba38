"""Pin the identifiers that outlive a release. The expected values are JSON, so refactoring tools skip them.

A change to stored_names.json needs a data migration, or else breaks existing installations or API clients.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import pytest
from django.urls import URLResolver, get_resolver

from motifs import tasks
from motifs.celery import TaskName
from motifs.fields.definitions import FIELDS
from motifs.history import change_log, item_values
from motifs.imports.options import ImportOptions
from motifs.jobs import scheduling
from motifs.models import JobName
from motifs.web.api import api
from motifs.web.decorators import is_visitor_view
from retrieval.features import Features
from retrieval.methods import METHODS
from retrieval.methods.components import STORED_TYPES
from retrieval.query import Hit, Match, MatchKind
from retrieval.ranking.projection import Scaler
from retrieval.serialization import StoredKey, deserialize, get_stored_keys, serialize

EXPECTED = json.loads(Path(__file__).with_name("stored_names.json").read_text())


def iterate_url_patterns(resolver):
    for pattern in resolver.url_patterns:
        yield from iterate_url_patterns(pattern) if isinstance(pattern, URLResolver) else [pattern]


def test_descriptor_and_network_keys_are_stable():
    networks = [network for method in METHODS.values() for network in method.descriptor.networks]

    assert {name: method.descriptor_key for name, method in METHODS.items()} == EXPECTED["descriptor_keys"]
    assert {network.name: network.key for network in networks} == EXPECTED["network_keys"]


def test_dataclass_keys_are_stable():
    classes = {
        "import_options": ImportOptions,
        "match": Match,
        "hit": Hit,
        "scaler": Scaler,
        "features": Features,
    }

    assert {name: list(get_stored_keys(cls)) for name, cls in classes.items()} == EXPECTED["dataclass_keys"]
    assert list(MatchKind) == EXPECTED["match_kinds"]


def test_paper_model_keys_are_stable():
    keys = {name: list(get_stored_keys(cls)) for name, cls in STORED_TYPES.items()}

    assert keys == EXPECTED["paper_model_keys"]


def test_history_keys_are_stable():
    assert sorted(item_values.MODEL_FIELDS) == EXPECTED["item_keys"]
    assert set(FIELDS) - item_values.MODEL_FIELDS.keys() == {"motifs"}
    assert list(change_log.TERM_FIELDS) == EXPECTED["term_keys"]


def test_job_and_task_names_are_stable():
    registered_tasks = sorted(name for name in tasks.app.tasks if not name.startswith("celery."))

    assert sorted(scheduling.JOB_TYPES) == sorted(JobName) == EXPECTED["job_names"]
    assert sorted(TaskName) == EXPECTED["task_names"]
    assert registered_tasks == sorted([*TaskName, *(f"motifs.{name}" for name in JobName)])


def test_api_operation_ids_and_tags_are_stable():
    operations = {
        f"{method.upper()} {path}": [operation["operationId"], *operation["tags"]]
        for path, methods in api.get_openapi_schema()["paths"].items()
        for method, operation in methods.items()
    }

    assert operations == EXPECTED["api_operations"]


def test_only_listed_views_are_translated_and_frameable():
    patterns = iterate_url_patterns(get_resolver())

    url_names = sorted(pattern.name for pattern in patterns if is_visitor_view(pattern.callback))

    assert url_names == EXPECTED["visitor_url_names"]


def test_serialization_uses_stored_keys_and_rejects_others():
    @dataclass
    class Renamed:
        new_name: Annotated[int, StoredKey("old_name")] = 0

    assert serialize(Renamed(1)) == {"old_name": 1}
    assert deserialize(Renamed, {"old_name": 1}) == Renamed(1)
    assert deserialize(Renamed, {}) == Renamed(0)
    with pytest.raises(ValueError, match="new_name"):
        deserialize(Renamed, {"new_name": 1})


def test_field_without_stored_key_is_rejected():
    @dataclass
    class Undeclared:
        value: int

    with pytest.raises(TypeError, match=r"Undeclared\.value"):
        serialize(Undeclared(1))
