"""The rows of history as both stores hold them: their columns, and their values."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import astuple
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text

from tracebell.model.fields import Field, Trait, fields_of
from tracebell.model.rows import CallRow, TraceRow
from tracebell.model.scope import Row
from tracebell.model.trace import Trace


class Derived(NamedTuple):
    """All that a sweep stores of one trace."""

    trace: TraceRow
    calls: list[CallRow]

    @classmethod
    def of(cls, trace: Trace) -> "Derived":
        row = TraceRow.of(trace)
        return cls(row, CallRow.all_of(trace, row))


def column_of(field: Field) -> Column[Any]:
    whole_number = Integer if Trait.SMALL in field.traits else BigInteger
    kinds: dict[type, Any] = {int: whole_number, bool: Boolean, str: LargeBinary if field.id_bytes else Text}
    return Column(field.name, kinds[field.type], nullable=field.is_optional)


def stored_columns(of: type[Row], rows: Sequence[Row], project_id: int) -> list[Sequence[Any]]:
    """The rows' project, and then each of their fields."""
    columns: list[Sequence[Any]] = list(zip(*map(astuple, rows), strict=True))
    for position in _id_positions(of) if rows else ():
        columns[position] = list(map(bytes.fromhex, columns[position]))
    return [[project_id] * len(rows), *columns]


def from_stored(of: type[Row], stored: Iterable[Sequence[Any]]) -> Iterator[Row]:
    ids = _id_positions(of)
    for values in map(list, stored):
        for position in ids:
            values[position] = values[position].hex()
        yield of(*values)


@cache
def _id_positions(of: type) -> list[int]:
    return [position for position, field in enumerate(fields_of(of).values()) if field.id_bytes]
