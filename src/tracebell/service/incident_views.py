"""Incidents, their occurrences and their history, as every interface shows them."""

from tracebell.clock import END_OF_TIME, to_text
from tracebell.model.firing import Numbers, Severity
from tracebell.model.incident import Action, Change, Incident, Occurrence, Status
from tracebell.service.shapes import Time, View, optional_time


class IncidentView(View):
    id: int
    project_id: int
    detector: str
    failure_class: str
    severity: Severity
    status: Status
    muted: bool
    muted_until: Time | None
    """Null unless it is muted until a time."""
    evidence: str
    numbers: Numbers
    trace_id: str | None
    """Null for a window detector."""
    occurrence_count: int
    first_seen: Time
    last_seen: Time
    opened_at: Time
    """When it last opened, regressed or returned."""
    resolved_at: Time | None
    """The latest resolve, even if it has regressed since."""

    @classmethod
    def of(cls, incident: Incident, now: int) -> "IncidentView":
        muted = incident.is_muted(now)
        return cls(
            id=incident.id,
            project_id=incident.project_id,
            detector=incident.detector,
            failure_class=incident.failure_class,
            severity=incident.severity,
            status=incident.status,
            muted=muted,
            muted_until=_end_of_mute(incident.muted_until) if muted else None,
            evidence=incident.evidence,
            numbers=incident.numbers,
            trace_id=incident.trace_id,
            occurrence_count=incident.occurrence_count,
            first_seen=to_text(incident.first_seen),
            last_seen=to_text(incident.last_seen),
            opened_at=to_text(incident.opened_at),
            resolved_at=optional_time(incident.resolved_at),
        )


class OffenderView(View):
    trace_id: str
    span_id: str


class OccurrenceView(View):
    id: int
    at: Time
    trace_id: str | None
    release: str | None
    evidence: str
    numbers: Numbers
    offenders: list[OffenderView]
    """The offending spans. For a window detector, a sample."""

    @classmethod
    def of(cls, occurrence: Occurrence) -> "OccurrenceView":
        return cls(
            id=occurrence.id,
            at=to_text(occurrence.at),
            trace_id=occurrence.trace_id,
            release=occurrence.release,
            evidence=occurrence.evidence,
            numbers=occurrence.numbers,
            offenders=[OffenderView(trace_id=trace_id, span_id=span_id) for trace_id, span_id in occurrence.offenders],
        )


class HistoryEntry(View):
    at: Time
    action: Action
    actor: str
    until: Time | None
    """The end of a mute that has one."""

    @classmethod
    def of(cls, change: Change) -> "HistoryEntry":
        return cls(at=to_text(change.at), action=change.action, actor=change.actor, until=_end_of_mute(change.until))


def _end_of_mute(until: int | None) -> Time | None:
    return None if until == END_OF_TIME else optional_time(until)
