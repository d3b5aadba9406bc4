"""Which traces wait for a sweep.

A trace's mark is made with its spans, before they are acknowledged. It is cleared only if the sweep saw them all and
no span came meanwhile. It stays, idle, until no more spans are likely and no verdict on it waits for a re-pricing.
An idle mark with open claims is set aside: nothing waits for it, and it is retried when its rest ends.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    bindparam,
    case,
    exists,
    func,
    literal_column,
    null,
    select,
)

from tracebell.batching import filling
from tracebell.clock import DAY, HOUR, MINUTE, SECOND
from tracebell.db.database import least, unlocked, upsert, upsert_in
from tracebell.db.prepared import Prepared, TraceLookup
from tracebell.db.schema import due_traces, projects
from tracebell.model.trace import FINISHES_AFTER

SETTLES_AFTER = 2 * SECOND
LONGEST_WAIT = 10 * SECOND
LEASE = 30 * SECOND
LOOKS_AGAIN_AFTER = SECOND // 2
OVERDUE_AFTER = 10 * MINUTE
"""Spans that no read has shown for so long stop holding up their project. Their trace's mark stays, idle."""
BATCH_TRACES = 500
BATCH_SPANS = 20_000
RETRY_TRACES = (BATCH_TRACES, 20, 1, 1)
"""The batch sizes after one claim has run out, after two, and so on. Any crash explains the first."""
FIRST_RETRY_AFTER = HOUR
LONGEST_RETRY_WAIT = DAY

_marks = due_traces.c
_ZERO = literal_column("0", BigInteger)
_NO_REST = literal_column("-1", BigInteger)  # until the next claim, so a sweep that is under way sets none
_is_set_aside = _marks.unswept_since.is_(None) & (_marks.open_claims > _ZERO)
_ARRIVALS = TraceLookup(select(_marks.trace_id, _marks.arrivals), _marks.project_id, _marks.trace_id)
_LEASES = TraceLookup(select(_marks.trace_id, _marks.leased_until), _marks.project_id, _marks.trace_id)

# Built once, since every round of every worker asks.
_NOW = bindparam("now", type_=BigInteger)
_is_quiet = _marks.last_arrival <= _NOW - literal_column(str(FINISHES_AFTER), BigInteger)
_is_settled = (_marks.last_arrival <= bindparam("settled_by")) | (_marks.unswept_since <= bindparam("overdue_by"))
_is_due = (_is_settled & (_marks.rests_until <= _NOW)) | (_marks.unswept_since <= bindparam("requested_at"))
_is_idle = _marks.unswept_since.is_(None) & (_marks.open_claims == _ZERO) & (_marks.looks_again_at <= _NOW)
_GONE_QUIET = _is_idle & ~_marks.awaits_prices & _is_quiet
_RETRY_IS_DUE = _is_set_aside & _is_quiet & (_marks.rests_until <= _NOW)  # quiet lets the index pass over idle marks
_CLAIMABLE = _marks.unswept_since.is_not(None) & (_marks.leased_until <= _NOW) & _is_due
_is_own = _marks.project_id == bindparam("project")
_NEXT = (
    select(_marks.trace_id, _marks.arrivals, _marks.last_arrival, _marks.open_claims)
    .where(_is_own, _CLAIMABLE)
    .order_by(_marks.start)
    .limit(bindparam("most"))
    .with_for_update(skip_locked=True)
)
_HAS_UNSWEPT = select(exists().where(_is_own, _marks.unswept_since <= bindparam("arrived_by")))
_LEASING = (
    due_traces.update()
    .where(_marks.project_id == bindparam("project"), _marks.trace_id.in_(bindparam("ids")))
    .values(leased_until=bindparam("until"), open_claims=_marks.open_claims + 1, rests_until=_ZERO)
)
_FREEING = Prepared(
    due_traces.update()
    .filter_by(project_id=bindparam("project"), trace_id=bindparam("id"), leased_until=bindparam("until"))
    .values(leased_until=_ZERO, open_claims=_ZERO, looks_again_at=bindparam("again"), awaits_prices=bindparam("awaits"))
    .values(rests_until=case((_marks.rests_until == _NO_REST, _ZERO), else_=bindparam("rest", type_=BigInteger)))
    .values(
        unswept_since=case(
            (_marks.arrivals == bindparam("seen"), null()), else_=bindparam("claimed_at", type_=BigInteger)
        )
    )
)
_ANY_QUIET = Prepared(select(_ZERO).where(exists().where(_GONE_QUIET)))
_WAKING = due_traces.update().where(unlocked(due_traces, _GONE_QUIET)).values(unswept_since=_NOW)
_WAITING = Prepared(select(projects.c.id).where(exists().where(_marks.project_id == projects.c.id, _CLAIMABLE)))
_RETRYING = Prepared(select(_marks.project_id).where(_RETRY_IS_DUE).distinct())


