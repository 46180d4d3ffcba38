"""Detect whether this machine has a usable GPU."""

import ctypes
import re
import subprocess
import sys
from functools import cache
from typing import NamedTuple

# A pseudo-device: ONNX Runtime on the CPU, where it is several times faster than torch.
ONNX = "onnx"

# A convolution and a matrix product, to exercise cuDNN and cuBLAS too.
_PROBE_SCRIPT = """
import torch
pixels = torch.ones(1, 1, 8, 8, device="cuda", dtype=torch.float16)
(torch.nn.functional.conv2d(pixels, pixels[..., :3, :3]) @ pixels[0, 0, :6]).sum().item()
"""
_PROBE_TIMEOUT_SECONDS = 120


class GpuStatus(NamedTuple):
    is_usable: bool
    # Why an installed GPU is unusable.
    error_message: str = ""


@cache
def probe_gpu() -> GpuStatus:
    """Run a test operation on the GPU: an outdated driver or an unsupported GPU fails only on first use.

    The probe runs in a subprocess, because a process that has initialised CUDA cannot fork.
    """
    if not _has_cuda_driver():
        return GpuStatus(False)
    try:
        probe = subprocess.run(
            [sys.executable, "-c", _PROBE_SCRIPT],
            capture_output=True,
            text=True,
            timeout=_PROBE_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return GpuStatus(False, f"the probe timed out after {_PROBE_TIMEOUT_SECONDS} s")
    if not probe.returncode:
        return GpuStatus(True)
    errors = re.findall(r"^[\w.]*Error: (.+)", probe.stderr, re.MULTILINE)
    return GpuStatus(False, errors[-1] if errors else f"the probe exited with status {probe.returncode}")


def get_default_device() -> str:
    return "cuda" if probe_gpu().is_usable else ONNX


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
