"""Time every page, API call and command, on a real catalogue and on one from `benchmarks.scale`."""

import argparse
import html
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from benchmarks import scale
from benchmarks.installation import Installation, Server, get_page_url
from benchmarks.speed import upload_photo
from benchmarks.timing import list_photos, measure_median_ms, print_table

_REPEATS = 5
_PUBLIC_PAGES = [
    "/",
    "/browse",
    "/browse?page=2000",
    "/browse?colour=brown",
    "/browse?style=kawung&colour=brown",
    "/browse?from=1700&to=1900",
    "/browse?q=kawung",
    "/browse?q=kawnug",
    "/browse?q=cotton",
    "/browse?sort=price",
    "/browse?price_from=100&price_to=200",
    "/compare?item=1&item=2&item=3&item=4",
    "/items/1/manifest.json",
    "/iiif/1/info.json",
    "/iiif/1/0,0,256,256/256,256/0/default.jpg",
    "/sitemap.xml",
    "/sitemap.xml?part=1",
    "/embed/",
    "/searches/",
    "/api/items",
    "/api/items?q=parang",
    "/healthz",
]
_STAFF_PAGES = [
    "/browse",
    "/drafts/",
    "/review/",
    "/terms/motif",
    "/terms/style/options?style=ka",
    "/sets/",
    "/changes/",
    "/bin/",
    "/status",
    "/collections/",
    "/imports/",
    "/imports/1",
    "/users/",
    "/tokens/",
    "/methods/",
    "/site/",
    "/feeds/",
    "/demand/",
    "/api/imports",
]
_COLLECTION_PAGES = ["", "completeness", "extra-fields", "collection.json", "map"]

Timing = tuple[str, float]


def _time_calls(action: Callable[[], object], repeats: int = _REPEATS) -> float:
    """Return the median duration of `action` in milliseconds."""
    return measure_median_ms(lambda _: action(), range(repeats))


def _time_get_request(server: Server, path: str) -> float:
    return _time_calls(lambda: server.client.get(path).raise_for_status())


def _time_first_requests(server: Server, paths: list[str], suffix: str = "") -> float:
    """Pop a new path from `paths` for each repeat, so that no response comes from a cache."""
    return _time_calls(lambda: server.client.get(paths.pop() + suffix).raise_for_status())


def _time_form(server: Server, path: str, data: dict[str, Any], repeats: int = _REPEATS) -> float:
    return _time_calls(lambda: server.submit_form(path, data).raise_for_status(), repeats)


def _find_links(pattern: str, page: httpx.Response) -> list[str]:
    return re.findall(f'(?:href|src)="({pattern})"', page.text)


def _get_ungrouped_results(server: Server, photo: Path) -> httpx.Response:
    """Disable grouping, which would collapse a synthetic catalogue's copies into a few cards."""
    return server.client.get(get_page_url(upload_photo(server, photo)), params={"apart": 1})


def _time_visitor_actions(server: Server, photos: list[Path]) -> Iterator[Timing]:
    page = _get_ungrouped_results(server, photos[0])
    item_urls, explanation_urls = _find_links(r"/items/\d+", page), _find_links(r"[^\"]*/why/\d+[^\"]*", page)
    for path in _PUBLIC_PAGES:
        yield f"`{path}`", _time_get_request(server, path)
    yield "A page of results", _time_get_request(server, f"{get_page_url(page)}?page=3")
    yield "Its filters", _time_get_request(server, f"{get_page_url(page)}/filters")
    yield "An item", _time_first_requests(server, item_urls)
    yield "A thumbnail", _time_get_request(server, _find_links(r"/images/\d+/thumbnail.jpg", page)[0])
    refine_url, region_url = f"{get_page_url(page)}/refine", _find_links(r"[^\"]*/part\?[^\"]*", page)[0]
    yield "Narrowing results to a colour", _time_form(server, refine_url, {"filters": "colour=blue"})
    yield "Narrowing them to other colours", _time_form(server, refine_url, {"filters": "only=other-colours"})
    box = {"left": 20, "top": 20, "right": 60, "bottom": 60}
    yield "Searching for a motif", _time_form(server, region_url, box)
    yield '"Why?", making both instant maps', _time_first_requests(server, explanation_urls)

    def request_occlusion_map() -> None:
        server.submit_form(explanation_url := explanation_urls.pop())
        while "fusion.png" not in server.client.get(explanation_url).text:
            time.sleep(0.2)

    yield "An occlusion map", _time_calls(request_occlusion_map, repeats=1)


