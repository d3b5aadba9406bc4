"""Workspaces hold projects."""

from sqlalchemy import Connection, func, select

from tracebell.storage.schema import workspaces


def first_id(connection: Connection) -> int | None:
    first: int | None = connection.scalar(select(func.min(workspaces.c.id)))
    return first


def default_id(connection: Connection, now: int) -> int:
    """The first workspace, made if there is none."""
    if (first := first_id(connection)) is not None:
        return first
    insert = workspaces.insert().values(name="default", created_at=now).returning(workspaces.c.id)
    return int(connection.execute(insert).scalar_one())
