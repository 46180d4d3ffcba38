import pytest

from retrieval.extraction import devices


@pytest.fixture
def probe_with_driver(monkeypatch):
    monkeypatch.setattr(devices, "_has_cuda_driver", lambda: True)
    return devices.probe_gpu.__wrapped__


def test_gpu_is_unusable_when_probe_fails(probe_with_driver, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    gpu = probe_with_driver()
    assert not gpu.is_usable
    assert "NVIDIA" in gpu.error_message or "CUDA" in gpu.error_message


def test_gpu_is_unusable_when_probe_times_out(probe_with_driver, monkeypatch):
    monkeypatch.setattr(devices, "_PROBE_SCRIPT", "import time; time.sleep(60)")
    monkeypatch.setattr(devices, "_PROBE_TIMEOUT_SECONDS", 0.2)
    assert probe_with_driver() == devices.GpuStatus(False, "the probe timed out after 0.2 s")


def test_gpu_is_usable_when_probe_succeeds(probe_with_driver, monkeypatch):
    monkeypatch.setattr(devices, "_PROBE_SCRIPT", "")
    assert probe_with_driver() == devices.GpuStatus(True)
