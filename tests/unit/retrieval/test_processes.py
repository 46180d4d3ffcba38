import os
from functools import partial

import numpy as np
import pytest

from retrieval.processes import WorkerCrashedError, call_in_subprocess


def test_large_arrays_round_trip_through_subprocess():
    values = np.random.default_rng(0).random(10**6)
    assert call_in_subprocess(os.getpid) != os.getpid()
    np.testing.assert_array_equal(call_in_subprocess(partial(np.negative, values)), -values)


def test_exception_propagates_and_worker_is_reused():
    worker_pid = call_in_subprocess(os.getpid)
    with pytest.raises(ValueError, match="invalid literal"):
        call_in_subprocess(partial(int, "batik"))
    assert call_in_subprocess(os.getpid) == worker_pid


def test_worker_crash_raises_and_next_call_succeeds():
    with pytest.raises(WorkerCrashedError):
        call_in_subprocess(partial(os._exit, 1))
    assert call_in_subprocess(partial(int, "7")) == 7
