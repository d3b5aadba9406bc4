"""Connections, transactions and the locks between them."""

import math
import operator
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    LargeBinary,
    Table,
    case,
    cast,
    exc,
    func,
    select,
    tuple_,
)
from sqlalchemy.dialects import postgresql, sqlite

from tracebell.db import engines
from tracebell.db.folder_lock import folder_lock
from tracebell.db.glances import Glances
from tracebell.db.outages import is_outage, reported
from tracebell.db.prepared import Prepared, Rows, repeat_on_sqlite, run_on_sqlite
from tracebell.db.reserve import Reserve, Urgency
from tracebell.errors import Unavailable

DATABASE_FILE = "tracebell.db"

_LOCK_SPACE = 0x7462_0000  # apart from the advisory locks of other programs
_LONGEST_PAUSE = "60s"  # after which a frozen process loses its transaction, and so its locks
_CHECKPOINT_PAGES = 8_000
_START_LOCK = int.from_bytes(b"tb:start")
_TIME_LIMITS = ("lock_timeout", "statement_timeout")
_QUICKER_TYPES: dict[type, Callable[[Any], Any]] = {Boolean: operator.pos, LargeBinary: bytearray}

T = TypeVar("T")


class Lane(IntEnum):
    """Kinds of write that PostgreSQL may run side by side. SQLite runs all writes one at a time."""

    FREE = 1
    """Ingest's. It waits for no other write, so it must be right by row locks alone, taken in key order."""
    INCIDENTS = 2
    DERIVED_ROWS = 3
    DELIVERIES = 4
    SCHEDULE = 5
    PROXY = 6


