"""Time the index build and the search of each kind of published method, through the site."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.installation import Installation, Server
from benchmarks.speed import upload_photo
from benchmarks.timing import list_photos, measure_median_ms, measure_ms, print_table

# The second method of each pair reuses the descriptors of the first.
_METHODS = ("inception", "inception-jeffrey", "colour-lbp-svm", "colour-lbp-cascade", "ikat-cnn", "bandelet")


def _run_method_action(server: Server, method: str, action: str) -> None:
    page = server.submit_form(f"/methods/{method}/", {"action": action}).raise_for_status()
    while "data-polling" in page.text:
        time.sleep(0.25)
        page = server.client.get("/methods/")


def _measure_methods(catalogue: Path, photos: list[Path]) -> Iterator[list[str]]:
    with (
        tempfile.TemporaryDirectory() as data_directory,
        (site := Installation(Path(data_directory))).run_server() as server,
    ):
        site.run_command("import", catalogue, "--public")
        server.wait_for_backfill()
        site.sign_in_as_admin(server)
        for method in _METHODS:
            build_ms = measure_ms(partial(_run_method_action, server, method), "build")
            _run_method_action(server, method, "switch")
            yield [
                f"{build_ms / 1000:,.0f} s",
                f"{measure_median_ms(partial(upload_photo, server), photos):,.0f} ms",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalogues", type=Path, nargs="+", help="directories of class directories")
    parser.add_argument("--photos", type=Path, required=True, help="a directory of photos to search with")
    options = parser.parse_args()

    columns = [
        list(_measure_methods(catalogue, list_photos(options.photos)[:15]))
        for catalogue in options.catalogues
    ]
    sizes = [len(list_photos(catalogue)) for catalogue in options.catalogues]
    print_table(
        ["Method", *(f"{step}, {size:,} images" for size in sizes for step in ("Build", "Search"))],
        (
            [f"`{name}`", *(cell for rows in columns for cell in rows[index])]
            for index, name in enumerate(_METHODS)
        ),
    )


if __name__ == "__main__":
    main()
