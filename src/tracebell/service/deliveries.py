"""A channel's delivery log, and the deliveries that a person asks for."""

from uuid import UUID

from tracebell.accounts import access
from tracebell.accounts.access import Actor, Right
from tracebell.alerts import outbox
from tracebell.alerts.alert import Event
from tracebell.alerts.delivery import Delivery, DeliveryStatus
from tracebell.clock import to_text
from tracebell.service.channels import channel_for
from tracebell.service.installation import Installation
from tracebell.service.paging import Number, Page, Paging
from tracebell.service.shapes import Time, View, optional_time


class DeliveryView(View):
    id: str
    """The `delivery_id` that the receiver gets."""
    channel_id: int
    incident_id: int | None
    event: Event
    status: DeliveryStatus
    attempts: int
    last_error: str | None
    created_at: Time
    next_attempt_at: Time | None
    finished_at: Time | None

    @classmethod
    def of(cls, delivery: Delivery) -> "DeliveryView":
        return cls(
            id=delivery.id,
            channel_id=delivery.channel_id,
            incident_id=delivery.incident_id,
            event=delivery.event,
            status=delivery.status,
            attempts=delivery.attempts,
            last_error=delivery.last_error,
            created_at=to_text(delivery.created_at),
            next_attempt_at=to_text(delivery.due_at) if delivery.status is DeliveryStatus.PENDING else None,
            finished_at=optional_time(delivery.finished_at),
        )


def send_test(installation: Installation, actor: Actor, channel_id: int) -> DeliveryView:
    with installation.database.write() as connection:
        _, project = channel_for(connection, actor, channel_id, Right.TRIAGE)
        return DeliveryView.of(outbox.queue_test(connection, project, channel_id, installation.clock()))


def list_of(installation: Installation, actor: Actor, channel_id: int, paging: Paging) -> Page[DeliveryView]:
    with installation.database.read() as connection:
        channel_for(connection, actor, channel_id, Right.READ)
        deliveries = outbox.list_deliveries(connection, channel_id, paging.place(Number), paging.to_fetch)
    return paging.page(deliveries, DeliveryView.of, lambda delivery: delivery.position)


def resend(installation: Installation, actor: Actor, delivery_id: UUID) -> DeliveryView:
    with installation.database.write() as connection:
        with access.looking_up("delivery"):
            delivery = outbox.get_delivery(connection, str(delivery_id))
            channel_for(connection, actor, delivery.channel_id, Right.TRIAGE)
        return DeliveryView.of(outbox.resend(connection, delivery.id, installation.clock()))
