"""Opening SQLite or PostgreSQL. Neither driver begins a transaction by itself: `Database` says how."""

from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import URL, Engine, create_engine, event, exc, make_url

from tracebell.errors import Invalid

LOCK_WAIT_SECONDS = 8  # under the ten seconds after which an exporter gives up
CONNECT_SECONDS = 5
MAX_CONNECTIONS = 16  # for each process, so that six fit PostgreSQL's default of 100

_PRAGMAS = (
    "auto_vacuum = INCREMENTAL",
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "cache_spill = 8000",  # pages; a batch that spills writes the same pages twice
    "wal_autocheckpoint = 8000",
    "journal_size_limit = 67108864",
)
_CONNECTION_DEFAULTS = {
    "application_name": "tracebell",
    "client_encoding": "utf8",
    "connect_timeout": str(CONNECT_SECONDS),
    # Without these, a server that vanishes is waited for until the kernel gives up, which takes hours.
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
}
_UNREADABLE = (
    "the database URL must be postgresql://user:password@host[:port]/database,"
    " with the user and password percent-encoded, or sqlite:///path/to/file"
)


def open_engine(file_or_url: Path | str) -> Engine:
    if isinstance(file_or_url, Path):
        return _sqlite(str(file_or_url))
    try:
        url = make_url(file_or_url.strip())
    except (exc.ArgumentError, ValueError):
        raise Invalid(_UNREADABLE) from None  # the parser's message may quote the password
    if url.drivername == "sqlite" and url.database and url.database != ":memory:" and not url.host:
        return _sqlite(url.database)
    # A bare @ in the password leaves the rest of it in the host or the name, which errors would show.
    is_split_wrongly = "@" in f"{url.host}{url.database}"
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg") and not is_split_wrongly:
        return _postgresql(url)
    raise Invalid(_UNREADABLE)


def _sqlite(file: str) -> Engine:
    engine = create_engine(
        URL.create("sqlite", database=file),
        connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
        max_overflow=-1,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql(url: URL) -> Engine:
    try:
        from psycopg.types.string import StrDumperUnknown
    except ImportError:
        raise Invalid("PostgreSQL needs an extra: pip install 'tracebell[postgres]'") from None

    class TextWithoutNul(StrDumperUnknown):
        """PostgreSQL's text cannot hold NUL. Queries are changed alike, so a value still finds itself."""

        def dump(self, obj: str) -> Any:
            return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))

    try:
        engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={**_CONNECTION_DEFAULTS, **url.query}),
            isolation_level="AUTOCOMMIT",
            pool_size=MAX_CONNECTIONS,
            max_overflow=0,
            pool_timeout=LOCK_WAIT_SECONDS,
            json_serializer=msgspec.json.encode,  # writes null for an infinity, which PostgreSQL would refuse
            pool_pre_ping=True,
            pool_use_lifo=True,
            hide_parameters=True,
        )
    except exc.ArgumentError:
        raise Invalid(_UNREADABLE) from None

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.adapters.register_dumper(str, TextWithoutNul)
        connection.execute(f"SET lock_timeout = '{LOCK_WAIT_SECONDS}s'; SET jit = off")

    return engine
