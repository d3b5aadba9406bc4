"""Hourly sums of the rows, by all their dimensions, and keeping them in step."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from hashlib import blake2b
from operator import attrgetter
from typing import Any, Generic

from msgspec import msgpack
from sqlalchemy import ColumnElement, Connection, case, func, literal_column

from tracebell.clock import HOUR
from tracebell.db.database import greatest, total
from tracebell.db.prepared import Prepared, has_key
from tracebell.db.sums import capped_change, capped_plus, capped_total
from tracebell.db.upserts import Upsert
from tracebell.model.fields import Trait, fields_of, names_with
from tracebell.model.history import COUNT, Every, Figure, Grouping
from tracebell.model.scope import Among, Row, Scope
from tracebell.stores.queries import number
from tracebell.stores.sql.schema import ROLL_UPS

_STAMP_BITS = 40  # so that millions of them add up within 64 bits


def can_answer(scope: Scope[Any], group_by: Sequence[Grouping]) -> bool:
    dimensions = {"project_id", *scope.dimensions}
    return all(isinstance(each, Among) and each.field in dimensions for each in scope.conditions) and all(
        each.counted_from(scope.since) % HOUR == each.length % HOUR == 0
        if isinstance(each, Every)
        else each in dimensions
        for each in group_by
    )


@cache
def figure_of(of: type, figure: Figure) -> ColumnElement[Any] | None:
    """`None` for one that only single rows can give."""
    columns = ROLL_UPS[of].c
    if figure == COUNT:
        return total(columns.row_count)
    field = fields_of(of)[figure.field]
    if figure.how == "known" and not field.is_optional:
        return total(columns.row_count)
    if figure.how == "greatest":
        return func.max(columns[field.name]) if Trait.PEAK in field.traits else None
    if Trait.MEASURE in field.traits and figure.how == "known":
        return total(columns[f"{field.name}_known"])
    if Trait.MEASURE in field.traits:
        return capped_total(columns[field.name])
    if Trait.DIMENSION in field.traits and field.type is bool and figure.how == "sum":
        return total(case((columns[field.name], columns.row_count), else_=number(0)))
    return None


class Changes(Generic[Row]):
    """The rows that come and go, gathered so that each roll-up is written once."""

    def __init__(self, of: type[Row]) -> None:
        self._of: type[Row] = of
        self._sums: dict[tuple[int, tuple[Any, ...]], dict[str, int]] = {}

    @property
    def hours(self) -> set[int]:
        return {hour for hour, _ in self._sums}

    @property
    def shrunk_hours(self) -> set[int]:
        """Those in which some combination of dimensions has lost rows."""
        return {hour for (hour, _), sums in self._sums.items() if sums["row_count"] < 0}

    def add(self, rows: Iterable[Row], sign: int) -> None:
        of, alike = self._of, defaultdict(list)
        dimensions = attrgetter(*names_with(of, Trait.DIMENSION))
        for row in rows:
            alike[row.start - row.start % HOUR, dimensions(row)].append(row)
        for key, group in alike.items():
            sums = self._sums.setdefault(key, defaultdict(int))
            sums["row_count"] += sign * len(group)
            for name in names_with(of, Trait.MEASURE):
                values = list(map(attrgetter(name), group))
                sums[name] += sign * sum(filter(None, values))
                if fields_of(of)[name].is_optional:
                    sums[f"{name}_known"] += sign * (len(values) - values.count(None))
            for name in names_with(of, Trait.PEAK):
                sums[name] = max(sums[name], *map(attrgetter(name), group))

    def store(self, connection: Connection, project_id: int) -> None:
        if not self._sums:
            return
        dimensions = names_with(self._of, Trait.DIMENSION)
        rows: list[dict[str, Any]] = []
        for (hour, values), sums in self._sums.items():
            labels = dict(zip(dimensions, values, strict=True))
            key = {"project_id": project_id, "hour": hour, "digest": _digest(labels)}
            changes = {name: capped_change(change) for name, change in sums.items()}
            rows.append(key | labels | changes | {"stamp": secrets.randbits(_STAMP_BITS)})
        rows.sort(key=lambda row: (row["hour"], row["digest"]))
        _adding(self._of, tuple(sums)).run(connection, rows)
        _dropping_if_empty(self._of).run_for_each(connection, [row for row in rows if row["row_count"] <= 0])


@cache
def _adding(of: type, sums: tuple[str, ...]) -> Upsert:
    ways = {name: greatest if name in names_with(of, Trait.PEAK) else capped_plus for name in sums}
    return Upsert(
        ROLL_UPS[of], lambda old, new: {name: ways[name](old[name], new[name]) for name in sums} | {"stamp": new.stamp}
    )


@cache
def _dropping_if_empty(of: type) -> Prepared:
    table = ROLL_UPS[of]
    return Prepared(table.delete().where(*has_key(table), table.c.row_count <= literal_column("0")))


def _digest(dimensions: dict[str, Any]) -> bytes:
    """Of those that are set, so that a new dimension leaves the stored digests right."""
    named = sorted((name, value) for name, value in dimensions.items() if value)
    return blake2b(msgpack.encode(named), digest_size=16).digest()
