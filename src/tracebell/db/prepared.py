"""Statements that every request runs. SQLAlchemy takes several times as long over one as SQLite does.

So on SQLite they go straight to the driver, which converts nothing: a flag is a number there, and JSON is text.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Connection, Delete, Insert, Select, Table, Update, bindparam, exc, literal_column
from sqlalchemy.dialects import sqlite

Rows = Sequence[Sequence[Any]]
Query = Select[*tuple[Any, ...]]

_MOST_LISTED = 5_000
_LIST = "(:listed)"


def run_on_sqlite(connection: Connection, sql: str, values: Any = ()) -> Rows:
    """Past SQLAlchemy, but with its errors."""
    driver: Any = connection.connection.dbapi_connection
    try:
        rows: Rows = driver.execute(sql, values).fetchall()
    except sqlite3.Error as error:
        raise exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from error
    return rows


def repeat_on_sqlite(connection: Connection, sql: str, rows: Iterable[Any]) -> int:
    """Returns how many rows it changed."""
    driver: Any = connection.connection.dbapi_connection
    try:
        return int(driver.executemany(sql, rows).rowcount)
    except sqlite3.Error as error:
        raise exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from error


class Prepared:
    """Each value must be a named `bindparam` or a `literal_column`. So an insert leaves no column to its default."""

    def __init__(self, statement: Query | Insert | Update | Delete) -> None:
        self._statement = statement

    @cached_property
    def for_sqlite(self) -> str:
        return str(self._statement.compile(dialect=sqlite.dialect(paramstyle="named")))

    def rows(self, connection: Connection, values: Mapping[str, object]) -> Rows:
        if connection.dialect.name == "sqlite":
            return run_on_sqlite(connection, self.for_sqlite, values)
        return connection.execute(self._statement, values).all()

    def run_for_each(self, connection: Connection, rows: Sequence[Mapping[str, object]]) -> int:
        """Returns how many rows it changed."""
        if not rows:
            return 0
        if connection.dialect.name == "sqlite":
            return repeat_on_sqlite(connection, self.for_sqlite, rows)
        return connection.execute(self._statement, rows).rowcount


def has_key(table: Table) -> list[ColumnElement[bool]]:
    """That a row has the primary key which is given under its columns' names."""
    return [column == bindparam(column.name) for column in table.primary_key]


class TraceLookup:
    """A query, for the rows of some of a project's traces."""

    def __init__(self, query: Query, project_id: ColumnElement[int], trace_id: ColumnElement[bytes]) -> None:
        query = query.where(project_id == bindparam("project"))
        self._query = query.where(trace_id.in_(bindparam("listed")))
        self._for_sqlite = str(query.where(trace_id.op("IN")(literal_column(_LIST))).compile(dialect=sqlite.dialect()))

    def rows(self, connection: Connection, project_id: int, trace_ids: Sequence[str]) -> Iterator[Sequence[Any]]:
        for start in range(0, len(trace_ids), _MOST_LISTED):
            listed = list(map(bytes.fromhex, trace_ids[start : start + _MOST_LISTED]))
            if connection.dialect.name == "sqlite":
                sql = self._for_sqlite.replace(_LIST, f"({','.join('?' * len(listed))})")
                yield from run_on_sqlite(connection, sql, [project_id, *listed])
            else:
                yield from connection.execute(self._query, {"project": project_id, "listed": listed}).all()
