"""Replacing and removing a trace's derived rows, with the roll-ups kept in step."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import msgpack
from sqlalchemy import Connection, select

from tracebell.db.database import chunks, delete_rows, greatest, insert_columns, least
from tracebell.db.prepared import TraceLookup
from tracebell.db.upserts import Upsert
from tracebell.model.fields import fields_of
from tracebell.model.rows import CallRow, TraceRow
from tracebell.stores.rows import Derived, from_stored, stored_columns
from tracebell.stores.sql import search
from tracebell.stores.sql.roll_ups import Changes
from tracebell.stores.sql.schema import calls, hourly_values, releases, traces

_TRACE_FIELDS, _CALL_FIELDS = traces.c[tuple(fields_of(TraceRow))], calls.c[tuple(fields_of(CallRow))]
_PLACES = TraceLookup(select(*traces.c["trace_id", "swept_at", "id"]), traces.c.project_id, traces.c.trace_id)
_WIDENING = Upsert(
    releases,
    lambda old, new: {
        "first_seen": least(old.first_seen, new.first_seen),
        "last_seen": greatest(old.last_seen, new.last_seen),
    },
)


class Written(NamedTuple):
    rows: Derived
    swept_at: int


def replace(
    connection: Connection, project_id: int, swept: Sequence[Derived], swept_at: int, earlier: Mapping[str, Written]
) -> None:
    """Where what this process wrote `earlier` still stands, only the calls that changed are written."""
    of_traces, of_calls = Changes(TraceRow), Changes(CallRow)
    places = _PLACES.rows(connection, project_id, [each.trace.trace_id for each in swept])
    stored = {trace_id.hex(): (at, row_id) for trace_id, at, row_id in places}
    swept = [each for each in swept if stored.get(each.trace.trace_id, (0,))[0] <= swept_at]

    trace_rows, call_rows = [each.trace for each in swept], list[CallRow]()
    unknown, outdated, outdated_calls = list[str](), dict[int, TraceRow](), list[CallRow]()
    for row, own in swept:
        place, last = stored.get(row.trace_id), earlier.get(row.trace_id)
        if place and last and place[0] == last.swept_at:
            outdated[place[1]] = last.rows.trace
            gone, own = _difference(last.rows.calls, own)
            outdated_calls += gone
        elif place:
            unknown.append(row.trace_id)
        call_rows += own
    _delete(connection, project_id, unknown, of_traces, of_calls)
    _delete_known(connection, project_id, list(outdated), outdated_calls)
    of_traces.add(outdated.values(), -1)
    of_calls.add(outdated_calls, -1)

    starts = [msgpack.encode([call.start - each.trace.start for call in each.calls]) for each in swept]
    trace_columns = [*stored_columns(TraceRow, trace_rows, project_id), [swept_at] * len(swept), starts]
    insert_columns(connection, traces, trace_columns)
    insert_columns(connection, calls, stored_columns(CallRow, call_rows, project_id))
    of_traces.add(trace_rows, +1)
    of_calls.add(call_rows, +1)
    of_traces.store(connection, project_id)
    of_calls.store(connection, project_id)
    _drop_cached_counts(connection, project_id, of_traces.shrunk_hours | of_calls.shrunk_hours)
    search.note(connection, project_id, trace_rows)
    _note_releases(connection, project_id, trace_rows, swept_at)


def remove(connection: Connection, project_id: int, trace_ids: Sequence[str]) -> None:
    of_traces, of_calls = Changes(TraceRow), Changes(CallRow)
    _delete(connection, project_id, trace_ids, of_traces, of_calls)
    of_traces.store(connection, project_id)
    of_calls.store(connection, project_id)
    _drop_cached_counts(connection, project_id, of_traces.hours | of_calls.hours)


def _difference(old: list[CallRow], new: list[CallRow]) -> tuple[list[CallRow], list[CallRow]]:
    """Those that went, and those that came."""
    if new[: len(old)] == old:
        return [], new[len(old) :]
    gone = {call.span_id: call for call in old}  # comparing rows is far quicker than hashing them
    came = []
    for call in new:
        if gone.get(call.span_id) == call:
            del gone[call.span_id]
        else:
            came.append(call)
    return list(gone.values()), came


def _delete_known(connection: Connection, project_id: int, row_ids: list[int], call_rows: list[CallRow]) -> None:
    delete_rows(connection, traces, [(row_id,) for row_id in row_ids])
    keys = [(project_id, row.start, bytes.fromhex(row.span_id), bytes.fromhex(row.trace_id)) for row in call_rows]
    delete_rows(connection, calls, keys)


def _drop_cached_counts(connection: Connection, project_id: int, hours: set[int]) -> None:
    """They may hold the names of rows that have gone, where no later erasure would look."""
    for some in chunks(sorted(hours)):
        connection.execute(
            hourly_values.delete().filter_by(project_id=project_id).where(hourly_values.c.hour.in_(some))
        )


def _delete(
    connection: Connection,
    project_id: int,
    trace_ids: Sequence[str],
    of_traces: Changes[TraceRow],
    of_calls: Changes[CallRow],
) -> None:
    for ids in chunks([bytes.fromhex(trace_id) for trace_id in trace_ids]):
        theirs = traces.delete().filter_by(project_id=project_id).where(traces.c.trace_id.in_(ids))
        removed = connection.execute(theirs.returning(*_TRACE_FIELDS, traces.c.call_starts)).all()
        of_traces.add(from_stored(TraceRow, [row[:-1] for row in removed]), -1)
        starts = {row.start + offset for row in removed for offset in msgpack.decode(row.call_starts)}
        theirs = calls.delete().filter_by(project_id=project_id).where(calls.c.trace_id.in_(ids))
        for some in chunks(sorted(starts)):
            gone = connection.execute(theirs.where(calls.c.start.in_(some)).returning(*_CALL_FIELDS))
            of_calls.add(from_stored(CallRow, gone), -1)


def _note_releases(connection: Connection, project_id: int, rows: Sequence[TraceRow], now: int) -> None:
    starts: dict[str, list[int]] = defaultdict(list)
    for row in rows:
        if row.release:
            starts[row.release].append(row.start)
    seen = [
        {"project_id": project_id, "name": name, "first_seen": min(times), "last_seen": min(max(times), now)}
        for name, times in sorted(starts.items())
    ]
    _WIDENING.run(connection, seen)
