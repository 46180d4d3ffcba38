"""Poll a condition with a timeout."""

import time
from collections.abc import Callable

from motifs.core.errors import SetupError


def wait_until(is_ready: Callable[[], bool], timeout: float, error_message: str) -> None:
    deadline = time.monotonic() + timeout
    while not is_ready():
        if time.monotonic() > deadline:
            raise SetupError(error_message)
        time.sleep(0.05)
