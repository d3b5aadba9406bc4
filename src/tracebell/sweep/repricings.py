"""How far the re-pricing of a project's stored traces has come. It goes from the latest trace to the earliest."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from tracebell.accounts import projects
from tracebell.db import schema
from tracebell.db.prepared import Prepared
from tracebell.db.schema import repricings

_ALL = Prepared(select(repricings))
_AT_NEW_PRICES = Prepared(
    select(repricings.c.project_id)
    .filter_by(project_id=bindparam("project"))
    .join(schema.projects)
    .where(schema.projects.c.repriced_at == repricings.c.began_at)
)


class Repricing(NamedTuple):
    began_at: int
    reached: tuple[int, str] | None
    """The start and id of the last trace that is done."""


def begin(connection: Connection, project_id: int, now: int) -> None:
    projects.change(connection, project_id, repriced_at=now)
    connection.execute(repricings.delete().filter_by(project_id=project_id))
    connection.execute(repricings.insert().values(project_id=project_id, began_at=now))


def under_way(connection: Connection) -> dict[int, Repricing]:
    return {
        project_id: Repricing(began_at, (start, trace_id) if trace_id else None)
        for project_id, began_at, start, trace_id in _ALL.rows(connection, {})
    }


def moves_prices(connection: Connection, project_id: int) -> bool:
    """An upgrade has rows derived anew in the same way, but at the prices that they had."""
    return bool(_AT_NEW_PRICES.rows(connection, {"project": project_id}))


def advance(connection: Connection, project_id: int, repricing: Repricing, reached: tuple[int, str] | None) -> None:
    """With `reached` of `None` it is over. Does nothing if the prices have changed again."""
    same = (repricings.c.project_id == project_id) & (repricings.c.began_at == repricing.began_at)
    if reached:
        connection.execute(repricings.update().where(same).values(reached_start=reached[0], reached_trace=reached[1]))
    else:
        connection.execute(repricings.delete().where(same))
