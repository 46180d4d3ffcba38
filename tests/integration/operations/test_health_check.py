import pytest
from celery.utils.dispatch import Signal

from motifs.management.commands import worker
from tests.support.actions import PUBLIC_SAMPLES, post_api_search
from tests.support.helpers import encode_test_jpeg


def test_health_check_fails_when_decoder_is_unavailable(visitor, monkeypatch):
    monkeypatch.setattr("retrieval.processes._idle_workers", [])
    monkeypatch.setattr("sys.executable", "false")
    assert visitor.get("/healthz").status_code == 503
    assert post_api_search(visitor, encode_test_jpeg(PUBLIC_SAMPLES[0].pixels)).status_code == 503


@pytest.mark.parametrize(("embedded", "status"), [(True, 503), (False, 200)])
def test_health_check_waits_for_embedded_gpu_worker_warm_up(visitor, monkeypatch, embedded, status):
    process_started = Signal()
    monkeypatch.setattr(worker, "worker_process_init", process_started)
    worker._register_process_warm_up(embedded)
    warm_up_response = visitor.get("/healthz")

    process_started.send(None)

    assert warm_up_response.status_code == status
    assert visitor.get("/healthz").status_code == 200
