"""Measure search latency, recall, refit time, disk and memory on catalogues from `benchmarks.synthetic`."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmarks.installation import Installation
from benchmarks.speed import upload_photo
from benchmarks.timing import list_photos, measure_ms, print_table

_FILTERS = {"page_ms": "", "filtered_page_ms": "region=Valley+{}", "style_page_ms": "style=kawung"}
_ROW_FORMATS = {
    "Photo to results page": "{page_ms:.0f} ms",
    "The same, as the first searches after a start": "{first_page_ms:.0f} ms",
    "Photo to results page, 1% filter": "{filtered_page_ms:.0f} ms",
    "Photo to results page, within one style, seldom its own": "{style_page_ms:.0f} ms",
    "Shortlist of 200": "{all_ms:.1f} ms",
    "Shortlist of 200, 1% filter": "{filtered_ms:.1f} ms",
    "Shortlist of regions": "{regions_ms:.1f} ms",
    "Recall at 20": "{all_recall:.3f}",
    "Recall at 20, 1% filter": "{filtered_recall:.3f}",
    "Recall at 20 of regions": "{regions_recall:.3f}",
    "Refit": "{refit_s:,.0f} s",
    "The refit's peak memory, outside Postgres": "{refit_mb:,.0f} MB",
    "Web server's and workers' memory": "{serving_mb:,.0f} MB",
    "Database for each image": "{disk_kb:.1f} kB",
}
# SigLIP 2 would need days to encode a million images, and would skew the timings meanwhile.
SETTINGS: dict[str, Any] = {"MOTIFS_SIGLIP": "0"}


def _run_step(site: Installation, call: str) -> Any:
    code = f"from benchmarks import scale_steps; scale_steps.{call}"
    with site.start_command("shell", "--no-imports", "-c", code, stdout=subprocess.PIPE) as process:
        return json.loads(process.communicate()[0])


def prepare_installation(
    scratch_directory: Path, sources: list[Path], size: int
) -> tuple[Installation, dict[str, float]]:
    """Return an installation of `size` images and its build metrics, reusing one in `scratch_directory`."""
    real, site = (Installation(scratch_directory / name, **SETTINGS) for name in ("real", str(size)))
    if not real.data_directory.exists():
        for source in sources:
            real.run_command("import", source, "--public")
        with real.run_server() as server:
            server.wait_for_backfill()
    metrics_path = site.data_directory / "built.json"
    if not metrics_path.exists():
        shutil.rmtree(site.data_directory, ignore_errors=True)
        shutil.copytree(real.data_directory, site.data_directory)
        metrics_path.write_text(json.dumps(_run_step(site, f"build_catalogue({size})")))
    return site, json.loads(metrics_path.read_text())


@cache
def _list_search_table_files(site: Installation) -> list[Path]:
    names = _run_step(site, "print_search_table_files()")
    # A table's file is followed by others, named after it, for each further gigabyte.
    return [part for name in names for part in (site.data_directory / "postgres").glob(f"{name}*")]


def _warm_page_cache(site: Installation) -> Installation:
    """Read the search tables into the OS page cache, as on a site in use."""
    for path in _list_search_table_files(site):
        with suppress(OSError), path.open("rb", buffering=0) as file, Path(os.devnull).open("wb") as sink:
            while os.sendfile(sink.fileno(), file.fileno(), None, 2**30):
                pass
    return site


def _measure_page_latencies(sites: list[Installation], photos: list[Path]) -> list[dict[str, float]]:
    """Interleave the `sites`, since a shared machine's speed drifts."""
    times: list[dict[str, list[float]]] = [defaultdict(list) for _ in sites]
    with ExitStack() as exit_stack:
        servers = [exit_stack.enter_context(site.run_server()) for site in sites]

        def time_interleaved(name: str, filters: str, batch: list[Path]) -> None:
            for number, photo in enumerate(batch):
                for server, site_times in zip(servers, times, strict=True):
                    site_times[name].append(
                        measure_ms(partial(upload_photo, server, filters=filters.format(number % 100)), photo)
                    )

        time_interleaved("first_page_ms", "", photos[::2])
        for name, filters in _FILTERS.items():
            for site in reversed(sites):
                _warm_page_cache(site)
            time_interleaved(name, filters, photos[1::2])
        for site, server, site_times in zip(sites, servers, times, strict=True):
            site_times["serving_mb"].append(sum(site.measure_memory_mb(server)[:2]))
    return [{name: statistics.median(values) for name, values in site_times.items()} for site_times in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, nargs="+", help="directories of real images")
    parser.add_argument("--photos", type=Path, required=True, help="a directory of photos to search with")
    parser.add_argument("--scratch", type=Path, required=True, help="holds a data directory for each size")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    options = parser.parse_args()

    installations = [prepare_installation(options.scratch, options.sources, size) for size in options.sizes]
    pages = _measure_page_latencies([site for site, _ in installations], list_photos(options.photos))
    results = [
        build_metrics
        | latencies
        | _run_step(_warm_page_cache(site), f"measure_shortlists({str(options.photos)!r})")
        for (site, build_metrics), latencies in zip(installations, pages, strict=True)
    ]
    rows = (
        [title, *(template.format_map(values) for values in results)]
        for title, template in _ROW_FORMATS.items()
    )
    print_table(["Images", *(f"{size:,}" for size in options.sizes)], rows)


if __name__ == "__main__":
    main()