class Database:
    def __init__(self, folder_or_url: Path | str) -> None:
        """A path is a folder for SQLite, and text is a URL. Nothing is connected until it is used."""
        file_or_url = folder_or_url / DATABASE_FILE if isinstance(folder_or_url, Path) else folder_or_url
        self.engine = engines.open_engine(file_or_url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._thread = threading.local()
        self._idle_writer: Connection | None = None
        if self.is_sqlite:
            file = Path(str(self.engine.url.database))
            self._folder, self._reserve, self._glances = file.resolve().parent, Reserve(file), Glances(file)

    def read(self) -> AbstractContextManager[Connection]:
        """A consistent view, which blocks no writer."""
        return self._transaction("BEGIN" if self.is_sqlite else _begin("REPEATABLE READ READ ONLY"))

    def glance(self, query: Prepared, values: Mapping[str, object]) -> Rows | None:
        """A small read that never waits, so an event loop may make it. `None` if it cannot be had so."""
        return self._glances.rows(query, values) if self.is_sqlite else None

    def write(
        self, lane: Lane | None = None, project_id: int = 0, *, urgency: Urgency = Urgency.USUAL
    ) -> AbstractContextManager[Connection]:
        """Takes its lock at once, and commits durably at the end. Do no network work inside.

        With no lane, only the free lane runs beside it, so what it reads stays true until it commits. In a lane, it
        excludes just the writes with no lane and those of the same lane and project. An urgent one works on a full
        disk, if it is small.
        """
        if self.is_sqlite:
            return self._sqlite_write(urgency, engines.LOCK_WAIT_SECONDS)
        return self._postgresql_write(_locks(lane, project_id))

    def sole_turn(self) -> AbstractContextManager[Connection]:
        """A write that waits, however long, for that of any other process which is starting, and may be migrating."""
        if self.is_sqlite:
            return self._sqlite_write(Urgency.ACCESS, math.inf)
        patience = [f"SET LOCAL {limit} = 0" for limit in _TIME_LIMITS]
        turn = f"SELECT pg_advisory_xact_lock({_START_LOCK})"
        return self._postgresql_write([*patience, turn, _limit_lock_wait(), *_locks(None, 0)])

    @contextmanager
    def bare(self) -> Iterator[sqlite3.Connection]:
        """SQLite's own connection, outside a transaction and with no write beside it. For checkpoints and vacuums."""
        with self._as_writer(), folder_lock(self._folder, engines.LOCK_WAIT_SECONDS), self._connection() as connection:
            driver: Any = connection.connection.driver_connection
            try:
                yield driver
            except sqlite3.DatabaseError as error:
                raise Unavailable(f"the database failed: {error}") from error

    def close(self) -> None:
        if self.is_sqlite:
            self._glances.close()
        if connection := self._take_idle_writer():
            connection.close()
        self.engine.dispose()

    @contextmanager
    def _sqlite_write(self, urgency: Urgency, wait_seconds: float) -> Iterator[Connection]:
        """Writes take turns, so one connection serves them all, with its cache. Any error ends it."""
        with self._as_writer(), folder_lock(self._folder, wait_seconds), self._reserve.room_for(urgency):
            connection = self._take_idle_writer()
            try:
                connection = connection or self.engine.connect()
                with connection.begin():
                    run_on_sqlite(connection, "BEGIN IMMEDIATE")
                    # After an urgent write, a checkpoint would spend the reserve on the pages of earlier ones.
                    pages = _CHECKPOINT_PAGES if urgency is Urgency.USUAL else 0
                    run_on_sqlite(connection, f"PRAGMA wal_autocheckpoint = {pages}")
                    yield connection
            except BaseException as error:
                if connection:
                    connection.close()
                self._raise_if_outage(error, is_connected=connection is not None)
                raise
            self._idle_writer = connection

    def _take_idle_writer(self) -> Connection | None:
        connection, self._idle_writer = self._idle_writer, None
        return connection

    @contextmanager
    def _postgresql_write(self, locks: list[str]) -> Iterator[Connection]:
        """Each statement sees the latest commits, so those after a lock see all that its last holder wrote."""
        limit_pauses = f"SET LOCAL idle_in_transaction_session_timeout = '{_LONGEST_PAUSE}'"
        with self._as_writer(), self._transaction(_begin("READ COMMITTED", limit_pauses, *locks)) as connection:
            yield connection

    @contextmanager
    def _as_writer(self) -> Iterator[None]:
        if getattr(self._thread, "writing", False):
            raise RuntimeError("a write transaction inside another would wait for itself")
        self._thread.writing = True
        try:
            yield
        finally:
            self._thread.writing = False

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self._connection() as connection, connection.begin():
            if self.is_sqlite:
                run_on_sqlite(connection, begin)
            else:
                connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        is_connected = False
        try:
            with self.engine.connect() as connection:
                is_connected = True
                yield connection
        except exc.SQLAlchemyError as error:
            self._raise_if_outage(error, is_connected=is_connected)
            raise

    def _raise_if_outage(self, error: BaseException, *, is_connected: bool) -> None:
        if isinstance(error, exc.TimeoutError):
            raise Unavailable("the database failed: every connection to it is busy") from error
        if isinstance(error, exc.DBAPIError) and (is_outage(error) or not is_connected):
            if self.is_sqlite:  # its messages name no path
                raise Unavailable(f"the database failed: {error.orig}") from error
            raise reported("the database", str(error.orig)) from error


def _begin(isolation: str, *statements: str) -> str:
    """Nothing outlasts the transaction, since a pooler may give the next one another connection."""
    return "; ".join([f"BEGIN ISOLATION LEVEL {isolation}", _limit_lock_wait(), "SET LOCAL jit = off", *statements])


def _limit_lock_wait() -> str:
    return f"SET LOCAL lock_timeout = '{engines.LOCK_WAIT_SECONDS}s'"


def _locks(lane: Lane | None, project_id: int) -> list[str]:
    if lane is Lane.FREE:
        return []
    if lane is None:
        return [f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, 0)"]
    return [
        f"SELECT pg_advisory_xact_lock_shared({_LOCK_SPACE}, 0)",
        f"SELECT pg_advisory_xact_lock({_LOCK_SPACE + lane}, {project_id % 2**31})",
    ]


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that can take `on_conflict_do_update`."""
    return upsert_in(connection.dialect.name, table)


def upsert_in(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def least(one: ColumnElement[int], other: ColumnElement[int]) -> ColumnElement[int]:
    return case((other < one, other), else_=one)


def greatest(one: ColumnElement[int], other: ColumnElement[int]) -> ColumnElement[int]:
    return case((other > one, other), else_=one)


def continue_numbering(connection: Connection, table: Table, last_used: int = 0) -> None:
    """After rows were inserted with their ids. SQLite notices those by itself, and PostgreSQL does not."""
    if connection.dialect.name == "sqlite" or (column := table.autoincrement_column) is None:
        return
    if last := max(last_used, connection.scalar(select(func.max(column))) or 0):
        connection.execute(select(func.setval(func.pg_get_serial_sequence(table.name, column.name), last)))


def total(column: ColumnElement[Any]) -> ColumnElement[int]:
    """A sum as a whole number, which is 0 over no rows."""
    return cast(func.coalesce(func.sum(column), 0), BigInteger)


def insert_rows(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Insert tuples in the order of the table's columns, less `id`. Several times faster than dictionaries."""
    if len(rows) == 1 and connection.dialect.name == "sqlite":
        run_on_sqlite(connection, _insert_sql(table), rows[0])
    else:
        insert_columns(connection, table, list(zip(*rows, strict=True)))


def insert_columns(connection: Connection, table: Table, columns: Sequence[Sequence[Any]]) -> None:
    """The same, of each column's values."""
    if not any(columns):
        return
    if connection.dialect.name == "sqlite":
        rows = zip(*map(_quick_to_bind, _inserted(table), columns), strict=True)
        repeat_on_sqlite(connection, _insert_sql(table), rows)
    else:
        _copy(connection, table, zip(*columns, strict=True))


def delete_rows(connection: Connection, table: Table, keys: Sequence[tuple[Any, ...]]) -> None:
    """By their primary keys, which are bound as they are."""
    if keys:
        mark = "?" if connection.dialect.name == "sqlite" else "%s"
        conditions = " AND ".join(f'"{column.name}" = {mark}' for column in table.primary_key)
        connection.exec_driver_sql(f"DELETE FROM {table.name} WHERE {conditions}", list(keys))


def _inserted(table: Table) -> list[ColumnElement[Any]]:
    return [column for column in table.columns if column.name != "id"]


def _quick_to_bind(column: ColumnElement[Any], values: Sequence[Any]) -> Iterable[Any]:
    """sqlite3 looks for an adapter for each bool, bytes and `None`, and that takes longer than the insert itself."""
    convert = _QUICKER_TYPES.get(type(column.type))
    if None in values:  # SQLite stores NaN as NULL
        return [math.nan if value is None else convert(value) if convert else value for value in values]
    return map(convert, values) if convert else values


def _copy(connection: Connection, table: Table, rows: Iterable[tuple[Any, ...]]) -> None:
    columns = ", ".join(f'"{column.name}"' for column in _inserted(table))
    statement, driver_error = f"COPY {table.name} ({columns}) FROM STDIN", connection.dialect.loaded_dbapi.Error
    cursor: Any = connection.connection.cursor()
    try:
        with cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except driver_error as error:
        is_lost = cursor.connection.broken
        raise exc.DBAPIError.instance(statement, None, error, driver_error, connection_invalidated=is_lost) from error


def unlocked(table: Table, condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """The rows that meet the condition, less those that another transaction holds. For chores that come round again."""
    keys = select(*table.primary_key).where(condition).with_for_update(skip_locked=True).correlate(None)
    return tuple_(*table.primary_key).in_(keys)


@cache
def _insert_sql(table: Table) -> str:
    columns = [column.name for column in _inserted(table)]
    return str(table.insert().inline().compile(dialect=sqlite.dialect(), column_keys=columns))


def chunks(items: Sequence[T], size: int = 5_000) -> Iterator[Sequence[T]]:
    """By default, few enough for one `IN` list."""
    return (items[start : start + size] for start in range(0, len(items), size))
