"""Load-test the server over HTTP with concurrent visitors, and then overload it."""

import argparse
import random
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from benchmarks.installation import Installation, Server
from benchmarks.timing import list_photos, print_table

_THUMBNAILS_PER_SEARCH = 6
_NO_RESPONSE = "no response"


class RequestSample(NamedTuple):
    kind: str
    status: str
    latency_ms: float


class Visitor:
    def __init__(self, url: str, photos: Sequence[bytes], samples: list[RequestSample], seed: int) -> None:
        # There is no TLS here, and loading certificates for each visitor would take seconds.
        self._client = httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False)
        self._photos, self._samples, self._rng = photos, samples, random.Random(seed)

    def _send_request(self, kind: str, method: str, path: str, **options: Any) -> httpx.Response | None:
        start = time.perf_counter()
        response, status = None, _NO_RESPONSE
        with suppress(httpx.TransportError):
            response = self._client.request(method, path, **options)
            status = str(response.status_code) + (" with Retry-After" * ("Retry-After" in response.headers))
        self._samples.append(RequestSample(kind, status, (time.perf_counter() - start) * 1000))
        return response

    def _post_search(self) -> httpx.Response | None:
        return self._send_request(
            "search", "POST", "/api/search", files={"image": self._rng.choice(self._photos)}
        )

    def run_session(self) -> None:
        response = self._post_search()
        if response is None or not response.is_success:
            return
        session, results = response.json()["session"], response.json()["results"]
        for result in results[:_THUMBNAILS_PER_SEARCH]:
            self._send_request("thumbnail", "GET", result["thumbnail"])
        items = [result["item"] for result in results]
        judgments = {"relevant": items[:2], "irrelevant": items[2:][-2:]}
        self._send_request("refine", "POST", f"/api/sessions/{session}/feedback", json=judgments)
        self._send_request("results page", "GET", f"/searches/{session}/2")
        self._send_request("item page", "GET", self._rng.choice(results)["url"])

    def search_with_backoff(self) -> None:
        """Search once, and sleep for a second if rejected, which is less than Retry-After asks."""
        response = self._post_search()
        if response is None or not response.is_success:
            time.sleep(1)

    def poll_health(self) -> None:
        self._send_request("home page", "GET", "/")
        self._send_request("/healthz", "GET", "/healthz")
        time.sleep(0.2)


def _repeat_concurrently(actions: Sequence[Callable[[], None]], duration_seconds: float) -> None:
    deadline = time.monotonic() + duration_seconds

    def repeat_until_deadline(action: Callable[[], None]) -> None:
        while time.monotonic() < deadline:
            action()

    with ThreadPoolExecutor(len(actions)) as pool:
        list(pool.map(repeat_until_deadline, actions))


def _sample_each_minute(
    site: Installation, server: Server, samples: list[RequestSample], duration_seconds: int
) -> Iterator[list[str]]:
    start, sample_count = time.monotonic(), 0
    for elapsed_seconds in [*range(0, duration_seconds, 60), duration_seconds]:
        time.sleep(max(0, start + elapsed_seconds - time.monotonic()))
        recent = samples[sample_count:]
        sample_count += len(recent)
        searches = [sample.latency_ms for sample in recent if sample.kind == "search"]
        statuses = Counter(sample.status for sample in recent)
        sizes = site.measure_memory_mb(server)
        yield [
            f"{elapsed_seconds // 60}:{elapsed_seconds % 60:02}",
            ", ".join(f"{status}: {count:,}" for status, count in sorted(statuses.items())),
            f"{statistics.median(searches):,.0f}" if searches else "",
            *(f"{size:,.0f}" for size in (*sizes, sum(sizes))),
        ]


def _print_latencies(samples: Sequence[RequestSample]) -> None:
    groups = defaultdict(list)
    for sample in sorted(samples):
        groups[sample.kind, sample.status].append(sample.latency_ms)
    print()
    print_table(
        ["Request", "Status", "Count", "Median ms", "95% within", "Slowest"],
        (
            [*key, f"{len(times):,}", *(f"{times[int(q * (len(times) - 1))]:,.0f}" for q in (0.5, 0.95, 1))]
            for key, times in groups.items()
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogue", type=Path, help="a directory of images to import")
    parser.add_argument("--photos", type=Path, required=True, help="a directory of JPEGs to search with")
    parser.add_argument("--visitors", type=int, default=20)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--burst-visitors", type=int, default=200)
    parser.add_argument("--burst-seconds", type=int, default=20)
    options = parser.parse_args()
    photos = [path.read_bytes() for path in list_photos(options.photos)[:100]]
    if not photos:
        parser.error(f"There are no .jpg files in {options.photos}.")

    with tempfile.TemporaryDirectory() as data_directory:
        site = Installation(Path(data_directory))
        with site.run_server() as server:
            site.run_command("import", options.catalogue, "--public")
            server.wait_for_backfill()

            print(f"{options.visitors} visitors who never pause, for {options.seconds} s:\n")
            samples: list[RequestSample] = []
            session_actions = [
                Visitor(server.url, photos, samples, seed).run_session for seed in range(options.visitors)
            ]
            with ThreadPoolExecutor(1) as pool:
                visits = pool.submit(_repeat_concurrently, session_actions, options.seconds)
                heading = ["Time", "Statuses", "Median search ms", "Web MB", "Workers", "Servers", "All"]
                print_table(heading, _sample_each_minute(site, server, samples, options.seconds))
                visits.result()
            _print_latencies(samples)

            print(f"\n{options.burst_visitors} visitors who only search, for {options.burst_seconds} s:")
            samples = []
            monitor, *burst_visitors = (
                Visitor(server.url, photos, samples, seed) for seed in range(options.burst_visitors + 1)
            )
            _repeat_concurrently(
                [monitor.poll_health, *(visitor.search_with_backoff for visitor in burst_visitors)],
                options.burst_seconds,
            )
            _print_latencies(samples)


if __name__ == "__main__":
    main()
