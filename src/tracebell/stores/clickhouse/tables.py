"""The tables as they are today, and the statements that migrations make and change them with."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tracebell.clock import DAY
from tracebell.model.fields import Field, Trait, fields_of
from tracebell.model.rows import CallRow, TraceRow


class Columns(NamedTuple):
    """What an insert names."""

    name: str
    columns: dict[str, str]


def _type_of(field: Field) -> str:
    whole_number = "Int32" if Trait.SMALL in field.traits else "Int64"
    text = f"FixedString({field.id_bytes})" if field.id_bytes else "String"
    kind = {int: whole_number, bool: "Bool", str: text}[field.type]
    return f"Nullable({kind})" if field.is_optional else kind


def _rows(name: str, of: type) -> Columns:
    own = {field.name: _type_of(field) for field in fields_of(of).values()}
    return Columns(name, {"project_id": "Int64", **own, "version": "UInt128", "gone": "UInt8"})


_OF_TRACE = {"project_id": "Int64", "trace_id": "FixedString(16)"}

TRACES, CALLS = _rows("traces", TraceRow), _rows("calls", CallRow)
SPAN_BLOCKS = Columns(
    "span_blocks",
    _OF_TRACE
    | {"span_count": "Int32", "format": "Int16", "dated": "Nullable(Int64)"}
    | {"facts": "String", "content": "String", "arrived": "Int64"},
)
PLACES = Columns(
    "places",
    _OF_TRACE | {"version": "UInt128", "starts": "Array(Int64)", "call_keys": "Array(Tuple(Int64, FixedString(8)))"},
)
"""Every key that a trace has had in `traces` and `calls`, which are ordered by time."""
RELEASES = Columns("releases", {"project_id": "Int64", "name": "String", "first_seen": "Int64", "last_seen": "Int64"})

DERIVED_TABLES = (CALLS, TRACES, PLACES)
PROJECT_TABLES = (SPAN_BLOCKS, CALLS, TRACES, RELEASES, PLACES)


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, str]
    family: str
    key: str
    day_of: str | None = None
    shard_by: str = "trace_id"


@dataclass(frozen=True)
class Place:
    """In a cluster, each table is a replicated one that holds the rows, behind a distributed one."""

    database: str
    cluster: str | None
    is_durable: bool = True

    def stored(self, table: str) -> str:
        """How a statement that makes or alters a table names the one that holds the rows."""
        return f"`{self.database}`.{table}{'_local' if self.cluster else ''}{self._on}"

    def create_database(self) -> str:
        return f"CREATE DATABASE IF NOT EXISTS `{self.database}`{self._on}"

    def create(self, table: Table) -> Iterator[str]:
        columns = ", ".join(f"`{name}` {kind}" for name, kind in table.columns.items())
        family, arguments = table.family, ["version", "gone"] if "gone" in table.columns else []
        if self.cluster:
            family = f"Replicated{family}"
            arguments = [f"'/clickhouse/tables/{{shard}}/{self.database}/{table.name}'", "'{replica}'", *arguments]
        days = f" PARTITION BY intDiv({table.day_of}, {DAY})" if table.day_of else ""
        synced = " SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1"
        yield (
            f"CREATE TABLE IF NOT EXISTS {self.stored(table.name)} ({columns}) ENGINE = {family}"
            f"({', '.join(arguments)}){days} ORDER BY ({table.key}){synced if self.is_durable else ''}"
        )
        if self.cluster:
            yield (
                f"CREATE TABLE IF NOT EXISTS `{self.database}`.{table.name}{self._on} ({columns}) ENGINE = Distributed"
                f"('{self.cluster}', '{self.database}', '{table.name}_local', cityHash64({table.shard_by}))"
            )

    def add_columns(self, table: str, columns: dict[str, str]) -> Iterator[str]:
        added = ", ".join(f"ADD COLUMN IF NOT EXISTS `{name}` {kind}" for name, kind in columns.items())
        yield f"ALTER TABLE {self.stored(table)} {added}"
        if self.cluster:
            yield f"ALTER TABLE `{self.database}`.{table}{self._on} {added}"

    @property
    def _on(self) -> str:
        return f" ON CLUSTER '{self.cluster}'" if self.cluster else ""
