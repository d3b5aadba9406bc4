"""The recent calls of a project. They live in the database, so that every web process sees the same ones."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from msgspec import Struct, msgpack
from sqlalchemy import Connection, Select, Table, bindparam, select

from tracebell.clock import DAY, MINUTE
from tracebell.db.database import chunks, unlocked
from tracebell.db.proxy_schema import proxy_calls, proxy_links, proxy_traces
from tracebell.db.sums import capped_change, capped_plus
from tracebell.db.upserts import Upsert

IDLE = 30 * MINUTE
MAX_CALLS_PER_KEY = 64
SPAN_ID_BYTES = 8

_KEPT = 3 * IDLE  # a call is linked when it ends, to what was there when it began
_JOBS_KEPT_LONGER = DAY
_COUNTING = Upsert(
    proxy_traces,
    lambda old, new: {"calls": old.calls + new.calls, "cost": capped_plus(old.cost, new.cost), "last_at": new.last_at},
)


class PendingTool(Struct, frozen=True, array_like=True):
    id_digest: bytes | None
    name: str
    arguments_digest: bytes | None


class Job(Struct, frozen=True, array_like=True):
    """What is kept of a request that runs in the background, until its ending is fetched."""

    model: str | None
    stems: list[bytes]
    is_guessed: bool


class Remembered(Struct, array_like=True):
    span_id: bytes
    trace_id: str
    parent_id: str | None
    start: int
    end: int
    last_at: int
    system: bytes
    failed: bool
    pending: list[PendingTool]
    continued: bool = False
    job: Job | None = None
    first_trace: str | None = None
    """Of its session. The caps count all of the session's calls there."""


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Remembered).decode


class Memory:
    """The calls under some keys: read at once, changed in place, and written back at once."""

    def __init__(self, connection: Connection, project_id: int, keys: Iterable[bytes]) -> None:
        self._connection, self._project_id = connection, project_id
        self._links = {key: _split(value) for key, value in self._read(proxy_links, keys)}
        span_ids = (span_id for linked in self._links.values() for span_id in linked)
        self._calls = {key: _decode(value) for key, value in self._read(proxy_calls, span_ids)}
        self._changed_links: set[bytes] = set()
        self._changed_calls: set[bytes] = set()

    def under(self, key: bytes | None, now: int) -> list[Remembered]:
        """Those that have not lapsed, the latest first."""
        calls = map(self._calls.get, self._links.get(key, ()) if key else ())
        return [call for call in calls if call and now - call.last_at < IDLE]

    def awaiting(self, key: bytes | None) -> Remembered | None:
        """The call that runs in the background. It does not lapse while it is kept."""
        calls = map(self._calls.get, self._links.get(key, ()) if key else ())
        return next((call for call in calls if call and call.job), None)

    def add(self, call: Remembered, shared: Iterable[bytes], own: Iterable[bytes]) -> None:
        """It stands before the earlier calls under each `shared` key, and replaces those under the others."""
        self._calls[call.span_id] = call
        self._changed_calls.add(call.span_id)
        links = {key: [call.span_id, *self._links.get(key, [])[: MAX_CALLS_PER_KEY - 1]] for key in shared}
        links |= {key: [call.span_id] for key in own}
        self._links |= links
        self._changed_links.update(links)

    def touch(self, call: Remembered, keys: Iterable[bytes], now: int) -> None:
        """Keeps a call alive, with the keys that led to it and any change to it."""
        call.last_at = max(call.last_at, now)
        self._changed_calls.add(call.span_id)
        self._changed_links.update(key for key in keys if key in self._links)

    def save(self, now: int) -> None:
        links = {key: b"".join(self._links[key]) for key in self._changed_links}
        calls = {key: _encode(self._calls[key]) for key in self._changed_calls}
        if jobs := {key for key, call in self._calls.items() if call.job}:
            to_jobs, later = [key for key in links if self._links[key][0] in jobs], now + _JOBS_KEPT_LONGER
            self._write(proxy_links, {key: links.pop(key) for key in to_jobs}, later)
            self._write(proxy_calls, {key: calls.pop(key) for key in jobs & calls.keys()}, later)
        self._write(proxy_links, links, now)
        self._write(proxy_calls, calls, now)

    def _read(self, table: Table, keys: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        for some in chunks(list(set(keys))):
            yield from self._connection.execute(_lookup(table), {"project_id": self._project_id, "keys": some}).all()

    def _write(self, table: Table, values: dict[bytes, bytes], now: int) -> None:
        rows = [{"project_id": self._project_id, "key": k, "value": v, "last_at": now} for k, v in values.items()]
        _keeping(table).run(self._connection, rows)


@cache
def _keeping(table: Table) -> Upsert:
    return Upsert.replacing(table, "value", "last_at")


def count_calls(connection: Connection, project_id: int, calls: Counter[str], costs: Counter[str], now: int) -> None:
    """Both are by trace id, and `costs` has every trace. A call in the background gets its cost after its count."""
    rows = [
        {
            "project_id": project_id,
            "trace_id": trace_id,
            "calls": calls[trace_id],
            "cost": capped_change(cost),
            "last_at": now,
        }
        for trace_id, cost in costs.items()
    ]
    _COUNTING.run(connection, rows)


def expire(connection: Connection, now: int) -> None:
    for table, kept in ((proxy_links, _KEPT), (proxy_calls, _KEPT), (proxy_traces, DAY)):
        connection.execute(table.delete().where(unlocked(table, table.c.last_at < now - kept)))


@cache
def _lookup(table: Table) -> Select[bytes, bytes]:
    wanted = table.c.project_id == bindparam("project_id"), table.c.key.in_(bindparam("keys", expanding=True))
    return select(table.c.key, table.c.value).where(*wanted)


def _split(span_ids: bytes) -> list[bytes]:
    return [span_ids[at : at + SPAN_ID_BYTES] for at in range(0, len(span_ids), SPAN_ID_BYTES)]
