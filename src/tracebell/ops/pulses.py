"""When each part of the worker role last finished a round, in whichever process."""

from typing import Literal

from sqlalchemy import Connection, select

from tracebell.db.schema import pulses
from tracebell.db.upserts import Upsert

Part = Literal["sweep", "dispatcher", "retention"]

_NOTING = Upsert.replacing(pulses, "at")


def note(connection: Connection, part: Part, now: int) -> None:
    _NOTING.run(connection, [{"part": part, "at": now}])


def latest(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(select(pulses.c.part, pulses.c.at)).all())
