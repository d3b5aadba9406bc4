"""The ledger: sums that outlive their traces. It is in the database whichever store has the spans.

Each trace has an entry, and one commit replaces that and moves the sums by the difference. So posting a trace again
changes nothing. Every write here needs the project's lane of incidents, or no lane.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from hashlib import blake2b
from operator import sub
from typing import NamedTuple

from msgspec import msgpack
from sqlalchemy import Connection, literal_column, select

from tracebell.db.database import delete_rows, insert_rows
from tracebell.db.prepared import Prepared, TraceLookup, has_key
from tracebell.db.sums import capped_change, capped_plus, capped_total
from tracebell.db.sweep_schema import ledger_entries, ledger_lines
from tracebell.db.upserts import Upsert
from tracebell.model.ledger import Amounts, Entry, Line, added
from tracebell.model.trace import Trace

_lines, _entries = ledger_lines.c, ledger_entries.c
_ENTRIES = TraceLookup(select(*_entries["digest", "entry", "closed_at"]), _entries.project_id, _entries.digest)
_MOVING = Upsert(ledger_lines, lambda old, new: {name: capped_plus(old[name], new[name]) for name in Amounts._fields})
_DROPPING_IF_EMPTY = Prepared(
    ledger_lines.delete().where(*has_key(ledger_lines)).filter_by(runs=literal_column("0"), calls=literal_column("0"))
)
_decode = msgpack.Decoder(Entry).decode


class Posted(NamedTuple):
    entry: Entry
    closed_at: int | None = None
    """When its trace was deleted."""


_NOTHING = Posted(Entry())


def lines(connection: Connection, project_id: int, since: int, until: int) -> list[tuple[Line, Amounts]]:
    query = select(*_lines[Line._fields + Amounts._fields]).filter_by(project_id=project_id)
    rows, split = connection.execute(query.where(_lines.day >= since, _lines.day < until)), len(Line._fields)
    return [(Line(*row[:split]), Amounts(*row[split:])) for row in rows]


def daily_costs(connection: Connection, project_id: int, since: int) -> dict[int, int]:
    query = select(_lines.day, capped_total(_lines.cost)).where(_lines.project_id == project_id, _lines.day >= since)
    return dict(connection.execute(query.group_by(_lines.day)).all())


def priced_models(connection: Connection, project_id: int) -> list[str]:
    query = select(_lines.model).filter_by(project_id=project_id).where(_lines.priced_calls > 0)
    return list(connection.scalars(query.distinct()))


def posted(connection: Connection, project_id: int, trace_ids: Iterable[str]) -> dict[str, Posted]:
    """Of those traces that have an entry."""
    by_digest = {_digest(trace_id).hex(): trace_id for trace_id in trace_ids}
    found = _ENTRIES.rows(connection, project_id, list(by_digest))
    return {by_digest[digest.hex()]: Posted(_decode(entry), closed_at) for digest, entry, closed_at in found}


def post(
    connection: Connection, project_id: int, traces: Collection[Trace], as_of: Mapping[str, Posted] | None = None
) -> None:
    """With no claim on the traces, give what was `posted` before they were read: any later post then stands."""
    known = posted(connection, project_id, [trace.trace_id for trace in traces])
    changed: dict[str, Posted] = {}
    gained: defaultdict[Line, list[Amounts]] = defaultdict(list)
    lost: defaultdict[Line, list[Amounts]] = defaultdict(list)
    for trace in traces:
        old = known.get(trace.trace_id, _NOTHING)
        if as_of is not None and as_of.get(trace.trace_id, _NOTHING) != old:
            continue
        if (new := Posted(Entry.of(trace, set(old.entry.closed)))) != old:
            changed[trace.trace_id] = new
            for line, amounts in new.entry.lines:
                gained[line].append(amounts)
            for line, amounts in old.entry.lines:
                lost[line].append(amounts)
    _replace(connection, project_id, changed, known)
    _move(
        connection,
        project_id,
        {line: Amounts(*map(sub, added(gained[line]), added(lost[line]))) for line in gained | lost},
    )


def close(connection: Connection, project_id: int, trace_ids: Iterable[str], now: int) -> None:
    """Goes with every deletion of traces. What they added to the sums is final."""
    known = posted(connection, project_id, trace_ids)
    closed = {trace_id: Posted(each.entry.closing(), now) for trace_id, each in known.items()}
    _replace(connection, project_id, closed, known)


def _replace(connection: Connection, project_id: int, new: Mapping[str, Posted], known: Collection[str]) -> None:
    rows = [(project_id, _digest(trace_id), msgpack.encode(entry), at) for trace_id, (entry, at) in new.items()]
    delete_rows(
        connection, ledger_entries, [row[:2] for trace_id, row in zip(new, rows, strict=True) if trace_id in known]
    )
    insert_rows(connection, ledger_entries, rows)


def _move(connection: Connection, project_id: int, moves: Mapping[Line, Amounts]) -> None:
    rows = [
        {"project_id": project_id, "digest": _digest(json.dumps(line[1:])), **line._asdict()}
        | dict(zip(Amounts._fields, map(capped_change, change), strict=True))
        for line, change in moves.items()
        if any(change)
    ]
    _MOVING.run(connection, rows)
    # A late span can move a run to another agent or day, and leave its first line empty.
    shrunk = [row for row in rows if row["runs"] < 0 or row["calls"] < 0]
    _DROPPING_IF_EMPTY.run_for_each(connection, shrunk)


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()
