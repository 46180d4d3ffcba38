"""Time the Browse page on synthetic items without images. Needs no model weights."""

import argparse
import os
import random
from pathlib import Path

import django

from benchmarks.timing import measure_median_ms, print_table

_GENERATED_ITEM_COUNT, _RUN_COUNT = 5000, 7
_PAGES = {
    "Unfiltered": "",
    "One collection": "collection=1",
    "Recently added first": "sort=newest",
    "Cheapest first": "sort=price",
    "1% filter": "region=Valley+7",
    "25% filter": "only=in-stock",
}


def _populate_catalogue(size: int) -> None:
    from django.db import connection

    from motifs.catalogue import persistence
    from motifs.models import Collection, Item

    rng = random.Random(0)
    collection = Collection.objects.create(name="Synthetic", is_public=True)
    cardinalities = {
        "style": 30,
        "motifs": 2000,
        "technique": 20,
        "material": 20,
        "culture": 200,
        "object_type": 50,
    }

    def generate_field_values() -> dict[str, str]:
        year = str(rng.randint(1500, 1990))
        return {name: f"{name} {rng.randrange(count)}" for name, count in cardinalities.items()} | {
            "region": f"Valley {rng.randrange(100)}",
            "year_from": year,
            "year_to": year,
            "price": str(rng.randint(20, 900)),
            "currency": "EUR",
            "stock": str(int(rng.random() < 0.25)),
        }

    persistence.save_items(
        (Item(collection=collection, key=str(number)), generate_field_values())
        for number in range(_GENERATED_ITEM_COUNT)
    )
    copied_columns = ", ".join(
        f'"{field.column}"'
        for field in Item._meta.concrete_fields
        if field.name not in ("id", "key", "is_hidden")
    )
    # Rebuilding these indexes is several times faster than updating them on insert.
    with connection.schema_editor(atomic=False) as editor:
        for index in Item._meta.indexes:
            editor.remove_index(Item, index)
        editor.execute(
            f"INSERT INTO motifs_item (key, {copied_columns}) SELECT key || '.' || copy, {copied_columns} "
            "FROM generate_series(2, %s) copy, motifs_item",
            [size // _GENERATED_ITEM_COUNT],
        )
        for index in Item._meta.indexes:
            editor.add_index(Item, index)
        editor.execute("VACUUM ANALYZE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, required=True, help="keeps a home for each size")
    parser.add_argument("--size", type=int, default=1_000_000)
    options = parser.parse_args()
    os.environ["MOTIFS_HOME"] = str(options.scratch / f"browsing-{options.size}")
    os.environ["DJANGO_SETTINGS_MODULE"] = "motifs.settings"
    for name in ("DATABASE_URL", "REDIS_URL"):
        os.environ.pop(name, None)
    django.setup()
    from django.test import Client

    from motifs.browse.tasks import COMPACT_COUNTS_JOB
    from motifs.models import Item
    from motifs.runtime import lifecycle

    def get_browse_page(query: str) -> None:
        assert Client(headers={"Host": "localhost"}).get(f"/browse?{query}").status_code == 200

    with lifecycle.ensure_services():
        if not Item.objects.exists():
            _populate_catalogue(options.size)
        COMPACT_COUNTS_JOB.run_next_job()
        rows = (
            [title, f"{measure_median_ms(get_browse_page, [query] * _RUN_COUNT):.0f} ms"]
            for title, query in _PAGES.items()
        )
        print_table(["Browse", f"{Item.objects.count():,} items"], rows)


if __name__ == "__main__":
    main()
