"""Who is asking, and the one check of what they may do."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from msgspec import Struct
from sqlalchemy import Connection

from tracebell.accounts import projects
from tracebell.errors import Forbidden, NotFound
from tracebell.model.project import Project


class Right(IntEnum):
    """Each includes those before it."""

    READ = 1
    TRIAGE = 2
    """Resolve, mute, sweep, and send alerts."""
    MANAGE = 3
    """Change projects, keys and channels."""


class Actor(Struct, frozen=True):
    name: str
    """What an incident's history records."""
    right: Right = Right.MANAGE
    project_ids: frozenset[int] | None = None
    """The only projects that exist for this actor, or `None` for all."""

    def sees(self, project_id: int) -> bool:
        return self.project_ids is None or project_id in self.project_ids


def project_for(connection: Connection, actor: Actor, project_id: int, *, needs: Right) -> Project:
    with looking_up("project"):
        if not actor.sees(project_id):
            raise NotFound
        project = projects.get(connection, project_id)
    _require(actor, needs)
    return project


@contextmanager
def looking_up(subject: str) -> Iterator[None]:
    """Makes a thing that is hidden from the actor read just like one that does not exist."""
    try:
        yield
    except NotFound:
        raise NotFound(f"no such {subject}") from None


def visible_projects(connection: Connection, actor: Actor) -> list[Project]:
    return [project for project in projects.list_all(connection) if actor.sees(project.id)]


def check_may_add_projects(actor: Actor) -> None:
    _require(actor, Right.MANAGE)
    if actor.project_ids is not None:
        raise Forbidden("this needs access to every project")


def _require(actor: Actor, right: Right) -> None:
    if actor.right < right:
        raise Forbidden(f"this needs the right to {right.name.lower()}")
