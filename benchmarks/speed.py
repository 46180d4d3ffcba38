"""Time search and import end to end, against both baselines in the same run."""

import argparse
import re
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from benchmarks.installation import Installation, Server, get_page_url
from benchmarks.timing import list_photos, measure_ms, print_table, run_baseline

# A shared machine's speed drifts, so the systems' runs are interleaved.
_ROUND_COUNT = 5
_BASELINE_PHOTO_COUNT = 8


def upload_photo(server: Server, photo: Path, filters: str = "") -> httpx.Response:
    return server.submit_form(
        "/search", {"filters": filters}, files={"image": (photo.name, photo.read_bytes())}
    ).raise_for_status()


def _parse_input_values(name: str, page: httpx.Response) -> list[str]:
    return re.findall(rf'name="{name}" value="(\d+)"', page.text)


def search_similar_images(server: Server, page: httpx.Response) -> None:
    server.submit_form("/search/like", {"image": _parse_input_values("image", page)[1]}).raise_for_status()


def refine_results(server: Server, page: httpx.Response) -> None:
    items = _parse_input_values("right", page)
    server.submit_form(
        f"{get_page_url(page)}/refine", {"right": items[:12], "wrong": items[12:]}
    ).raise_for_status()


def post_api_feedback(server: Server, response: httpx.Response) -> None:
    body = response.json()
    items = [result["item"] for result in body["results"]]
    judgments = {"relevant": items[:12], "irrelevant": items[12:]}
    server.client.post(f"/api/sessions/{body['session']}/feedback", json=judgments).raise_for_status()


def _time_search_round(
    server: Server, size: str, photos: Sequence[Path], times: dict[str, list[float]]
) -> None:
    def time_call(name: str, action: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter()
        response = action(*arguments)
        times[name].append(1000 * (time.perf_counter() - start))
        return response

    for photo in photos:
        page = time_call(f"{size} page", upload_photo, server, photo)
        response = time_call(f"{size} API", server.search_by_image, photo.read_bytes()).raise_for_status()
        time_call("like", search_similar_images, server, page)
        time_call("refine", refine_results, server, page)
        time_call("feedback", post_api_feedback, server, response)


def _format_comparison_row(
    title: str, measured_ms: float, system: str, baseline_ms: float
) -> tuple[str, ...]:
    return (
        title,
        f"{measured_ms:.0f} ms",
        f"{system}, {baseline_ms:.0f} ms",
        f"{baseline_ms / measured_ms:.1f}x",
    )


def _benchmark_searches(
    site: Installation, script: Path, photos: dict[str, list[Path]]
) -> list[tuple[str, ...]]:
    times: dict[str, list[float]] = defaultdict(list)
    with site.run_server() as server:
        for round_index in range(_ROUND_COUNT):
            for size, systems in (("12 MP", ["inception", "siglip2"]), ("448 px", ["inception"])):
                batch = photos[size][round_index::_ROUND_COUNT]
                for system in systems:
                    times[f"{size} {system}"].append(
                        run_baseline(script, system, batch, _BASELINE_PHOTO_COUNT)["query_ms"]
                    )
                # The baseline warms up too.
                upload_photo(server, photos[size][round_index - 1])
                _time_search_round(server, size, batch, times)
    ms = {name: statistics.median(samples) for name, samples in times.items()}

    def format_baseline_row(size: str, interface: str, system: str) -> tuple[str, ...]:
        title = f"{size} photo to {'results page' if interface == 'page' else 'API answer'}"
        return _format_comparison_row(title, ms[f"{size} {interface}"], system, ms[f"{size} {system}"])

    def format_fraction_row(title: str, name: str, interface: str = "page") -> tuple[str, ...]:
        search_ms = ms[f"448 px {interface}"]
        return (
            title,
            f"{ms[name]:.0f} ms",
            f"448 px search, {search_ms:.0f} ms",
            f"{ms[name] / search_ms:.0%}",
        )

    return [
        format_baseline_row("12 MP", "page", "inception"),
        format_baseline_row("12 MP", "page", "siglip2"),
        format_baseline_row("448 px", "page", "inception"),
        format_baseline_row("12 MP", "API", "inception"),
        format_baseline_row("448 px", "API", "inception"),
        format_fraction_row('"More like this" to results page', "like"),
        format_fraction_row("Feedback to results page", "refine"),
        format_fraction_row("Feedback to API answer", "feedback", "API"),
    ]


def _benchmark_real_photos(site: Installation, script: Path, directory: Path) -> list[tuple[str, ...]]:
    """Real photos often need a second feature extraction and SigLIP 2, which simulated photos seldom do."""
    times: dict[str, list[float]] = defaultdict(list)
    photos = list_photos(directory / "photos")
    with site.run_server() as server:
        site.run_command("import", directory / "catalogue", "--public")
        server.wait_for_backfill()
        for round_index in range(_ROUND_COUNT):
            batch = photos[round_index::_ROUND_COUNT]
            for system in ("inception", "siglip2"):
                times[system].append(run_baseline(script, system, batch, _BASELINE_PHOTO_COUNT)["query_ms"])
            upload_photo(server, photos[round_index - 1])
            times["motifs"] += [measure_ms(partial(upload_photo, server), photo) for photo in batch]
    measured_ms = statistics.median(times.pop("motifs"))
    return [
        _format_comparison_row("Real photo to results page", measured_ms, system, statistics.median(samples))
        for system, samples in times.items()
    ]


def _benchmark_import(size: str, site: Installation, script: Path, directory: Path) -> list[tuple[str, ...]]:
    photos = list_photos(directory)
    initial_baseline_rate = run_baseline(script, "inception", photos)["images_per_s"]
    searchable_ms = measure_ms(lambda path: site.run_command("import", path, "--public"), directory)
    with site.run_server() as server:
        finished_ms = searchable_ms + measure_ms(Server.wait_for_backfill, server)
    baseline_rate = (initial_baseline_rate + run_baseline(script, "inception", photos)["images_per_s"]) / 2

    def format_row(milestone: str, ms: float) -> tuple[str, ...]:
        rate = 1000 * len(photos) / ms
        rates = f"{rate:.1f} images/s", f"inception, {baseline_rate:.1f} images/s"
        return f"{size} folder to {milestone}", *rates, f"{rate / baseline_rate:.1f}x"

    return [format_row("searchable", searchable_ms), format_row("the end of the later passes", finished_ms)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path, help="a directory of class directories, at 448 px")
    parser.add_argument("--small", type=Path, required=True, help="a directory of 448 px photos")
    parser.add_argument("--large", type=Path, required=True, help="a directory of 12 MP photos")
    parser.add_argument(
        "--real", type=Path, help="a directory of real `photos` of the cloths in its `catalogue`"
    )
    parser.add_argument("--baseline", type=Path, required=True, help="the script that times the baselines")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        small_site, large_site = (Installation(Path(directory, name)) for name in ("small", "large"))
        import_rows = _benchmark_import("448 px", small_site, options.baseline, options.catalogue)
        photos = {"448 px": list_photos(options.small), "12 MP": list_photos(options.large)}
        search_rows = _benchmark_searches(small_site, options.baseline, photos)
        if options.real:
            search_rows += _benchmark_real_photos(
                Installation(Path(directory, "real")), options.baseline, options.real
            )
        import_rows += _benchmark_import("12 MP", large_site, options.baseline, options.large)
    print_table(("", "Motif Search", "Against", "Ratio"), [*search_rows, *import_rows])


if __name__ == "__main__":
    main()