class Arrival(NamedTuple):
    trace_id: bytes
    start: int
    span_count: int
    is_pressing: bool = False
    """Then its trace is swept as soon as it settles, however long it was to rest."""


class Claim(NamedTuple):
    trace_id: str
    arrivals: int
    quiet: bool
    """Whether no span has come for so long that the trace is finished, root or not."""
    abandoned: int
    """How many claims in a row ran out before this one."""
    last_arrival: int = 0


class Swept(NamedTuple):
    claim: Claim
    finished: bool
    rests_until: int
    awaits_prices: bool = False
    looks_again_at: int = 0
    """When it is swept again if no span comes, should that be later than when it goes quiet."""
    unseen_since: int | None = None
    """When acknowledged spans came that the sweep could not see."""


def mark(connection: Connection, project_id: int, arrivals: Sequence[Arrival], now: int) -> None:
    shared = {"project": project_id, "now": now}
    rows = [
        {"trace_id": trace_id, "start": start, "arrivals": count, "pressing": is_pressing, **shared}
        for trace_id, start, count, is_pressing in sorted(arrivals)
    ]
    _marking(connection.dialect.name).run_for_each(connection, rows)


def arrived(connection: Connection, project_id: int, trace_ids: Sequence[str]) -> dict[str, int]:
    """At least as many spans as have come since each trace's mark was made. Those that have none are left out."""
    return {trace_id.hex(): count for trace_id, count in _ARRIVALS.rows(connection, project_id, trace_ids)}


@cache
def _marking(dialect: str) -> Prepared:
    now = bindparam("now", type_=BigInteger)
    given = {name: bindparam(name, type_=_marks[name].type) for name in ("trace_id", "start", "arrivals")}
    zeros = dict.fromkeys(("rests_until", "leased_until", "looks_again_at", "open_claims"), _ZERO)
    insert = upsert_in(dialect, due_traces).values(
        project_id=bindparam("project"), unswept_since=now, last_arrival=now, **given, **zeros
    )
    changes = {
        "start": least(_marks.start, insert.excluded.start),
        "unswept_since": func.coalesce(_marks.unswept_since, now),
        "last_arrival": now,
        "looks_again_at": _ZERO,
        "arrivals": _marks.arrivals + insert.excluded.arrivals,
        "open_claims": case((_is_set_aside, _ZERO), else_=_marks.open_claims),
        "rests_until": case(
            (bindparam("pressing", type_=Boolean), _NO_REST), (_is_set_aside, _ZERO), else_=_marks.rests_until
        ),
    }
    return Prepared(insert.on_conflict_do_update(index_elements=due_traces.primary_key, set_=changes))


def wake(connection: Connection, project_id: int, starts: Mapping[str, int], since: int, now: int) -> None:
    """Make traces due that got no span. One that has no mark was finished, and stays so."""
    fresh = {"unswept_since": since, "last_arrival": now - FINISHES_AFTER, "rests_until": 0, "leased_until": 0}
    insert = upsert(connection, due_traces).values(project_id=project_id, arrivals=1, **fresh)
    changes = {"unswept_since": func.coalesce(_marks.unswept_since, since), "arrivals": _marks.arrivals + 1}
    if rows := [{"trace_id": bytes.fromhex(trace_id), "start": start} for trace_id, start in sorted(starts.items())]:
        connection.execute(
            insert.on_conflict_do_update(index_elements=due_traces.primary_key, set_=changes, where=~_is_set_aside),
            rows,
        )


def has_quiet(connection: Connection, now: int) -> bool:
    return bool(_ANY_QUIET.rows(connection, {"now": now}))


def wake_quiet(connection: Connection, now: int) -> None:
    """Make the traces due once more that might have grown, and did not."""
    connection.execute(_WAKING, {"now": now})


def wake_awaiting_prices(connection: Connection, project_id: int) -> None:
    """Make the traces due whose cost could not be judged during a re-pricing."""
    owed = (_marks.project_id == project_id) & _marks.awaits_prices
    # Not `unlocked`: this is done once, so it must pass over no row.
    connection.execute(select(_marks.trace_id).where(owed).order_by(_marks.trace_id).with_for_update()).all()
    since = func.coalesce(_marks.unswept_since, _marks.last_arrival)
    connection.execute(due_traces.update().where(owed).values(awaits_prices=False, unswept_since=since))


def waiting_projects(connection: Connection, now: int) -> list[int]:
    return [project_id for (project_id,) in _WAITING.rows(connection, _deadlines(now, requested_at=0))]


