"""The progress callback of long-running operations."""

from collections.abc import Callable

# Called with the completed and total step counts.
ProgressCallback = Callable[[int, int], None]


def ignore_progress(done: int, total: int) -> None:
    """Do nothing; the default `ProgressCallback`."""
