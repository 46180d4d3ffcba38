"""Call a function in a child process, which runs in parallel and isolates the caller from crashes.

Child processes are pooled and reused, one for each concurrent caller. They are started with `subprocess`,
because `multiprocessing` does not allow a Celery worker to have children.
"""

import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

_DEFAULT_TIMEOUT_SECONDS = 600
_MAX_FILE_DESCRIPTORS = 1
_CHILD_ENVIRONMENT = {
    # Retain freed memory for the next image: reallocating it from the kernel causes page faults.
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}


class WorkerCrashedError(Exception):
    pass


class _Channel:
    """A socket that transfers pickled objects.

    Arrays are sent as out-of-band buffers. Each is received in one system call, which releases the GIL.
    """

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection

    def send_message(self, message: object) -> None:
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(message, 5, buffer_callback=arrays.append)
        parts = [memoryview(pickled), *(array.raw() for array in arrays)]
        self.socket.sendall(np.array([len(parts), *map(len, parts)], np.int64).data)
        for part in parts:
            self.socket.sendall(part)

    def receive_message(self) -> Any:
        [count] = self._read_bytes(8).view(np.int64)
        pickled, *arrays = (
            self._read_bytes(size).data for size in self._read_bytes(8 * count).view(np.int64)
        )
        return pickle.loads(pickled, buffers=arrays)

    def _read_bytes(self, size: int) -> NDArray[np.uint8]:
        data, offset = np.empty(size, np.uint8), 0
        while offset < size:
            if not (count := self.socket.recv_into(data[offset:].data, 0, socket.MSG_WAITALL)):
                raise EOFError
            offset += count
        return data


class WorkerProcess:
    def __init__(self) -> None:
        parent_socket, child_socket = socket.socketpair()
        with child_socket:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=child_socket.fileno(),
                stdout=subprocess.DEVNULL,
                env=_CHILD_ENVIRONMENT | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                # SIGINT from the terminal reaches only the parent. The child exits when its socket closes.
                process_group=0,
            )
        self._channel, self._usage = _Channel(parent_socket), psutil.Process(self._process.pid)
        self._poller = select.poll()
        self._poller.register(parent_socket, select.POLLIN)
        self.is_reusable = True
        try:
            self._cpu_seconds_before = self._channel.receive_message()
        except EOFError:
            self.stop_process()
            raise ChildProcessError("The worker process exited during startup.") from None

    def wait_for_result(self, timeout: float) -> bool:
        """Return whether a result arrived within `timeout` seconds."""
        return bool(self._poller.poll(1000 * timeout))

    def get_cpu_seconds(self) -> float:
        """Return the CPU time that the current call has used."""
        return sum(self._usage.cpu_times()[:2]) - self._cpu_seconds_before

    def get_memory_bytes(self) -> int:
        return self._usage.memory_info().rss

    def call(
        self, func: object, file_descriptors: Sequence[int], timeout: float, monitor: WorkerMonitor | None
    ) -> Any:
        try:
            socket.send_fds(self._channel.socket, [b"\0"], file_descriptors)
            self._channel.send_message((func, timeout))
            if monitor:
                monitor(self)
            result, self._cpu_seconds_before = self._channel.receive_message()
        except (EOFError, OSError, psutil.Error) as error:
            raise WorkerCrashedError from error
        return result

    def stop_process(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.socket.close()


# A callback that runs during a call. If it raises, the worker process is killed.
WorkerMonitor = Callable[[WorkerProcess], None]

_idle_workers: list[WorkerProcess] = []
os.register_at_fork(after_in_child=_idle_workers.clear)


def call_in_subprocess[R](
    func: Callable[..., R],
    file_descriptors: Sequence[int] = (),
    timeout: float = _DEFAULT_TIMEOUT_SECONDS,
    monitor: WorkerMonitor | None = None,
) -> R:
    """Call `func` with one binary stream for each of `file_descriptors`.

    `func` and its result are pickled.
    """
    # A retry in a new process determines whether `func` caused the first crash.
    for get_worker in (_acquire_worker, WorkerProcess):
        worker = get_worker()
        with suppress(WorkerCrashedError), ExitStack() as cleanup:
            cleanup.callback(worker.stop_process)
            result = worker.call(func, file_descriptors, timeout, monitor)
            if worker.is_reusable:
                cleanup.pop_all()
                _idle_workers.append(worker)
            if isinstance(result, Exception):
                raise result
            return result
    raise WorkerCrashedError("A child process ran out of memory or crashed on both attempts.")


def _acquire_worker() -> WorkerProcess:
    with suppress(IndexError):
        return _idle_workers.pop()
    return WorkerProcess()


def _serve_requests(parent: _Channel) -> None:
    """Run the worker's main loop. Each message to `parent` includes the CPU time used so far."""
    with suppress(OSError):  # Make this process the OOM killer's first choice.
        Path("/proc/self/oom_score_adj").write_text("1000")
    parent.send_message(time.process_time())
    while True:
        _, file_descriptors, _, _ = socket.recv_fds(parent.socket, 1, _MAX_FILE_DESCRIPTORS)
        func, timeout = parent.receive_message()
        # The timer terminates this process even if the parent has died.
        signal.setitimer(signal.ITIMER_REAL, timeout)
        with ExitStack() as stack:
            try:
                result = func(
                    *(
                        stack.enter_context(os.fdopen(file_descriptor, "rb"))
                        for file_descriptor in file_descriptors
                    )
                )
            except Exception as error:
                result = error
        parent.send_message((result, time.process_time()))
        signal.setitimer(signal.ITIMER_REAL, 0)
        del func, result


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve_requests(_Channel(socket.socket(fileno=os.dup(0))))
