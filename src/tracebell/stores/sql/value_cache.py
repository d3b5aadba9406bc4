"""The value counts of whole hours, kept so that an exact p95 never reads a week of calls.

One row serves all the groups of a question, such as every model. An hour with no data has none.
"""

from array import array
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from msgspec import msgpack
from sqlalchemy import Connection, select

from tracebell.clock import HOUR
from tracebell.db.database import Database, Lane, chunks, total
from tracebell.db.upserts import Upsert
from tracebell.model.distribution import ValueCounts
from tracebell.model.scope import Scope
from tracebell.stores.queries import Counted, RowHistory, within
from tracebell.stores.span_store import Remembered
from tracebell.stores.sql.schema import ROLL_UPS, hourly_values

KEEPING = Upsert.replacing(hourly_values, "stamps", "value_counts")

_MANY = 100  # samples in an hour; fewer are cheap to count again, and a few more could change the verdict
_encode = msgpack.Encoder(enc_hook=array.tolist).encode
_decode = msgpack.Decoder(Counted).decode


class ValueCache:
    def __init__(self, scope: Scope[Any], group_by: Sequence[str], field: str) -> None:
        """`scope` is whole hours of one project, and roll-ups can answer it."""
        self._scope, self._group_by, self._field = scope, group_by, field
        (self._project_id,) = scope.project_ids
        asked = repr((scope.of.__name__, scope.conditions, tuple(group_by), field))
        self._key = {"project_id": self._project_id, "question": blake2b(asked.encode(), digest_size=16).digest()}

    def by_hour(self, history: RowHistory, database: Database, remembered: Remembered) -> dict[int, Counted]:
        stamps = {row[0]: row[1] for row in history.fetch(self._stamps())}
        known = remembered.setdefault(tuple(self._key.values()), {})
        wanted = [hour for hour in stamps if hour not in known or not _will_do(*known[hour], stamps[hour])]
        stored = select(*hourly_values.c["hour", "stamps", "value_counts"]).filter_by(**self._key)
        for some in chunks(wanted):
            for hour, stamp, packed in history.fetch(stored.where(hourly_values.c.hour.in_(some))):
                if stamp == stamps[hour]:
                    known[hour] = stamp, _compact(_decode(packed))
        if stale := [hour for hour in wanted if hour not in known or known[hour][0] != stamps[hour]]:
            for hour in stale:
                counts = history.counted(self._scope.during(hour, hour + HOUR), self._group_by, self._field, hour)
                known[hour] = stamps[hour], _compact(counts)
            with database.write(Lane.DERIVED_ROWS, self._project_id) as connection:
                self._store(connection, {hour: known[hour] for hour in stale})
        return {hour: known[hour][1] for hour in stamps}

    def _stamps(self) -> Any:
        columns = ROLL_UPS[self._scope.of].c
        query = select(columns.hour, total(columns.stamp)).where(*within(columns.hour, self._scope))
        return query.group_by(columns.hour)

    def _store(self, connection: Connection, counted: dict[int, tuple[int, Counted]]) -> None:
        """Not an hour that has changed meanwhile: its counts may name what was erased."""
        current = dict(connection.execute(self._stamps()).all())
        rows = [
            self._key | {"hour": hour, "stamps": stamp, "value_counts": _encode(counts)}
            for hour, (stamp, counts) in sorted(counted.items())
            if current.get(hour) == stamp
        ]
        KEEPING.run(connection, rows)


def _compact(counts: Counted) -> Counted:
    """A busy week has a million numbers, which take five times the memory in lists."""
    return {key: ValueCounts(array("q", each.values), array("q", each.running_counts)) for key, each in counts.items()}


def _will_do(stamp: int, counts: Counted, current_stamp: int) -> bool:
    return stamp == current_stamp or sum(each.total for each in counts.values()) >= _MANY
