"""Fixtures for a site on real Postgres and Redis.

By default a test uses the shared site, with workers, models and a public catalogue of 45 images. A test
marked `no_workers` gets its own empty site, which is fast to create.
"""

import re
from contextlib import contextmanager
from pathlib import Path

import pytest
from django.conf import settings
from django.core.cache import cache
from django.db import connection
from django.test import Client, override_settings
from django.test.testcases import LiveServerThread

from motifs import tasks
from motifs.catalogue import collections
from motifs.celery import SEARCH_QUEUE
from motifs.indexing import backlog, refits
from motifs.models import ChangeSet, Collection, ImportJob, SearchSession, Stage, User
from motifs.runtime import lifecycle, readiness
from tests.support.actions import PUBLIC_SAMPLES, SAMPLE_ITEMS_CSV, run_import
from tests.support.helpers import queued_tasks, wait_until, write_files, write_sample_images

_SOURCE_ROOT = re.escape(str(Path(tasks.__file__).parents[1]))


def _execute_sql(*statements):
    with connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)


@pytest.fixture(scope="session")
def _servers():
    with lifecycle.ensure_services():
        _execute_sql(
            "ALTER SYSTEM SET fsync = off",
            "SELECT pg_reload_conf()",
            f"CREATE DATABASE empty_site TEMPLATE {connection.settings_dict['NAME']}",
        )
        yield
        connection.close()
    # pytest's warning filters do not reach the workers.
    logs = "".join(path.read_text() for path in (settings.DATA_DIR / "logs").glob("*.log"))
    assert re.findall(rf"{_SOURCE_ROOT}/(?:motifs|retrieval)/\S+ \w*Warning: .*", logs) == []


@pytest.fixture(scope="session")
def catalogue_directory(_servers, tmp_path_factory):
    """The directory that the shared site's images were imported from."""
    directory = write_sample_images(tmp_path_factory.mktemp("catalogue"), PUBLIC_SAMPLES)
    with lifecycle.ensure_services(lifecycle.WORKER_NAMES):
        run_import(directory, "Cloths", publish=True)
        readiness.wait_for_search_worker()
        wait_until(lambda: not backlog.has_pending_images(Stage.KEYPOINTS))
        yield directory


@pytest.fixture
def _shared_site(catalogue_directory):
    yield
    for collection in Collection.objects.exclude(name="Cloths"):
        collections.delete_collection(collection)
    ImportJob.objects.filter(state=ImportJob.State.IN_PREVIEW).delete()
    for model in (User, ChangeSet, SearchSession):
        model.objects.all().delete()
    # A refit that is due happens now, so that it cannot disturb a later test.
    wait_until(lambda: refits.refit_index_if_due(after_import=True))


@contextmanager
def _use_empty_database():
    shared_name = connection.settings_dict["NAME"]
    _execute_sql("CREATE DATABASE one_test TEMPLATE empty_site STRATEGY file_copy")
    connection.close()
    connection.settings_dict["NAME"] = "one_test"
    try:
        yield
    finally:
        connection.close()
        connection.settings_dict["NAME"] = shared_name
        _execute_sql("DROP DATABASE one_test WITH (FORCE)")


def _enqueue_in_process(name, args=None, kwargs=None, queue=None, **options):
    if queue == SEARCH_QUEUE:
        pytest.fail(f"{name} needs the search worker: remove this test's `no_workers` mark.")
    queued_tasks.append(lambda: tasks.app.tasks[name](*args or (), **kwargs or {}))


@pytest.fixture
def _empty_site(_servers, tmp_path_factory, monkeypatch):
    """A site with its own database, storage and cache: the shared site may be running concurrently."""
    files_directory = tmp_path_factory.mktemp("site") / "files"
    files_directory.mkdir()
    storage = settings.STORAGES["default"] | {"OPTIONS": {"location": files_directory}}
    cache_settings = settings.CACHES["default"] | {"LOCATION": f"{settings.REDIS_LOCATION}?db=1"}
    with (
        _use_empty_database(),
        override_settings(
            FILES_DIR=files_directory,
            STORAGES=settings.STORAGES | {"default": storage},
            CACHES={"default": cache_settings},
        ),
    ):
        monkeypatch.setattr(tasks.app, "send_task", _enqueue_in_process)
        cache.clear()
        yield
        queued_tasks.clear()


@pytest.fixture(autouse=True)
def _site(request):
    request.getfixturevalue(
        "_empty_site" if request.node.get_closest_marker("no_workers") else "_shared_site"
    )


@pytest.fixture
def sample_items(tmp_path):
    """Items without images, by identifier."""
    collection = run_import(
        write_files(tmp_path, {"rows.csv": SAMPLE_ITEMS_CSV}) / "rows.csv", "Andes", publish=True
    ).collection
    return {item.identifier: item for item in collection.items.all()}


def _create_signed_in_client(name, role):
    client = Client()
    client.force_login(User.objects.create(username=name, role=role))
    return client


@pytest.fixture
def visitor():
    return Client()


@pytest.fixture
def curator():
    return _create_signed_in_client("curator", User.Role.CURATOR)


@pytest.fixture
def admin():
    return _create_signed_in_client("admin", User.Role.ADMIN)


@pytest.fixture
def live_server_url():
    server = LiveServerThread("127.0.0.1", static_handler=lambda application: application)
    server.daemon = True
    server.start()
    server.is_ready.wait()
    yield f"http://127.0.0.1:{server.port}"
    server.terminate()