def claim(connection: Connection, project_id: int, now: int, requested_at: int = 0) -> list[Claim]:
    """Lease a batch. Early traces go first, because they are the baseline of the later ones.

    A trace whose claims keep running out may be killing its workers, so its batches shrink until it stands alone.
    """
    rows = connection.execute(
        _NEXT, {"project": project_id, "most": BATCH_TRACES, **_deadlines(now, requested_at)}
    ).all()
    abandoned = rows[0].open_claims if rows else 0
    claims = [
        Claim(trace_id.hex(), arrivals, last_arrival + FINISHES_AFTER <= now, abandoned, last_arrival)
        for trace_id, arrivals, last_arrival, open_claims in rows
        if open_claims == abandoned
    ]
    if abandoned:
        claims = claims[: RETRY_TRACES[min(abandoned, len(RETRY_TRACES)) - 1]]
    claims = next(filling(BATCH_SPANS, claims, lambda each: each.arrivals), [])
    ids = [bytes.fromhex(each.trace_id) for each in claims]
    connection.execute(_LEASING, {"project": project_id, "ids": ids, "until": now + LEASE})
    return claims


def may_be_full(claims: Sequence[Claim]) -> bool:
    spans = sum(claim.arrivals for claim in claims)
    return len(claims) == BATCH_TRACES or 2 * spans > BATCH_SPANS or any(claim.abandoned for claim in claims)


def set_aside(connection: Connection, project_id: int, claim: Claim, claimed_at: int) -> None:
    """A trace that got a span meanwhile stays due."""
    unchanged = due_traces.update().where(
        _marks.project_id == project_id,
        _marks.trace_id == bytes.fromhex(claim.trace_id),
        _marks.leased_until == claimed_at + LEASE,
        _marks.arrivals == claim.arrivals,
    )
    idle = unchanged.values(
        unswept_since=None,
        leased_until=0,
        awaits_prices=False,
        open_claims=case((_is_set_aside, _marks.open_claims), else_=1),
        rests_until=case((_is_set_aside, _marks.rests_until), else_=claimed_at + FIRST_RETRY_AFTER),
    )
    if not connection.execute(idle).rowcount:
        release(connection, project_id, [Swept(claim, finished=False, rests_until=0)], claimed_at)


def retrying_projects(connection: Connection, now: int) -> list[int]:
    return [project_id for (project_id,) in _RETRYING.rows(connection, {"now": now})]


def claim_retry(connection: Connection, project_id: int, now: int) -> list[Claim]:
    """Lease one trace that was set aside. Its next wait doubles here, as the worker may not survive the try."""
    query = select(_marks.trace_id, _marks.arrivals, _marks.open_claims)
    query = query.where(_marks.project_id == project_id, _RETRY_IS_DUE)
    row = connection.execute(query.limit(1).with_for_update(skip_locked=True), {"now": now}).first()
    if row is None:
        return []
    wait = min(FIRST_RETRY_AFTER * 2**row.open_claims, LONGEST_RETRY_WAIT)
    this = due_traces.update().where(_marks.project_id == project_id, _marks.trace_id == row.trace_id)
    connection.execute(this.values(leased_until=now + LEASE, open_claims=row.open_claims + 1, rests_until=now + wait))
    return [Claim(row.trace_id.hex(), row.arrivals, quiet=True, abandoned=0)]


def give_back(connection: Connection, project_id: int, claims: Sequence[Claim], claimed_at: int) -> None:
    """Undo claims that failed through no fault of their traces."""
    _lock(connection, project_id, claims)
    held = due_traces.update().where(
        _marks.project_id == project_id,
        _marks.trace_id.in_([bytes.fromhex(claim.trace_id) for claim in claims]),
        _marks.leased_until == claimed_at + LEASE,
    )
    connection.execute(held.values(leased_until=0, open_claims=_marks.open_claims - 1))


def lost(connection: Connection, project_id: int, trace_ids: set[str], claimed_at: int) -> set[str]:
    """Those of the claimed traces that another worker took over when the lease ran out."""
    leases = _LEASES.rows(connection, project_id, list(trace_ids))
    return trace_ids - {trace_id.hex() for trace_id, until in leases if until == claimed_at + LEASE}


