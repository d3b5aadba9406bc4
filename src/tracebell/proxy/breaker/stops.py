"""The store of stopped traces. A stop stays on record after it ends, since the caps count from there."""

from enum import StrEnum
from typing import NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, and_, exists, or_, select, union_all

from tracebell.clock import DAY, MINUTE
from tracebell.db.schema import incident_events, incidents, occurrences, stops
from tracebell.db.sweep_schema import handovers
from tracebell.db.upserts import Upsert
from tracebell.model.incident import Action
from tracebell.model.project import Project

STOP_LASTS = 30 * MINUTE


class Rule(StrEnum):
    CALLS = "max_trace_calls"
    COST = "max_trace_cost"
    LOOP = "loop"


class Spent(NamedTuple):
    calls: int = 0
    cost: int = 0


class Offence(NamedTuple):
    rule: Rule
    reason: str
    reached: int | None = None
    """The calls or the cost that met the cap."""
    incident_id: int | None = None


class Stop(Struct, frozen=True, kw_only=True):
    trace_id: str
    rule: Rule
    reason: str
    reached: int | None
    incident_id: int | None
    stopped_at: int
    ends_at: int
    is_triaged: bool
    """Whether its incident, or for a cap any incident of the trace, has since been resolved or muted."""
    resumed_at: int
    """When the trace last made its first call after a stop, or 0. What it had spent by then is forgiven."""
    calls_forgiven: int
    cost_forgiven: int
    has_resumed: bool

    def is_let_go(self, now: int) -> bool:
        return now >= self.ends_at or self.is_triaged

    def holds(self, project: Project, now: int) -> bool:
        if self.has_resumed or self.is_let_go(now):
            return False
        if self.reached is None:
            return project.stop_on_loops
        cap = project.max_trace_calls if self.rule is Rule.CALLS else project.max_trace_cost
        return cap is not None and self.reached >= cap


_ITS_TRACES = union_all(
    select(stops.c.trace_id).correlate(stops),
    select(handovers.c.holder)
    .where(handovers.c.project_id == stops.c.project_id, handovers.c.trace_id == stops.c.trace_id)
    .correlate(stops),
)
"""The stopped trace, and the instrumented ones that count its calls."""
_IS_TRIAGED = exists().where(
    occurrences.c.trace_id.in_(_ITS_TRACES),
    incidents.c.id == occurrences.c.incident_id,
    incidents.c.project_id == stops.c.project_id,
    or_(stops.c.incident_id.is_(None), stops.c.incident_id == incidents.c.id),
    incident_events.c.incident_id == incidents.c.id,
    incident_events.c.action.in_([Action.RESOLVED, Action.MUTED]),
    or_(incident_events.c.agent.is_(None), incident_events.c.agent == occurrences.c.runner),
    incident_events.c.at >= stops.c.stopped_at,
)
_RENEWING = Upsert.replacing(stops, *Offence._fields, "stopped_at", "ends_at", "has_resumed")
_STOPS = select(stops, _IS_TRIAGED.label("is_triaged"))


def find(connection: Connection, project_id: int, trace_id: str) -> Stop | None:
    row = connection.execute(_STOPS.where(_of(project_id, trace_id))).first()
    return None if row is None else _from_row(row)


def holding(connection: Connection, project: Project, now: int) -> list[Stop]:
    """The latest first."""
    recent = _STOPS.where(stops.c.project_id == project.id, stops.c.ends_at > now)
    rows = connection.execute(recent.order_by(stops.c.stopped_at.desc(), stops.c.trace_id.desc()))
    return [stop for stop in map(_from_row, rows) if stop.holds(project, now)]


def begin(connection: Connection, project: Project, trace_id: str, offence: Offence, now: int) -> None:
    row = offence._asdict() | {"stopped_at": now, "ends_at": now + STOP_LASTS, "has_resumed": False}
    _RENEWING.run(connection, [{"project_id": project.id, "trace_id": trace_id, **row}])
    expired = stops.c.ends_at < now - project.retention_days * DAY
    connection.execute(stops.delete().where(stops.c.project_id == project.id, expired))


def end(connection: Connection, project_id: int, trace_id: str, now: int) -> None:
    connection.execute(stops.update().where(_of(project_id, trace_id), stops.c.ends_at > now).values(ends_at=now))


def resume(connection: Connection, project_id: int, trace_id: str, forgiven: Spent, now: int) -> None:
    row = {"has_resumed": True, "resumed_at": now, "calls_forgiven": forgiven.calls, "cost_forgiven": forgiven.cost}
    connection.execute(stops.update().where(_of(project_id, trace_id), ~stops.c.has_resumed).values(row))


def _of(project_id: int, trace_id: str) -> ColumnElement[bool]:
    return and_(stops.c.project_id == project_id, stops.c.trace_id == trace_id)


def _from_row(row: object) -> Stop:
    return msgspec.convert(row, Stop, from_attributes=True)
