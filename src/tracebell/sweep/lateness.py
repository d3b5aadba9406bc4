"""Which agents' spans arrive late, by a slow clock or a held export, so that windows can allow for it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, case, select

from tracebell.clock import DAY, MINUTE
from tracebell.db.database import greatest
from tracebell.db.schema import late_exports
from tracebell.db.upserts import Changes, Columns, Upsert
from tracebell.detectors.past import LATEST_EXPORT
from tracebell.model.project import LONGEST_INTERVAL_MINUTES
from tracebell.model.trace import Trace

LATE_AFTER = 2 * MINUTE
SHORTEST_WINDOW = 15 * MINUTE
JUDGED_FOR = 6 * MINUTE  # outlasts the spacing of a window's firings
KEPT_FOR = LONGEST_INTERVAL_MINUTES * MINUTE + DAY

_columns = late_exports.c


class LateExport(NamedTuple):
    """The latest of one agent in one environment."""

    environment_key: str
    runner: str
    received: int
    delay: int
    """The longest among its spans."""
    newest: int
    """When its last late span ended, or 0 if the windows that end now have that in view."""
    swept_at: int


def _merged(old: Columns, new: Columns) -> Changes:
    is_another = new.received > old.received + MINUTE  # one export may be swept in many batches
    changes = {name: greatest(old[name], new[name]) for name in ("received", "delay", "newest", "swept_at")}
    return changes | {name: case((is_another, new[name]), else_=changes[name]) for name in ("delay", "newest")}


_NOTING = Upsert(late_exports, _merged, lambda old, new: (new.received > old.received) | (new.newest > old.newest))
_EXPIRING = late_exports.delete().filter_by(project_id=bindparam("project")).where(_columns.received < bindparam("by"))


def note(connection: Connection, project_id: int, traces: Iterable[Trace], now: int) -> None:
    if rows := [{"project_id": project_id, **each._asdict()} for each in sorted(_late_exports(traces, now))]:
        _NOTING.run(connection, rows)
        connection.execute(_EXPIRING, {"project": project_id, "by": now - KEPT_FOR})


def of(connection: Connection, project_id: int) -> list[LateExport]:
    query = select(*_columns[LateExport._fields]).filter_by(project_id=project_id)
    return [LateExport(*row) for row in connection.execute(query)]


def moments(exports: Sequence[LateExport], now: int) -> list[int]:
    """Those as of which windows are judged too, the latest first. Of several that lie close, the latest stands."""
    found = sorted(each.newest for each in exports if each.newest and each.swept_at >= now - JUDGED_FOR)
    return list({moment // (SHORTEST_WINDOW // 3): moment for moment in found}.values())[::-1]


def _late_exports(traces: Iterable[Trace], now: int) -> Iterator[LateExport]:
    late: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
    timely: dict[tuple[str, str], int] = defaultdict(int)
    for trace in traces:
        source = trace.environment_key, trace.runner
        # A framework may hold a run's spans until the run ends, which makes none of them late.
        end, received = trace.end, trace.received
        if trace.is_from_file or not trace.outcome or received - end > LATEST_EXPORT:
            continue
        if received - end > LATE_AFTER:
            late[source].append((end, received))
        else:
            timely[source] = max(timely[source], end)
    for source, times in late.items():
        newest = max(end for end, _ in times)
        yield LateExport(
            *source,
            received=max(received for _, received in times),
            delay=max(received - end for end, received in times),
            newest=0 if newest <= timely[source] < newest + SHORTEST_WINDOW else newest,
            swept_at=now,
        )
