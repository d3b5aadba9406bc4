"""The store of projects."""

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
    return Project(**connection.execute(insert.returning(projects)).one()._asdict())


def get(connection: Connection, project_id: int) -> Project:
    row = connection.execute(select(projects).where(projects.c.id == project_id)).first()
    if row is None:
        raise NotFound("no such project")
    return Project(**row._asdict())


def list_all(connection: Connection) -> list[Project]:
    """Oldest first."""
    return [Project(**row._asdict()) for row in connection.execute(select(projects).order_by(projects.c.id))]


def change(
    connection: Connection, project_id: int, *, name: str | None = None, retention_days: int | None = None
) -> Project:
    """`None` leaves a field as it is."""
    update = projects.update().where(projects.c.id == project_id)
    if retention_days is not None:
        if not MIN_RETENTION_DAYS <= retention_days <= MAX_RETENTION_DAYS:
            raise Invalid(f"retention_days: must be from {MIN_RETENTION_DAYS} to {MAX_RETENTION_DAYS}")
        connection.execute(update.values(retention_days=retention_days))
    if name is not None:
        connection.execute(update.values(name=checked_name(name)))
    return get(connection, project_id)


def delete(connection: Connection, project_id: int) -> None:
    """Its keys, incidents and channels go with it. Its spans are the span store's to delete."""
    connection.execute(projects.delete().where(projects.c.id == project_id))
