"""Measure throughput, memory and search latency while importing a large directory."""

import argparse
import itertools
import multiprocessing
import random
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.installation import Installation, Server
from benchmarks.timing import list_photos, measure_median_ms, measure_ms, print_table, run_baseline
from retrieval.decoding import decode
from tests.support.helpers import simulate_phone_photo

_SECONDS_BETWEEN_SEARCHES = 10
_INTERVAL_COUNT = 5


@dataclass(frozen=True)
class Measurement:
    elapsed_seconds: float
    image_count: int
    search_ms: float
    workers_mb: float
    command_mb: float


def measure_rss_mb(processes: list[psutil.Process]) -> float:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 1e6


def _generate_file(source: Path, target: Path, seed: int) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        simulate_phone_photo(decode(source).pixels, seed).save(target, quality=85)


def generate_files(sources: list[Path], directory: Path, count: int) -> list[Path]:
    """Write `count` rotated 448 px crops of `sources` to the class subdirectories of `directory`."""
    sampled = random.Random(0).choices(sources, k=count)
    targets = [directory / source.parent.name / f"{number}.jpg" for number, source in enumerate(sampled)]
    with multiprocessing.Pool() as pool:
        pool.starmap(_generate_file, zip(sampled, targets, itertools.count()))
    return targets


def format_interval_row(measurements: list[Measurement]) -> list[str]:
    first, last = measurements[0], measurements[-1]
    return [
        f"{first.image_count:,} to {last.image_count:,}",
        f"{(last.image_count - first.image_count) / (last.elapsed_seconds - first.elapsed_seconds):.1f}",
        f"{statistics.median(measurement.search_ms for measurement in measurements):.0f}",
        f"{statistics.median(measurement.workers_mb for measurement in measurements):.0f}",
        f"{statistics.median(measurement.command_mb for measurement in measurements):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="a directory of images, to make the distinct files from")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument(
        "--scratch", type=Path, required=True, help="for the files, which are reused, and the site's data"
    )
    parser.add_argument("--photos", type=Path, required=True, help="a directory of photos to search with")
    parser.add_argument("--baseline", type=Path, required=True, help="the script that times the baseline")
    options = parser.parse_args()
    files = generate_files(list_photos(options.sources), options.scratch / "files", options.count)
    photos = [photo.read_bytes() for photo in list_photos(options.photos)]
    baseline_rate = run_baseline(options.baseline, "inception", files)["images_per_s"]

    measurements = []
    # SigLIP 2 would start as the import ends, and the site would not be idle.
    site = Installation(Path(tempfile.mkdtemp(dir=options.scratch)), MOTIFS_SIGLIP="0")
    with site.run_server() as server:

        def search_by_image(photo: bytes) -> None:
            server.search_by_image(photo).raise_for_status()

        start = time.monotonic()
        with site.start_command(
            "import", options.scratch / "files", "--public", stdout=subprocess.DEVNULL
        ) as command:
            for photo in itertools.cycle(photos):
                with suppress(subprocess.TimeoutExpired):
                    command.wait(_SECONDS_BETWEEN_SEARCHES)
                    break
                search_ms = measure_ms(search_by_image, photo)
                count = re.findall(r"([\d,]+) item", server.client.get("/browse").text)[0].replace(",", "")
                workers = site.find_processes("worker background")
                command_processes = [psutil.Process(command.pid)]
                measurements.append(
                    Measurement(
                        time.monotonic() - start,
                        int(count),
                        search_ms,
                        measure_rss_mb(workers),
                        measure_rss_mb(command_processes),
                    )
                )
        elapsed_seconds = time.monotonic() - start
        if command.returncode:
            raise SystemExit("The import failed.")
        keypoints_ms = measure_ms(Server.wait_for_backfill, server)
        idle_ms = measure_median_ms(search_by_image, photos)

    step = max(1, len(measurements) // _INTERVAL_COUNT)
    intervals = [measurements[first : first + step + 1] for first in range(0, len(measurements) - 1, step)]
    print_table(
        ("Images", "Images/s", "Search, ms", "Workers, MB", "Command, MB"),
        map(format_interval_row, intervals),
    )
    rate = len(files) / elapsed_seconds
    import_latencies = [measurement.search_ms for measurement in measurements]
    print(f"\n{len(files):,} files in {elapsed_seconds:.0f} s: {rate:.1f} images/s.")
    print(f"That is {rate / baseline_rate:.1f}x the baseline's {baseline_rate} images/s.")
    print(f"Their keypoints take another {keypoints_ms / 1000:.0f} s.")
    print(
        f"Search: {idle_ms:.0f} ms idle; during the import, median {statistics.median(import_latencies):.0f} "
        f"ms, 95th percentile {statistics.quantiles(import_latencies, n=20)[-1]:.0f} ms, "
        f"worst {max(import_latencies):.0f} ms."
    )


if __name__ == "__main__":
    main()
