from typing import Any

from django.core.management.commands import check


class Command(check.Command):
    def handle(self, *app_labels: Any, **options: Any) -> None:
        # Django checks every database by default, which would need the embedded server to be running.
        super().handle(*app_labels, **options | {"databases": options["databases"] or []})
