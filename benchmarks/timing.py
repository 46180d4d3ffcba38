"""Timing and reporting helpers for the benchmarks."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path


def list_photos(directory: Path) -> list[Path]:
    return sorted(directory.rglob("*.jpg"))


def measure_seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure_ms[T](action: Callable[[T], object], argument: T) -> float:
    return 1000 * measure_seconds(lambda: action(argument))


def measure_median_ms[T](action: Callable[[T], object], inputs: Iterable[T]) -> float:
    return statistics.median(measure_ms(action, argument) for argument in inputs)


def run_baseline(
    script: Path, system: str, photos: Sequence[Path], count: int = 24, options: Sequence[str] = ()
) -> dict[str, float]:
    """Return the baseline's `query_ms` and `images_per_s`, on `count` evenly spaced `photos`."""
    sample = photos[:: max(1, len(photos) // count)][:count]
    command = [sys.executable, str(script), "--system", system, *options, *map(str, sample)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in chain([heading, ["---"] * len(heading)], rows):
        print("| " + " | ".join(row) + " |", flush=True)
