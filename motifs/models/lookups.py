"""Custom ORM lookups."""

from typing import Any

from django.db.models import BigIntegerField, Lookup


@BigIntegerField.register_lookup
class AnyOf(Lookup):
    """Like `in`, but sends the ids as one array parameter, which is faster for long lists."""

    lookup_name = "any"
    prepare_rhs = False

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        column, parameters = self.process_lhs(compiler, connection)
        array = "{" + ",".join(f"{pk:d}" for pk in self.rhs) + "}"
        return f"{column} = ANY(%s::bigint[])", [*parameters, array]
