"""Brings a database to the current schema."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from tracebell.errors import Invalid
from tracebell.storage.database import Database

_FOLDER = Path(__file__).parent
_ADVISORY_LOCK = int.from_bytes(b"tb:start")


def migrate(database: Database) -> None:
    with sole_turn(database) as connection:
        upgrade(connection)


@contextmanager
def sole_turn(database: Database) -> Iterator[Connection]:
    """A write transaction that waits, however long, for that of any other process which is starting."""
    # A write waits for its own lock only a few seconds, and a migration may take minutes.
    lock = _folder_lock if database.is_sqlite else _advisory_lock
    with lock(database), database.write() as connection:
        yield connection


def upgrade(connection: Connection) -> None:
    """Inside the caller's transaction, so that a crash leaves nothing half done."""
    if not is_current(connection):
        command.upgrade(alembic_config(connection), "head")


def is_current(connection: Connection) -> bool:
    """Raises if the schema is one that this version has never heard of."""
    known = [script.revision for script in ScriptDirectory(str(_FOLDER)).walk_revisions()]
    found = revision(connection)
    if found is not None and found not in known:
        raise Invalid(
            f"the database is from a newer tracebell (its schema is {found}, and this version knows up to {known[0]}): "
            "upgrade tracebell, or restore a backup from this version"
        )
    return found == known[0]


def revision(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    return config


@contextmanager
def _advisory_lock(database: Database) -> Iterator[None]:
    with database.read() as connection:
        for limit in ("lock_timeout", "statement_timeout", "idle_in_transaction_session_timeout"):
            connection.exec_driver_sql(f"SET LOCAL {limit} = 0")
        connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
        yield


@contextmanager
def _folder_lock(database: Database) -> Iterator[None]:
    folder = Path(str(database.engine.url.database)).parent
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise Invalid(f"cannot use the data folder {folder}: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
