"""Connections and transactions."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, BigInteger, ColumnElement, Connection, Dialect, Table, cast, create_engine, event, exc, func
from sqlalchemy.dialects import sqlite

from tracebell.errors import Unavailable

DATABASE_FILE = "tracebell.db"
LOCK_WAIT_SECONDS = 8  # under the ten seconds after which an exporter gives up

_PRAGMAS = (
    "auto_vacuum = INCREMENTAL",
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "wal_autocheckpoint = 8000",
    "journal_size_limit = 67108864",
)

T = TypeVar("T")


class Database:
    def __init__(self, folder: Path) -> None:
        url = URL.create("sqlite", database=str(folder / DATABASE_FILE))
        self.engine = create_engine(
            url,
            connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
            max_overflow=-1,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", _configure)
        self._thread = threading.local()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A consistent view, which blocks no writer."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Takes the write lock at once, and commits durably at the end. Do no network work inside."""
        if getattr(self._thread, "writing", False):
            raise RuntimeError("a write transaction inside another would wait for itself")
        self._thread.writing = True
        try:
            with self._transaction("BEGIN IMMEDIATE") as connection:
                yield connection
        finally:
            self._thread.writing = False

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except exc.DatabaseError as error:
            if type(error) not in (exc.OperationalError, exc.DatabaseError):
                raise  # a fault in the statement, which would only fail again
            raise Unavailable(f"the database failed: {error.orig}") from error


def _configure(connection: Any, _record: Any) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def upsert(connection: Connection, table: Table) -> sqlite.Insert:
    """An insert that can take `on_conflict_do_update`."""
    return sqlite.insert(table)


def total(column: ColumnElement[Any]) -> ColumnElement[int]:
    """A sum as a whole number, which is 0 over no rows."""
    return cast(func.coalesce(func.sum(column), 0), BigInteger)


def insert_rows(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Insert tuples in the order of the table's columns, less `id`. Several times faster than dictionaries."""
    if rows:
        connection.exec_driver_sql(_insert_sql(connection.dialect, table), list(rows))


@cache
def _insert_sql(dialect: Dialect, table: Table) -> str:
    columns = [column.name for column in table.columns if column.name != "id"]
    return str(table.insert().inline().compile(dialect=dialect, column_keys=columns))


def chunks(items: Sequence[T], size: int = 5_000) -> Iterator[Sequence[T]]:
    """By default, few enough for one `IN` list."""
    return (items[start : start + size] for start in range(0, len(items), size))
