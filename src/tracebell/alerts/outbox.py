"""Deliveries: one alert for one channel, written in the transaction that changes the incident."""

import uuid
from enum import StrEnum

import msgspec
from sqlalchemy import Connection, func, select

from tracebell.alerts import channel_store
from tracebell.alerts.alert import Alert, Event
from tracebell.errors import Conflict, NotFound
from tracebell.model.incident import Incident, Reason
from tracebell.model.project import Project
from tracebell.storage.schema import deliveries, incidents


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Delivery(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    position: int
    channel_id: int
    incident_id: int | None
    event: Event
    status: DeliveryStatus
    attempts: int
    last_error: str | None
    created_at: int
    due_at: int
    finished_at: int | None


_COLUMNS = [deliveries.c[name] for name in Delivery.__struct_fields__]


def queue(
    connection: Connection,
    project: Project,
    incident: Incident,
    event: Event,
    reason: Reason | None,
    now: int,
    *,
    unless_told_since: int | None = None,
) -> None:
    """Queue one delivery for each of the project's channels whose minimum severity the incident reaches.

    `unless_told_since` skips channels with a sent or pending opening that was queued at or after that time.
    """
    alert = Alert.about(project, incident, event, reason)
    told = set() if unless_told_since is None else _channels_told(connection, incident.id, unless_told_since)
    for channel in channel_store.list_for(connection, project.id):
        if incident.severity.reaches(channel.min_severity) and channel.id not in told:
            _insert(connection, channel.id, alert, now)


def queue_test(connection: Connection, project: Project, channel_id: int, now: int) -> Delivery:
    if channel_store.get(connection, channel_id).project_id != project.id:
        raise NotFound(f"there is no channel {channel_id}")
    return _insert(connection, channel_id, Alert.test(project, now), now)


def cancel_queued(connection: Connection, incident_id: int, now: int) -> bool:
    """Return whether an opening was among them. One in flight ends as sent if it arrives, and is never retried."""
    events = connection.scalars(
        deliveries.update()
        .where(deliveries.c.incident_id == incident_id, deliveries.c.status == DeliveryStatus.PENDING)
        .values(status=DeliveryStatus.CANCELLED, finished_at=now)
        .returning(deliveries.c.event)
    )
    return Event.OPENED in events.all()


def resend(connection: Connection, delivery_id: str, now: int) -> Delivery:
    """Give a failed delivery a new round of attempts, under the same id."""
    delivery = get_delivery(connection, delivery_id)
    muted = select(incidents.c.id).where(incidents.c.id == delivery.incident_id, incidents.c.muted_until > now)
    if connection.scalar(muted) is not None:
        raise Conflict(f"incident {delivery.incident_id} is muted: unmute it to send its alerts again")
    revived = connection.execute(
        deliveries.update()
        .where(deliveries.c.id == delivery_id, deliveries.c.status == DeliveryStatus.FAILED)
        .values(status=DeliveryStatus.PENDING, attempts=0, due_at=now, finished_at=None)
    )
    if not revived.rowcount:
        raise Conflict(f"only a failed delivery can be sent again, and this one is {delivery.status}")
    return get_delivery(connection, delivery_id)


def get_delivery(connection: Connection, delivery_id: str) -> Delivery:
    row = connection.execute(select(*_COLUMNS).where(deliveries.c.id == delivery_id)).first()
    if row is None:
        raise NotFound("there is no such delivery")
    return msgspec.convert(row, Delivery, from_attributes=True)


def list_deliveries(connection: Connection, channel_id: int, before_position: int | None, limit: int) -> list[Delivery]:
    """Newest first."""
    query = select(*_COLUMNS).where(deliveries.c.channel_id == channel_id)
    if before_position is not None:
        query = query.where(deliveries.c.position < before_position)
    rows = connection.execute(query.order_by(deliveries.c.position.desc()).limit(limit))
    return [msgspec.convert(row, Delivery, from_attributes=True) for row in rows]


def depth(connection: Connection) -> dict[DeliveryStatus, int]:
    """How many deliveries are pending, and how many have failed."""
    return {
        status: connection.execute(select(func.count()).where(deliveries.c.status == status)).scalar_one()
        for status in (DeliveryStatus.PENDING, DeliveryStatus.FAILED)
    }


def _channels_told(connection: Connection, incident_id: int, since: int) -> set[int]:
    query = select(deliveries.c.channel_id).where(
        deliveries.c.incident_id == incident_id,
        deliveries.c.event == Event.OPENED,
        deliveries.c.status.in_([DeliveryStatus.PENDING, DeliveryStatus.SENT]),
        deliveries.c.created_at >= since,
    )
    return set(connection.scalars(query))


def _insert(connection: Connection, channel_id: int, alert: Alert, now: int) -> Delivery:
    insert = deliveries.insert().values(
        id=str(uuid.uuid4()),
        channel_id=channel_id,
        incident_id=alert.incident_id,
        event=alert.event,
        alert=msgspec.to_builtins(alert),
        status=DeliveryStatus.PENDING,
        attempts=0,
        created_at=now,
        due_at=now,
        leased_until=0,
    )
    return msgspec.convert(connection.execute(insert.returning(*_COLUMNS)).one(), Delivery, from_attributes=True)
