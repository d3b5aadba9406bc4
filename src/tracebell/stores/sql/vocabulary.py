"""The distinct words in the previews of each busy hour, so that a search passes over the hours that lack its words.

It is a cache among `hourly_values`. An hour that has none, or has changed since, is simply read.
"""

from collections.abc import Collection

import zstandard
from sqlalchemy import Connection, select

from tracebell.clock import HOUR, floor
from tracebell.db.database import Database, Lane, chunks, total
from tracebell.model.rows import TraceRow
from tracebell.model.scope import Mentions, Scope, traces_of
from tracebell.stores.mentions import has_id_start
from tracebell.stores.queries import Query, RowHistory, within
from tracebell.stores.sql.schema import hourly_traces, hourly_values, traces
from tracebell.stores.sql.value_cache import KEEPING

BUSY_HOUR = 50
"""Traces. Fewer are cheap to read."""
TRACES_AT_ONCE = 25_000

_QUESTION = b"words"
_cached = hourly_values.c


def hours_with(history: RowHistory, scope: Scope[TraceRow], wanted: Mentions) -> set[int]:
    """Those that may hold a match. A word has no space, so it stands in a preview only within one of its words."""
    (project_id,) = scope.project_ids
    whole_hours = traces_of(project_id).during(scope.since, scope.until)
    stamps = {hour: stamp for hour, stamp, _ in history.fetch(_stamps(whole_hours))}
    words, hours = [word.casefold().encode() for word in wanted.words], set(stamps)
    query = select(*_cached["hour", "stamps", "value_counts"]).filter_by(question=_QUESTION)
    for hour, stamp, packed in history.fetch(query.where(*within(_cached.hour, whole_hours))):
        if stamp == stamps.get(hour) and not all(map(zstandard.decompress(packed).__contains__, words)):
            hours.remove(hour)
    if wanted.id_start:
        starts = select(traces.c.start).filter_by(project_id=project_id).where(has_id_start(traces, wanted.id_start))
        hours.update(stamps.keys() & {floor(start, HOUR) for (start,) in history.fetch(starts)})
    return hours


def gather(database: Database, project_id: int, now: int) -> bool:
    """For some of the past hours that lack it, the latest first. Returns whether others are left."""
    with database.read() as connection:
        query = select(*_cached["hour", "stamps"]).filter_by(project_id=project_id, question=_QUESTION)
        known: dict[int, int] = dict(connection.execute(query).all())
        past = connection.execute(_stamps(traces_of(project_id).during(0, floor(now, HOUR)))).all()
    room = TRACES_AT_ONCE
    for hour, stamp, count in sorted(past, reverse=True):
        if count >= BUSY_HOUR and known.get(hour) != stamp:
            if room <= 0:
                return True
            _gather_hour(database, project_id, hour, stamp)
            room -= max(count, TRACES_AT_ONCE // 50)  # each is a commit
    return False


def forget(connection: Connection, project_id: int, hours: Collection[int]) -> None:
    theirs = hourly_values.delete().filter_by(project_id=project_id, question=_QUESTION)
    for some in chunks(sorted(hours)):
        connection.execute(theirs.where(_cached.hour.in_(some)))


def _gather_hour(database: Database, project_id: int, hour: int, stamp: int) -> None:
    scope, words = traces_of(project_id).during(hour, hour + HOUR), set[str]()
    with database.read() as connection:
        previews = select(*traces.c["input", "output", "error"]).where(*within(traces.c.start, scope))
        for some in connection.execute(previews).partitions(1_000):
            words.update(" ".join([text for row in some for text in row if text]).casefold().split())
    found = {"stamps": stamp, "value_counts": zstandard.compress(" ".join(words).encode())}
    with database.write(Lane.DERIVED_ROWS, project_id) as connection:
        if [row[1] for row in connection.execute(_stamps(scope))] == [stamp]:  # or they may be an erased run's words
            KEEPING.run(connection, [{"project_id": project_id, "question": _QUESTION, "hour": hour, **found}])


def _stamps(scope: Scope[TraceRow]) -> Query:
    hour, stamp, row_count = hourly_traces.c["hour", "stamp", "row_count"]
    return select(hour, total(stamp), total(row_count)).where(*within(hour, scope)).group_by(hour)
