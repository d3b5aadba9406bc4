"""The store of projects."""

from typing import Any

import msgspec
from sqlalchemy import Connection, select

from tracebell.accounts.names import checked_name
from tracebell.errors import Invalid, NotFound
from tracebell.model.project import DEFAULT_RETENTION_DAYS, MIN_RETENTION_DAYS, Project
from tracebell.storage.schema import projects

MAX_RETENTION_DAYS = 3_650


def create(connection: Connection, workspace_id: int, name: str, now: int) -> Project:
    insert = projects.insert().values(
        workspace_id=workspace_id, name=checked_name(name), retention_days=DEFAULT_RETENTION_DAYS, created_at=now
    )
    return from_row(connection.execute(insert.returning(projects)).one())


def get(connection: Connection, project_id: int) -> Project:
    row = connection.execute(select(projects).where(projects.c.id == project_id)).first()
    if row is None:
        raise NotFound("no such project")
    return from_row(row)


def list_all(connection: Connection) -> list[Project]:
    """Oldest first."""
    return [from_row(row) for row in connection.execute(select(projects).order_by(projects.c.id))]


def ids_in(connection: Connection, workspace_id: int) -> set[int]:
    return set(connection.scalars(select(projects.c.id).filter_by(workspace_id=workspace_id)))


def change(connection: Connection, project_id: int, **changes: Any) -> Project:
    """`changes` are fields of `Project`."""
    if not MIN_RETENTION_DAYS <= changes.get("retention_days", MIN_RETENTION_DAYS) <= MAX_RETENTION_DAYS:
        raise Invalid(f"retention_days: must be from {MIN_RETENTION_DAYS} to {MAX_RETENTION_DAYS}")
    if "name" in changes:
        changes["name"] = checked_name(changes["name"])
    if changes:
        connection.execute(projects.update().where(projects.c.id == project_id).values(changes))
    return get(connection, project_id)


def delete(connection: Connection, project_id: int) -> None:
    """Its keys, incidents and channels go with it. Its spans are the span store's to delete."""
    connection.execute(projects.delete().where(projects.c.id == project_id))


def from_row(row: object) -> Project:
    return msgspec.convert(row, Project, from_attributes=True)
