"""What an alert says. It is fixed when the alert is queued, so that every attempt says the same."""

import math
import uuid
from enum import StrEnum

from msgspec import Struct

from tracebell.model.firing import Numbers, Severity
from tracebell.model.incident import Incident, Reason, Status
from tracebell.model.project import Project


class Event(StrEnum):
    OPENED = "alert.opened"
    RESOLVED = "alert.resolved"
    TEST = "alert.test"


class Alert(Struct, frozen=True, kw_only=True):
    event: Event
    workspace_id: int
    project_id: int
    project: str
    detector: str
    opened_at: int
    numbers: Numbers
    incident_id: int | None = None
    incident_key: str | None = None
    """Names the incident among those of every installation."""
    evidence: str | None = None
    status: Status | None = None
    severity: Severity | None = None
    failure_class: str | None = None
    reason: Reason | None = None

    @classmethod
    def about(cls, project: Project, incident: Incident, event: Event, reason: Reason | None) -> "Alert":
        return cls(
            event=event,
            workspace_id=project.workspace_id,
            project_id=project.id,
            project=project.name,
            detector=incident.detector,
            opened_at=incident.opened_at,
            numbers={name: value for name, value in incident.numbers.items() if _is_number(value)},
            incident_id=incident.id,
            # Ids repeat from one installation to the next; the nanosecond at which a project was made does not.
            incident_key=str(uuid.uuid5(uuid.NAMESPACE_OID, f"{project.created_at}/{project.id}/{incident.id}")),
            evidence=incident.evidence,
            status=incident.status,
            severity=incident.severity,
            failure_class=incident.failure_class,
            reason=reason,
        )

    @classmethod
    def test(cls, project: Project, now: int) -> "Alert":
        return cls(
            event=Event.TEST,
            workspace_id=project.workspace_id,
            project_id=project.id,
            project=project.name,
            detector="test",
            opened_at=now,
            numbers={},
        )

    def dashboard_url(self, base_url: str) -> str:
        project_url = f"{base_url}/app/workspaces/{self.workspace_id}/projects/{self.project_id}"
        return project_url if self.incident_id is None else f"{project_url}/incidents/{self.incident_id}"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