def release(connection: Connection, project_id: int, swept: Sequence[Swept], claimed_at: int) -> None:
    _lock(connection, project_id, [outcome.claim for outcome in swept])
    ours = (_marks.project_id == project_id) & (_marks.leased_until == claimed_at + LEASE)
    _await_unseen(connection, ours, swept, claimed_at)
    swept = [outcome for outcome in swept if outcome.unseen_since is None]
    finished: defaultdict[int, list[bytes]] = defaultdict(list)  # by arrivals, which most traces of a batch share
    for claim, is_finished, *_ in swept:
        if is_finished:
            finished[claim.arrivals].append(bytes.fromhex(claim.trace_id))
    clear = due_traces.delete().where(ours, _marks.arrivals == bindparam("seen"), _marks.trace_id.in_(bindparam("ids")))
    if sum(connection.execute(clear, {"seen": seen, "ids": ids}).rowcount for seen, ids in finished.items()) == len(
        swept
    ):
        return
    shared = {"project": project_id, "claimed_at": claimed_at, "until": claimed_at + LEASE}
    rows = [
        {"id": bytes.fromhex(claim.trace_id), "seen": claim.arrivals, "rest": rest, "awaits": awaits, "again": again}
        | shared
        for claim, _, rest, awaits, again, _ in swept
    ]
    _FREEING.run_for_each(connection, rows)


def swept_until(connection: Connection, project_id: int, now: int) -> int:
    """A moment by which every span that the project had received is swept."""
    oldest = connection.scalar(
        select(func.min(_marks.unswept_since)).where(_marks.project_id == project_id, _marks.unswept_since.is_not(None))
    )
    return now if oldest is None else oldest - MINUTE  # a span is received a little before it is marked


def waiting_since(connection: Connection, project_ids: Sequence[int]) -> dict[int, int]:
    """Of each project with unswept spans, when the oldest came."""
    query = select(_marks.project_id, func.min(_marks.unswept_since)).group_by(_marks.project_id)
    waiting = query.where(_marks.project_id.in_(project_ids), _marks.unswept_since.is_not(None))
    return dict(connection.execute(waiting).all())


def unswept(connection: Connection, project_id: int) -> int:
    query = select(func.count()).where(_marks.project_id == project_id, _marks.unswept_since.is_not(None))
    return connection.execute(query).scalar_one()


def latest_unswept(connection: Connection, project_id: int, limit: int) -> list[str]:
    """The traces that started last, first."""
    query = select(_marks.trace_id).where(_marks.project_id == project_id, _marks.unswept_since.is_not(None))
    return [trace_id.hex() for trace_id in connection.scalars(query.order_by(_marks.start.desc()).limit(limit))]


def among_unswept(connection: Connection, project_id: int, trace_ids: Sequence[str]) -> list[str]:
    """Those that were set aside too."""
    these = _marks.project_id == project_id, _marks.trace_id.in_([bytes.fromhex(each) for each in trace_ids])
    query = select(_marks.trace_id).where(*these, _marks.unswept_since.is_not(None) | _is_set_aside)
    return [trace_id.hex() for trace_id in connection.scalars(query)]


def has_unswept(connection: Connection, project_id: int, arrived_by: int) -> bool:
    return bool(connection.scalar(_HAS_UNSWEPT, {"project": project_id, "arrived_by": arrived_by}))


def backlog(connection: Connection) -> tuple[int, int | None]:
    """How many traces wait in all, and since when the oldest has."""
    query = select(func.count(), func.min(_marks.unswept_since)).where(_marks.unswept_since.is_not(None))
    count, oldest = connection.execute(query).one()
    return count, oldest


def _await_unseen(connection: Connection, ours: ColumnElement[bool], swept: Sequence[Swept], claimed_at: int) -> None:
    for claim, _, rests_until, awaits_prices, _, unseen_since in swept:
        if unseen_since is None:
            continue
        this = due_traces.update().where(ours, _marks.trace_id == bytes.fromhex(claim.trace_id))
        brief_rest = min(rests_until, claimed_at + SETTLES_AFTER)  # the unseen spans may be pressing
        this = this.values(open_claims=0, rests_until=brief_rest, awaits_prices=awaits_prices)
        this = this.values(leased_until=claimed_at + LOOKS_AGAIN_AFTER)  # a sweep on request would ignore a rest
        if unseen_since > claimed_at - OVERDUE_AFTER:
            connection.execute(this.values(unswept_since=unseen_since))
        else:
            idle = case((_marks.arrivals == claim.arrivals, null()), else_=claimed_at)
            connection.execute(this.values(unswept_since=idle, last_arrival=claimed_at))


def _lock(connection: Connection, project_id: int, claims: Sequence[Claim]) -> None:
    """In the order in which `mark` takes the rows, or the two could deadlock."""
    if connection.dialect.name == "sqlite":
        return
    these = _marks.project_id == project_id, _marks.trace_id.in_([bytes.fromhex(claim.trace_id) for claim in claims])
    connection.execute(select(_marks.trace_id).where(*these).order_by(_marks.trace_id).with_for_update()).all()


def _deadlines(now: int, requested_at: int) -> dict[str, int]:
    """The values for `_CLAIMABLE`."""
    return {
        "now": now,
        "settled_by": now - SETTLES_AFTER,
        "overdue_by": now - LONGEST_WAIT,
        "requested_at": requested_at,
    }
