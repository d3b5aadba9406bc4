"""The hours that may hold a row which meets a filter. Only those are read, so a rare match costs no long scan."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, literal_column, select

from tracebell.clock import HOUR, floor
from tracebell.db.database import greatest
from tracebell.db.upserts import Upsert
from tracebell.model.rows import TraceRow, split_tags
from tracebell.model.scope import Among, AtLeast, Mentions, Scope, Tagged
from tracebell.stores.queries import Query, RowHistory, meeting, number, within
from tracebell.stores.sql import vocabulary
from tracebell.stores.sql.schema import ROLL_UPS, ROW_TABLES, hourly_tags

_INDEXED = ("trace_id", "session_id", "user_id")
_FAILED = Among("failed", (True,))
_RAISING = Upsert(hourly_tags, lambda old, new: {"dearest": greatest(old.dearest, new.dearest)})


def note(connection: Connection, project_id: int, rows: Iterable[TraceRow]) -> None:
    """Nothing is taken back when a trace changes, since an hour too many is only read in vain."""
    alike: dict[tuple[int, str], int] = {}  # most traces of a batch share these
    for row in rows:
        key = floor(row.start, HOUR), row.tags
        alike[key] = max(alike.get(key, 0), row.cost or 0)
    dearest: dict[tuple[str, int], int] = {}
    for (hour, tags), cost in alike.items():
        for tag in split_tags(tags):  # the empty one among them stands for any trace
            dearest[tag, hour] = max(dearest.get((tag, hour), 0), cost)
    noted = [
        {"project_id": project_id, "tag": tag, "hour": hour, "dearest": cost}
        for (tag, hour), cost in sorted(dearest.items())
    ]
    _RAISING.run(connection, noted)


def stretches(history: RowHistory, scope: Scope[Any]) -> list[tuple[int, int]]:
    """The runs of hours in which to look, the latest first."""
    named = {each.field for each in scope.conditions if isinstance(each, Among)}
    has_index = not named.isdisjoint(_INDEXED) or (scope.of is TraceRow and named >= {"runner", "release"})
    hours = scope.during(floor(scope.since, HOUR), scope.until)
    queries = [] if has_index else [query for query in (_tagged(hours), _rolled_up(hours)) if query is not None]
    narrowed = [{hour for (hour,) in history.fetch(query)} for query in queries]
    if not has_index and len(scope.project_ids) == 1:
        searches = [each for each in scope.conditions if isinstance(each, Mentions)]
        narrowed += [vocabulary.hours_with(history, hours, each) for each in searches]
    if not narrowed:
        return [(scope.since, scope.until)]
    found: list[tuple[int, int]] = []
    for hour in sorted(set.intersection(*narrowed)):
        first = found.pop()[0] if found and found[-1][1] == hour else max(hour, scope.since)
        found.append((first, min(hour + HOUR, scope.until)))
    return found[::-1]


def weighed(scope: Scope[Any]) -> list[ColumnElement[bool]]:
    """The conditions for SQLite, which has no statistics: unless told what is rare, it walks the range of time."""
    table = ROW_TABLES[scope.of]
    indexed = _INDEXED if scope.of is TraceRow else ("kind", "name") if _FAILED in scope.conditions else ()
    rare = [each for each in scope.conditions if isinstance(each, Among) and each.field in indexed]
    rare = [each for each in rare if not each.is_negated and "" not in each.values]
    others = replace(scope, conditions=tuple(each for each in scope.conditions if each not in rare))
    projects, *rest = within(table.c.start, others)
    if any(isinstance(each, AtLeast) and each.field == "end" for each in scope.conditions):
        start = table.c.start + number(0)  # which no index serves, so that of the end is taken
        rest = [start >= scope.since, start < scope.until, *meeting(table, others.conditions)]
    if scope.of is TraceRow and any(len(each.values) > 1 for each in rare):
        # No hint outweighs an order that comes for free. With the project named only inside, none does.
        theirs = select(table.c.id).where(projects, *meeting(table, rare))
        return [table.c.id.in_(theirs.correlate(None)), *rest]
    return [projects, *rest, *[func.likelihood(each, literal_column("0.000001")) for each in meeting(table, rare)]]


def _tagged(scope: Scope[Any]) -> Query | None:
    tags = {tag for each in scope.conditions if isinstance(each, Tagged) for tag in split_tags(each.text)}
    costs = [each.value for each in scope.conditions if isinstance(each, AtLeast) and each.field == "cost"]
    if scope.of is not TraceRow or not (tags or costs):
        return None
    noted, tags = hourly_tags.c, tags or {""}
    query = select(noted.hour).where(*within(noted.hour, replace(scope, conditions=())), noted.tag.in_(tags))
    query = query.where(noted.dearest >= max(costs, default=0)).group_by(noted.project_id, noted.hour)
    return query.having(func.count() == len(tags))


def _rolled_up(scope: Scope[Any]) -> Query | None:
    narrowing = tuple(each for each in scope.conditions if isinstance(each, Among) and each.field in scope.dimensions)
    if all(each.is_negated for each in narrowing):
        return None
    hour = ROLL_UPS[scope.of].c.hour
    return select(hour).where(*within(hour, replace(scope, conditions=narrowing))).distinct()
