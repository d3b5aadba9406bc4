"""Inserting rows, and changing those whose key is taken."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

from sqlalchemy import ColumnCollection, ColumnElement, Connection, Insert, Table

from tracebell.db.database import upsert_in

Columns: TypeAlias = ColumnCollection[str, Any]
Changes: TypeAlias = Mapping[str, ColumnElement[Any]]


class Upsert:
    """Keep it, since building the statement takes several times as long as running it."""

    def __init__(
        self,
        table: Table,
        changes: Callable[[Columns, Columns], Changes],
        only_if: Callable[[Columns, Columns], ColumnElement[bool]] | None = None,
    ) -> None:
        """Both functions get the columns of the stored row, and then those of the new one."""
        self._table, self._changes, self._only_if = table, changes, only_if
        self._by_dialect: dict[str, Insert] = {}

    @classmethod
    def replacing(cls, table: Table, *names: str) -> Self:
        return cls(table, lambda _, new: {name: new[name] for name in names})

    def run(self, connection: Connection, rows: Sequence[Mapping[str, object]]) -> None:
        if (dialect := connection.dialect.name) not in self._by_dialect:
            self._by_dialect[dialect] = self._build(dialect)
        if rows:
            connection.execute(self._by_dialect[dialect], rows)

    def _build(self, dialect: str) -> Insert:
        insert = upsert_in(dialect, self._table)
        both = self._table.c, insert.excluded
        condition = self._only_if(*both) if self._only_if else None
        return insert.on_conflict_do_update(
            index_elements=self._table.primary_key, set_=self._changes(*both), where=condition
        )
