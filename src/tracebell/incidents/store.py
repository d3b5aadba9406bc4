"""Reading incidents. They are changed only through `lifecycle` and `recording`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Select, func, select, tuple_

from tracebell.errors import NotFound
from tracebell.model.firing import Severity
from tracebell.model.incident import Change, Incident, Occurrence, Status
from tracebell.storage import schema
from tracebell.storage.schema import incident_events, incidents

T = TypeVar("T")


@dataclass(frozen=True)
class IncidentFilter:
    project_ids: Collection[int] | None = None
    statuses: Collection[Status] | None = None
    muted: bool | None = None
    detector: str | None = None
    severity: Severity | None = None


def get(connection: Connection, incident_id: int) -> Incident:
    found = _read(connection, Incident, select(incidents).where(incidents.c.id == incident_id))
    if not found:
        raise NotFound(f"there is no incident {incident_id}")
    return found[0]


def find(connection: Connection, project_id: int, detector: str, failure_class: str) -> Incident | None:
    query = select(incidents).filter_by(project_id=project_id, detector=detector, failure_class=failure_class)
    return next(iter(_read(connection, Incident, query)), None)


def count_classes(connection: Connection, project_id: int, detector: str) -> int:
    query = select(func.count()).where(incidents.c.project_id == project_id, incidents.c.detector == detector)
    return connection.execute(query).scalar_one()


def resolves_after(connection: Connection, project_id: int, detector: str, moment: int) -> Sequence[int]:
    query = select(incidents.c.resolved_at).distinct().filter_by(project_id=project_id, detector=detector)
    return connection.scalars(query.where(incidents.c.resolved_at > moment)).all()


def search(
    connection: Connection, wanted: IncidentFilter, now: int, before: tuple[int, int] | None, limit: int | None
) -> list[Incident]:
    """By last seen and then id, the latest first."""
    columns, query = incidents.c, select(incidents)
    if wanted.project_ids is not None:
        query = query.where(columns.project_id.in_(wanted.project_ids))
    if wanted.statuses:
        query = query.where(columns.status.in_(wanted.statuses))
    if wanted.muted is not None:
        muted = func.coalesce(columns.muted_until, 0) > now
        query = query.where(muted if wanted.muted else ~muted)
    if wanted.detector:
        query = query.where(columns.detector == wanted.detector)
    if wanted.severity:
        query = query.where(columns.severity == wanted.severity)
    if before:
        query = query.where(tuple_(columns.last_seen, columns.id) < before)
    return _read(connection, Incident, query.order_by(columns.last_seen.desc(), columns.id.desc()).limit(limit))


def occurrences(
    connection: Connection, incident_id: int, before: tuple[int, int] | None, limit: int | None
) -> list[Occurrence]:
    """By time and then id, the latest first."""
    columns = schema.occurrences.c
    query = select(schema.occurrences).where(columns.incident_id == incident_id)
    if before:
        query = query.where(tuple_(columns.at, columns.id) < before)
    return _read(connection, Occurrence, query.order_by(columns.at.desc(), columns.id.desc()).limit(limit))


def found_in_trace(connection: Connection, project_id: int, trace_id: str) -> list[tuple[Incident, Occurrence]]:
    columns = schema.occurrences.c
    found = _read(connection, Occurrence, select(schema.occurrences).filter_by(trace_id=trace_id).order_by(columns.id))
    pairs = [(get(connection, occurrence.incident_id), occurrence) for occurrence in found]
    return [(incident, occurrence) for incident, occurrence in pairs if incident.project_id == project_id]


def flagged_traces(connection: Connection, project_id: int, limit: int) -> list[str]:
    """The traces of the project's latest occurrences."""
    columns = schema.occurrences.c
    query = select(columns.trace_id).join(incidents).where(incidents.c.project_id == project_id)
    return list(connection.scalars(query.where(columns.trace_id.is_not(None)).order_by(columns.id.desc()).limit(limit)))


def history(connection: Connection, incident_id: int) -> list[Change]:
    """The oldest first."""
    query = select(incident_events).filter_by(incident_id=incident_id).order_by(incident_events.c.id)
    return _read(connection, Change, query)


def _read(connection: Connection, kind: type[T], query: Select[*tuple[Any, ...]]) -> list[T]:
    return [msgspec.convert(row, kind, from_attributes=True) for row in connection.execute(query)]
