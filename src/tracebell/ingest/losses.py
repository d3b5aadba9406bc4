"""How many of each project's spans were rejected, and why."""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import Connection, select

from tracebell.db.schema import losses
from tracebell.db.upserts import Upsert

PROXY_QUEUE_FULL = "relayed by the proxy but not recorded: calls came faster than they could be stored"
PROXY_STORAGE_AWAY = "relayed by the proxy but not recorded: storage was unavailable"
PROXY_FAULT = "relayed by the proxy but not recorded: a fault in tracebell, named in the server's log"

_ADDING = Upsert(losses, lambda old, new: {"spans": old.spans + new.spans, "last_at": new.last_at})


class Loss(NamedTuple):
    reason: str
    spans: int
    last_at: int


def note(connection: Connection, project_id: int, rejected: Counter[str], now: int) -> None:
    shared = {"project_id": project_id, "last_at": now}
    rows = [{"reason": reason, "spans": count, **shared} for reason, count in sorted(rejected.items())]
    _ADDING.run(connection, rows)


def of(connection: Connection, project_id: int) -> list[Loss]:
    """The largest first."""
    query = select(losses.c.reason, losses.c.spans, losses.c.last_at).where(losses.c.project_id == project_id)
    return [Loss(*row) for row in connection.execute(query.order_by(losses.c.spans.desc(), losses.c.reason))]