def _time_staff_actions(site: Installation, server: Server, photos: list[Path]) -> Iterator[Timing]:
    site.sign_in_as_admin(server)
    for path in _STAFF_PAGES:
        yield f"`{path}`, as admin", _time_get_request(server, path)
    newest = max(map(int, re.findall(r'href="/collections/(\d+)/', server.client.get("/collections/").text)))
    for path in _COLLECTION_PAGES:
        url = f"/collections/{newest}/{path}"
        yield f"`/collections/ID/{path}`, as admin", _time_get_request(server, url)
    page = _get_ungrouped_results(server, photos[1])
    item_urls = _find_links(r"/items/\d+", page)
    yield "An editing page, the first time", _time_first_requests(server, item_urls, "/edit")
    edit_url = f"{item_urls[0]}/edit"
    base_values = re.findall(r'name="seen" value="([^"]*)"', server.client.get(edit_url).text)[0]
    edit = {"seen": html.unescape(base_values), "maker": secrets.token_hex(4)}
    yield "Saving it, to the item's page", _time_form(server, edit_url, edit, repeats=1)
    yield "Its history", _time_get_request(server, f"{item_urls[0]}/history")

    def patch_item() -> None:
        body = {"fields": {"maker": secrets.token_hex(4)}}
        server.client.patch(f"/api{item_urls[1]}", json=body).raise_for_status()

    yield "Editing through the API", _time_calls(patch_item)
    yield "Results as CSV", _time_get_request(server, f"{get_page_url(page)}/results.csv")
    yield "Results as a sheet", _time_get_request(server, f"{get_page_url(page)}/sheet")
    item_ids = ",".join(map(str, range(1, 1001)))
    bulk_edit = {"item": item_ids, "confirmed": "", "culture": secrets.token_hex(4), "back": "/changes/"}
    yield "Editing 1,000 items", _time_form(server, "/selection", bulk_edit, repeats=1)
    change_url = _find_links(r"/changes/\d+", server.client.get("/changes/"))[0]
    yield "That change's page", _time_get_request(server, change_url)
    yield "Reverting it", _time_form(server, f"{change_url}/revert", {}, repeats=1)
    set_response = server.submit_form(
        "/selection", {"item": item_ids, "confirmed": "", "action": "set", "name": "Timing"}
    )
    yield "A set of 1,000", _time_get_request(server, set_response.url.path)
    yield "That set as CSV", _time_get_request(server, f"{set_response.url.path}items.csv")


def _time_commands(site: Installation, photos: list[Path], collection: str) -> Iterator[Timing]:
    def time_command(*arguments: object, repeats: int = 1) -> float:
        return _time_calls(partial(site.run_command, *arguments), repeats)

    yield "`motifs --help`", time_command("--help", repeats=_REPEATS)
    yield "`motifs search`", time_command("search", photos[2], repeats=3)
    yield "`motifs export`, of the largest collection", time_command("export", collection)
    with tempfile.TemporaryDirectory() as directory:
        yield "`motifs backup`", time_command("backup", Path(directory, "backup.zip"))
    yield "`motifs audit`", time_command("audit", "--dry-run")


def _time_all_features(site: Installation, photos: list[Path], collection: str) -> Iterator[Timing]:
    with ExitStack() as exit_stack:
        start = time.perf_counter()
        server = exit_stack.enter_context(site.run_server())
        yield "`motifs serve` to ready", 1000 * (time.perf_counter() - start)
        server.wait_for_backfill()
        yield from _time_visitor_actions(server, photos)
        yield from _time_staff_actions(site, server, photos)
        yield from _time_commands(site, photos, collection)
        # Last, since each enqueues background jobs.
        for path in ("/review/doubtful", "/duplicates/"):
            yield f"`{path}`, as admin, while it works", _time_get_request(server, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, nargs="+", help="directories of real images, the largest first")
    parser.add_argument("--photos", type=Path, required=True, help="a directory of photos to search with")
    parser.add_argument("--scratch", type=Path, required=True, help="as for benchmarks.scale")
    parser.add_argument("--size", type=int, default=100_000)
    options = parser.parse_args()
    large, _ = scale.prepare_installation(options.scratch, options.sources, options.size)

    columns = []
    for data_directory, collection in (
        (options.scratch / "real", options.sources[0].name),
        (large.data_directory, "Synthetic"),
    ):
        # The edits are made in a copy.
        with tempfile.TemporaryDirectory(dir=options.scratch) as directory:
            shutil.copytree(data_directory, directory, dirs_exist_ok=True)
            site = Installation(Path(directory), **scale.SETTINGS)
            columns.append(dict(_time_all_features(site, list_photos(options.photos), collection)))
    rows = ([name, *(f"{column[name]:,.0f}" for column in columns)] for name in columns[0])
    print_table(["Milliseconds", "Real", f"{options.size:,} items"], rows)


if __name__ == "__main__":
    main()
