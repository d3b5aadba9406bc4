"""When each project's window detectors run, the sweeps that were asked for, and what went wrong in them."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, literal_column, select

from tracebell.clock import END_OF_TIME, SECOND
from tracebell.db.database import greatest
from tracebell.db.prepared import Prepared
from tracebell.db.schema import detector_errors, projects, sweep_states
from tracebell.db.upserts import Upsert

WINDOW_INTERVAL = 20 * SECOND
SHORTEST_INTERVAL = 4 * SECOND
NEARLY_DUE = 5 * SECOND
WINDOW_BATCH = 20  # projects in a round, so that due traces never wait for all of them

_states = sweep_states.c
_DUE_AT = func.coalesce(_states.windows_due_at, literal_column("0"))
_DUE = select(projects.c.id).outerjoin(sweep_states).where(bindparam("now") >= _DUE_AT)
_ANY_DUE = Prepared(select(literal_column("1")).where(_DUE.exists()))
_CHANGES = select(_states.project_id, _states.changed_at).where(
    _states.changed_at.is_not(None), _states.project_id.in_(bindparam("ids"))
)
_CHANGING = Upsert(
    sweep_states, lambda old, new: {"changed_at": greatest(new.changed_at, func.coalesce(old.changed_at, 0) + 1)}
)
_COUNTING_ERRORS = Upsert(
    detector_errors, lambda old, new: {"total": old.total + 1, "last_error": new.last_error, "last_at": new.last_at}
)
_is_own = _states.project_id == bindparam("project")
_COSTS_JUDGED_UNTIL = select(_states.costs_judged_until).where(_is_own)
_PROXIED_SINCE = select(_states.proxied_since).where(_is_own)
_OPEN_REQUESTS = Prepared(
    select(_states.project_id, _states.requested_at).where(_states.requested_at > _states.answered_at)
)


class DetectorError(NamedTuple):
    detector: str
    message: str


def request(connection: Connection, project_id: int, now: int) -> int:
    """Ask for a sweep of all that has arrived. The ticket is for `is_answered`."""
    previous = connection.scalar(select(_states.requested_at).where(_states.project_id == project_id).with_for_update())
    ticket = max(now, (previous or 0) + 1)
    _set(connection, project_id, requested_at=ticket)
    return ticket


def is_answered(connection: Connection, project_id: int, ticket: int) -> bool:
    return (connection.scalar(select(_states.answered_at).where(_states.project_id == project_id)) or 0) >= ticket


def open_requests(connection: Connection) -> dict[int, int]:
    return {row[0]: row[1] for row in _OPEN_REQUESTS.rows(connection, {})}


def answer(connection: Connection, project_id: int, ticket: int) -> None:
    unanswered = (_states.project_id == project_id) & (_states.answered_at < ticket)
    connection.execute(sweep_states.update().where(unanswered).values(answered_at=ticket))


def has_windows_due(connection: Connection, now: int) -> bool:
    return bool(_ANY_DUE.rows(connection, {"now": now}))


def claim_windows(connection: Connection, now: int) -> list[int]:
    """Those that are nearly due go along, so that many quiet projects share few commits."""
    if not has_windows_due(connection, now):
        return []
    project_ids = list(connection.scalars(_DUE.order_by(_DUE_AT).limit(WINDOW_BATCH), {"now": now + NEARLY_DUE}))
    _set_each(connection, project_ids, windows_due_at=now + WINDOW_INTERVAL)
    return project_ids


def schedule_windows(connection: Connection, project_id: int, due_at: int) -> None:
    _set(connection, project_id, windows_due_at=due_at)


def hasten_windows(connection: Connection, project_id: int) -> None:
    soonest = func.coalesce(_states.windows_swept_at, 0) + SHORTEST_INTERVAL
    later = sweep_states.update().filter_by(project_id=project_id).where(_states.windows_due_at > soonest)
    connection.execute(later.where(_states.windows_due_at < END_OF_TIME).values(windows_due_at=soonest))


def note_windows_swept(connection: Connection, project_ids: Collection[int], now: int) -> None:
    _set_each(connection, project_ids, windows_swept_at=now)


def note_change(connection: Connection, project_id: int, now: int) -> None:
    """Goes after every change of its history that a window rule could notice."""
    _CHANGING.run(connection, [{"project_id": project_id, "changed_at": now}])


def changes(connection: Connection, project_ids: Collection[int]) -> dict[int, int]:
    """When the history of each last changed, if ever."""
    return dict(connection.execute(_CHANGES, {"ids": list(project_ids)}).all())


def note_costs_judged(connection: Connection, project_id: int, received_by: int) -> None:
    _set(connection, project_id, costs_judged_until=received_by)


def costs_judged_until(connection: Connection, project_id: int) -> int:
    """The daily rules have seen every call that was received by then."""
    return connection.scalar(_COSTS_JUDGED_UNTIL, {"project": project_id}) or 0


def note_proxied(connection: Connection, project_id: int, now: int) -> None:
    _set(connection, project_id, proxied_since=now)


def proxied_since(connection: Connection, project_id: int) -> int | None:
    since: int | None = connection.scalar(_PROXIED_SINCE, {"project": project_id})
    return since


def note_errors(connection: Connection, project_id: int, errors: Sequence[DetectorError], now: int) -> None:
    for detector, message in errors:
        row = {"project_id": project_id, "detector": detector, "total": 1, "last_error": message, "last_at": now}
        _COUNTING_ERRORS.run(connection, [row])


def error_totals(connection: Connection) -> dict[str, int]:
    query = select(detector_errors.c.detector, func.sum(detector_errors.c.total)).group_by(detector_errors.c.detector)
    return {detector: int(count) for detector, count in connection.execute(query)}


def _set(connection: Connection, project_id: int, **values: int) -> None:
    _set_each(connection, [project_id], **values)


def _set_each(connection: Connection, project_ids: Collection[int], **values: int) -> None:
    _setting(*values).run(connection, [{"project_id": project_id, **values} for project_id in sorted(project_ids)])


@cache
def _setting(*names: str) -> Upsert:
    return Upsert.replacing(sweep_states, *names)
