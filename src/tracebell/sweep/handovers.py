"""The spans that the proxy's traces have handed to instrumented ones. Whoever assembles a trace applies them first."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, select

from tracebell.db.database import chunks
from tracebell.db.sweep_schema import handovers
from tracebell.db.upserts import Upsert
from tracebell.model.span import Span
from tracebell.stores.blocks import pack_facts, unpack_facts
from tracebell.traces.handover import Handover, with_taken, without_given

_columns = handovers.c
_KEEPING = Upsert.replacing(handovers, "ended_at", "holder", "facts")


def applied(connection: Connection, project_id: int, stored: Mapping[str, list[Span]]) -> dict[str, list[Span]]:
    lost: defaultdict[str, set[str]] = defaultdict(set)
    gained: defaultdict[str, list[Span]] = defaultdict(list)
    for row in _of(connection, project_id, stored, select(*_columns["trace_id", "span_id", "facts"])):
        if row.facts:
            gained[row.trace_id] += unpack_facts(row.facts)
        else:
            lost[row.trace_id].add(row.span_id)
    result = {**stored} | {trace_id: without_given(stored[trace_id], ids) for trace_id, ids in lost.items()}
    return result | {trace_id: with_taken(result[trace_id], spans) for trace_id, spans in gained.items()}


def given(connection: Connection, project_id: int, trace_ids: Collection[str]) -> dict[tuple[str, str], int]:
    """By trace and span, when the copy that was handed over ended."""
    query = select(*_columns["trace_id", "span_id", "ended_at"]).where(_columns.facts.is_(None))
    return {(row.trace_id, row.span_id): row.ended_at for row in _of(connection, project_id, trace_ids, query)}


def taken(connection: Connection, project_id: int, trace_ids: Collection[str]) -> dict[tuple[str, str], int]:
    """By the holder's trace and span, when the call that it took began."""
    query = select(*_columns["trace_id", "span_id", "facts"]).where(_columns.facts.is_not(None))
    rows = _of(connection, project_id, trace_ids, query)
    return {(row.trace_id, row.span_id): unpack_facts(row.facts)[0].start for row in rows}


def partners(connection: Connection, project_id: int, trace_ids: Collection[str]) -> set[str]:
    """The traces that gave a span to one of these, or took one from it. They hold the same prompts and replies."""
    query = select(*_columns["trace_id", "holder"]).filter_by(project_id=project_id).where(_columns.holder.is_not(None))
    return {
        trace_id
        for some in chunks(list(trace_ids))
        for side in (_columns.trace_id, _columns.holder)
        for pair in connection.execute(query.where(side.in_(some)).distinct())
        for trace_id in pair
    }.difference(trace_ids)


def latest_holder(connection: Connection, project_id: int, trace_id: str) -> str | None:
    """The instrumented run that one of the proxy's traces last handed a span to."""
    query = select(_columns.holder).filter_by(project_id=project_id, trace_id=trace_id)
    holder: str | None = connection.scalar(query.order_by(_columns.ended_at.desc()).limit(1))
    return holder


def keep(connection: Connection, project_id: int, trace_id: str, handed: Sequence[Handover]) -> None:
    rows = [
        {"project_id": project_id, "trace_id": of, "span_id": span_id}
        | {"ended_at": each.span.end, "holder": holder, "facts": facts}
        for each in handed
        for of, span_id, holder, facts in (
            (trace_id, each.span.span_id, each.holder, None),
            (each.holder, each.taken.span_id, None, pack_facts([each.taken])),
        )
    ]
    _KEEPING.run(connection, rows)


def _of(
    connection: Connection, project_id: int, trace_ids: Collection[str], query: Select[*tuple[Any, ...]]
) -> Iterator[Row[*tuple[Any, ...]]]:
    for some in chunks(list(trace_ids)):
        yield from connection.execute(query.where(_columns.project_id == project_id, _columns.trace_id.in_(some))).all()
